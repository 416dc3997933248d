"""A report finds the segment that fell and the day it did, and finds none in noise."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from streampr.charts.wording.segment_history import SegmentHistory
from tests.charts.contents import evaluated, page_data, text_of, traffic

OPTIONS = {"score": "new", "by": "country", "time": "ts", "every": "1d"}


def test_the_segment_that_fell_comes_first_with_the_day():
    content = evaluated(traffic(countries=[*map(str, range(24)), "DE"], daily=2000), **OPTIONS)
    history = SegmentHistory(content.timeline)
    fall = history.falls["new", "country=DE"]
    assert history.ranking.row(0) == ("new", "country=DE")
    assert fall.since == datetime(2026, 2, 10, tzinfo=UTC)
    assert (fall.before, fall.after) == pytest.approx((0.95, 0.65), abs=0.06)
    [cells] = history.strips([("new", "country=DE")])
    assert np.mean([cell.shade > 0 for cell in cells[:40]]) < 0.1
    assert np.mean([cell.shade >= 4 for cell in cells[40:]]) > 0.8
    assert re.search(
        r"in country=DE fell from 0\.9\d+ to 0\.6\d+ since 2026-02-10", text_of(content)
    )


def test_a_sliding_window_does_not_delay_the_date_of_a_fall():
    history = SegmentHistory(evaluated(traffic(), **OPTIONS, window="7d").timeline)
    fall = history.falls["new", "country=DE"]
    assert fall.roughly
    assert abs(fall.since - datetime(2026, 2, 10, tzinfo=UTC)).days <= 1


@pytest.mark.parametrize("window", ["1d", "7d"])
@pytest.mark.parametrize("daily", [60, 1500])
def test_healthy_segments_have_no_falls(window, daily):
    for seed in range(3):
        rows = traffic(daily=daily, countries=[*map(str, range(10))], seed=seed)
        assert not SegmentHistory(evaluated(rows, **OPTIONS, window=window).timeline).falls


@pytest.mark.parametrize("option", ["weight", "group"])
def test_the_noise_of_weights_and_groups_is_not_called_a_fall(option):
    for seed in range(6):
        rows = traffic(days=4, daily=300 if option == "group" else 3000, seed=seed)
        column = np.random.default_rng(seed).lognormal(0, 2, len(rows))
        rows = rows.with_columns(weight=column, group=pl.int_range(pl.len()))
        rows = pl.concat([rows] * (30 if option == "group" else 1))
        assert not SegmentHistory(evaluated(rows, **OPTIONS, **{option: option}).timeline).falls


def test_segments_that_only_fell_along_with_all_rows_are_not_named_as_the_cause():
    rows = traffic(daily=1500).with_columns(device=pl.int_range(pl.len()) % 3)
    content = evaluated(rows, score="new", by_each=["country", "device"], time="ts")
    assert ("new", "device=0") in SegmentHistory(content.timeline).falls
    named = re.findall(r"ROC AUC (in \S+ )?fell from", text_of(content))
    assert named == ["in country=DE ", ""]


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
    history = SegmentHistory(evaluated(rows, **OPTIONS).timeline)
    assert history.ranking.row(0) == ("new", "country=JP")
    assert not history.falls
