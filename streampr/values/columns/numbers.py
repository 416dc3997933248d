"""Columns of scores, weights and counts, of any type and however their numbers are spelled."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Floats, Ints
from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.values.checking import EXACT_INTEGERS, NOT_A_COUNT, are_counts
from streampr.values.columns.flaws import MISSING, Flaw, missing_words

_INEXACT = "the integer {value} is too large for a 64-bit float to hold exactly"
_AMBIGUOUS = "{value} could have a decimal mark or a thousands separator: pass --decimal , or ."
_PLAIN = re.compile(r"(-?([0-9]{1,15}|[1-8][0-9]{15})(\.[0-9]*)?([eE][+-]?[0-9]+)?)?")
# "1,234" and "1.234" can be read two ways. Any other number shows which mark is the decimal one.
_EITHER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}(e-2|%)?$"
_GROUPED = r"^[+-]?[1-9][0-9]{0,2}(GROUP[0-9]{3})+(MARK[0-9]*)?(e-2)?$"
_LAST_MARK = re.compile(r"[+-]?[0-9 .,]*?([.,])[0-9]+([eE][+-]?[0-9]+)?")


def are_plain(values: Iterable[str]) -> bool:
    """Whether a sample suggests that Polars can parse its column as floats."""
    return all(map(_PLAIN.fullmatch, values))


def holds_huge(frame: pl.DataFrame) -> bool:
    """Whether a float column may have rounded an integer, so that its text must be looked at."""
    return any(_any_huge(column) for column in frame if column.dtype == pl.Float64)


def decimal_mark(values: Iterable[str]) -> str | None:
    """The decimal mark that some of the values show and none contradicts."""
    numbers = (value.strip().rstrip("% ") for value in values)
    marks = {
        match[1]
        for number in numbers
        if (match := _LAST_MARK.fullmatch(number))
        and number.count(match[1]) == 1
        and not re.match(_EITHER, number)
    }
    return marks.pop() if len(marks) == 1 else None


def refuse_grouping_points(samples: Mapping[str, list[str]], where: str) -> None:
    """Among whole numbers such as 875, the number 1.300 may well be thirteen hundred."""
    for name, values in samples.items():
        either = [value for value in values if "." in value and re.match(_EITHER, value)]
        if either and any(map(str.isdigit, values)):
            reason = _AMBIGUOUS.format(value=quoted(either[0]))
            raise InputError(f"{where}, column {quoted(name)}: {reason}")


def read_weights(column: pl.Series, decimal: str | None) -> tuple[Floats, list[Flaw]]:
    """The column as weights, and its flaws."""
    weights, flaws = read_numbers(column, decimal)
    wrong = (weights < 0) | (weights == np.inf)
    return weights, [*flaws, Flaw(wrong, "a weight must be finite and 0 or more, not {value}")]


def read_counts(column: pl.Series, decimal: str | None) -> tuple[Ints, list[Flaw]]:
    """The column as numbers of rows, and its flaws. A value that cannot be used is 1."""
    numbers, flaws = read_numbers(column, decimal)
    fit = are_counts(numbers)
    wrong = Flaw(~fit & ~np.isnan(numbers), NOT_A_COUNT)
    return np.where(fit, numbers, 1).astype(np.int64), [*flaws, wrong]


def float_bits(column: pl.Series) -> int:
    """The width of a column's floats. Integers and text count as 64 bits."""
    dtype = getattr(column.dtype, "inner", column.dtype)
    return 32 if dtype == pl.Float32 else 16 if dtype == pl.Float16 else 64


def read_numbers(column: pl.Series, decimal: str | None) -> tuple[Floats, list[Flaw]]:
    """The column as floats, and its flaws. A value that cannot be used is NaN."""
    dtype, flaws = column.dtype, []
    if dtype.is_float() or dtype.is_integer() or dtype in (pl.Boolean, pl.Null):
        numbers = column.cast(pl.Float64)
        if dtype.is_integer() and _any_huge(numbers):
            inexact = numbers.cast(dtype, strict=False).ne_missing(column)
            flaws.append(Flaw(inexact.to_numpy(), _INEXACT))
    elif dtype.is_decimal():  # a direct cast is not always rounded to the nearest float
        return read_numbers(column.cast(pl.String), ".")
    elif dtype in (pl.String, pl.Categorical, pl.Enum):
        numbers, flaws = _from_text(column.cast(pl.String), decimal)
    else:
        reason = f"{{value}} is not a number: the column's type is {dtype}"
        return np.full(len(column), np.nan), [Flaw(np.ones(len(column), bool), reason)]
    values = numbers.to_numpy()
    absent = np.isnan(values)
    return values, [*flaws, Flaw(absent, MISSING)] if absent.any() else flaws


def _any_huge(numbers: pl.Series) -> bool:
    return any(
        isinstance(x, float) and abs(x) >= EXACT_INTEGERS for x in (numbers.min(), numbers.max())
    )


def _from_text(text: pl.Series, decimal: str | None) -> tuple[pl.Series, list[Flaw]]:
    sample = text.head(200).drop_nulls().to_list()
    decimal = decimal or decimal_mark(sample)
    # Make only the cheap changes that the first values need. `_tidied` takes what is left.
    quick = text
    if any(value != value.strip() for value in sample):
        quick = quick.str.strip_chars()
    if percent := next((match for value in sample if (match := re.search(r"\s?%", value))), None):
        quick = quick.str.replace(percent[0], "e-2", literal=True)  # exact, as dividing is not
    if decimal == ",":
        quick = quick.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    numbers = quick.cast(pl.Float64, strict=False)

    flaws = []
    left = (numbers.is_null() & text.is_not_null()).arg_true()
    if len(left) and len(left := left.filter(~missing_words(text.gather(left)))):
        tidy = text.gather(left)
        if tidy.str.contains(r"[\d\x{221e}]|(?i)inf").any():
            # Where both marks are in use, as in joined files, neither settles what 1,234 is.
            is_mixed = decimal_mark(tidy.head(200)) not in (None, decimal)
            tidy = _tidied(tidy, None if is_mixed else decimal)
        numbers = numbers.scatter(left, tidy.cast(pl.Float64, strict=False))
        unread = numbers.gather(left).is_null()
        for rows, reason in (
            (unread & tidy.str.contains(_EITHER), _AMBIGUOUS),
            (unread, "{value} is not a number"),
        ):
            flaws.append(Flaw(_mask(left.filter(rows), len(text)), reason))
    if _any_huge(numbers):
        huge = (numbers.abs() >= EXACT_INTEGERS) & text.str.contains(r"^\s*[+-]?[0-9]{16,300}\s*$")
        rounded = [row for row in huge.arg_true() if _is_rounded(int(text[row]))]
        flaws.append(Flaw(_mask(rounded, len(text)), _INEXACT))
    return numbers, flaws


def _tidied(text: pl.Series, decimal: str | None) -> pl.Series:
    """Each number as Python spells it. One that can be read two ways is left as it is."""
    value = pl.first().str.normalize("NFKC").str.strip_chars()
    value = value.str.replace_many(["\u2212", "\u221e", "\u2019"], ["-", "inf", "'"])
    exponent = value.str.extract(r"[eE]([+-]?[0-9]{1,3})\s*%$").cast(pl.Int32).fill_null(0) - 2
    number = value.str.extract(r"^(.*?[0-9.])(?:[eE][+-]?[0-9]{1,3})?\s*%$")
    value = pl.coalesce(number + "e" + exponent.cast(pl.String), value)
    frame, value = text.to_frame().select(value), pl.first()
    either = value.str.contains(_EITHER)
    tidy = pl.when(either & pl.lit(decimal is None)).then(value)
    for group, mark in ((",", "."), (".", ","), (" ", ".,"), ("'", ".,")):
        pattern = _GROUPED.replace("GROUP", f"[{group}]").replace("MARK", f"[{mark}]")
        grouped = value.str.contains(pattern) & ~(either & pl.lit(decimal == group))
        ungrouped = value.str.replace_all(group, "", literal=True)
        tidy = tidy.when(grouped).then(ungrouped.str.replace(",", ".", literal=True))  # type: ignore[assignment]
    return frame.select(tidy.otherwise(value.str.replace(",", ".", literal=True))).to_series()


def _is_rounded(integer: int) -> bool:
    """Some writers spell the float 1e23 in full, though it is not exactly that integer."""
    return integer not in (int(float(integer)), Decimal(repr(float(integer))))


def _mask(rows: pl.Series | list[int], size: int) -> Bools:
    mask = np.zeros(size, bool)
    mask[np.asarray(rows, np.int64)] = True
    return mask
