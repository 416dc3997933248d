"""The codes of segments and periods, and the names of segments."""

import json
import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from streampr.common.arrays import Ints

# A value for each of the `by` columns, "" where it is missing. The empty segment is all rows.
Segment = Mapping[str, str]

_CELLS_PER_ROW = 4
_MISSING = "(missing)"
_NEEDS_QUOTES = re.compile(r'^\s|\s$|[,="]|^\(missing\)$')


class GroupIndex:
    """The distinct rows of some key columns. Row i of `keys` is the group with code i.

    Columns are matched by position, since Polars would read some users' names as patterns.
    """

    def __init__(self, *dtypes: type[pl.DataType]) -> None:
        self.keys = pl.DataFrame(schema={f"key{i}": dtype for i, dtype in enumerate(dtypes)})

    def __len__(self) -> int:
        return self.keys.height

    def codes_of(self, rows: pl.DataFrame, places: Sequence[int] = ()) -> Ints:
        """The code of each row. Keys that are new get the next codes.

        With `places`, the rows have only the key columns at those places, and null in the others.
        """
        cells = _cells(rows)
        if cells is None:
            return self._looked_up(rows, places)
        table = np.full(cells.max() + 1, -1)
        table[cells] = np.arange(len(cells))
        [used] = (table >= 0).nonzero()
        table[used] = self._looked_up(rows[table[used]], places)
        return table.take(cells)

    def absorb(self, other: "GroupIndex") -> Ints:
        """Take in the keys of another index. Returns the code here of each of its codes."""
        return self._looked_up(other.keys) if len(other) else np.empty(0, np.int64)

    def _looked_up(self, rows: pl.DataFrame, places: Sequence[int] = ()) -> Ints:
        columns = self.keys.clear(rows.height).get_columns()
        for place, column in zip(places or range(len(columns)), rows.get_columns(), strict=True):
            columns[place] = column.alias(columns[place].name).cast(columns[place].dtype)
        rows = pl.DataFrame(columns)
        codes = self._known_codes(rows)
        if codes.has_nulls():
            new_keys = rows.filter(codes.is_null()).unique(maintain_order=True)
            self.keys = pl.concat([self.keys, new_keys], rechunk=True)
            codes = self._known_codes(rows)
        return codes.to_numpy()

    def _known_codes(self, rows: pl.DataFrame) -> pl.Series:
        known = self.keys.with_columns(code=np.arange(len(self)))
        return rows.join(known, rows.columns, "left", nulls_equal=True, maintain_order="left")[
            "code"
        ]


def _cells(rows: pl.DataFrame) -> Ints | None:
    """Each row's place in a table of all combinations of values, if that table is small.

    Then one row of each cell is looked up, which is many times faster than hashing them all.
    """
    columns = [column.alias("key").to_physical() for column in rows.get_columns()]
    if rows.is_empty() or not all(column.dtype.is_integer() for column in columns):
        return None
    cells, size = None, 1
    for column in columns:
        values = column.to_numpy().astype(np.int64)
        values -= values.min()
        distinct = int(values.max()) + 1
        size *= distinct
        if size > _CELLS_PER_ROW * rows.height:
            return None
        cells = values if cells is None else cells * distinct + values
    return cells


def segment_name(segment: Segment) -> str:
    """How a segment is shown, such as "country=US, plan=free". No two segments share a name."""
    return ", ".join(f"{column}={_shown(value)}" for column, value in segment.items())


def display_order(keys: pl.DataFrame) -> Ints:
    """The codes in the order of their values: numbers by size, then text, then missing values.

    The segments of one breakdown stand together.
    """
    criteria = [pl.col(name).is_null() for name in keys.columns]
    criteria += [
        criterion
        for column in map(pl.col, keys.columns)
        for criterion in (column.cast(pl.Float64, strict=False), column == "", column)
    ]
    order = keys.select(pl.arg_sort_by(criteria, nulls_last=True))
    return order.to_series().to_numpy().astype(np.int64)


def _shown(value: str) -> str:
    if not value:
        return _MISSING
    return json.dumps(value, ensure_ascii=False) if _NEEDS_QUOTES.search(value) else value
