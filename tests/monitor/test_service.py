"""The Monitor class, inside a program."""

import inspect
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import numpy as np
import pytest

from streampr import InputError, Monitor, StreamprError
from streampr.monitor.options import MonitorOptions
from tests.monitor.support import (
    assert_figures,
    counts,
    joined_by_hand,
    latest,
    scored,
    untidy_streams,
    until,
)

pytestmark = pytest.mark.usefixtures("no_pages")


def test_many_threads_lose_nothing_even_when_they_have_to_wait(limit):
    limit(queued_events=2000)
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
    events = random.Random(0).sample(predictions + labels, len(predictions + labels))
    for half in (events[:1000], events[1000:]):
        with Monitor("out", label_wait="100s") as monitor:
            for event in half:
                if "score" in event:
                    monitor.predict(event["id"], event["score"], time=event["time"])
                else:
                    monitor.label(event["id"], event["label"], time=event["time"])
    rows, expected = joined_by_hand(predictions, labels, 100)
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
            (lambda: monitor.update(1, 0.5, sample_weight=1e308), "at most"),
        ]:
            with pytest.raises(InputError, match=message):
                call()
    assert counts()["predictions"] == 1
    with pytest.raises(StreamprError, match="closed"):
        monitor.update(1, 0.5)


def test_values_are_spelt_as_in_a_file_and_narrow_scores_round_the_threshold():
    with Monitor("out", by_each=["paid", "size"], threshold=0.7, ignore_label="?!") as monitor:
        monitor.predict((7, "a"), np.float32(0.7), segment=[True, 2.0])
        monitor.label((7.0, " a"), np.array([1]))
        monitor.update(0, np.float32(0.2), segment={"paid": "TRUE", "size": "2"})
        monitor.update("?!", np.float32(0.9), segment=[False, 1])
        monitor.predict("b", np.float32(0.9), segment=[False, 1])
        monitor.label("b", "?!")
        results = monitor.refresh()["results"]
    assert [result["segment"] for result in results] == [{}, {"paid": "true"}, {"size": "2"}]
    assert [(result["rows"], result["recall"]) for result in results] == [(2, 1)] * 3
    assert counts()["ignored_rows"] == 2


def test_the_signature_has_every_option_with_its_default_and_explains_it():
    parameters = inspect.signature(Monitor).parameters
    own = {"out", "score", "by", "pos_label", "neg_label", "ignore_label", "timezone"}
    shared = {field.name: field.default for field in fields(MonitorOptions)}
    assert {name: each.default for name, each in parameters.items() if name not in own} == shared
    explained = re.findall(r"^    (\w[a-z_, ]+):", Monitor.__doc__.partition("Args:")[2], re.M)
    assert set(", ".join(explained).split(", ")) == set(parameters)


def test_exit_publishes_without_close_and_a_forked_child_is_told_to_spawn():
    script = """if True:
        import os, streampr
        monitor = streampr.Monitor("out", by="half")
        if not os.fork():
            calls = [lambda: monitor.update(1, 0.5, segment=0), monitor.refresh]
            for call in [*calls, lambda: streampr.Monitor("other")]:
                try:
                    call()
                except streampr.StreamprError as error:
                    print(error, flush=True)
            os._exit(0)
        os.wait()
        for number in range(120_000):
            monitor.update(number % 3 == 0, number / 7, segment=number % 2)
    """
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("spawn") == 3
    assert counts()["predictions"] == 120_000
