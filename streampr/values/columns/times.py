"""Columns of times, of any type and spelling, as microseconds since 1970."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.common.errors import InputError
from streampr.values.columns.flaws import MISSING, Flaw, missing_words
from streampr.values.columns.time_patterns import (
    ORDERED_DATE,
    fixed_width,
    pattern_of,
    possible_orders,
)

EPOCH_FORMATS = {"epoch_s": 10**9, "epoch_ms": 10**6, "epoch_us": 10**3, "epoch_ns": 1}
_EARLIEST, _LATEST = -30_610_224_000 * 10**6, 253_370_764_800 * 10**6  # the years 1000 and 9999
_COMPACT = (  # 20240131, then perhaps the hour, minute, second and millisecond
    r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
    r"(([01]\d|2[0-3])([0-5]\d([0-5]\d(\d{3})?)?)?)?$"
)
# A spreadsheet's day numbers from 1982 to 2036, or months such as 202401.
_AMBIGUOUS = r"^([34]\d{4}([.,]\d+)?|(19|20)\d\d(0[1-9]|1[0-2]))$"
_ISO, _EPOCH = r"^\d{4}-\d\d-\d\d([T ]|$)", r"^\d{10,19}(\.\d+)?$"
_EXCEL_EPOCH, _DAY_MILLISECONDS = 25_569, 86_400_000
_SAMPLE_ROWS = 100
_QUICK_SPELLINGS = 3
# The shape of a time, with every digit written as 0.
_SHAPE = (
    r"^([A-Za-z]{3,9}\.?,? +){0,2}0{1,4}([-/.年, ]|[A-Za-z]{3})"
    r"|^0{8}[T ]|^-?[0.]+([eE][+-]?0+)?$"
)


@dataclass(frozen=True)
class TimeStyle:
    """How one source writes times. It is settled before the first batch and never changes."""

    timezone: str
    format: str | None = None
    order: str | None = None  # of day, month and year in 03/04/05: "dmy", "mdy" or "ymd"
    digits: str = "epoch"  # what bare numbers are: "epoch", "compact" (20240131) or "unknown"


def settle_times(columns: Iterable[pl.Series], time_format: str | None, timezone: str) -> TimeStyle:
    """Look at as many chunks of the time column as it takes to know the day and month order."""
    columns = takewhile(
        lambda each: not (each.dtype.is_temporal() or each.dtype.is_nested()), columns
    )
    if time_format is not None:
        applies = "%" not in time_format or _pattern_applies(time_format, columns)
        return TimeStyle(timezone, time_format if applies else None)
    sample = pl.Series(dtype=pl.String)
    orders: set[str] | None = None
    for column in columns:
        sample = pl.concat([sample, _first_times(column)]).head(_SAMPLE_ROWS)
        if sample.str.contains(ORDERED_DATE).any():
            dates = _text(column).str.extract(ORDERED_DATE, 0).drop_nulls().unique()
            for possible in filter(None, map(possible_orders, dates)):
                orders = possible if orders is None else orders & possible
        if len(sample) == _SAMPLE_ROWS and (orders is None or len(orders) < 2):
            break
    kinds = (("compact", _COMPACT), ("unknown", _AMBIGUOUS))
    digits = (kind for kind, shape in kinds if len(sample) and sample.str.contains(shape).all())
    order = orders.pop() if orders and len(orders) == 1 else None
    return TimeStyle(timezone, None, order, next(digits, "epoch"))


def _pattern_applies(pattern: str, columns: Iterable[pl.Series]) -> bool:
    """A pattern for the dates of a spreadsheet of labels is not meant for the log beside it."""
    sample = next(filter(len, map(_first_times, columns)), pl.Series([""]))
    try:
        fits = sample.str.to_datetime(pattern, strict=False).is_not_null().any()
    except pl.exceptions.PolarsError as error:
        detail = str(error).partition("\n")[0]
        raise InputError(f"cannot use --time-format {pattern!r}: {detail}") from None
    is_of_digits = not re.sub("%.", "", pattern)
    return fits or not sample.str.contains(_ISO if is_of_digits else f"{_ISO}|{_EPOCH}").all()


def _first_times(column: pl.Series) -> pl.Series:
    start = _text(column.drop_nulls().head(10 * _SAMPLE_ROWS))
    return start.filter(~missing_words(start)).head(_SAMPLE_ROWS)


def read_times(column: pl.Series, style: TimeStyle) -> tuple[Ints, list[Flaw]]:
    """Microseconds since 1970, and the flaws. A value that cannot be used is 0."""
    if column.dtype in (pl.Datetime, pl.Date):
        micros = _micros(column, style)
    elif column.dtype.is_nested() or column.dtype.is_temporal():
        reason = f"{{value}} is not a date and time: the column's type is {column.dtype}"
        return np.zeros(len(column), np.int64), [Flaw(np.ones(len(column), bool), reason)]
    elif style.format is not None and "%" in style.format:
        micros = _micros(_parsed(_text(column), style.format), style)
    elif column.dtype.is_numeric() and style.digits == "epoch":
        micros = _from_numbers(column, style)
    else:
        micros = _from_text(_text(column), style)
    times, unread = micros.fill_null(0).to_numpy(), micros.is_null().to_numpy()
    unread = unread | (times < _EARLIEST) | (times > _LATEST)
    if not unread.any():
        return times, []
    text = _text(column)
    absent = missing_words(text)
    flaws = [Flaw(unread & ~absent & rows, reason) for rows, reason in _reasons(text, style)]
    return times, [*flaws, Flaw(absent, MISSING)]


def _reasons(text: pl.Series, style: TimeStyle) -> Iterable[tuple[np.ndarray | bool, str]]:
    if style.format is not None:
        yield True, f"{{value}} does not fit --time-format {style.format!r} in {style.timezone}"
    elif style.digits == "unknown":
        formats = "pass --time-format excel, epoch_s or '%Y%m'"
        yield True, "{value} could count days or seconds, or name a month: " + formats
    elif style.order is None:
        yield (
            text.str.contains(ORDERED_DATE).fill_null(False).to_numpy(),
            "the data does not settle the order of day and month in {value}: "
            "pass --time-format, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'",
        )
    reason = f"{{value}} is not a time that exists in {style.timezone}"
    if style.order is not None:
        reason += f", when read as {'/'.join(style.order)} like the other rows"
    yield True, reason + ". For an unusual spelling, pass --time-format"


def _text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text.str.strip_chars()


def _from_text(text: pl.Series, style: TimeStyle) -> pl.Series:
    """Try the spelling of the first unread row on all unread rows, then sort the rest by shape."""
    micros = _spelled_alike(text, style, quickly=True)
    for _ in range(1, _QUICK_SPELLINGS):
        if len(left := (micros.is_null() & text.is_not_null()).arg_true()):
            micros = micros.scatter(left, _spelled_alike(text.gather(left), style, quickly=True))
    if len(left := (micros.is_null() & text.is_not_null()).arg_true()):
        rest = text.gather(left).str.normalize("NFKC").str.replace(r"(\d),(\d+\b)", "$1.$2")
        rest = rest.str.replace(r" ?(UTC|GMT)$", "Z").str.replace(r"(UTC|GMT)([+-])", "$2")
        shape = rest.str.replace_all("[0-9]", "0")
        frame = pl.DataFrame({"row": left, "text": rest, "shape": shape})
        for group in frame.filter(shape.str.contains(_SHAPE)).partition_by("shape"):
            micros = micros.scatter(group["row"], _spelled_alike(group["text"], style))
    return micros


def _spelled_alike(text: pl.Series, style: TimeStyle, *, quickly: bool = False) -> pl.Series:
    """The times that are written as the first one is. The others are null."""
    first = (text[0] if len(text) else None) or ""
    if not re.fullmatch(r"-?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?", first):
        pattern = pattern_of(first, style.order)
    elif style.digits == "epoch":
        integers = text.cast(pl.Int64, strict=False)
        numbers = text.cast(pl.Float64, strict=False) if integers.has_nulls() else integers
        return _from_numbers(numbers, style)
    else:
        pattern = "%Y%m%d%H%M%S%3f" if style.digits == "compact" else None
        text = text.str.extract(_COMPACT, 0).str.pad_end(17, "0")
    if pattern is None:
        return _nulls(len(text))
    fixed = fixed_width(pattern, first) if quickly else pattern
    times = _parsed(text, fixed)
    if pattern.endswith("%#z") and fixed != pattern:  # the first row tells its zone's offset
        local = times.dt.epoch("us")
        micros = local + (_parsed(text[:1], pattern).dt.epoch("us") - local[:1])
    else:
        micros = _micros(times, style)
    # %Y also takes two digits, as the year 24. Such rows need a pattern of their own.
    return micros.set(early, None) if (early := micros < _EARLIEST).any() else micros


def _parsed(text: pl.Series, pattern: str) -> pl.Series:
    try:
        return text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:  # a pattern made from a bad value
        return _nulls(len(text)).cast(pl.Datetime("us"))


def _nulls(size: int) -> pl.Series:
    return pl.Series(dtype=pl.Int64).clear(size)


def _from_numbers(numbers: pl.Series, style: TimeStyle) -> pl.Series:
    floats = numbers.cast(pl.Float64)
    if style.format == "excel":
        milliseconds = ((floats - _EXCEL_EPOCH) * _DAY_MILLISECONDS).round()
        local = (milliseconds * 1000).cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
        return _micros(local.set((milliseconds * 1000).abs() > _LATEST, None), style)
    # From 1974 to 5138 the size of a number tells its unit.
    size = np.abs(floats.to_numpy())
    nanoseconds = np.select([size < 1e11, size < 1e14, size < 1e17], [10**9, 10**6, 10**3], 1)
    if style.format is not None:
        nanoseconds[:] = EPOCH_FORMATS[style.format]
    micros = (floats * pl.Series(nanoseconds / 1000)).round().cast(pl.Int64, strict=False)
    if numbers.dtype.is_integer() and (finest := nanoseconds == 1).any():
        exact = numbers.cast(pl.Int64, strict=False) // 1000
        return exact.zip_with(pl.Series(finest), micros)
    return micros


def _micros(times: pl.Series, style: TimeStyle) -> pl.Series:
    if getattr(times.dtype, "time_zone", None) is None and style.timezone != "UTC":
        times = times.cast(pl.Datetime("us")).dt.replace_time_zone(
            style.timezone, ambiguous="earliest", non_existent="null"
        )
    return times.dt.epoch("us")
