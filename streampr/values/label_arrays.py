"""Arrays of labels, in which Python looks only at the distinct values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Bools
from streampr.common.errors import InputError
from streampr.values.arrays import as_column, checked_each
from streampr.values.labels import LabelError, Labels

_WORTH_COMPARING = 5_000


def positive_rows(y_true: Any, labels: Labels, length: int) -> tuple[Labels, Bools]:
    """The labels after these rows, and which of the rows are positive."""
    classes = None if type(y_true) is np.ndarray else _text_classes(y_true, labels, length)
    return classes or _classes(as_column(y_true, "y_true", length), labels)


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


def ignored_rows(column: NDArray[Any], labels: Labels) -> Bools:
    """Which rows have a label that is skipped."""
    if column.dtype.kind in "fiub":
        skipped = [value for value in np.unique(column) if labels.is_ignored(value)]
        ignored: Bools = np.isin(column, skipped)
        return ignored | np.isnan(column) if labels.is_ignored(None) else ignored
    return np.array(checked_each(column.tolist(), labels.is_ignored, "y_true"), np.bool_)
