"""The Monitor class, inside a program."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streampr import InputError, Monitor, StorageError, StreamprError
from tests.monitor.support import (
    assert_figures,
    counts,
    latest,
    one_at_a_time,
    scored,
    untidy_streams,
    until,
)

pytestmark = pytest.mark.usefixtures("no_pages")


def test_many_threads_lose_nothing_even_when_they_have_to_wait(monkeypatch):
    monkeypatch.setattr("streampr.monitor.inbox.CAPACITY", 2000)
    rows = scored(12_000)

    def serve(part):
        for row in rows[part % 3 :: 3]:
            if part < 3:
                monitor.predict(row["id"], row["score"])
            else:
                monitor.label(row["id"], row["label"])

    with Monitor("out", refresh="50ms") as monitor, ThreadPoolExecutor(6) as pool:
        list(pool.map(serve, range(6)))
        until(lambda: counts()["labelled_predictions"] == len(rows))
    assert_figures(latest()["results"][0], rows)


def test_calls_with_times_equal_a_loop_across_a_restart():
    predictions, labels = untidy_streams(5, 1000, 100)
    clocks = np.maximum.accumulate([row["time"] for row in predictions])
    events = sorted(
        [*zip(clocks, predictions, strict=True), *((row["time"], row) for row in labels)],
        key=lambda pair: pair[0],
    )
    for half in (events[:1000], events[1000:]):
        with Monitor("out", label_wait="100s") as monitor:
            for _, event in half:
                if "score" in event:
                    monitor.predict(event["id"], event["score"], time=event["time"])
                else:
                    monitor.label(event["id"], event["label"], time=event["time"])
    rows, expected = one_at_a_time(predictions, labels, 100)
    assert_figures(latest()["results"][0], [row for row in rows if row["label"] is not None])
    assert {name: counts()[name] for name in expected} == expected
    assert counts()["gaps"] == 0


def test_models_segments_and_weights_go_by_name_or_by_order():
    with Monitor("out", score=["a", "b"], by="city", pos_label="spam", neg_label="ham") as monitor:
        monitor.update("spam", [0.9, 0.1], segment="Oslo", sample_weight=3)
        monitor.update("ham", np.array([0.5, 0.5]), segment={"city": "Oslo"})
        monitor.predict(1, {"b": 0.9, "a": 0.1})
        monitor.label("1", "spam")
        results = monitor.refresh()["results"]
    found = [(result["model"], result["segment"], result["roc_auc"]) for result in results[:4]]
    oslo = {"city": "Oslo"}
    assert found == [("a", {}, 0.75), ("b", {}, 0.25), ("a", oslo, 1), ("b", oslo, 0)]


def test_a_bad_call_raises_and_changes_nothing():
    with Monitor("out") as monitor:
        monitor.update(0, 0.5)
        for call, message in [
            (lambda: monitor.update(-1, 0.5), "which class"),
            (lambda: monitor.update(None, 0.5), "missing"),
            (lambda: monitor.update(1, float("nan")), "score"),
            (lambda: monitor.update(1, [0.5, 0.5]), "y_score"),
            (lambda: monitor.update(1, 0.5, sample_weight=-1), "weight"),
            (lambda: monitor.update(1, 0.5, segment="x"), "segment"),
            (lambda: monitor.predict(None, 0.5), "id is missing"),
            (lambda: monitor.predict("a", 0.5, time=time.time() + 7200), "hour ahead"),
        ]:
            with pytest.raises(InputError, match=message):
                call()
    assert counts()["predictions"] == 1
    with pytest.raises(StreamprError, match="closed"):
        monitor.update(1, 0.5)


def test_a_full_disk_does_not_reach_the_callers(monkeypatch, caplog):
    def fail(*_):
        raise StorageError("no space left")

    with Monitor("out", refresh="20ms") as monitor:
        with monkeypatch.context() as patch:
            patch.setattr("streampr.monitor.checkpoint.write_archive", fail)
            monitor.update(1, 0.5)
            until(lambda: "no space left" in caplog.text)
            monitor.update(0, 0.4)
        until(lambda: counts()["predictions"] == 2)


def test_exit_publishes_without_close_and_a_forked_child_is_told_that_it_cannot_call():
    script = """if True:
        import os, streampr
        monitor = streampr.Monitor("out")
        monitor.update(1, 0.5)
        if not os.fork():
            try:
                monitor.update(1, 0.5)
            except streampr.StreamprError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "fork" in done.stdout
    assert counts()["predictions"] == 1
