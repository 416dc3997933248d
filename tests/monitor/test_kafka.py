"""Topics on librdkafka's built-in cluster, which speaks the real protocol on loopback."""

import json
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import Producer

from streampr import InputError
from tests.monitor.support import (
    COMMAND,
    JOINED,
    assert_figures,
    counts,
    latest,
    once,
    only,
    read_lines,
    scored,
    until,
)

pytestmark = pytest.mark.usefixtures("no_pages")


class Cluster:
    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
        [broker] = self.producer.list_topics(timeout=60).brokers.values()
        self.url = f"kafka://{broker.host}:{broker.port}/"

    def send(self, topic, records, partitions=4):
        for index, record in enumerate(records):
            value, stamp = json.dumps(record, indent=1), int(record["time"] * 1000)
            self.producer.produce(topic, value, partition=index % partitions, timestamp=stamp)
        assert self.producer.flush(60) == 0


@pytest.fixture
def cluster():
    return Cluster()


def test_a_backlog_on_two_topics_is_joined_in_order_of_time(cluster, monkeypatch):
    monkeypatch.setattr("streampr.monitor.following.kafka.MESSAGES_PER_READ", 500)
    rows = scored(3000)
    cluster.send("predictions", only(rows, "id", "time", "score"))
    cluster.send("labels", [*only(rows, "id", "time", "label"), {"time": rows[-1]["time"]}], 1)
    Path("client.properties").write_text("# comment\nfetch.wait.max.ms = 20\n")
    options = {"labels": cluster.url + "labels", "kafka": "client.properties", **JOINED}
    found = once(cluster.url + "predictions", label_wait="10s", window=1000, **options)
    assert_figures(found["results"][0], rows[-1000:])
    assert counts()["labelled_predictions"] == 3000
    rejected = only(read_lines("out/rejected.jsonl"), "partition", "offset")
    assert rejected == [{"partition": 0, "offset": 3000}]


def test_a_killed_monitor_resumes_from_its_own_offsets(cluster, spawn):
    rows, topic = scored(900), cluster.url + "scored"
    cluster.send("scored", rows[:300])
    process = spawn(*COMMAND, topic, "--out=out", "--refresh=50ms", stdout=subprocess.DEVNULL)
    until(lambda: counts()["predictions"] == 300)
    cluster.send("scored", rows[300:600])
    until(lambda: counts()["predictions"] > 300)
    process.kill()
    process.wait()
    cluster.send("scored", rows[600:])
    assert_figures(once(topic)["results"][0], rows)


def test_messages_that_the_broker_has_dropped_are_a_gap(cluster):
    cluster.send("scored", scored(10), 1)
    once(cluster.url + "scored")
    for row in scored(16, start=10):  # the cluster keeps about 5 MB a partition
        cluster.send("scored", [{**row, "padding": "x" * 500_000}], 1)
    once(cluster.url + "scored")
    assert 10 < counts()["predictions"] < 26
    [gap] = latest()["monitor"]["gaps"]
    assert "no longer holds offset 10" in gap


def test_a_bad_setting_is_named(cluster):
    with pytest.raises(InputError, match=r"no\.such\.setting"):
        once(cluster.url + "scored", kafka="no.such.setting=1")
