"""Turn what a caller passes into checked values, or say which one is wrong and where."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from streampr.values.arrays import as_array, single
from streampr.values.labels import LabelError, Labels
from streampr.values.rows import BFLOAT16, Rows, widest

Time = datetime | date | np.datetime64 | float | str

EXACT_INTEGERS = 2.0**53  # float64 holds every integer below this
NOT_A_COUNT = "a count must be a whole number from 0 to 2**53 - 1, not {value}"
_WORTH_COMPARING = 5_000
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
_TWO_WAYS = (
    ". If its columns are classes, pass the positive class's column, as in [:, 1], or use "
    "MultiAccumulator. If each cell is a row, flatten labels and scores with .ravel()"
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
    if type(value) is datetime:  # the usual case, ahead of the slower tests below
        return to_micros(value)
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
    Rows with an ignored label are left out unchecked.
    """
    y_score = list(y_score) if isinstance(y_score, Iterator) else y_score
    array = as_array(y_score, "y_score")
    bits = score_bits(y_score)
    if bits == 64 and y_score is not array:  # a frame of one column, or lists within a list
        bits = score_bits(array)
    if array.ndim < 3 and not labels.ignored:
        return _rows(labels, y_true, _scores(y_score, array), sample_weight, time, counts, bits)

    shape = array.shape if array.ndim > 2 else _column(array, "y_score").shape
    given = {"y_true": y_true, "sample_weight": sample_weight, "time": time, "counts": counts}
    truth, *others = (_cells(values, name, shape) for name, values in given.items())
    array, places = array.reshape(-1), None
    if labels.ignored:
        places = np.flatnonzero(~_is_ignored(truth, labels))
        array, truth = array[places], truth[places]
        others = [each if _is_one(each) else each[places] for each in others]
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
    classes = None if type(y_true) is np.ndarray else _text_classes(y_true, labels, size)
    labels, positive = classes or _classes(_column(y_true, "y_true", size), labels)
    return labels, Rows(
        positive,
        scores,
        None if weights is None else _weights(weights, size),
        None if time is None else _times(time, size),
        None if counts is None else _counts(counts, size),
        bits,
    )


def _is_one(values: Any) -> bool:
    """Whether an argument is absent, or one value for every row."""
    if values is None or np.isscalar(values) or isinstance(values, date):
        return True
    return getattr(values, "ndim", None) == 0


def _cells(values: Any, name: str, shape: tuple[int, ...]) -> Any:
    """One value for each cell of the scores. An axis of length 1, such as a channel, may differ."""
    if name != "y_true" and _is_one(values):
        return values
    if len(shape) == 1:
        return _column(values, name, shape[0])
    array = as_array(values, name)
    if [size for size in array.shape if size != 1] != [size for size in shape if size != 1]:
        raise InputError(
            f"{name} has shape {array.shape}, but y_score has {shape}: to count each cell as a "
            "row they must agree, so of an axis of classes pass the positive one, as in [:, 1]"
        )
    return array.reshape(-1)


def _is_ignored(column: NDArray[Any], labels: Labels) -> Bools:
    if column.dtype.kind in "fiub":
        skipped = [value for value in np.unique(column) if labels.is_ignored(value)]
        ignored: Bools = np.isin(column, skipped)
        return ignored | np.isnan(column) if labels.is_ignored(None) else ignored
    return np.array(_each(column.tolist(), labels.is_ignored, "y_true"), np.bool_)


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
    column = as_array(values, name)
    if column.ndim != 1:
        if not column.ndim or math.prod(column.shape[1:]) != 1:
            hint = _TWO_WAYS if column.ndim == 2 else ""
            raise InputError(f"{name} must hold one value a row, not shape {column.shape}{hint}")
        column = column.reshape(-1)
    if length is not None and len(column) != length:
        raise InputError(f"{name} has {len(column):,} values, but y_score has {length:,}")
    return column


def _each(values: Any, check: Callable[[Any], Any], name: str) -> list[Any]:
    """The slow way, for odd types and to find the place of a bad value."""
    checked: list[Any] = []
    try:
        checked.extend(map(check, values))
    except InputError as error:
        raise InputError(f"{name}[{len(checked)}]: {error}") from None
    return checked


def _scores(values: Any, array: NDArray[Any]) -> Floats:
    column = array if array.ndim == 1 else _column(array, "y_score")
    is_list = values is not array and array.ndim == 1 and isinstance(values, Sequence)
    if column.dtype.kind in "fiub":
        scores = column.astype(np.float64, copy=False)
        if is_list or column.dtype.kind != "f":  # integers, which may have been rounded
            if np.abs(scores).max(initial=0) < EXACT_INTEGERS:
                return scores
        elif not np.count_nonzero(scores != scores):
            return scores
    return np.array(_each(values if is_list else column, check_score, "y_score"), np.float64)


def _weights(values: Any, length: int) -> Floats | None:
    if _is_one(values):
        return np.full(length, check_weight(values))
    column = _column(values, "sample_weight", length)
    if (
        column.dtype.kind in "fiub"
        and 0 <= column.min(initial=0) <= column.max(initial=0) < math.inf
    ):
        return column.astype(np.float64, copy=False)
    return np.array(_each(column, check_weight, "sample_weight"), np.float64)


def _counts(values: Any, length: int) -> Ints:
    column = np.full(length, _count(values)) if _is_one(values) else values
    column = _column(column, "counts", length)
    if column.dtype.kind not in "fiu" or not are_counts(column).all():
        column = np.array(_each(column, _count, "counts"), np.int64)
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
    if _is_one(values):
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
