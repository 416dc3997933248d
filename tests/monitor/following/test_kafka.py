"""Topics on librdkafka's built-in cluster, which speaks the real protocol on loopback."""

import ctypes
import json
import threading
import time
from pathlib import Path

import confluent_kafka
import pytest

from streampr import InputError
from streampr.monitor.following.tuning import FOLLOWING
from tests.monitor.following.follower import START, Follower, by_score, scored

ROWS = scored(300)
QUICK = ["fetch.wait.max.ms=10", "log_level=0", "reconnect.backoff.max.ms=100"]


class Cluster:
    """A broker and a topic. Only the C interface can take a leader or a broker away."""

    def __init__(self, partitions):
        self._library = ctypes.CDLL(confluent_kafka.cimpl.__file__)
        settings = self._call("conf_new")
        self._call("conf_set", settings, b"log_level", b"0", None, 0)
        self._client = self._call("new", 0, settings, None, 0)
        self._cluster = self._call("mock_cluster_new", self._client, 1)
        brokers = ctypes.string_at(self.do("cluster_bootstraps")).decode()
        self.url, self._partitions = f"kafka://{brokers}/scored", partitions
        self._producer = confluent_kafka.Producer({"bootstrap.servers": brokers, "log_level": 0})
        self._producer.list_topics(timeout=60)  # the cluster is slow to obey until it has served
        self.do("topic_create", b"scored", partitions, 1)
        self._producer.list_topics("scored", 60)

    def _call(self, name, *arguments):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def do(self, name, *arguments):
        return self._call(f"mock_{name}", self._cluster, *arguments)

    def send(self, rows, prefix=b"", timestamp=None):
        for index, row in enumerate(rows):
            self._producer.produce(
                "scored",
                prefix + json.dumps(row, indent=1).encode(),
                partition=index % self._partitions,
                timestamp=timestamp or START * 1000 + int(row["score"] * 8),
            )
        assert self._producer.flush(60) == 0

    def close(self):
        self._producer = None
        self.do("cluster_destroy")
        self._call("destroy", self._client)


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(FOLLOWING, "read_seconds", 0.01)
    made = []

    def make(rows=(), partitions=1, **keywords):
        made.append(Cluster(partitions))
        made[-1].send(rows, **keywords)
        return made[-1]

    yield make
    for each in made:
        each.close()


def test_a_backlog_is_read_once_over_several_runs_and_its_lag_is_told(cluster, monkeypatch):
    monkeypatch.setattr(FOLLOWING, "messages_per_read", 40)
    topic = cluster([*ROWS[:200], {"score": 1}], partitions=4)
    Path("client.properties").write_text("# comment\nfetch.wait.max.ms = 10\n")
    with Follower(topic.url, kafka="client.properties").running() as follower:
        while len(follower.rows) < 160:
            follower.step()
        assert follower.sources.predictions.lag == 201 - follower.sources.predictions.lines
    topic.send(ROWS[200:])
    assert by_score(follower.once()) == by_score(follower.once()) == ROWS
    assert follower.sources.predictions.lag == 0
    assert [(each["partition"], each["offset"]) for each in follower.rejected] == [(0, 50)]
    assert follower.gaps == []


@pytest.mark.parametrize("once", [False, True])
def test_a_topic_that_is_never_idle_is_caught_up_with(cluster, once):
    topic, stop = cluster(ROWS), threading.Event()

    def trickle():
        while not stop.wait(0.02):
            topic.send(scored(1, 1000))

    (thread := threading.Thread(target=trickle)).start()
    try:
        with Follower(topic.url).running(once=once) as follower:
            assert follower.catch_up()[:300] == ROWS
    finally:
        stop.set()
        thread.join()


def test_an_idle_or_empty_partition_is_not_called_dead(cluster, monkeypatch):
    with Follower(cluster(ROWS[:1], partitions=2).url, kafka=QUICK).running(once=True) as follower:
        follower.catch_up()
        monkeypatch.setattr(FOLLOWING, "stalled_seconds", 0.02)
        for _ in range(8):
            follower.sources.predictions.feed.read()
        assert follower.sources.predictions.failure() is None


def test_messages_that_the_broker_has_dropped_are_a_gap(cluster):
    topic = cluster(ROWS[:10])
    (follower := Follower(topic.url, kafka=QUICK)).once()
    for row in ROWS[10:26]:  # the cluster keeps about 5 MB a partition
        topic.send([{**row, "padding": "x" * 500_000}])
    rows = follower.once()
    assert rows == ROWS[:10] + ROWS[36 - len(rows) : 26]
    [gap] = follower.gaps
    assert "no longer holds offset 10" in gap


@pytest.mark.parametrize("count", [5, 100, 200])
def test_a_topic_that_is_made_anew_is_read_from_its_start_whatever_its_times(cluster, count):
    (follower := Follower(cluster(ROWS[:100]).url, kafka=QUICK)).once()
    follower.source = cluster(ROWS[100 : 100 + count], timestamp=1).url
    assert follower.once() == follower.once() == ROWS[: 100 + count]
    [gap] = follower.gaps
    assert "made anew" in gap


@pytest.mark.parametrize(("left", "new"), [(99, 0), (70, 0), (70, 10), (3, 200)])
def test_a_log_that_was_cut_short_gives_only_its_new_messages(cluster, left, new):
    (follower := Follower(cluster(ROWS[:100]).url, kafka=QUICK)).once()
    follower.source = cluster(ROWS[:left] + ROWS[100 : 100 + new]).url
    assert follower.once() == follower.once() == ROWS[: 100 + new]
    [gap] = follower.gaps
    assert "cut short" in gap


def test_a_partition_without_a_leader_is_reported_and_holds_up_no_other(cluster):
    topic = cluster(ROWS, partitions=2)
    topic.do("partition_set_leader", b"scored", 1, -1)
    with Follower(topic.url, kafka=QUICK).running(once=True) as follower:
        assert follower.catch_up() == ROWS[::2]
        with pytest.raises(InputError, match=r"partition 1 of .* has no leader"):
            follower.sources.refuse_if_failed()
    topic.do("partition_set_leader", b"scored", 1, 1)
    assert by_score(follower.once()) == ROWS


def test_a_broker_that_goes_and_returns_costs_and_repeats_no_message(cluster):
    topic = cluster(ROWS[:100], partitions=2)
    with Follower(topic.url, kafka=QUICK).running() as follower:
        follower.catch_up()
        for change in ("broker_set_down", "broker_set_up"):
            topic.do(change, 1)
            for _ in range(10):
                follower.step()
        topic.send(ROWS[100:])
        deadline = time.monotonic() + 30
        while len(follower.catch_up()) < 300 and time.monotonic() < deadline:
            pass
    assert (by_score(follower.rows), follower.gaps) == (ROWS, [])


def test_a_broker_that_stops_answering_ends_a_single_run_with_an_error(cluster, monkeypatch):
    topic = cluster(ROWS)
    with Follower(topic.url, kafka=QUICK).running(once=True) as follower:
        topic.do("broker_set_down", 1)
        monkeypatch.setattr(FOLLOWING, "stalled_seconds", 0.2)
        assert follower.catch_up() == []
        assert "does not answer" in follower.sources.predictions.failure()


def test_messages_in_another_framing_fail_a_single_run(cluster):
    topic = cluster(ROWS, prefix=b"\0\0\0\0\7")
    with Follower(topic.url, kafka=QUICK).running(once=True) as follower:
        follower.catch_up()
        with pytest.raises(InputError, match=r"every line of kafka://.* was rejected"):
            follower.sources.refuse_if_failed()


def test_an_offset_of_version_1_resumes(cluster):
    follower = Follower(cluster(ROWS).url, kafka=QUICK)
    follower.saved = {"predictions": {"position": {"0": [100, START * 1000 + 99]}, "settled": None}}
    assert follower.once() == ROWS[100:]


def test_a_bad_setting_is_named(cluster):
    with pytest.raises(InputError, match=r"no\.such\.setting"):
        Follower(cluster().url, kafka="no.such.setting=1").once()
