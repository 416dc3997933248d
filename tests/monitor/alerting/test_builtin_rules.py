"""The rules that are always on, and what their firing does to the rules on figures."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.monitor.alerting.support import (
    DAY,
    HOUR,
    JOINED,
    MIDNIGHT,
    alerts,
    changes,
    once,
    states,
    traffic,
    write,
    write_joined,
)

pytestmark = pytest.mark.usefixtures("no_pages")

LIMIT = "roc_auc<0.8"
HOURLY = {"every": "1h", "alert": LIMIT, "time": "time"}


def test_a_silent_source_fires_across_runs_and_resolves_when_it_speaks():
    write(traffic(0.9))
    assert states(once("log.jsonl", **HOURLY)) == {LIMIT: "ok"}
    found = once("log.jsonl", silence="1ms", **HOURLY)
    assert states(found) == {"silence of predictions": "firing", LIMIT: "no recent rows"}
    write(traffic(0.9, first=1))
    once("log.jsonl", **HOURLY)
    assert changes("state") == [("firing",), ("resolved",)]


@pytest.mark.parametrize("missing", ["error", "drop"])
def test_scores_that_go_missing_fire_until_they_are_back(missing):
    write(traffic(0.9, 0.9))
    once("log.jsonl", missing=missing, **HOURLY)
    write(traffic(0.9, first=2).with_columns(pl.when(pl.col("id") % 10 == 0).then("score")))
    found = once("log.jsonl", missing=missing, **HOURLY)
    assert states(found) == {"input": "firing", LIMIT: "input is failing"}
    write(traffic(0.9, 0.9, 0.9, first=3))
    assert states(once("log.jsonl", missing=missing, **HOURLY)) == {LIMIT: "ok"}
    assert changes("rule", "state") == [("input", "firing"), ("input", "resolved")]


def test_constant_scores_fire_without_labels_and_are_dated():
    stuck = traffic(*[0.9] * 8, first=2).with_columns(score=0.5)
    write_joined(pl.concat([traffic(0.9, 0.9), stuck]), until=1)
    alert = alerts(once("log.jsonl", every="1h", label_wait="45d", **JOINED))["scores"]
    assert (alert["state"], alert["began"]) == ("firing", "2023-11-14T02:00:00Z")


@pytest.mark.parametrize(
    "scores",
    [
        pl.lit(0.5),
        (pl.col("id") % 300 == 0).cast(pl.Float64),
        (pl.col("id") % 1000).clip(0, 500) / 500,
    ],
    ids=["always one", "mostly one", "sorted exports"],
)
def test_runs_of_one_score_that_are_usual_do_not_fire(scores):
    write(traffic(*[0.9] * 3).with_columns(score=scores, time=pl.col("time") // HOUR * HOUR))
    assert states(once("log.jsonl", time="time")) == {}


def test_labels_that_stop_fire_and_keep_their_periods_provisional():
    options = {"label_wait": "6h", **HOURLY, **JOINED}
    rows = traffic(*[0.9] * 26, rows=300)
    write_joined(rows, until=MIDNIGHT + 8 * HOUR)
    found = once("log.jsonl", **options)
    assert states(found) == {"labels": "firing", LIMIT: "too few labels"}
    assert alerts(found)[LIMIT]["evidence_through"] == "2023-11-14T08:00:00Z"
    assert all(point["provisional"] for point in found["timeline"][9:])
    write(rows.select("id", "label", "time"), "labels.jsonl")
    assert states(once("log.jsonl", **options)) == {LIMIT: "ok"}


@pytest.mark.parametrize(("live", "hours"), [(True, 3), (False, 9)])
def test_labels_that_find_no_prediction_fire(live, hours):
    options = {"every": "1h", "label_wait": "6h", **JOINED}
    write_joined(traffic(*[0.9] * 8, rows=100))
    if live:
        assert states(once("log.jsonl", **options)) == {}
    rows = traffic(*[0.9] * hours, rows=100, first=8)
    write(rows.drop("label"))
    write(rows.select(pl.format("new-{}", "id").alias("id"), "label", "time"), "labels.jsonl")
    found = once("log.jsonl", **options)
    assert "found its prediction" in alerts(found)["labels"]["detail"]
    assert all(point["provisional"] for point in found["timeline"][8:])
    write(rows.select("id", "label", "time"), "labels.jsonl")
    once("log.jsonl", **options)
    assert changes("rule", "state") == [("labels", "firing"), ("labels", "resolved")]


def test_labels_that_are_taken_once_their_classes_are_named_do_not_fire():
    rows = traffic(*[0.9] * 10, rows=300, length=DAY)
    write(rows.drop("label"))
    classes = pl.col("label").replace_strict({0: "legit", 1: "fraud"})
    status = pl.when(pl.col("id") % 20 == 0).then(pl.lit("pending")).otherwise(classes)
    write(rows.select("id", label=status), "labels.jsonl")
    assert states(once("log.jsonl", **JOINED)) == {"input": "firing", "labels": "firing"}
    named = {"pos_label": "fraud", "neg_label": "legit", "ignore_label": "pending"}
    found = once("log.jsonl", **named, **JOINED)
    assert found["results"][0]["rows"] > 2800
    assert states(found) == {}


def test_weekly_batches_of_labels_fire_only_when_two_are_missed():
    rows = traffic(*[0.9] * 36, rows=100, length=DAY)
    delays = (7 * DAY - (rows["time"] - MIDNIGHT) % (7 * DAY)).to_numpy()
    delays = np.where(rows["id"] < 2100, delays, np.inf)
    options = {"every": "1h", "label_wait": "8d", **JOINED}
    write_joined(rows[:3400], delays[:3400])
    assert states(once("log.jsonl", **options)) == {}
    write(rows[3400:].drop("label"))
    assert states(once("log.jsonl", **options)) == {"labels": "firing"}


def test_a_firing_labels_alert_is_not_resolved_by_starting_over():
    rows = traffic(*[0.9] * 12, rows=100)
    write(rows.drop("label"))
    positives = rows.filter(pl.col("id") < 300, label=1).select("id", "time")
    options = {"every": "1h", "label_wait": "1h", "unlabelled": "negative", **JOINED}
    for listed in (positives[:-5], pl.concat([positives[:10], positives[12:]])):
        Path("labels.jsonl").write_text(listed.write_ndjson())
        found = once("log.jsonl", **options)
    assert found["monitor"]["counts"]["labelled_predictions"] == len(listed)
    assert changes("rule", "state") == [("labels", "firing")]
