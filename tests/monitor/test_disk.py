"""A disk that is short or full pauses intake, says so, and loses nothing."""

import resource
import shutil
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from streampr import Monitor, StateError, StorageError
from tests.monitor.support import (
    JOINED,
    append,
    assert_figures,
    counts,
    latest,
    once,
    only,
    read_lines,
    scored,
    session,
    until,
)

pytestmark = pytest.mark.usefixtures("no_pages")
ROWS = scored(3000)
OPTIONS = {"labels": "labels.jsonl", **JOINED}


@contextmanager
def no_file_beyond(size):
    """The system then fails writes part-way, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


def write(rows):
    append("log.jsonl", only(rows, "id", "time", "score"))
    append("labels.jsonl", only(rows, "id", "time", "label"))


def catch_up(running):
    while running.step():
        pass
    running.publish_if_possible()


def input_alert(published):
    return next(alert for alert in published["monitor"]["alerts"] if alert["rule"] == "input")


# Each limit lets another of the store's tables, or the checkpoint, be the first to fail.
@pytest.mark.parametrize(("size", "rows"), [(1000, 3000), (75_000, 3000), (500, 1002)])
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_loses_nothing(size, rows, killed, caplog):
    write(ROWS[:1000])
    with session("log.jsonl", **OPTIONS) as running:
        catch_up(running)
        write(ROWS[1000:rows])
        with no_file_beyond(size):
            catch_up(running)
            catch_up(running)
        assert input_alert(running.publisher.latest)["state"] == "firing"
        assert "firing: input" in caplog.text
        assert counts()["predictions"] == 1000
        if not killed:
            catch_up(running)
            catch_up(running)
            states = [alert["state"] for alert in read_lines("out/alerts.jsonl")]
            assert states == ["firing", "resolved"]
    assert_figures(once("log.jsonl", **OPTIONS)["results"][0], ROWS[:rows])
    assert counts()["duplicate_predictions"] == counts()["repeated_labels"] == 0


def test_a_short_disk_pauses_intake_and_fails_a_single_run(limit):
    write(ROWS[:1000])
    once("log.jsonl", **OPTIONS)
    write(ROWS[1000:])
    limit(free_bytes=2 * shutil.disk_usage(".").total)
    with session("log.jsonl", once=True, **OPTIONS) as running:
        running.run(threading.Event())
        running.finish()
        with pytest.raises(StorageError, match="nearly full"):
            running.check_outcome()
    assert "nearly full" in input_alert(latest())["detail"]
    assert (counts()["predictions"], latest()["monitor"]["caught_up"]) == (1000, False)
    limit(free_bytes=0)
    assert_figures(once("log.jsonl", **OPTIONS)["results"][0], ROWS)
    assert input_alert(latest())["state"] == "ok"


def test_a_service_holds_events_while_the_disk_is_short_and_then_raises_rather_than_hang(limit):
    limit(queued_events=50)
    with Monitor("out", refresh="20ms") as monitor:
        limit(free_bytes=2 * shutil.disk_usage(".").total)
        until(lambda: input_alert(latest())["state"] == "firing")
        for row in ROWS[:50]:
            monitor.update(row["label"], row["score"])
        with pytest.raises(StorageError, match="nearly full"):
            monitor.update(1, 0.5)
        limit(free_bytes=0)
        until(lambda: counts()["predictions"] == 50)
    assert_figures(latest()["results"][0], ROWS[:50])


@pytest.mark.parametrize("pattern", ["checkpoint.state", "store/*.run", "store/*.history"])
def test_a_damaged_file_is_refused_and_left_alone(pattern):
    append("log.jsonl", ROWS[:10])
    once("log.jsonl")
    path = next(Path("out").glob(pattern))
    path.write_bytes(damaged := path.read_bytes()[:-50])
    with pytest.raises(StateError, match="damaged"):
        once("log.jsonl")
    assert path.read_bytes() == damaged
