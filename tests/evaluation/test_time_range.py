"""`since`, `until` and calendar months, against Polars' own calendar."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import streampr
from tests.evaluation.predictions import assert_areas, assert_same_tables, predictions

ROWS = predictions()
BERLIN = ZoneInfo("Europe/Berlin")


def over_two_years():
    """Half of the rows lie within three hours of the start of a month."""
    random = np.random.default_rng(1)
    starts = pl.datetime_range(date(2023, 11, 1), date(2025, 11, 1), "1mo", eager=True)
    seconds = random.integers(-3 * 3600, 3 * 3600, len(ROWS)) * random.choice([1, 100], len(ROWS))
    times = starts[random.integers(len(starts), size=len(ROWS))].dt.replace_time_zone("UTC")
    return ROWS.with_columns(time=times + pl.duration(seconds=pl.Series(seconds)))


@pytest.mark.parametrize("timezone", ["UTC", "Europe/Berlin", "Pacific/Kiritimati"])
@pytest.mark.parametrize(("every", "window"), [("1mo", "1mo"), ("3mo", "3mo"), ("2mo", "3mo")])
def test_months_follow_the_calendar_of_the_zone(every, window, timezone):
    rows = over_two_years().with_columns(pl.col("time").dt.convert_time_zone(timezone))
    timeline = streampr.evaluate(
        rows, score="a", time="time", every=every, window=window, timezone=timezone
    ).timeline()
    assert set(rows["time"].dt.truncate(every)) <= set(timeline["start"])
    assert timeline["end"].equals(timeline["start"].dt.offset_by(every))
    opens = timeline["end"].dt.offset_by(f"-{window}")
    for point, start in zip(timeline.iter_rows(named=True), opens, strict=True):
        assert_areas(point, rows.filter(pl.col("time").is_between(start, point["end"], "left")))


def test_monthly_states_merge_and_differ_from_those_of_31_days(tmp_path):
    rows, options = over_two_years(), {"score": "a", "time": "time"}
    paths = [tmp_path / name for name in "abc"]
    for path, part, every in zip(
        paths, (rows[:300], rows[300:], rows), ("1mo", "1mo", "31d"), strict=True
    ):
        streampr.evaluate(part, every=every, save=path, **options)
    whole = streampr.evaluate(rows, every="1mo", **options)
    assert_same_tables(streampr.merge_states(paths[:2]), whole)
    with pytest.raises(streampr.InputError, match=r"periods differ \(every 1mo .* every 31d"):
        streampr.merge_states(paths[1:])


@pytest.mark.parametrize(
    "since", ["2026-03-29", " 2026-03-28T23:00Z", date(2026, 3, 29), datetime(2026, 3, 29)]
)
def test_a_range_holds_its_start_and_not_its_end(since):
    start, end = (datetime(2026, 3, day, tzinfo=BERLIN).astimezone(UTC) for day in (29, 31))
    rows = pl.concat([ROWS, ROWS[:2].with_columns(time=pl.Series([start, end]))])
    options = {"score": ["a", "b"], "time": "time", "by": "country", "timezone": BERLIN.key}
    inside = rows.filter(pl.col("time").is_between(start, end, "left"))
    result = streampr.evaluate(rows, since=since, until="2026-03-31", **options)
    assert_same_tables(result, streampr.evaluate(inside, **options))


def test_yesterday_and_lengths_count_back_from_now_in_the_zone():
    zone = ZoneInfo("Etc/GMT-12" if 0 < datetime.now(UTC).hour < 10 else "Etc/GMT+6")
    now = datetime.now(zone)
    times = [now - timedelta(hours=hours) for hours in (0, 24, 24, 48, 200)]
    rows = ROWS[:5].with_columns(time=pl.Series(times))

    def taken(**ends):
        result = streampr.evaluate(rows, score="a", time="time", timezone=zone.key, **ends)
        return len(result.snapshot())

    assert taken(since="yesterday", until="today") == 2
    assert taken(since="today-1d", until="Today - 0d") == 2
    assert taken(since="7d") == taken(until=timedelta(hours=1)) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"since": "2027-01-01"}, "no row has a time from 2027-01-01 00:00:00 UTC$"),
        ({"since": "today", "until": "yesterday"}, "must be before until"),
        ({"until": "03/04/2026"}, "until must be a time such as 2026-05-01"),
        ({"since": 7}, "since must be a time"),
        ({"since": "7d", "time": None}, "need the column of times"),
        ({"every": "1mo", "window": "90d"}, "both be months"),
    ],
)
def test_a_range_or_length_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(streampr.InputError, match=message):
        streampr.evaluate(ROWS, **{"score": "a", "time": "time", **options})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "plan", "group": "country", "check": "group_auc>0.5", "threshold": 0},
        {"score": ["a", "b"], "compare": True, "baseline": "base.state", "check": "psi<0.1"},
    ],
)
def test_a_day_without_rows_replaces_every_report_with_one_that_says_so(
    tmp_path, monkeypatch, options
):
    monkeypatch.chdir(tmp_path)
    streampr.evaluate(ROWS, score=["a", "b"], save="base.state")
    reports = [tmp_path / "daily.md", tmp_path / "daily.html"]
    options = {"score": "a", "time": "time", "report": reports} | options
    streampr.evaluate(ROWS, **options)
    assert not any("no row has a time" in report.read_text() for report in reports)
    with pytest.raises(streampr.InputError, match="no row has a time"):
        streampr.evaluate(ROWS, since="2027-01-01", **options)
    assert all("no row has a time from 2027" in report.read_text() for report in reports)


def test_bad_rows_outside_the_range_neither_stop_a_run_nor_count(tmp_path):
    path = tmp_path / "log.csv"
    lines = ["01,-1,0.5", "01,1,oops", "02,1,0.9", "02,0,0.1", "02,-1,0.2", "03,,0.3"]
    path.write_text("time,label,score\n" + "".join(f"2026-05-{line}\n" for line in lines))
    options = {"time": "time", "ignore_label": -1, "since": "2026-05-02"}
    for missing in ("error", "drop"):
        result = streampr.evaluate(path, until="2026-05-03", missing=missing, **options)
        assert result.summary()["rows"].item() == 2
        assert {name: rows for name, rows in result.left_out.items() if rows} == {"ignored": 1}
    with pytest.raises(streampr.InputError, match="line 7, column 'label'"):
        streampr.evaluate(path, **options)
    path.write_text("time,label,score\n2026-05-01,,0.5\n")
    with pytest.raises(streampr.InputError, match="no row has a time"):
        streampr.evaluate(path, **options)
    path.write_text("time,label,score\n2026-05-02,1,0.5\n,0,0.5\n")
    with pytest.raises(streampr.InputError, match="line 3, column 'time'"):
        streampr.evaluate(path, **options)
