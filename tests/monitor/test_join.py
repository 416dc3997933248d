"""The same events give the same figures, whatever their files, order, rotations and kills."""

import random
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest

from tests.monitor.support import (
    JOINED,
    START,
    append,
    assert_equals_eval,
    assert_figures,
    counts,
    joined_by_hand,
    once,
    only,
    scored,
    session,
    untidy_streams,
    with_labels,
)

pytestmark = pytest.mark.usefixtures("no_pages")
WAIT = 100
OPTIONS = {"labels": "labels.jsonl", "label_wait": f"{WAIT}s", **JOINED}
DAY = 86_400


def write(predictions, labels):
    append("log.jsonl", predictions)
    append("labels.jsonl", labels)


def deal(chance, events, turns):
    """The events of each turn: in order, reversed or shuffled, and in uneven shares."""
    events = chance.choice([events, events[::-1], chance.sample(events, len(events))])
    cuts = [0, *sorted(chance.choices(range(len(events)), k=turns - 1)), len(events)]
    return [events[start:stop] for start, stop in pairwise(cuts)]


@pytest.mark.parametrize("seed", range(6))
def test_any_files_order_rotations_and_kills_give_the_periods_of_eval(seed, limit):
    chance = random.Random(seed)
    limit(
        bulk_rows=chance.choice([1, 10**6]),
        piece_rows=chance.choice([60, 10**6]),
        stretch_rows=chance.choice([1, 600]),
    )
    predictions, labels = untidy_streams(seed, 900, WAIT)
    append("all_predictions.jsonl", predictions)
    append("all_labels.jsonl", labels)
    options = {"id": "id", "time": "time", "label_wait": f"{WAIT}s", "every": "4m"}
    options |= [{"by": "group"}, {"window": "10m"}, {"by_each": "group", "threshold": 0.5}][
        seed % 3
    ]
    options |= {"unlabelled": "negative"} if seed % 4 == 3 else {}
    Path("logs").mkdir()
    turns = zip(deal(chance, predictions, 8), deal(chance, labels, 8), strict=True)
    for turn, (some_predictions, some_labels) in enumerate(turns):
        for row in some_predictions:
            append(f"logs/host{chance.randrange(3)}.jsonl", [row])
        append("labels.jsonl", some_labels)
        with session("logs", labels="labels.jsonl", keep_reports=0, **options) as running:
            for _ in range(chance.randint(1, 6)):
                running.step()
            if not turn or chance.random() < 0.7:
                running.publish()
            running.step()
            running.ingestion.flush()  # which no checkpoint names, as after a kill
        if chance.random() < 0.3:
            Path("labels.jsonl").rename(f"labels.jsonl.2026-{turn}")
            Path("labels.jsonl").touch()
        if chance.random() < 0.3 and Path("logs/host0.jsonl").exists():
            Path("logs/host0.jsonl").rename(f"logs/host0-{turn}.jsonl")
    found = once("logs", labels="labels.jsonl", keep_reports=0, **options)

    _, expected = joined_by_hand(predictions, labels, WAIT)
    assert {name: counts()[name] for name in expected} == expected
    final_only = "unlabelled" in options
    compared = assert_equals_eval(
        found, "all_predictions.jsonl", labels="all_labels.jsonl", final_only=final_only, **options
    )
    assert compared >= 3


@pytest.mark.parametrize(
    ("seed", "window", "every", "unlabelled"),
    [(0, 300, "4m", "expire"), (2, 300, "4m", "negative"), (3, "9m", "4m", "expire")],
)
def test_window_periods_and_counts_equal_a_loop(seed, window, every, unlabelled, limit):
    limit(piece_rows=200)
    predictions, labels = untidy_streams(seed, 1500, WAIT)
    predictions = [{**row, "time": row["time"] + i / 10_000} for i, row in enumerate(predictions)]
    labels += [{"id": "unknown", "time": START, "label": 1}]
    write(predictions, labels)
    found = once(
        "log.jsonl", window=window, every=every, unlabelled=unlabelled, by="group", **OPTIONS
    )

    rows, expected = joined_by_hand(predictions, labels, WAIT)
    assert all(expected[f"{kind}_labels"] for kind in ("repeated", "corrected", "waiting"))
    waited = sorted(label["time"] for label in labels)[-2] - WAIT
    for row in rows:
        if row["label"] is None:
            expected[f"{'expired' if row['time'] <= waited else 'waiting'}_predictions"] += 1
            row["label"] = 0 if unlabelled == "negative" and row["time"] <= waited else None
    assert {name: counts()[name] for name in expected} == expected

    usable = [row for row in with_labels(rows) if unlabelled == "expire" or row["time"] <= waited]
    if isinstance(window, int):
        current = usable[-window:]
    else:
        current = [row for row in usable if row["time"] > usable[-1]["time"] - 540]
    assert_figures(found["results"][0], current)
    assert_figures(found["results"][1], [row for row in current if row["group"] == "a"])
    for name, row in (("window_start", current[0]), ("window_end", current[-1])):
        assert datetime.fromisoformat(found["monitor"][name]).timestamp() == int(row["time"])

    points = [p for p in found["timeline"] if not p["segment"] and not p["withheld"]]
    assert len(points) >= 5
    for point in points:
        start, end = (datetime.fromisoformat(point[edge]).timestamp() for edge in ("start", "end"))
        start = end - 540 if isinstance(window, str) else start
        inside = [row for row in rows if start <= row["time"] < end]
        assert_figures(point, with_labels(inside))
        assert point["predictions"] == len(inside)


@pytest.mark.parametrize("window", [None, 450])
def test_periods_by_rows_skip_duplicates_and_count_unlabelled_rows_as_eval_does(window):
    rows = scored(900)
    options = {"every": 200, "window": window, **OPTIONS}
    for start in range(0, 900, 300):
        part = rows[start : start + 300]
        write(
            only(part[:50] + part[45:], "id", "time", "score"),
            only(rows[start // 300 :: 4], "id", "label"),
        )
        found = once("log.jsonl", **options)
    assert counts()["duplicate_predictions"] == 15
    assert assert_equals_eval(found, "log.jsonl", **options) == 5


def test_months_and_breakdowns_are_those_of_eval():
    rows = [{**row, "a": i % 2 == 0, "b": i % 3} for i, row in enumerate(scored(400, step=DAY / 5))]
    append("log.jsonl", rows)
    options = {"time": "time", "every": "1mo", "by_each": ["a", "b"], "timezone": "Asia/Tokyo"}
    options |= {"metric": "ks", "threshold": 1}
    assert assert_equals_eval(once("log.jsonl", **options), "log.jsonl", **options) == 4 * 6


def test_shuffled_labels_without_times_all_join_in_a_backlog_far_longer_than_the_wait():
    rows = scored(2000)
    labels = random.Random(0).sample(only(rows, "id", "label"), 2000)
    write(only(rows, "id", "time", "score"), labels)
    assert_figures(once("log.jsonl", **OPTIONS)["results"][0], rows)


def test_a_live_label_without_a_time_goes_to_the_latest_prediction_of_its_id():
    for day, label in enumerate((1, 0, 0)):
        write(
            [{"id": "a", "time": START + day * DAY, "score": 1 - day}],
            [{"id": "a", "label": label}],
        )
        found = once("log.jsonl", **OPTIONS)["results"][0]
    assert (found["rows"], found["positives"], found["roc_auc"]) == (3, 1, 1)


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


def test_a_label_counts_long_after_the_wait_and_an_ignored_one_takes_its_prediction_away():
    rows = scored(1000)
    options = {"every": "1m", "ignore_label": "void", **OPTIONS}
    write(only(rows, "id", "time", "score"), only(rows[2:], "id", "time", "label"))
    first = once("log.jsonl", **options)["timeline"][0]
    assert (first["rows"], first["provisional"], counts()["expired_predictions"]) == (58, False, 2)
    late = {"time": START + 1000}
    write(
        [], [{"id": "r0", "label": rows[0]["label"], **late}, {"id": "r1", "label": "void", **late}]
    )
    first = once("log.jsonl", **options)["timeline"][0]
    assert_figures(first, rows[:1] + rows[2:60])
    assert (first["predictions"], counts()["ignored_rows"], counts()["expired_predictions"]) == (
        59,
        1,
        0,
    )


def test_an_earlier_prediction_that_comes_later_takes_the_place_of_its_duplicate():
    options = {"every": "1m", **OPTIONS}
    write([{"id": 7, "time": START + WAIT, "score": 0.9}], [{"id": "7", "time": START, "label": 1}])
    once("log.jsonl", **options)
    write(
        [{"id": "7", "time": START, "score": 0.1}, {"id": "007", "time": START, "score": 0.5}], []
    )
    [point] = once("log.jsonl", **options)["timeline"]
    assert (point["predictions"], point["positives"], point["mean_score"]) == (
        2,
        1,
        pytest.approx(0.3),
    )
    assert counts()["duplicate_predictions"] == 1


def test_without_any_times_ids_are_held_by_the_wall_clock():
    rows = scored(300)
    write(only(rows, "id", "score"), [])
    once("log.jsonl", labels="labels.jsonl", id="id")
    assert counts()["waiting_predictions"] == 300
    write([], only(rows[::-1], "id", "label"))
    assert_figures(once("log.jsonl", labels="labels.jsonl", id="id")["results"][0], rows)


def test_figures_that_need_no_label_come_from_the_newest_predictions():
    rows = scored(600)
    newer = [{**row, "score": 0.5} for row in rows[300:]]
    write(only(rows[:300] + newer, "id", "time", "score"), only(rows[:300], "id", "time", "label"))
    found = once("log.jsonl", window=200, every=50, threshold=0.5, **OPTIONS)
    result = found["results"][0]
    assert (result["predictions"], result["mean_score"], result["flag_rate"]) == (200, 0.5, 1)
    assert_figures(result, rows[100:300])
    dates = [found["monitor"][name] for name in ("window_start", "window_end", "data_through")]
    assert dates == [f"2023-11-14T22:{time}Z" for time in ("01:40", "04:59", "09:59")]
