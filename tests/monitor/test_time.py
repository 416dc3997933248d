"""What ends a period, what makes it final, and what `--keep` lets go."""

import subprocess
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from streampr import InputError
from streampr.monitor.publishing.results import advice
from tests.monitor.support import (
    COMMAND,
    JOINED,
    START,
    append,
    assert_equals_eval,
    assert_figures,
    counts,
    joined_by_hand,
    latest,
    once,
    only,
    scored,
    untidy_streams,
)

pytestmark = pytest.mark.usefixtures("no_pages")
HOUR, DAY = 3600, 86_400
OPTIONS = {"labels": "labels.jsonl", "label_wait": "1h", "every": "1h", "keep_reports": 0, **JOINED}


def write(predictions, labels):
    append("log.jsonl", only(predictions, "id", "time", "score"))
    append("labels.jsonl", only(labels, "id", "time", "label"))


def stored_bytes():
    return sum(path.stat().st_size for path in Path("out/store").glob("*.run"))


@pytest.mark.parametrize("ahead", [6 * DAY, 400 * DAY, 40_000 * DAY])
def test_one_row_far_ahead_ends_no_wait_empties_no_window_and_freezes_nothing(ahead):
    rows = scored(1200, step=30)
    stray = {**rows[0], "id": "stray", "time": START + ahead}
    write(
        [*rows[:100], stray, *rows[100:]], [stray, *(row for row in rows if row["id"][-1] != "0")]
    )
    found = once("log.jsonl", keep="1d", unlabelled="negative", **OPTIONS | {"label_wait": "3h"})
    provisional = [point["provisional"] for point in found["timeline"][:10]]
    assert provisional == [False] * 6 + [True] * 4
    assert found["results"][0]["rows"] == 839
    assert found["monitor"]["event_time"] == "2023-11-15T07:59:30Z"

    found = once("log.jsonl", "lengths", window="2h", **OPTIONS)
    assert found["results"][0]["rows"] == 216 + 1


def test_rows_ahead_of_the_clock_count_and_a_timezone_given_later_puts_them_right(caplog):
    now = time.time() // 60 * 60
    rows = scored(600, step=60)
    for index, row in enumerate(rows):
        row["time"] = time.strftime("%Y-%m-%d %H:%M", time.gmtime(now + 8 * HOUR - 60 * index))
    append("log.jsonl", rows)
    options = {"time": "time", "every": "1h", "keep_reports": 1}
    assert_figures(once("log.jsonl", **options)["results"][0], rows)
    assert "--timezone" in caplog.text
    assert latest()["monitor"]["future_rows"] > 400

    options["timezone"] = "Asia/Shanghai"
    found = once("log.jsonl", **options)
    del options["keep_reports"]
    assert assert_equals_eval(found, "log.jsonl", **options) >= 10
    assert (found["monitor"]["future_rows"], counts()["predictions"]) == (0, 600)
    [aside] = Path("out").glob("before-*")
    assert {"checkpoint.state", "store", "history.csv"} <= {path.name for path in aside.iterdir()}


@pytest.mark.parametrize("go_astray", [False, True])
def test_no_period_becomes_final_while_labels_have_stopped_or_find_no_prediction(go_astray):
    rows = scored(2400, step=30)
    write(rows, rows[:600] + [{**row, "id": row["id"].upper()} for row in rows[600:] if go_astray])
    found = once("log.jsonl", unlabelled="negative", **OPTIONS)
    assert {a["rule"]: a["state"] for a in found["monitor"]["alerts"]}["labels"] == "firing"
    assert [point["provisional"] for point in found["timeline"]] == [False] * 3 + [True] * 17
    assert counts()["expired_predictions"] == 0

    write([], [row for row in rows[600:] if row["label"]])
    found = once("log.jsonl", unlabelled="negative", **OPTIONS)
    assert [point["provisional"] for point in found["timeline"]] == [False] * 18 + [True] * 2
    assert_figures(found["timeline"][10], rows[1200:1320])


def test_labels_that_take_longer_than_the_wait_are_counted():
    rows = scored(300, step=30)
    write(rows, [{**row, "time": row["time"] + HOUR + (i >= 100)} for i, row in enumerate(rows)])
    assert (
        "67% of the labels took longer"
        in advice(once("log.jsonl", **OPTIONS)["monitor"]["counts"])[0]
    )


def test_a_time_of_labels_that_is_named_later_is_read():
    rows = scored(300, step=30)
    write(rows, [])
    append("labels.jsonl", [{**only([r], "id", "label")[0], "at": r["time"] + DAY} for r in rows])
    once("log.jsonl", **OPTIONS)
    assert_figures(once("log.jsonl", label_time="at", **OPTIONS)["results"][0], rows)
    assert counts()["slow_labels"] == 300


@pytest.mark.parametrize("keep", [None, "3MB"])
def test_a_rule_that_is_added_later_gets_short_periods_and_frozen_ones_stay(keep):
    random = np.random.default_rng(0)
    label = random.random(232_000) < 0.2
    score = random.normal(size=len(label)) + 2 * label * (np.arange(len(label)) < 228_000)
    pl.DataFrame({"label": label, "score": score}).write_csv("log.csv")
    before = once("log.csv", keep=keep, label_wait="1ms")["timeline"]
    assert [point["end"] for point in before] == [100_000, 200_000, 300_000]
    for alert in ("roc_auc<0.8", ()):  # and they stay short without it
        found = once("log.csv", alert=alert, label_wait="1ms")
        frozen = 100_000 if keep else 0
        edges = [(0, frozen)] * bool(keep) + [(n, n + 1000) for n in range(frozen, 232_000, 1000)]
        assert [(point["start"], point["end"]) for point in found["timeline"]] == edges
        assert (found["timeline"][0] == before[0]) == bool(keep)
        assert (found["monitor"]["alerts"][0]["state"] == "firing") == bool(alert)


def test_from_cron_yesterday_is_checked_and_reported_today():
    midnight = time.time() // DAY * DAY
    rows = scored(1000, auc=0.5, step=80)
    append("log.jsonl", [{**row, "time": row["time"] - START + midnight - DAY} for row in rows])
    flags = ["--time=time", "--every=1d", "--alert=roc_auc<0.8", "--out=out", "--once"]
    done = subprocess.run(
        [*COMMAND, "log.jsonl", *flags, "--fail-on-alert"], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "firing: roc_auc<0.8" in done.stdout
    [report] = Path("out/reports").iterdir()
    assert report.name == time.strftime("%Y-%m-%dT000000Z.html", time.gmtime(midnight - DAY))
    assert [point["provisional"] for point in latest()["timeline"]] == [False]


@pytest.mark.parametrize("window", [100, "3h"])
def test_periods_leave_whole_and_are_then_frozen(window):
    rows, sizes = scored(4800, step=60), []
    options = {"window": window, **OPTIONS}
    for start in range(0, 4800, 1200):
        write(rows[start : start + 1200], rows[start : start + 1200])
        before = once("log.jsonl", keep="6h", **options)
        sizes.append(stored_bytes())
    assert max(sizes) < 1.1 * min(sizes) < 140 * 700
    alike = {**options, "window": None if window == 100 else window}
    del alike["keep_reports"]
    assert assert_equals_eval(before, "log.jsonl", **alike) == 80

    flipped = [{**row, "label": 1 - row["label"], "time": row["time"] + 1} for row in rows]
    write([{**rows[10], "id": "late"}], [flipped[20], flipped[4500]])
    after = once("log.jsonl", keep="6h", **options)
    assert after["timeline"][:75] == before["timeline"][:75]
    assert after["timeline"][75]["positives"] != before["timeline"][75]["positives"]
    kinds = ("late_predictions", "too_late_labels", "corrected_labels", "predictions")
    assert [counts()[kind] for kind in kinds] == [1, 1, 1, 4800]


@pytest.mark.parametrize("every", ["1h", 60])
def test_a_size_bounds_the_store(every):
    rows = scored(6000, step=60)
    options = OPTIONS | {"every": every, "window": 60}
    for start in range(0, 6000, 1500):
        write(rows[start : start + 1500], rows[start : start + 1500])
        found = once("log.jsonl", keep="100kB", **options)
        assert 50_000 < stored_bytes() < 100_000
    assert [point["rows"] for point in found["timeline"]] == [60] * 100


@pytest.mark.parametrize("needs", [{"label_wait": "20h", "window": 10}, {"window": 1200}])
def test_keep_never_cuts_into_the_wait_or_the_window(needs):
    rows = scored(2400, step=60)
    write(rows, rows[:1300] + rows[1301:])
    once("log.jsonl", keep="1h", **OPTIONS | needs)
    write([], [rows[1300], rows[5]])
    found = once("log.jsonl", keep="1h", **OPTIONS | needs)
    assert (counts()["labelled_predictions"], counts()["too_late_labels"]) == (2400, 1)
    assert_figures(found["results"][0], rows[-needs["window"] :])


def test_keep_is_a_duration_or_a_size():
    with pytest.raises(InputError, match="such as 90d, or a size such as 10GB, not '90'"):
        once("log.jsonl", keep="90")


@pytest.mark.parametrize("timed", [True, False])
def test_a_wall_clock_that_jumps_either_way_loses_no_row(timed, monkeypatch):
    rows = scored(900)
    options = OPTIONS | {"time": "time" if timed else None, "keep": "2d"}
    for turn, jump in enumerate((0, -3 * DAY, 400 * DAY, 0, 0, 0)):
        monkeypatch.setattr(
            time, "time_ns", lambda now=START + 150 * turn + 150 + jump: now * 10**9
        )
        write(rows[150 * turn : 150 * turn + 150], rows[150 * turn : 150 * turn + 150])
        found = once("log.jsonl", **options)
    assert_figures(found["results"][0], rows)
    assert counts()["labelled_predictions"] == sum(point["rows"] for point in found["timeline"])


@pytest.mark.parametrize("seed", range(2))
def test_forgetting_changes_no_figure_while_ids_recur_and_labels_come_in_time(seed, limit):
    limit(piece_rows=100)
    predictions, labels = untidy_streams(seed, 2400, 60)
    options = OPTIONS | {"every": "2m", "label_wait": "60s"}
    for start in range(START - 400, START + 2800, 400):
        write(
            *(
                [e for e in side if start <= e["time"] < start + 400]
                for side in (predictions, labels)
            )
        )
        found = once("log.jsonl", keep="5m", window=50, **options)
    assert stored_bytes() < 140 * 1000
    _, expected = joined_by_hand(predictions, labels, 60)
    assert {name: counts()[name] for name in expected} == expected
    del options["keep_reports"]
    assert assert_equals_eval(found, "log.jsonl", **options) >= 20
