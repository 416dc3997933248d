"""Turn what a caller passes into checked values, or say which one is wrong and where."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Floats, Ints
from streampr.common.errors import InputError
from streampr.common.units import MICROS_PER_SECOND, to_micros
from streampr.values.labels import LabelError, Labels
from streampr.values.rows import Rows

Time = datetime | date | np.datetime64 | float | str

EXACT_INTEGERS = 2.0**53  # float64 holds every integer below this
_WORTH_COMPARING = 5_000
# The year 5138. A larger number is milliseconds or less, and would empty a window unnoticed.
_LATEST_SECOND = 1e11
_EARLIEST_SECOND = -6e10  # in the first century, near the end of what `datetime` can show
_NUMBERS = (float, int, Real)
_NOT_NUMBERS = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64)
_NOT_SECONDS = (bool, np.timedelta64)
_DAYS = np.datetime64(date.min), np.datetime64(date.max)


def check_score(value: Any) -> float:
    score = _number(value, "score")
    if isinstance(value, Integral) and int(value) != score:
        raise InputError(f"the score {value} is too large an integer to be held exactly")
    return score


def check_weight(value: Any) -> float:
    weight = _number(value, "weight")
    if not 0 <= weight < math.inf:
        raise InputError(f"the weight must be finite and >= 0, not {weight}")
    return weight


def check_count(value: Any, name: str, *, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")


def check_time(value: Any) -> int:
    """Microseconds since 1970, from a date or time, its ISO 8601 text, or epoch seconds."""
    if type(value) is datetime:  # the usual case, ahead of the slower tests below
        return to_micros(value)
    if value is None:
        raise InputError("the time is missing: a time window needs time= with every row")
    if isinstance(value, _NUMBERS) and not isinstance(value, _NOT_SECONDS):
        seconds = value if isinstance(value, int) else float(value)
        if _EARLIEST_SECOND < seconds < _LATEST_SECOND:
            return round(seconds * MICROS_PER_SECOND)
        raise InputError(f"the time {value} is not a number of seconds since 1970")
    instant = value
    if isinstance(value, str):
        with suppress(ValueError):
            instant = datetime.fromisoformat(value)
    if isinstance(instant, datetime) and instant == instant:
        return to_micros(instant)
    if isinstance(instant, date | np.datetime64) and instant == instant:
        instant = np.datetime64(instant)
        if not _DAYS[0] <= instant.astype("datetime64[D]") <= _DAYS[1]:
            raise InputError(f"the time {value} is not in the years 1 to 9999: check its unit")
        return int(instant.astype("datetime64[us]").astype(np.int64))
    raise InputError(f"the time {value!r} is not a datetime, ISO 8601 text or epoch seconds")


def check_rows(
    labels: Labels, y_true: Any, y_score: Any, sample_weight: Any = None, time: Any = None
) -> tuple[Labels, Rows]:
    """Check whole columns. A single weight or time stands for every row.

    Returns the rows, which may share the caller's arrays, and the labels after them.
    """
    scores = _scores(y_score)
    classes = None if type(y_true) is np.ndarray else _text_classes(y_true, labels, len(scores))
    labels, positive = classes or _classes(_column(y_true, "y_true", len(scores)), labels)
    weights = None if sample_weight is None else _weights(sample_weight, len(scores))
    return labels, Rows(
        positive, scores, weights, None if time is None else _times(time, len(scores))
    )


def _number(value: Any, what: str) -> float:
    try:
        number = math.nan if isinstance(value, _NOT_NUMBERS) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if number != number:
        raise InputError(f"the {what} must be a number, not {_plain(value)!r}")
    return number


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _column(values: Any, name: str, length: int | None = None) -> NDArray[Any]:
    column = values if type(values) is np.ndarray else _as_array(values, name)
    if column.ndim != 1:
        if column.shape[1:] != (1,):
            hint = ": pass the positive class's column" if column.ndim == 2 else ""
            raise InputError(f"{name} must hold one value a row, not shape {column.shape}{hint}")
        column = column[:, 0]
    if length is not None and len(column) != length:
        raise InputError(f"{name} has {len(column):,} values, but y_score has {length:,}")
    return column


def _as_array(values: Any, name: str) -> NDArray[Any]:
    if isinstance(values, np.ndarray) and np.ma.is_masked(values):
        raise InputError(f"{name}[{np.ma.getmaskarray(values).argmax()}] is masked")
    try:
        return np.asarray(list(values) if isinstance(values, Iterator) else values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold one value a row: {error}") from None


def _each(values: Any, check: Callable[[Any], Any], name: str) -> list[Any]:
    """The slow way, for odd types and to find the place of a bad value."""
    checked: list[Any] = []
    try:
        checked.extend(map(check, values))
    except InputError as error:
        raise InputError(f"{name}[{len(checked)}]: {error}") from None
    return checked


def _scores(values: Any) -> Floats:
    values = list(values) if isinstance(values, Iterator) else values
    column = _column(values, "y_score")
    is_list = isinstance(values, Sequence) and not (len(values) and np.ndim(values[0]))
    if column.dtype.kind in "fiub":
        scores = column.astype(np.float64, copy=False)
        if is_list or column.dtype.kind != "f":  # integers, which may have been rounded
            if np.abs(scores).max(initial=0) < EXACT_INTEGERS:
                return scores
        elif not np.count_nonzero(scores != scores):
            return scores
    return np.array(_each(values if is_list else column, check_score, "y_score"), np.float64)


def _weights(values: Any, length: int) -> Floats | None:
    if np.isscalar(values):
        return np.full(length, check_weight(values))
    column = _column(values, "sample_weight", length)
    if (
        column.dtype.kind in "fiub"
        and 0 <= column.min(initial=0) <= column.max(initial=0) < math.inf
    ):
        return column.astype(np.float64, copy=False)
    return np.array(_each(column, check_weight, "sample_weight"), np.float64)


def _times(values: Any, length: int) -> Ints:
    if np.isscalar(values) or isinstance(values, date):
        return np.full(length, check_time(values))
    kind = getattr(getattr(values, "dtype", None), "kind", None)
    if kind == "M" and not isinstance(values, np.ndarray):
        values = np.asarray(values, "datetime64[us]")  # pandas would box each zoned time
    column = _column(values, "time", length)
    if column.dtype.kind in "Mfiu" and length:
        with suppress(InputError):  # the slow way finds its place
            check_time(column.min())
            check_time(column.max())
            if column.dtype.kind == "M":
                return column.astype("datetime64[us]").view(np.int64)
            return np.rint(column.astype(np.float64) * MICROS_PER_SECOND).astype(np.int64)
    return np.array(_each(column, check_time, "time"), np.int64)


def _text_classes(series: Any, labels: Labels, length: int) -> tuple[Labels, Bools] | None:
    """A long Polars or pandas column of text compares itself, without an object for each row."""
    is_long_series = (
        length > _WORTH_COMPARING and hasattr(series, "unique") and hasattr(series, "head")
    )
    if not (is_long_series and series.shape == (length,)):
        return None
    if not isinstance(next(iter(series.head(1))), str):
        return None
    positive = np.zeros(length, np.bool_)
    try:
        for spelling in (spellings := list(series.unique())):
            labels = labels.admit(spelling)
    except (LabelError, TypeError):
        return None  # the slow way finds its place
    for spelling in filter(labels.is_positive, spellings):
        positive |= np.asarray(series == spelling, np.bool_)
    return labels, positive


def _classes(column: NDArray[Any], labels: Labels) -> tuple[Labels, Bools]:
    """Which rows are positive. Only the distinct values are looked at in Python."""
    if column.dtype.kind != "O" and len(column):
        like_first = column if column.dtype.kind == "b" and column[0] else column == column[0]
        first, other = column.item(0), column.item(like_first.argmin())
        if column.dtype.kind == "b" or np.count_nonzero(like_first | (column == other)) == len(
            column
        ):
            try:
                admitted = labels.admit(first).admit(other)
            except LabelError:
                pass  # the slow way finds its place
            else:
                first_is_positive = admitted.is_positive(first)
                if first_is_positive == admitted.is_positive(other):
                    return admitted, np.full(len(column), first_is_positive)
                return admitted, like_first if first_is_positive else ~like_first
    return _classes_by_value(column.tolist(), labels)


def _classes_by_value(values: list[Any], labels: Labels) -> tuple[Labels, Bools]:
    try:
        is_positive = dict.fromkeys(values, False)
    except TypeError as error:
        raise InputError(f"y_true must hold one label a row: {error}") from None
    for value in is_positive:
        try:
            labels = labels.admit(value)
        except LabelError as error:
            place = next(index for index, other in enumerate(values) if other is value)
            raise LabelError(f"y_true[{place}]: {error}") from None
        is_positive[value] = labels.is_positive(value)
    return labels, np.frombuffer(bytes(map(is_positive.__getitem__, values)), np.bool_)
