"""A quick parser for JSON Lines of a few numbers under the same keys, by Polars' CSV reader.

With commas for its colons, and its closing brace for a line end, such a line is a row of CSV in
which keys and values alternate. Lines that hold text are parsed no faster this way.
"""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Ints
from streampr.sources.blocks import QUOTE, octets

_PAIR = rb' ?"([^":,}\\\x00-\x1f]*)": ?(-?[0-9]+)([.eE][-+.eE0-9]*)?'
_LINE = re.compile(rb"\{(?:%b,){0,7}%b\}(?P<end>\r?\n)" % (_PAIR, _PAIR))
_CACHED_BYTES = 256 << 10  # several passes over so much cost little more than one
_COLON, _COMMA, _SPACE, _MINUS, _POINT, _ZERO = np.frombuffer(b":, -.0", np.uint8)


def read_numeric(data: bytes) -> dict[str, pl.Series] | None:
    """The numbers under each key, or None unless every line is laid out as the first one is."""
    first = _LINE.match(data)
    if first is None or not data.endswith(b"}" + first["end"]):
        return None
    # Each line break becomes the start of the next row's first key.
    rows = np.roll(octets(data), len(first["end"]))
    values = start = 0
    while start < len(rows):
        end = data.find(b"\n", start + _CACHED_BYTES) + 1 or len(rows)
        colons = np.flatnonzero((some := rows[start:end]) == _COLON)
        if not _are_json_numbers(some, colons):
            return None
        some[colons] = _COMMA
        values, start = values + len(colons), end
    text = rows.tobytes()

    pairs = re.findall(_PAIR, first[0])
    keys = [key.decode() for key, _, _ in pairs]
    types = [pl.Float64 if fraction else pl.Int64 for _, _, fraction in pairs]
    table = _parsed(text, types)
    if table is None and pl.Int64 in types:  # a first score of 1 may be followed by 0.5
        table = _parsed(text, [pl.Float64] * len(types))
    if table is None or len(set(keys)) < len(keys) or values != len(keys) * table.height:
        return None
    columns, written = table.get_columns(), text[: first.end()].decode().split(",")[::2]
    is_alike = all(
        each.eq_missing(key).all() for each, key in zip(columns[::2], written, strict=True)
    )
    if not is_alike or any(each.has_nulls() for each in columns[1::2]):
        return None
    return dict(zip(keys, columns[1::2], strict=True))


def _are_json_numbers(view: NDArray[np.uint8], colons: Ints) -> bool:
    """The CSV reader would also take 007, .5, 1., +1 and inf, which JSON forbids."""
    starts = colons + 1
    first = view.take(starts, mode="clip")
    for prefix in (_SPACE, _MINUS):
        if (has_prefix := first == prefix).any():
            first = view.take(starts := starts + has_prefix, mode="clip")
    is_padded = (first == _ZERO) & _is_digit(view.take(starts + 1, mode="clip"))
    is_sound = _is_digit(first) & ~is_padded & (view.take(colons - 1) == QUOTE)
    return bool(is_sound.all() and not ((view[:-1] == _POINT) & ~_is_digit(view[1:])).any())


def _is_digit(characters: NDArray[np.uint8]) -> Bools:
    digits: Bools = characters - _ZERO < 10
    return digits


def _parsed(text: bytes, types: list[Any]) -> pl.DataFrame | None:
    fields = (each for dtype in types for each in (pl.String, dtype))
    schema = {str(index): dtype for index, dtype in enumerate(fields)}
    try:
        return pl.read_csv(text, has_header=False, quote_char=None, eol_char="}", schema=schema)
    except pl.exceptions.PolarsError:
        return None
