"""A report finds the segment that fell and the day it did, and finds none in noise."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from streampr.charts.history import History
from tests.charts.contents import evaluated, text_of, traffic

OPTIONS = {"score": "new", "by": "country", "time": "ts", "every": "1d"}


def test_the_segment_that_fell_comes_first_with_the_day():
    content = evaluated(traffic(countries=[*map(str, range(24)), "DE"], daily=2000), **OPTIONS)
    history = History(content.timeline)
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
    history = History(evaluated(traffic(), **OPTIONS, window="7d").timeline)
    fall = history.falls["new", "country=DE"]
    assert fall.roughly
    assert abs(fall.since - datetime(2026, 2, 10, tzinfo=UTC)).days <= 1


@pytest.mark.parametrize("window", ["1d", "7d"])
@pytest.mark.parametrize("daily", [60, 1500])
def test_healthy_segments_have_no_falls(window, daily):
    for seed in range(3):
        rows = traffic(daily=daily, countries=[*map(str, range(10))], seed=seed)
        assert not History(evaluated(rows, **OPTIONS, window=window).timeline).falls


def test_a_dip_that_has_passed_ranks_first_and_is_not_called_a_fall():
    rows = traffic(fall=60)
    dip = (pl.col("country") == "JP") & pl.col("ts").dt.ordinal_day().is_between(45, 55)
    rows = rows.with_columns(new=pl.when(dip).then(1 - pl.col("new")).otherwise("new"))
    history = History(evaluated(rows, **OPTIONS).timeline)
    assert history.ranking.row(0) == ("new", "country=JP")
    assert not history.falls
