"""The checks of what a caller passes, one value or whole arrays. An error names its place."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import reduce
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Floats, Ints
from streampr.common.errors import InputError
from streampr.common.units import MICROS_PER_SECOND, to_micros
from streampr.values.arrays import as_array, as_column, cells_of, checked_each, is_one_value, single
from streampr.values.label_arrays import ignored_rows, positive_rows
from streampr.values.labels import Labels
from streampr.values.rows import BFLOAT16, Rows, widest

Time = datetime | date | np.datetime64 | float | str

EXACT_INTEGERS = 2.0**53  # float64 holds every integer below this
NOT_A_COUNT = "a count must be a whole number from 0 to 2**53 - 1, not {value}"
# The year 5138. A larger number is milliseconds or less, and would empty a window unnoticed.
_LATEST_SECOND = 1e11
_EARLIEST_SECOND = -6e10  # in the first century, near the end of what `datetime` can show
_NUMBERS = (float, int, Real)
_NOT_NUMBERS = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64)
_NOT_SECONDS = (bool, np.timedelta64)
# As PyTorch, TensorFlow, JAX, pandas, Polars and Arrow name them.
_NARROW_TYPES = (
    (re.compile("bfloat16"), BFLOAT16),
    (re.compile("float16|halffloat|float8"), 16),
    (re.compile(r"float32|^float(\[|$)"), 32),
)
_DAYS = np.datetime64(date.min), np.datetime64(date.max)


def check_score(value: Any, labels: Labels | None = None) -> float:
    """A score or a threshold as a float: any number but NaN, or a tensor that holds one.

    Given `labels`, it may be a dict of each class's probability, as river's models predict.
    """
    if type(value) is float and value == value:
        return value
    if labels is not None and isinstance(value, Mapping):
        for label in value:
            labels = labels.admit(label)
        # river leaves out a class that the model has not seen yet.
        value = next((value[label] for label in value if labels.is_positive(label)), 0.0)
    elif labels is not None and isinstance(value, list | tuple) and len(value) == 1:
        [value] = value
    score = _number(value := single(value, "the score"), "score")
    if isinstance(value, Integral) and int(value) != score:
        raise InputError(f"the score {value} is too large an integer to be held exactly")
    return score


def score_bits(values: Any) -> int:
    """The width of the floats that one score or many came as: 64, 32, 16 or `BFLOAT16`."""
    if isinstance(values, Mapping):
        values = list(values.values())
    if isinstance(values, list | tuple):
        if not values or not hasattr(values[0], "dtype"):
            return 64
        return reduce(widest, map(score_bits, values))
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind != "V":  # naming NumPy's own types is slow
        return 8 * dtype.itemsize if dtype.kind == "f" and dtype.itemsize < 8 else 64
    name = str(dtype if dtype is not None else getattr(values, "type", "")).lower()
    return next((bits for pattern, bits in _NARROW_TYPES if pattern.search(name)), 64)


def check_weight(value: Any) -> float:
    """A weight as a float that is finite and not negative."""
    weight = _number(single(value, "the weight"), "weight")
    if not 0 <= weight < math.inf:
        raise InputError(f"the weight must be finite and >= 0, not {weight}")
    return weight


def check_count(value: Any, name: str, *, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")


def check_time(value: Any) -> int:
    """Microseconds since 1970, from a date or time, its ISO 8601 text, or epoch seconds."""
    if type(value) is datetime:  # the usual cases, ahead of the slower tests below
        return to_micros(value)
    if type(value) in (float, int) and _EARLIEST_SECOND < value < _LATEST_SECOND:
        micros: int = round(value * MICROS_PER_SECOND)
        return micros
    if value is None:
        raise InputError("the time is missing: a time window needs time= with every row")
    value = single(value, "the time")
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
    labels: Labels,
    y_true: Any,
    y_score: Any,
    sample_weight: Any = None,
    time: Any = None,
    *,
    counts: Any = None,
) -> tuple[Labels, Rows]:
    """Check whole columns. A single weight, time or count stands for every row.

    Returns the labels after these rows, and the rows, which may share the caller's arrays.
    Rows with an ignored label or a count of 0 are left out unchecked.
    """
    y_score = list(y_score) if isinstance(y_score, Iterator) else y_score
    array = as_array(y_score, "y_score")
    bits = score_bits(y_score)
    if bits == 64 and y_score is not array:  # a frame of one column, or lists within a list
        bits = score_bits(array)
    counts = None if counts is None else as_array(counts, "counts")
    has_zeros = counts is not None and counts.dtype.kind in "fiub" and not counts.all()
    if array.ndim < 3 and not labels.ignored and not has_zeros:
        return _rows(labels, y_true, _scores(y_score, array), sample_weight, time, counts, bits)

    shape = array.shape if array.ndim > 2 else as_column(array, "y_score").shape
    given = {"y_true": y_true, "sample_weight": sample_weight, "time": time, "counts": counts}
    truth, *others = (cells_of(values, name, shape) for name, values in given.items())
    array, places = array.reshape(-1), None
    if labels.ignored or has_zeros:
        skipped = ignored_rows(truth, labels) if labels.ignored else np.zeros(len(truth), bool)
        places = np.flatnonzero(~(skipped | (has_zeros and others[2] == 0)))
        array, truth = array[places], truth[places]
        others = [each if is_one_value(each) else each[places] for each in others]
    try:
        return _rows(labels, truth, _scores(array, array), others[0], others[1], others[2], bits)
    except InputError as error:

        def original(index: re.Match[str]) -> str:
            flat = int(index[1]) if places is None else places[int(index[1])]
            return str([int(each) for each in np.unravel_index(flat, shape)])

        raise type(error)(re.sub(r"\[(\d+)\](?=:)", original, str(error), count=1)) from None


def _rows(
    labels: Labels, y_true: Any, scores: Floats, weights: Any, time: Any, counts: Any, bits: int
) -> tuple[Labels, Rows]:
    size = len(scores)
    labels, positive = positive_rows(y_true, labels, size)
    return labels, Rows(
        positive,
        scores,
        None if weights is None else _weights(weights, size),
        None if time is None else _times(time, size),
        None if counts is None else _counts(counts, size),
        bits,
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


def _scores(values: Any, array: NDArray[Any]) -> Floats:
    column = array if array.ndim == 1 else as_column(array, "y_score")
    is_list = values is not array and array.ndim == 1 and isinstance(values, Sequence)
    if column.dtype.kind in "fiub":
        scores = column.astype(np.float64, copy=False)
        if is_list or column.dtype.kind != "f":  # integers, which may have been rounded
            if np.abs(scores).max(initial=0) < EXACT_INTEGERS:
                return scores
        elif not np.count_nonzero(scores != scores):
            return scores
    return np.array(checked_each(values if is_list else column, check_score, "y_score"), np.float64)


def _weights(values: Any, length: int) -> Floats | None:
    if is_one_value(values):
        return np.full(length, check_weight(values))
    column = as_column(values, "sample_weight", length)
    if (
        column.dtype.kind in "fiub"
        and 0 <= column.min(initial=0) <= column.max(initial=0) < math.inf
    ):
        return column.astype(np.float64, copy=False)
    return np.array(checked_each(column, check_weight, "sample_weight"), np.float64)


def _counts(values: Any, length: int) -> Ints:
    column = np.full(length, _count(values)) if is_one_value(values) else values
    column = as_column(column, "counts", length)
    if column.dtype.kind not in "fiu" or not are_counts(column).all():
        column = np.array(checked_each(column, _count, "counts"), np.int64)
    if column.sum(dtype=np.float64) >= EXACT_INTEGERS:
        raise InputError(
            f"the counts must add up to less than 2**53, not {column.sum(dtype=float)}"
        )
    return column.astype(np.int64, copy=False)


def _count(value: Any) -> int:
    if not are_counts(np.float64(number := _number(single(value, "the count"), "count"))):
        raise InputError(NOT_A_COUNT.format(value=_plain(value)))
    return int(number)


def are_counts(numbers: Any) -> Bools:
    """Which numbers can say how many rows there are."""
    fit: Bools = (
        (numbers >= 0) & (numbers < np.float64(EXACT_INTEGERS)) & (numbers == np.floor(numbers))
    )
    return fit


def _times(values: Any, length: int) -> Ints:
    if is_one_value(values):
        return np.full(length, check_time(values))
    kind = getattr(getattr(values, "dtype", None), "kind", None)
    if kind == "M" and not isinstance(values, np.ndarray):
        values = np.asarray(values, "datetime64[us]")  # pandas would box each zoned time
    column = as_column(values, "time", length)
    if column.dtype.kind in "Mfiu" and length:
        with suppress(InputError):  # the slow way finds its place
            check_time(column.min())
            check_time(column.max())
            if column.dtype.kind == "M":
                return column.astype("datetime64[us]").view(np.int64)
            return np.rint(column.astype(np.float64) * MICROS_PER_SECOND).astype(np.int64)
    return np.array(checked_each(column, check_time, "time"), np.int64)
