"""Follow a Kafka topic of JSON messages. Its offsets live in the checkpoint, not in the broker."""

import logging
import math
import time
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from streampr.common.errors import InputError, import_extra
from streampr.monitor.following.feed import Feed, LogBlock, Place
from streampr.monitor.following.lines import head_of

SCHEME = "kafka://"
MESSAGES_PER_READ = 50_000
CONNECT_SECONDS = 15
SURVEY_SECONDS = 30
_OURS = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",  # so that lost messages are noticed
}

log = logging.getLogger(__name__)

# Timestamp, partition, offset and value. This is also the order in which they are handed on.
_Message = tuple[int, int, int, bytes]


@dataclass
class _Partition:
    next_offset: int | None = None
    timestamp: int = 0
    fetched: list[_Message] = field(default_factory=list)
    at_end: bool = False
    paused: bool = False


class KafkaFeed(Feed):
    """Partitions are merged by timestamp, so a backlog has one order however it is fetched."""

    def __init__(
        self, address: str, settings: Mapping[str, str], position: Mapping[str, Any], *, once: bool
    ) -> None:
        super().__init__(address)
        brokers, _, self._topic = address.removeprefix(SCHEME).partition("/")
        if not (brokers and self._topic):
            raise InputError(f"a topic is written {SCHEME}HOST:PORT/TOPIC, not {address}")
        self._kafka = import_extra("confluent_kafka", extra="kafka")
        self._once = once
        self._partitions = {int(key): _Partition(*rest) for key, rest in position.items()}
        self._assigned: set[int] = set()
        self._heard = time.monotonic()
        defaults = {"bootstrap.servers": brokers, "group.id": "streampr", "logger": log}
        try:
            self._consumer = self._kafka.Consumer({**defaults, **settings, **_OURS})
            self._survey(CONNECT_SECONDS)
        except self._kafka.KafkaException as error:
            raise InputError(f"cannot read {address}: {error.args[0].str()}") from None

    def read(self) -> LogBlock | None:
        if time.monotonic() - self._surveyed > SURVEY_SECONDS:
            with suppress(self._kafka.KafkaException):
                self._survey(1)
        self._fetch()
        messages = self._in_order()
        self.behind = any(each.fetched or not each.at_end for each in self._partitions.values())
        if not messages:
            return None

        def place(index: int) -> Place:
            _, partition, offset, _ = messages[index]
            return {"source": self.name, "partition": partition, "offset": offset}

        data = b"".join([message[3].replace(b"\n", b" ") + b"\n" for message in messages])
        return LogBlock(data, f"{self._topic}.jsonl", head_of(data), 0, place)

    def position(self) -> dict[str, Any]:
        return {str(key): [p.next_offset, p.timestamp] for key, p in self._partitions.items()}

    def close(self) -> None:
        self._consumer.close()

    def _survey(self, timeout: float) -> None:
        """Take on every partition that is not being read yet."""
        self._surveyed = time.monotonic()
        topic = self._consumer.list_topics(self._topic, timeout).topics[self._topic]
        if topic.error:
            raise self._kafka.KafkaException(topic.error)
        self._partitions = {
            key: self._partitions.get(key, _Partition()) for key in topic.partitions
        }
        for key in self._partitions.keys() - self._assigned:
            self._assign(key, self._partitions[key].next_offset)

    def _assign(self, key: int, offset: int | None) -> None:
        start = self._kafka.OFFSET_BEGINNING if offset is None else offset
        partition = [self._kafka.TopicPartition(self._topic, key, start)]
        if key in self._assigned:
            self._consumer.incremental_unassign(partition)
        self._consumer.incremental_assign(partition)
        self._assigned.add(key)

    def _fetch(self) -> None:
        events = self._consumer.consume(MESSAGES_PER_READ, 0.1)
        for event in events:
            key = event.partition()
            if event.error():
                self._note(event.error(), key)
            elif partition := self._partitions.get(key):
                fetched = partition.fetched
                timestamp = max(
                    event.timestamp()[1], fetched[-1][0] if fetched else partition.timestamp
                )
                fetched.append((timestamp, key, event.offset(), event.value() or b""))
                partition.at_end = False
        if any(not event.error() for event in events):
            self._heard = time.monotonic()
        elif self._once and time.monotonic() - self._heard > 4 * CONNECT_SECONDS:
            raise InputError(f"cannot read {self.name}: its brokers have stopped answering")

    def _note(self, error: Any, key: int) -> None:
        if error.code() == self._kafka.KafkaError._PARTITION_EOF:
            self._partitions[key].at_end = True
        elif error.code() == self._kafka.KafkaError._AUTO_OFFSET_RESET:
            self.gaps.append(
                f"partition {key} of {self.name} no longer holds offset "
                f"{self._partitions[key].next_offset}: going on from its oldest message"
            )
            self._assign(key, None)
        elif error.fatal():
            raise InputError(f"cannot read {self.name}: {error.str()}")
        else:
            log.warning("%s: %s", self.name, error.str())

    def _in_order(self) -> list[_Message]:
        """Take the messages before which no partition can bring another."""
        unfinished = [each.fetched for each in self._partitions.values() if not each.at_end]
        horizon = min((each[-1] if each else () for each in unfinished), default=(math.inf,))
        messages: list[_Message] = []
        for key, partition in self._partitions.items():
            if count := bisect_right(partition.fetched, horizon):
                partition.timestamp, _, offset, _ = partition.fetched[count - 1]
                partition.next_offset = offset + 1
                messages += partition.fetched[:count]
                del partition.fetched[:count]
            if (full := len(partition.fetched) > MESSAGES_PER_READ) != partition.paused:
                switch = self._consumer.pause if full else self._consumer.resume
                switch([self._kafka.TopicPartition(self._topic, key)])
                partition.paused = full
        return sorted(messages)
