"""A followed Kafka topic of JSON messages. Its offsets are in the checkpoint, not in the broker."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from streampr.common.errors import InputError, import_extra
from streampr.monitor.following.feed import Feed, LogBlock, Place
from streampr.monitor.following.kafka_partition import PartitionPosition
from streampr.monitor.following.tuning import FOLLOWING
from streampr.sources.blocks import HEAD_BYTES, head_of

SCHEME = "kafka://"
_DEFAULTS = {"group.id": "streampr", "fetch.queue.backoff.ms": 10}
_OURS = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",  # so that lost messages are noticed
}

log = logging.getLogger(__name__)


class KafkaFeed(Feed):
    """The messages of every partition, as they come: no partition waits for another.

    A busy partition never reports its end, so it counts as caught up at the end that it had when
    the read began, or with `once` when it first answered.
    """

    def __init__(
        self, address: str, settings: Mapping[str, str], position: Mapping[str, Any], *, once: bool
    ) -> None:
        super().__init__(address)
        brokers, _, self._topic = address.removeprefix(SCHEME).partition("/")
        if not (brokers and self._topic):
            raise InputError(f"a topic is written {SCHEME}HOST:PORT/TOPIC, not {address}")
        self._kafka = import_extra("confluent_kafka", extra="kafka")
        self._once, self._is_answering, self._was_cut_off, self._last_error = once, True, False, ""
        self._partitions = {
            int(key): PartitionPosition(self._name_of(key), *saved)
            for key, saved in position.items()
            if key.isdigit()
        }
        self._head = b""
        self._assigned, self._leaderless = set[int](), set[int]()
        defaults = {**_DEFAULTS, "bootstrap.servers": brokers, "logger": log}
        ours = {**_OURS, "error_cb": self._note_error}
        try:
            self._consumer = self._kafka.Consumer({**defaults, **settings, **ours})
            self._survey(FOLLOWING.connect_seconds)
        except self._kafka.KafkaException as error:
            raise InputError(f"cannot read {address}: {error.args[0].str()}") from None

    def read(self) -> LogBlock | None:
        if time.monotonic() - self._surveyed > FOLLOWING.survey_seconds:
            try:
                self._survey(FOLLOWING.connect_seconds / 5)
            except self._kafka.KafkaException:
                self._is_answering = False
        self._seek()
        self._note_ends()
        messages = self._fetch()
        self._note_progress()
        if not messages:
            return None

        def place(index: int) -> Place:
            message = messages[index]
            return {
                "source": self.name,
                "partition": message.partition(),
                "offset": message.offset(),
            }

        data = b"\n".join([(each.value() or b"").replace(b"\n", b" ") for each in messages]) + b"\n"
        if len(self._head) <= HEAD_BYTES:
            self._head = head_of(self._head + data)
        return LogBlock(data, f"{self._topic}.jsonl", self._head, 0, place)

    def position(self) -> dict[str, Any]:
        return {str(key): partition.saved() for key, partition in self._partitions.items()}

    def close(self) -> None:
        self._consumer.close()

    def _name_of(self, key: object) -> str:
        return f"partition {key} of {self.name}"

    def _at(self, key: int, *offset: int) -> Any:
        return self._kafka.TopicPartition(self._topic, key, *offset)

    def _survey(self, timeout: float) -> None:
        """Learn which partitions there are. Only a topic that is made anew can have fewer."""
        self._surveyed = time.monotonic()
        self._head = b""  # producers change, so the layout is settled anew now and then
        topic = self._consumer.list_topics(self._topic, timeout).topics[self._topic]
        if topic.error:
            raise self._kafka.KafkaException(topic.error)
        self._is_answering = True
        self._leaderless = {key for key, each in topic.partitions.items() if each.leader < 0}
        for key in sorted(self._partitions.keys() - topic.partitions.keys()):
            self.gaps.append(f"{self._name_of(key)} is gone: whatever was unread in it is lost")
            self._unassign(key)
            del self._partitions[key]
        for key in topic.partitions.keys() - self._partitions.keys():
            self._partitions[key] = PartitionPosition(self._name_of(key))

    def _unassign(self, key: int) -> None:
        if key in self._assigned:
            self._consumer.incremental_unassign([self._at(key)])
            self._assigned.remove(key)

    def _seek(self) -> None:
        for key, partition in self._partitions.items():
            if partition.must_seek:
                self._unassign(key)
                wanted = partition.wanted
                offset = self._kafka.OFFSET_BEGINNING if wanted is None else wanted
                self._consumer.incremental_assign([self._at(key, offset)])
                self._assigned.add(key)
                partition.must_seek = False

    def _high(self, key: int) -> int:
        """The end of a partition, as of the last fetch. It is negative before the first."""
        return int(self._consumer.get_watermark_offsets(self._at(key), cached=True)[1])

    def _note_ends(self) -> None:
        for key, partition in self._partitions.items():
            if (partition.end is None or not self._once) and (high := self._high(key)) >= 0:
                partition.end = high

    def _note_error(self, error: Any, partition: PartitionPosition | None = None) -> None:
        """After any break, the topic of this name may be another one."""
        if error.fatal():
            raise InputError(f"cannot read {self.name}: {error.str()}")
        self._last_error = f" ({error.str()})"
        if partition:
            partition.check()
        else:
            self._was_cut_off = True

    def _fetch(self) -> list[Any]:
        codes, started = self._kafka.KafkaError, time.monotonic()
        events = self._consumer.consume(FOLLOWING.messages_per_read, FOLLOWING.read_seconds)
        is_full = len(events) == FOLLOWING.messages_per_read
        for partition in self._partitions.values():
            partition.waited += 0 if is_full else time.monotonic() - started
        runs, messages = defaultdict[int, list[Any]](list), []

        def take_run(key: int) -> PartitionPosition | None:
            """Hand over a partition's messages so far, unless they are void."""
            run, partition = runs.pop(key, None), self._partitions.get(key)
            if not partition or partition.must_seek or self._was_cut_off:
                return None
            if run:
                messages.extend(partition.take(run))
                self._leaderless.discard(key)
                self._is_answering = True
            return None if partition.must_seek else partition

        for event in events:
            if (error := event.error()) is None:
                runs[event.partition()].append(event)
            elif error.code() not in (codes._PARTITION_EOF, codes._AUTO_OFFSET_RESET):
                self._note_error(error, take_run(event.partition()))
            elif concerned := take_run(event.partition()):
                if error.code() == codes._PARTITION_EOF:
                    concerned.reached_end(event.offset())
                else:
                    self._out_of_range(event.partition(), concerned)
        for key in list(runs):
            take_run(key)
        for partition in self._partitions.values():
            if self._was_cut_off:
                partition.check()
            self.gaps += partition.gaps
            partition.gaps.clear()
        self._was_cut_off = False
        return messages

    def _out_of_range(self, key: int, partition: PartitionPosition) -> None:
        try:
            marks = self._consumer.get_watermark_offsets(self._at(key), timeout=1)
        except self._kafka.KafkaException:
            marks = None
        if marks and not marks[0] <= (partition.wanted or 0) <= marks[1]:
            partition.out_of_range(*marks)
        else:  # the log has grown again, or the broker is away
            partition.check()

    def _note_progress(self) -> None:
        stalled, self.behind, self.lag = [], False, 0
        # The consumer's own position also passes the markers of transactions.
        for at in self._consumer.position([self._at(key) for key in self._partitions]):
            key, partition = at.partition, self._partitions[at.partition]
            is_moving = partition.is_checking or partition.must_seek
            reached = max(partition.next_offset or 0, -1 if is_moving else at.offset)
            if partition.at_end:
                partition.waited = 0.0
            else:
                self.lag += max(self._high(key) - reached, 0)
            is_done = not is_moving and partition.end is not None and reached >= partition.end
            if key in self._leaderless:
                stalled.append(f"{partition.name} has no leader")
            elif partition.at_end or is_done:
                continue
            elif partition.waited > FOLLOWING.stalled_seconds:
                stalled.append(f"{partition.name} does not answer{self._last_error}")
            else:
                self.behind = True
        trouble = "; ".join(stalled[:3]) + f" and {len(stalled) - 3} more" * (len(stalled) > 3)
        trouble = trouble if self._is_answering else f"the brokers of {self.name} do not answer"
        if trouble and not self.trouble:
            log.warning("%s", trouble)
        self.trouble = trouble or None
