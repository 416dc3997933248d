import tracemalloc
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streampr import Accumulator, InputError
from tests import reference

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
NAIVE = NOON.replace(tzinfo=None)


@pytest.mark.parametrize(
    "time",
    [
        NOON,
        NAIVE,
        NOON.astimezone(timezone(timedelta(hours=8))),
        NOON.timestamp(),
        int(NOON.timestamp()),
        np.datetime64(NAIVE, "ns"),
        pd.Timestamp(NOON).tz_convert("Asia/Tokyo"),
        "2026-03-01T13:00:00+01:00",
    ],
)
@pytest.mark.parametrize("column", [None, list, np.array, pd.Series])
def test_every_spelling_of_a_time_is_the_same_instant(time, column):
    accumulator = Accumulator(window=timedelta(hours=1))
    if column is None:
        accumulator.update(1, 0.5, time=time)
    else:
        accumulator.update_many([1], [0.5], time=column([time]))
    assert accumulator.latest == NOON


def test_polars_times_keep_their_zone_and_dates_are_midnight():
    accumulator = Accumulator(window="1d")
    accumulator.update_many([1], [0.5], time=pl.Series([NOON]).dt.convert_time_zone("Asia/Tokyo"))
    assert accumulator.latest == NOON
    accumulator.advance(date(2026, 3, 2))
    assert accumulator.latest == NOON + timedelta(hours=12)


@pytest.mark.parametrize(
    "time",
    [
        *(None, float("nan"), pd.NaT, np.datetime64("NaT"), "noon", True, np.timedelta64(5, "ns")),
        *(1.7e12, -9e10, -(2**63), 10**400),
        *(np.datetime64(1_767_225_600_000, "s"), np.datetime64(1_767_225_600 * 10**9, "s")),
    ],
    ids=lambda time: repr(time)[:40],
)
def test_a_bad_time_is_refused_and_evicts_nothing(time):
    accumulator = Accumulator(window="1h")
    accumulator.update(1, 0.5, time=NOON)
    with pytest.raises(InputError, match="time"):
        accumulator.update(0, 0.5, time=time)
    with pytest.raises(InputError, match=r"time\[0\]"):
        accumulator.update_many([0], [0.5], time=[time])
    assert (len(accumulator), accumulator.latest) == (1, NOON)


def test_a_time_window_is_open_at_its_start_and_counts_late_rows():
    accumulator = Accumulator(window="10s")
    accumulator.update_many([1, 0, 1, 0], [1, 2, 3, 4], time=[100, 110, 100, 101])
    assert (len(accumulator), accumulator.late) == (2, 1)
    accumulator.advance(111)
    assert len(accumulator) == 1


def test_a_removed_row_keeps_its_place_in_a_count_window():
    accumulator = Accumulator(window=3)
    accumulator.update_many([1, 1, 0], [0.5, 0.5, 0.1])
    accumulator.remove(1, 0.5)
    accumulator.update(0, 0.9)
    reference.assert_matches(accumulator.snapshot(), [(1, 0.5, 1), (0, 0.1, 1), (0, 0.9, 1)])


def test_huge_weights_leave_no_trace_in_the_tiny_ones_that_follow():
    rng = np.random.default_rng(0)
    weights = np.concatenate([10 ** rng.uniform(-8, 8, 2_000), rng.uniform(1e-8, 2e-8, 30)])
    rows = [(rng.random() < 0.4, round(rng.random(), 1), weight) for weight in weights.tolist()]
    accumulator = Accumulator(window=30)
    for label, score, weight in rows:
        accumulator.update(label, score, sample_weight=weight)
        accumulator.roc_auc()
    reference.assert_matches(accumulator.snapshot(), rows[-30:])


@pytest.mark.parametrize("window", [1_000, "1000s"])
@pytest.mark.parametrize("batch", [1, 100])
def test_memory_follows_the_window_though_nothing_is_read(window, batch):
    accumulator = Accumulator(window=window)
    scores = np.random.default_rng(0).random(batch)

    def peak_over(times):
        tracemalloc.reset_peak()
        for time in times:
            if batch == 1:
                accumulator.update(time % 2, time / 7, time=time)
            else:
                accumulator.update_many(scores > 0.5, scores + time, time=time)
        return tracemalloc.get_traced_memory()[1]

    tracemalloc.start()
    try:
        early = peak_over(range(0, 70_000, batch))
        late = peak_over(range(70_000, 210_000, batch))
    finally:
        tracemalloc.stop()
    assert late < 1.2 * early + 20_000


@pytest.mark.parametrize(
    "window", [0, -1, 1.5, True, "soon", "0s", timedelta(0), np.timedelta64(10**9, "ns")]
)
def test_a_window_without_meaning_is_refused(window):
    with pytest.raises(InputError, match="window must"):
        Accumulator(window=window)


def test_only_a_time_window_advances():
    with pytest.raises(InputError, match="time window"):
        Accumulator(window=5).advance(0)


def test_a_large_window_reserves_memory_in_proportion():
    rng, accumulator = np.random.default_rng(0), Accumulator(window=1_000_000)
    tracemalloc.start()
    try:
        for _ in range(40):
            accumulator.update_many(rng.random(50_000) < 0.1, rng.random(50_000))
        assert tracemalloc.get_traced_memory()[1] < 80e6
    finally:
        tracemalloc.stop()
