"""Each point of a timeline covers exactly the rows of its window."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampr import InputError, evaluate
from tests import reference
from tests.evaluation.predictions import MODELS, START, assert_areas, in_segment, predictions

FRAME = predictions()
HOUR = timedelta(hours=1)


def hourly(first, hours):
    times = [first + hour * HOUR for hour in range(hours)]
    return pl.DataFrame({"y": 1, "score": 0.5, "time": times})


@settings(max_examples=40)
@given(reference.tables.filter(len), st.integers(1, 12), st.integers(1, 30), st.integers(5, 40))
def test_periods_of_rows_match_the_reference_for_any_window(rows, every, window, batch):
    frame = pl.DataFrame(rows, ["y", "score", "w"], orient="row")
    timeline = evaluate(frame.iter_slices(batch), weight="w", every=every, window=window).timeline()
    assert timeline["start"].to_list() == list(range(0, len(rows), every))
    for point in timeline.iter_rows(named=True):
        covered = rows[max(0, point["end"] - window) : point["end"]]
        assert point["rows"] == len(covered)
        assert point["roc_auc"] == reference.close(reference.roc_auc(covered), rows)
        assert point["average_precision"] == reference.close(
            reference.average_precision(covered), rows
        )


@pytest.mark.parametrize("window", [48, 20, 60])
def test_unsorted_times_fall_in_the_windows_of_their_segments(window):
    options = {"by": "plan", "time": "time", "every": "2d", "window": window * HOUR}
    timeline = evaluate(FRAME.iter_slices(100), score="b", weight="weight", **options).timeline()
    assert len(timeline) == 3 * timeline["start"].n_unique()
    for point in timeline.iter_rows(named=True):
        inside = pl.col("time").is_between(point["end"] - window * HOUR, point["end"], "left")
        assert_areas(point, in_segment(FRAME, point, ["plan"]).filter(inside), weighted=True)


def test_an_empty_period_is_a_gap_and_times_are_iso_8601():
    frame = FRAME.filter(pl.col("time").dt.date() != date(2026, 3, 26))
    timeline = evaluate(frame, score=MODELS, time="time").to_dict()["timeline"]
    assert len(timeline) == 2 * 10
    gap = timeline[1]
    assert (gap["start"], gap["end"]) == ("2026-03-26T00:00:00Z", "2026-03-27T00:00:00Z")
    assert (gap["rows"], gap["roc_auc"], gap["positive_rate"]) == (0, None, None)


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", date(2026, 3, 29), 23),
        ("Europe/Berlin", date(2026, 10, 25), 25),
        ("America/Havana", date(2026, 3, 8), 23),  # its clocks change at midnight
        ("America/Havana", date(2026, 11, 1), 25),
        ("Pacific/Kiritimati", date(2026, 6, 1), 24),
    ],
)
def test_days_and_their_windows_follow_the_clocks_of_the_zone(zone, day, hours):
    frame = hourly(datetime(day.year, day.month, day.day, tzinfo=UTC) - 72 * HOUR, 168)
    for window, expected in (("1d", hours), ("2d", hours + 24)):
        timeline = evaluate(frame, time="time", every="1d", window=window, timezone=zone).timeline()
        assert timeline.filter(pl.col("start").dt.date() == day)["rows"].item() == expected


def test_the_hour_that_repeats_is_two_periods():
    frame = hourly(datetime(2026, 10, 25, tzinfo=UTC), 2)
    result = evaluate(frame, time="time", every="1h", timezone="Europe/Berlin")
    starts = [point["start"] for point in result.to_dict()["timeline"]]
    assert starts == ["2026-10-25T02:00:00+02:00", "2026-10-25T02:00:00+01:00"]


@pytest.mark.parametrize(
    ("every", "start"), [("1h", (25, 5)), ("6h", (25, 0)), ("1d", (25, 0)), ("1w", (23, 0))]
)
def test_periods_start_on_the_local_hour_day_or_monday(every, start):
    zone = "Asia/Kolkata"
    timeline = evaluate(hourly(START, 1), time="time", every=every, timezone=zone).timeline()
    assert timeline["start"].item() == datetime(2026, 3, *start, tzinfo=ZoneInfo(zone))


def test_too_many_periods_are_refused_with_the_times_that_span_them():
    frame = pl.concat([hourly(START, 1), hourly(datetime(1969, 1, 1, tzinfo=UTC), 1)])
    with pytest.raises(InputError, match=r"100,000 periods.*from 1969-01-01.*to 2026-03-25"):
        evaluate(frame, time="time", every="1h")
    with pytest.raises(InputError, match="1,000,000 results"):
        evaluate(FRAME, score="a", by="a", time="time", every="1m")
