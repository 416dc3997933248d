"""While labels come, figures are corrected or withheld, and never mislead."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from tests.monitor.alerting.support import (
    HOUR,
    JOINED,
    alerts,
    changes,
    once,
    saved_baseline,
    states,
    traffic,
    write,
    write_joined,
)

pytestmark = pytest.mark.usefixtures("no_pages")

HOURLY = {"every": "1h", **JOINED}


def true_ap(rows):
    return average_precision_score(rows["label"], rows["score"])


def test_a_period_that_lacks_labels_blocks_no_later_check():
    rows = traffic(0.9, 0.9, 0.5, 0.5, 0.5)
    lost = pl.col("id").is_between(1000, 1999) & (pl.col("id") % 5 >= 2)
    write_joined(rows.with_columns(pl.when(~lost).then("label")))
    found = once("log.jsonl", alert="auc<0.8", label_wait="1d", **HOURLY)
    assert changes("state", "began") == [("firing", "2023-11-14T02:00:00Z")]
    assert [point["withheld"] for point in found["timeline"]] == [None] * 5


def test_labels_of_flagged_rows_alone_are_withheld_with_the_reason():
    rows = traffic(*[0.95] * 3, rows=10_000, rate=0.01)
    write_joined(rows.with_columns(pl.when(pl.col("score") > 2.3).then("label")))
    found = once("log.jsonl", alert="auc<0.9", label_wait="45d", **HOURLY)
    assert states(found) == {"roc_auc<0.9": "too few labels"}
    for result in [*found["results"], *found["timeline"]]:
        assert result["rows"] > 100
        assert result["roc_auc"] is result["estimated_roc_auc"] is None
        assert "no correction is known" in result["withheld"]


@pytest.mark.parametrize("window", [None, "10h"])
def test_late_negatives_do_not_raise_the_headline_or_the_timeline(window):
    rows = traffic(*[0.9] * 20, rows=2000, rate=0.1)
    spread = np.random.default_rng(1).uniform(0.6, 1, rows.height)
    write_joined(rows, np.where(rows["label"], 60, 7 * HOUR * spread))
    found = once("log.jsonl", label_wait="8h", window=window, alert="ap>0.65", **HOURLY)
    for result in (found["results"][0], found["timeline"][-1], found["timeline"][-6]):
        assert result["average_precision"] is None
        assert result["estimated_average_precision"] == pytest.approx(true_ap(rows), abs=0.07)
    assert found["results"][0]["estimated_average_precision"] == pytest.approx(
        true_ap(rows), abs=0.02
    )
    alert = alerts(found)["average_precision>0.65"]
    assert (alert["state"], alert["estimated"]) == ("ok", True)
    assert changes("state") == []


def test_points_that_cover_several_periods_are_estimated_too():
    rows = traffic(*[0.9] * 20, rows=2000, rate=0.1)
    write_joined(
        rows, np.where(rows["label"], 60, 7 * HOUR * np.linspace(0.6, 1, 40)[rows["id"] % 40])
    )
    timeline = once("log.jsonl", label_wait="8h", window="10h", **HOURLY)["timeline"]
    assert timeline[11]["withheld"] is timeline[11]["estimated_average_precision"] is None
    ends = [timeline[-1][f"estimated_average_precision_{end}"] for end in ("low", "high")]
    assert ends[0] < true_ap(rows) < ends[1] < ends[0] + 0.1


def test_points_get_no_mean_of_the_average_precision_of_tiny_periods():
    rows = traffic(*[0.9] * 20, rows=400, rate=0.03)
    delays = np.random.default_rng(1).uniform(0, 7 * HOUR, rows.height)
    write_joined(rows, np.where(rows["label"], 60, delays))
    point = once("log.jsonl", label_wait="8h", window="10h", **HOURLY)["timeline"][-1]
    assert point["estimated_roc_auc"] == pytest.approx(0.9, abs=0.05)
    assert point["average_precision"] is point["estimated_average_precision"] is None


def test_positives_still_to_come_leave_the_negatives_in_each_segment():
    rows = traffic(*[0.9] * 20, rows=3000, rate=0.2).with_columns(group=pl.col("id") % 2)
    delays = np.random.default_rng(1).uniform(0, 9 * HOUR, rows.height)
    write_joined(rows.with_columns(pl.when(pl.col("label") == 1).then("label")), delays)
    found = once("log.jsonl", label_wait="10h", unlabelled="negative", by="group", **HOURLY)
    window = found["results"][0]
    assert (
        found["monitor"]["window_end"]
        < "2023-11-14T11"
        < "2023-11-14T18"
        < window["estimates_through"]
    )
    assert window["estimated_average_precision"] == pytest.approx(true_ap(rows), abs=0.02)
    for segment in ({}, {"group": "0"}, {"group": "1"}):
        points = [point for point in found["timeline"] if point["segment"] == segment][11:17]
        estimates = [point["estimated_average_precision"] for point in points]
        assert np.mean(estimates) == pytest.approx(true_ap(rows), abs=0.05)


@pytest.mark.parametrize("only_positives", [True, False])
def test_segments_whose_labels_are_quick_or_slow_are_corrected_by_their_own_delays(only_positives):
    rows = traffic(*[0.9] * 20, rows=4000, rate=0.2).with_columns(group=pl.col("id") % 2)
    quick = (rows["group"] == 0) if only_positives else (rows["group"] == 0) | (rows["label"] == 1)
    delays = np.random.default_rng(1).uniform(0, np.where(quick, 1, 9) * HOUR)
    reported = pl.when((pl.col("label") == 1) | (not only_positives)).then("label")
    write_joined(rows.with_columns(reported), delays)
    options = {"unlabelled": "negative"} if only_positives else {}
    found = once("log.jsonl", label_wait="10h", by="group", threshold=1.0, **options, **HOURLY)
    precision = rows.filter(pl.col("score") >= 1)["label"].mean()
    for segment in ({}, {"group": "0"}, {"group": "1"}):
        points = [point for point in found["timeline"] if point["segment"] == segment][14:18]
        estimates = [point["estimated_precision"] for point in points]
        assert np.mean(estimates) == pytest.approx(precision, abs=0.04)


def test_periods_that_lack_the_same_few_labels_are_withheld_alike_and_undated_labels_are_named():
    rows = traffic(*[0.9] * 8, rows=1000)
    write(rows.drop("label"))
    missing = (pl.col("id") % 50 == 0) | (pl.col("score") > 2) & (pl.col("id") % 8 == 1)
    write(rows.filter(~missing).select("id", "label"), "labels.jsonl")
    for point in once("log.jsonl", label_wait="1d", **HOURLY)["timeline"]:
        assert "--label-time" in point["withheld"]


def test_older_periods_whose_labels_are_in_can_fire_while_newer_ones_are_withheld():
    rows = traffic(*[0.9] * 6, *[0.6] * 4, *[0.9] * 4, rows=2000)
    write(rows.drop("label"))
    slow = (pl.col("id") >= 20_000) & (pl.col("score") > 1.5) & (pl.col("id") % 3 == 0)
    write(rows.filter(~slow, pl.col("id") % 7 > 0).select("id", "label"), "labels.jsonl")
    found = once("log.jsonl", label_wait="1d", alert="auc<0.8", **HOURLY)
    assert [bool(point["withheld"]) for point in found["timeline"]] == [False] * 10 + [True] * 4
    assert changes("state", "began") == [("firing", "2023-11-14T06:00:00Z")]


@pytest.mark.parametrize("prevalence", [None, 0.01])
def test_expected_figures_of_a_balanced_holdout_are_withheld_unless_it_states_its_rate(prevalence):
    baseline = saved_baseline(traffic(0.9, rows=10_000, rate=0.5, seed=5), prevalence=prevalence)
    write(traffic(0.9, 0.9, rows=10_000, rate=0.01))
    options = {"time": "time", "every": "1h", "threshold": 1.5, "alert": "expected_precision<0.05"}
    found = once("log.jsonl", baseline=baseline, **options)
    [result], state = found["results"], states(found)["expected_precision<0.05"]
    if prevalence:
        assert result["expected_precision"] == pytest.approx(result["precision"], abs=0.02)
        assert state == "ok"
    else:
        assert result["expected_precision"] is None
        assert "--prevalence" in result["expected_withheld"]
        assert state == "baseline contradicted"
