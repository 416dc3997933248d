"""Columns with few distinct values: labels, classes and segments."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.values.labels import class_name

_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8)
_FEW = 4
_CLASS_PREFIX = re.compile(r"\.?(pred|probability|proba|prob|score|p)[_. ]", re.IGNORECASE)


def encode(column: pl.Series) -> tuple[list[object], NDArray[np.unsignedinteger]]:
    """The distinct values in order of appearance, and each row's index among them."""
    column = column if column.dtype.is_numeric() or column.dtype == pl.Boolean else as_text(column)
    # Comparing with each of a few values is many times faster than hashing every row.
    values: list[object] = []
    codes, left = np.zeros(len(column), np.uint8), np.ones(len(column), bool)
    # NumPy spares Polars' packing and unpacking of bits, where both compare alike.
    integers = column.to_numpy() if column.dtype in _INTEGERS and not column.has_nulls() else None
    while left.any():
        if len(values) == _FEW:
            distinct = column.unique(maintain_order=True)
            indexes = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
            return distinct.to_list(), column.replace_strict(distinct, indexes).to_numpy()
        if values:
            codes += left.view(np.uint8)
        row = int(left.argmax())
        values.append(column[row])
        if integers is None:
            left &= column.ne_missing(column.slice(row, 1)).to_numpy()
        else:
            left &= integers != integers[row]
    return values, codes


def label_name(value: object) -> str | None:
    """The class that a cell names. Where decimals take a comma, the label 1.0 is written "1,0"."""
    return class_name(re.sub(r"^\s*(-?\d+),0+\s*$", r"\1", value) if type(value) is str else value)


def class_columns(scores: Sequence[str]) -> dict[str | None, int]:
    """The score column of each class: "cat", or failing that "prob_cat" or ".pred_cat"."""
    prefixed = {
        class_name(name[match.end() :]): index
        for index, name in enumerate(scores)
        if (match := _CLASS_PREFIX.match(name))
    }
    return prefixed | {class_name(name): index for index, name in enumerate(scores)}


def as_text(column: pl.Series) -> pl.Series:
    """Values as a CSV file would hold them. pandas turns the id 7 into 7.0 beside a gap."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
        texts = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(column.name, texts, pl.String)
    return column.cast(pl.String, strict=False)


class SegmentCoder:
    """Gives the values of one `by` column codes that hold from batch to batch, on any thread."""

    def __init__(self) -> None:
        # Polars forgets the codes once no series uses them.
        self._anchor = pl.Series(dtype=pl.Categorical(pl.Categories.random()))

    def encode(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_integer() and column.ge(0).fill_null(False).all():
            highest = column.max()
            if isinstance(highest, int) and highest < len(column) // 4:
                spelled_once = pl.int_range(highest + 1, eager=True).cast(pl.String)
                return spelled_once.cast(self._anchor.dtype).gather(column)
        text = as_text(column).fill_null("")
        coded = text.cast(self._anchor.dtype)
        distinct = coded.unique().cast(pl.String)
        # Tidying every row is slow, so it is done only where some value needs it.
        odd = distinct.filter(distinct.str.contains("[^!-~]"))
        return coded if _tidy(odd).equals(odd) else _tidy(text).cast(self._anchor.dtype)


def _tidy(text: pl.Series) -> pl.Series:
    """One spelling for values that look the same."""
    return text.str.strip_chars().str.replace_all("\xa0", " ", literal=True).str.normalize("NFC")
