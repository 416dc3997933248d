"""Columns whose values are names: their codes and their text, and segments, ids and groups."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.values.columns.flaws import MISSING, Flaw
from streampr.values.labels import class_name
from streampr.values.spelling import (
    BOOLEAN_WORDS,
    KEY_ESCAPES,
    KEY_SEPARATOR,
    WHOLE_FLOAT,
    plain_text,
    spell_segment,
)

_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)
_FEW = 4
# Bytes, in hexadecimal digits.
_ASCII, _UUID = "^([2-6].|7[^f])*$", "^(.{8})(.{4})([1-7].{3})([89ab].{3})(.{12})$"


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


def as_text(column: pl.Series) -> pl.Series:
    """Each value as `plain_text` spells it, which is asked only where Polars might differ."""
    dtype = column.dtype
    if dtype.is_integer() or dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Date):
        return column.cast(pl.String)
    if isinstance(dtype, pl.Datetime):
        return column.cast(pl.Datetime("us", dtype.time_zone and "UTC")).cast(pl.String)
    if dtype.is_decimal():
        return column.cast(pl.String)
    if dtype in (pl.Float64, pl.Float32):
        text = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        odd = text.str.contains("e|^-0$")
    elif dtype == pl.Binary:
        digits = column.bin.encode("hex")
        is_ascii, is_uuid = digits.str.contains(_ASCII), digits.str.contains(_UUID)
        text = column.zip_with(is_ascii, column.clear(len(column))).cast(pl.String)
        text = digits.str.replace(_UUID, "$1-$2-$3-$4-$5").zip_with(is_uuid, text)
        odd = ~is_ascii & ~is_uuid
    else:
        text, odd = pl.Series(column.name, dtype=pl.String).clear(len(column)), column.is_not_null()
    if len(rows := odd.arg_true()):
        part = column if len(rows) == len(column) else column.gather(rows)
        values = part.to_numpy() if dtype.is_float() else part.to_list()
        text = text.scatter(rows, pl.Series(list(map(plain_text, values)), dtype=pl.String))
    return text


def read_ids(column: pl.Series) -> tuple[pl.Series, list[Flaw]]:
    """One column of an id as `spell_id` spells it, and its flaws."""
    text = _id_text(column)
    return text, [Flaw(text.is_null().to_numpy(), MISSING)] if text.has_nulls() else []


def _id_text(column: pl.Series) -> pl.Series:
    """The text of each id, or null. Tidying copies every one, so a look at the ends comes first."""
    text = as_text(column)
    if column.dtype.is_integer() or text.is_empty():
        return text
    binary = text.cast(pl.Binary)
    first, last = (binary.bin.get(at, null_on_oob=True).to_numpy() for at in (0, -1))
    if not all(ord("!") <= end.min() and end.max() <= ord("~") for end in (first, last)):
        text = text.str.strip_chars().replace("", None)
    elif not text.gather(np.flatnonzero(last == ord("0"))).str.ends_with(".0").any():
        return text
    return text.str.replace(WHOLE_FLOAT, "$1") if text.str.ends_with(".0").any() else text


def joined_ids(parts: list[pl.Series]) -> pl.Series:
    """One key for each row, as `spell_id` makes it."""
    if len(parts) == 1:
        return parts[0]
    escaped = (pl.lit(part).str.replace_many(KEY_ESCAPES) for part in parts)
    return pl.select(pl.concat_str(escaped, separator=KEY_SEPARATOR)).to_series()


def read_groups(column: pl.Series) -> pl.Series:
    """Each row's group, or null. Integers stay so, as they sort far faster than text."""
    if column.dtype.is_integer():
        integers = column.cast(pl.Int64, strict=False)
        if integers.null_count() == column.null_count():
            return integers
    return _id_text(column)


class SegmentCoder:
    """Gives the values of one `by` column codes that hold from batch to batch, on any thread."""

    def __init__(self) -> None:
        # Polars forgets the codes once no series uses them.
        self._anchor = pl.Series(dtype=pl.Categorical(pl.Categories.random()))

    def encode(self, column: pl.Series) -> pl.Series:
        """The column as a Categorical of what `spell_segment` gives."""
        if column.dtype in _INTEGERS and column.ge(0).fill_null(False).all():
            highest = column.max()
            if isinstance(highest, int) and highest < len(column) // 4:
                spelled_once = pl.int_range(highest + 1, eager=True).cast(pl.String)
                return spelled_once.cast(self._anchor.dtype).gather(column)
        text = as_text(column).fill_null("")
        coded = text.cast(self._anchor.dtype)
        distinct = coded.unique().cast(pl.String)
        odd = distinct.filter(distinct.str.contains("[^!-~]") | distinct.is_in(list(BOOLEAN_WORDS)))
        changes = {each: tidy for each in odd if (tidy := spell_segment(each)) != each}
        return text.replace(changes).cast(self._anchor.dtype) if changes else coded
