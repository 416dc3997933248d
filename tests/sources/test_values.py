"""Numbers and times, as people spell them."""

from datetime import UTC, date, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streampr.values.columns.times import TimeStyle, read_times


def column_file(file, name, values):
    other = "" if name == "score" else "\tscore"
    return file(
        f"label{other}\t{name}\n" + "".join(f"1{other and chr(9) + '0'}\t{v}\n" for v in values)
    )


def micros(*parts):
    return round(datetime(*parts, tzinfo=UTC).timestamp() * 10**6)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["0,5", "1,234", "1.234", "1.234.567,5"], [0.5, 1.234, 1234, 1234567.5]),
        (["0.5", "1,234", "1.234", "1,234,567.5"], [0.5, 1234, 1.234, 1234567.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1 234,5", "1\u202f234,5", "1'234,5"], [1234.5] * 3),
        (["1.1%", "57 %", "7e-6%", "0.5"], [0.011, 0.57, 7e-8, 0.5]),
        (["\u22120.5", "+.5", "1E-3", "\uff11", "-Infinity"], [-0.5, 0.5, 0.001, 1, float("-inf")]),
        (["9007199254740992", "1" + "0" * 23, "1e300"], [2.0**53, 1e23, 1e300]),
    ],
)
def test_numbers_are_read_exactly_however_they_are_spelled(read, file, written, expected):
    assert read(column_file(file, "score", written)).scores == expected


def test_a_comma_that_nothing_explains_needs_the_decimal_option(read, refusal, file):
    path = column_file(file, "score", ["7", "1,234"])
    assert "line 3, column 'score': '1,234' could have a decimal mark" in refusal(path)
    assert read(path, decimal=",").scores == [7, 1.234]
    assert read(path, decimal=".").scores == [7, 1234]


def test_points_that_may_group_thousands_need_the_decimal_option(read, refusal, file):
    path = file("label;score\n0;875\n1;1.300\n")
    assert "column 'score': '1.300' could have a decimal mark" in refusal(path)
    assert read(path, decimal=",").scores == [875, 1300]
    assert read(path, decimal=".").scores == [875, 1.3]


def test_a_decimal_mark_that_changes_late_is_not_taken_for_thousands(refusal, file):
    path = file("label;score\n" + "0;0.25\n" * 300 + "1;0,523\n1;1,234\n")
    assert "line 303, column 'score': '1,234' could have" in refusal(path)


@pytest.mark.parametrize("written", ["2024013114", "202401311400", "20240131140000000"])
def test_a_date_in_bare_digits_is_not_taken_for_an_epoch(read, file, written):
    assert read(column_file(file, "t", [written]), time="t").times == [micros(2024, 1, 31, 14)]


@pytest.mark.parametrize("text", ["1,2,3", "1.2.3", "1 2", "0x10", "1_0", "%", "5%%", "true"])
def test_text_that_only_resembles_a_number_is_refused(refusal, file, text):
    assert "is not a number" in refusal(column_file(file, "score", ["0.5", text]))


@pytest.mark.parametrize("weight", ["-1", "inf"])
def test_weights_are_finite_and_not_negative(refusal, file, weight):
    message = refusal(column_file(file, "w", ["0", weight]), weight="w")
    assert "line 3, column 'w': a weight must be finite and 0 or more" in message


AFTERNOON = [
    "2024-01-31T14:05:00Z",
    "2024-01-31 14:05",
    "2024-01-31T22:05:00+08:00",
    "2024-01-31T09:05:00.000-0500",
    "2024-01-31 15:05:00+01",
    "2024-01-31 15:05:00 +0100",
    "2024-01-31 14:05:00,000",
    "2024-01-31 14:05:00.0000000 UTC",
    "20240131T140500Z",
    "2024/1/31 14:05:00",
    "2024年1月31日 14时05分00秒",
    "31.01.2024 14:05",
    "31/1/2024, 2:05:00\u202fpm",
    "31 Jan 2024 14:05",
    "31-JAN-24 14:05",
    "January 31, 2024 2:05 PM",
    "Wed, 31 Jan 2024 14:05:00 GMT",
    "Wed Jan 31 14:05:00 2024",
    "31/Jan/2024:14:05:00 +0000",
    "1706709900",
    "1706709900.0",
    "1706709900000",
    "1706709900000000",
    "1706709900000000999",
]


@pytest.mark.parametrize("written", [*AFTERNOON, "1/31/24 14:05", "20240131140500"])
def test_each_usual_spelling_of_a_time_is_read(read, file, written):
    assert read(column_file(file, "t", [written]), time="t").times == [micros(2024, 1, 31, 14, 5)]


def test_spellings_can_be_mixed_in_one_column(read, file):
    written = AFTERNOON[:-1]
    found = read(column_file(file, "t", written), time="t")
    assert found.times == [micros(2024, 1, 31, 14, 5)] * len(written)


def test_fractions_of_a_second_are_kept(read, file):
    written = ["2024-01-31T00:00:00.250Z", "2024-01-31T00:00:00.25Z", "1706659200.25"]
    found = read(column_file(file, "t", written), time="t")
    assert found.times == [micros(2024, 1, 31, 0, 0, 0, 250_000)] * 3


@pytest.mark.parametrize("size", [500, 1 << 20])
@pytest.mark.parametrize(("late", "first"), [("13/04/2024", (4, 3)), ("04/13/2024", (3, 4))])
def test_a_late_row_settles_day_and_month_for_all(read, file, chunks_of, size, late, first):
    written = ["03/04/2024"] * 200 + [late]
    frames = (
        pl.DataFrame({"y": 1, "score": 1, "t": part}) for part in (written[:150], written[150:])
    )
    with chunks_of(size):
        for source in (column_file(file, "t", written), frames):
            assert read(source, time="t").times[0] == micros(2024, *first)


@pytest.mark.parametrize(
    ("written", "time_format", "expected"),
    [
        ("03/04/2024", "%d/%m/%Y", (2024, 4, 3)),
        ("24/01/31", "%y/%m/%d", (2024, 1, 31)),
        ("45322.5", "excel", (2024, 1, 31, 12)),
        ("202402", "%Y%m", (2024, 2, 1)),
    ],
)
def test_an_ambiguous_time_needs_a_format(read, refusal, file, written, time_format, expected):
    path = column_file(file, "t", [written])
    assert "--time-format" in refusal(path, time="t")
    assert read(path, time="t", time_format=time_format).times == [micros(*expected)]


@pytest.mark.parametrize("written", ["2024-02-01", "2024-02-01T00:00:00Z", "1706745600000"])
def test_a_pattern_for_one_source_leaves_the_machine_times_of_another_alone(read, file, written):
    path = column_file(file, "t", [written])
    assert read(path, time="t", time_format="%m/%d/%Y").times == [micros(2024, 2, 1)]


def test_a_pattern_that_fits_the_first_time_holds_for_all(refusal, file):
    path = column_file(file, "t", ["2024-01-02", "2024-01-31"])
    assert "'2024-01-31' does not fit" in refusal(path, time="t", time_format="%Y-%d-%m")


def test_a_format_overrides_what_digits_would_mean(read, file):
    path = column_file(file, "t", ["01022024"])
    assert read(path, time="t", time_format="%d%m%Y").times == [micros(2024, 2, 1)]
    assert read(path, time="t", time_format="epoch_ms").times == [1_022_024_000]


@pytest.mark.parametrize("size", [500, 1 << 20])
def test_the_order_never_changes_between_chunks(refusal, file, chunks_of, size):
    with chunks_of(size):
        message = refusal(column_file(file, "t", ["13/04/2024"] * 200 + ["04/13/2024"]), time="t")
    assert "--time-format" in message


@pytest.mark.parametrize(
    "text", ["soon", "2024-02-30", "14:05", "2024-01-31 14:05 EST", "1e30", "03/04/05"]
)
def test_what_is_not_a_time_is_refused_with_its_line(refusal, file, text):
    assert "line 3, column 't'" in refusal(column_file(file, "t", ["2024/01/31", text]), time="t")


def test_the_timezone_applies_only_to_times_without_one(read, refusal, file):
    zone = {"time": "t", "timezone": "Europe/Berlin"}
    written = ["2024-07-01 14:00", "2024-07-01T12:00Z", "1719835200"]
    assert read(column_file(file, "t", written), **zone).times == [micros(2024, 7, 1, 12)] * 3
    for value in (datetime(2024, 7, 1), date(2024, 7, 1)):
        frame = pl.DataFrame({"y": [1], "score": [1], "t": [value]})
        assert read(frame, **zone).times == [micros(2024, 6, 30, 22)]
    assert "Europe/Berlin" in refusal(column_file(file, "t", ["2024-03-31 02:30"]), **zone)


@given(st.sampled_from(AFTERNOON), st.integers(0, 30), st.text("09:-/.,+TZpm% é", max_size=3))
def test_a_damaged_time_never_affects_its_neighbours(written, at, damage):
    damaged = written[:at] + damage + written[at + 1 :]
    style = TimeStyle("UTC", order="dmy")
    times, flaws = read_times(pl.Series([damaged, written]), style)
    assert times[1] == micros(2024, 1, 31, 14, 5)
    assert not any(flaw.rows[1] for flaw in flaws)
