"""A report finds the segment that fell and the day it did, and finds none in noise."""

import re
from datetime import UTC, datetime
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import streampr
from streampr.charts.page.strips import Strips
from streampr.charts.wording.falls import falls_over_time, weighed_periods
from streampr.charts.wording.report_text import ReportText
from tests.charts.contents import evaluated, page_data, text_of, traffic

OPTIONS = {"score": "new", "by": "country", "time": "ts", "every": "1d"}


def falls_in(rows, **options):
    return ReportText(evaluated(rows, **OPTIONS | options)).falls


def strips_of(report):
    return Strips(report.periods, report.timeline["start"])


def planted(levels, daily, rate=0.2, segments=1):
    """Segments whose true ROC AUC on each day is that of `levels`."""
    random, size = np.random.default_rng(0), len(levels) * daily * segments
    day, label = np.arange(size) // (daily * segments), random.random(size) < rate
    gaps = np.array([2**0.5 * NormalDist().inv_cdf(level) for level in levels])
    return pl.DataFrame(
        {
            "ts": pl.Series(day + 20_454, dtype=pl.Int32).cast(pl.Date),
            "country": np.arange(size) % segments,
            "label": label,
            "new": random.normal(size=size) + gaps[day] * label,
        }
    )


def test_the_segment_that_fell_comes_first_with_the_day():
    content = evaluated(traffic(countries=[*map(str, range(24)), "DE"], daily=2000), **OPTIONS)
    report = ReportText(content)
    fall, strips = report.falls["new", "country=DE"], strips_of(report)
    assert strips.worst_lines(report.falls.values()).row(0) == ("new", "country=DE")
    assert fall.since == datetime(2026, 2, 10, tzinfo=UTC)
    assert (fall.before, fall.after) == pytest.approx((0.95, 0.65), abs=0.06)
    [cells] = strips.cells([("new", "country=DE")])
    assert np.mean([cell.shade > 0 for cell in cells[:40]]) < 0.1
    assert np.mean([cell.shade >= 4 for cell in cells[40:]]) > 0.8
    assert re.search(
        r"in country=DE fell from 0\.9\d+ to 0\.6\d+ since 2026-02-10", text_of(content)
    )


def test_a_sliding_window_does_not_delay_the_date_of_a_fall():
    fall = falls_in(traffic(), window="7d")["new", "country=DE"]
    assert fall.roughly
    assert abs(fall.since - datetime(2026, 2, 10, tzinfo=UTC)).days <= 1


@pytest.mark.parametrize("window", ["1d", "7d"])
@pytest.mark.parametrize("daily", [60, 1500])
def test_healthy_segments_have_no_falls(window, daily):
    for seed in range(3):
        rows = traffic(daily=daily, countries=[*map(str, range(10))], seed=seed)
        assert not falls_in(rows, window=window)


@pytest.mark.parametrize("option", ["weight", "group"])
def test_the_noise_of_weights_and_groups_is_not_called_a_fall(option):
    for seed in range(6):
        rows = traffic(days=4, daily=300 if option == "group" else 3000, seed=seed)
        column = np.random.default_rng(seed).lognormal(0, 2, len(rows))
        rows = rows.with_columns(weight=column, group=pl.int_range(pl.len()))
        rows = pl.concat([rows] * (30 if option == "group" else 1))
        assert not falls_in(rows, **{option: option})


def test_segments_that_only_fell_along_with_all_rows_are_not_named_as_the_cause():
    rows = traffic(daily=1500).with_columns(device=pl.int_range(pl.len()) % 3)
    content = evaluated(rows, score="new", by_each=["country", "device"], time="ts")
    assert ("new", "device=0") in ReportText(content).falls
    named = re.findall(r"ROC AUC (in \S+ )?fell from", text_of(content))
    assert named == ["in country=DE ", ""]
    assert re.search(r"95%: \S+ to \S+ 0\.\d+ since 2026-02-10", text_of(content))  # on the card


def test_the_worst_segment_keeps_its_periods_and_a_thinned_one_says_so():
    rows = traffic(days=150, daily=500, countries=[*map(str, range(19)), "DE"], fall=100)
    content = evaluated(rows, **OPTIONS | {"score": ["new", "old"]})
    parts = page_data(content, "segment_timeline")
    lengths = {part["columns"]["segment"]: part["length"] for part in parts}
    assert lengths["country=DE"] == 150
    thinned = sum(length < 150 for length in lengths.values())
    assert 0 < thinned <= text_of(content).count("Of 150 periods, the highest and lowest") < 20
    specs = page_data(content, "charts")["specs"]
    assert all("detail" not in layer["encoding"] for layer in specs["segment_rows"]["layer"])


def test_a_dip_that_has_passed_ranks_first_and_is_not_called_a_fall():
    rows = traffic(fall=60)
    dip = (pl.col("country") == "JP") & pl.col("ts").dt.ordinal_day().is_between(45, 55)
    rows = rows.with_columns(new=pl.when(dip).then(1 - pl.col("new")).otherwise("new"))
    report = ReportText(evaluated(rows, **OPTIONS))
    assert strips_of(report).worst_lines([]).row(0) == ("new", "country=JP")
    assert not report.falls


@pytest.mark.parametrize(
    ("levels", "daily", "rate", "options"),
    [
        pytest.param([0.996] * 14 + [0.97] * 6, 200, 0.2, {}, id="near 1"),
        pytest.param([0.95] * 20 + [0.65] * 10, 300, 0.01, {}, id="rare positives"),
        pytest.param([0.9] * 25 + [0.6] * 15, 15, 0.2, {}, id="small"),
        pytest.param([0.92, 0.65], 400, 0.1, {}, id="two periods"),
        pytest.param([0.95] * 9 + [0.65] * 5, 100, 0.2, {"window": "7d"}, id="within a window"),
        pytest.param([0.95] * 7 + [0.65] * 3, 500, 0.2, {"weight": "weight"}, id="heavy weights"),
        pytest.param([0.95] * 7 + [0.65] * 3, 60, 0.2, {"group": "user"}, id="groups"),
    ],
)
def test_a_clear_fall_is_found_in_most_segments(levels, daily, rate, options):
    rows = planted(levels, daily, rate, segments=20).with_row_index("user")
    rows = rows.with_columns(weight=np.random.default_rng(1).lognormal(0, 1.5, len(rows)))
    rows = pl.concat([rows] * (8 if "group" in options else 1))
    assert len(falls_in(rows, **options).keys() - {("new", "")}) >= 16


def test_an_old_incident_does_not_hide_a_lasting_fall():
    levels = [0.95] * 20 + [0.5] + [0.95] * 29 + [0.9] * 10
    assert falls_in(planted(levels, 3000))["new", ""].since == datetime(2026, 2, 20, tzinfo=UTC)


def test_a_weekend_like_the_others_is_no_fall():
    assert not falls_in(planted(([0.95] * 5 + [0.9] * 2) * 6, 3000))


def test_a_timeline_that_is_perfect_or_has_one_class_has_no_fall():
    rows = planted([0.9] * 5, 50)
    for each in (rows.with_columns(new=pl.col("label") * 1.0), rows.filter("label")):
        assert not falls_over_time(weighed_periods(evaluated(each, **OPTIONS).timeline))


def test_the_curves_of_a_fallen_segment_are_of_its_rows_since_the_fall():
    rows = traffic()
    content = evaluated(rows, **OPTIONS)
    since = rows.filter(pl.col("ts") >= datetime(2026, 2, 10, tzinfo=UTC), country="DE")
    columns = page_data(content, "segment_curves")[0]["columns"]
    tp, fp = (np.cumsum(columns[count]["steps"]) for count in ("tp", "fp"))
    assert (columns["segment"], tp[-1] + fp[-1]) == ("country=DE", len(since))
    area = np.trapezoid(tp / tp[-1], fp / fp[-1])
    assert area == pytest.approx(roc_auc_score(since["label"], since["new"]), abs=0.01)
    assert "curves are of its rows since 2026-02-10" in text_of(content)


def test_a_segment_that_fell_from_its_baseline_is_named_without_a_timeline(tmp_path):
    rows, state = traffic(days=3, daily=3000, fall=2), tmp_path / "baseline.state"
    streampr.evaluate(rows.head(3000), score="new", by="country", save=state)
    healthy, fallen = (
        text_of(evaluated(rows.slice(start, 3000), score="new", by="country", baseline=state))
        for start in (3000, 6000)
    )
    assert "fell" not in healthy
    named = re.findall(r"ROC AUC (in \S+ )?fell from 0\.9\d+ in the baseline to", fallen)
    assert named == ["in country=DE ", ""]
