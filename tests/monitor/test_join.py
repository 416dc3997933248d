"""Late labels give the answer of a plain loop, however the input is cut or interrupted."""

import random
from datetime import datetime

import numpy as np
import pytest

from streampr.monitor import join
from tests.monitor.support import (
    JOINED,
    START,
    append,
    assert_figures,
    counts,
    once,
    one_at_a_time,
    only,
    outcome,
    scored,
    session,
    untidy_streams,
)

pytestmark = pytest.mark.usefixtures("no_pages")
WAIT = 100
OPTIONS = {"labels": "labels.jsonl", "label_wait": f"{WAIT}s", **JOINED}


def write(predictions, labels):
    append("log.jsonl", predictions)
    append("labels.jsonl", labels)


@pytest.mark.parametrize(
    ("seed", "window", "every", "unlabelled"),
    [
        (0, 300, "4m", "expire"),
        (1, "10m", 250, "expire"),
        (2, 300, "4m", "negative"),
        (3, "9m", "4m", "expire"),
        (4, 600, 250, "negative"),
    ],
)
def test_window_periods_and_counts_equal_a_loop(seed, window, every, unlabelled, monkeypatch):
    monkeypatch.setattr("streampr.monitor.following.logs.BLOCK_BYTES", 9000)
    monkeypatch.setattr("streampr.monitor.engine.SWEEP_ROWS", 10)
    predictions, labels = untidy_streams(seed, 1500, WAIT)
    write(predictions, labels)
    found = once(
        "log.jsonl", window=window, every=every, unlabelled=unlabelled, by="group", **OPTIONS
    )

    rows, expected = one_at_a_time(predictions, labels, WAIT)
    assert {name: counts()[name] for name in expected} == expected
    assert all(expected[f"{kind}_labels"] for kind in ("repeated", "corrected", "too_late"))
    for number, row in enumerate(rows):
        row["at"] = number if isinstance(every, int) else row["time"]
        row["late"] = every == "4m" and row["clock"] >= (row["time"] // 240 + 1) * 240 + WAIT
        if unlabelled == "negative" and not row["held"]:
            row["label"] = row["label"] or 0
    assert counts()["late_predictions"] == sum(row["late"] for row in rows)

    labelled = [row for row in rows if row["label"] is not None]
    usable = [row for row in labelled if unlabelled == "expire" or not row["held"]]
    if isinstance(window, int):
        current, length = usable[-window:], window
    else:
        length, newest = int(window[:-1]) * 60, max(row["time"] for row in usable)
        current = [row for row in usable if row["time"] > newest - length]
    assert_figures(found["results"][0], current)
    assert_figures(found["results"][1], [row for row in current if row["group"] == "a"])

    points = [point for point in found["timeline"] if not point["segment"]]
    assert len(points) >= 6
    for point in points:
        start, end = (
            edge if isinstance(edge, int) else datetime.fromisoformat(edge).timestamp()
            for edge in (point["start"], point["end"])
        )
        start = end - length if type(window) is type(every) else start
        inside = [row for row in rows if start <= row["at"] < end and not row["late"]]
        assert_figures(point, [row for row in inside if row["label"] is not None])
        assert point["predictions"] == len(inside)


@pytest.mark.parametrize(
    ("every", "label_keys"),
    [("5m", ("id", "time", "label")), (300, ("id", "time", "label")), ("5m", ("id", "label"))],
)
def test_blocks_and_restarts_change_nothing(every, label_keys, monkeypatch):
    monkeypatch.setattr("streampr.monitor.merge.LABEL_LEAD", 250)
    monkeypatch.setattr("streampr.monitor.merge.STRIDE", 100)
    predictions, labels = untidy_streams(7, 1500, WAIT)
    for prediction in predictions[600:1000]:
        prediction["score"] *= -1
    write(predictions, only(labels, *label_keys))
    options = {"every": every, "window": 400, "alert": ["auc<0.7", "ap<0.4"], **OPTIONS}
    once("log.jsonl", "unbroken", **options)
    assert {"firing", "resolved"} == {alert["state"] for alert in outcome("unbroken")["alerts"]}

    monkeypatch.setattr("streampr.monitor.merge._HELD_PER_BLOCK", 200)
    chance = random.Random(1)
    for _ in range(7):
        monkeypatch.setattr(
            "streampr.monitor.following.logs.BLOCK_BYTES", chance.randint(500, 1500)
        )
        with session("log.jsonl", **options) as running:
            for _ in range(chance.randint(1, 5)):
                running.step()
            running.publish()
            running.step()  # which is lost, as by a kill
    assert 0 < counts()["predictions"] < counts("unbroken")["predictions"]
    once("log.jsonl", **options)
    assert outcome("out") == outcome("unbroken")


@pytest.mark.parametrize("shuffled", [False, True])
def test_labels_without_times_all_join_in_a_backlog_far_longer_than_the_wait(shuffled, monkeypatch):
    monkeypatch.setattr("streampr.monitor.merge.LABEL_LEAD", 2000 if shuffled else 300)
    monkeypatch.setattr("streampr.monitor.merge.STRIDE", 200)
    rows = scored(2000)
    labels = only(rows, "id", "label")
    write(
        only(rows, "id", "time", "score"),
        random.Random(0).sample(labels, 2000) if shuffled else labels,
    )
    assert_figures(once("log.jsonl", **OPTIONS)["results"][0], rows)


def test_labels_may_come_first_and_a_correction_reaches_the_period_of_its_prediction():
    rows = scored(200)
    options = {**OPTIONS, "label_wait": "1h", "every": "1m"}
    write([], only(rows[:150], "id", "label"))
    once("log.jsonl", **options)
    write(only(rows, "id", "time", "score"), [])
    found = once("log.jsonl", **options)
    assert found["results"][0]["labelled_share"] == 0.75
    shares = [(point["labelled_share"], point["provisional"]) for point in found["timeline"]]
    assert shares == [(1, False), (1, False), (0.5, True), (0, True)]

    rows[5]["label"] ^= 1
    write([], only(rows, "id", "label"))
    found = once("log.jsonl", **options)
    assert_figures(found["results"][0], rows)
    assert_figures(found["timeline"][0], rows[:60])
    assert (counts()["corrected_labels"], counts()["repeated_labels"]) == (1, 149)


def test_an_id_is_held_for_exactly_the_wait():
    predictions = [{"id": name, "time": START, "score": 0.5} for name in ("007", 7)]
    write(predictions, [{"id": "7", "time": START + WAIT, "label": 1}])
    write([], [{"id": "007", "time": START + WAIT + 0.001, "label": 0}])
    assert once("log.jsonl", **OPTIONS)["results"][0]["positives"] == 1
    assert (counts()["expired_predictions"], counts()["too_late_labels"]) == (1, 1)


def test_labels_that_run_far_ahead_wait_for_predictions_that_are_delivered_late():
    rows = scored(2000)
    write([], only(rows, "id", "time", "label"))
    for part in ([], rows[:700], rows[700:]):
        write(only(part, "id", "time", "score"), [])
        found = once("log.jsonl", every="5m", **OPTIONS)
    assert_figures(found["results"][0], rows)
    assert sum(point["rows"] for point in found["timeline"]) == len(rows)


def test_without_any_times_ids_are_held_by_the_wall_clock():
    rows = scored(300)
    write(only(rows, "id", "score"), [])
    once("log.jsonl", labels="labels.jsonl", id="id")
    assert counts()["waiting_predictions"] == 300
    write([], only(rows[::-1], "id", "label"))
    assert_figures(once("log.jsonl", labels="labels.jsonl", id="id")["results"][0], rows)


def test_codes_tell_apart_hashes_that_share_a_slot_or_a_half():
    key = np.array([1, 1 << 40 | 1, 1, 1, 1 << 40 | 1], np.uint64)
    codes = join.codes(key, np.array([5, 5, 6, 5, 5], np.uint64))
    assert (codes[0], codes[1]) == (codes[3], codes[4])
    assert len(set(codes)) == 3
