"""JSON Lines of a few numbers under the same keys, parsed by Polars' faster CSV reader.

With commas for its colons and its closing brace, such a line is a row of CSV in which keys and
values alternate. Lines that hold text are parsed no faster this way.
"""

import re
from typing import Any

import polars as pl

from streampr.sources.blocks import count

_AS_COMMAS = bytes.maketrans(b":}", b",,")
_PAIR = rb' ?"([^":,}\\\x00-\x1f]*)": ?(-?[0-9]+)([.eE][-+.eE0-9]*)?'
_LINE = re.compile(rb"\{(?:%b,){0,7}%b\}\r?\n" % (_PAIR, _PAIR))


def read_numeric(data: bytes) -> dict[str, pl.Series] | None:
    """The numbers under each key, or None unless every line is laid out as the first one is."""
    first = data[: data.find(b"\n") + 1]
    if not _LINE.fullmatch(first):
        return None
    pairs = re.findall(_PAIR, first)
    keys = [key.decode() for key, _, _ in pairs]
    types = [pl.Float64 if fraction else pl.Int64 for _, _, fraction in pairs]
    table = _parsed(data, types)
    if table is None and pl.Int64 in types:  # a first score of 1 may be followed by 0.5
        table = _parsed(data, [pl.Float64] * len(types))
    if table is None or len(set(keys)) < len(keys):
        return None
    *columns, ends = table.get_columns()
    written = first.translate(_AS_COMMAS).decode().split(",")[:-1:2]
    is_alike = (
        ends.null_count() == table.height == count(data, ord("}"))
        and all(each.eq_missing(key).all() for each, key in zip(columns[::2], written, strict=True))
        and not any(each.has_nulls() for each in columns[1::2])
    )
    return dict(zip(keys, columns[1::2], strict=True)) if is_alike else None


def _parsed(data: bytes, types: list[Any]) -> pl.DataFrame | None:
    fields = [*(each for dtype in types for each in (pl.String, dtype)), pl.String]
    schema = {str(index): dtype for index, dtype in enumerate(fields)}
    try:
        return pl.read_csv(
            data.translate(_AS_COMMAS), has_header=False, quote_char=None, schema=schema
        )
    except pl.exceptions.PolarsError:
        return None
