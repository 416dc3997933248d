"""Tables of rows as named columns, in memory or on disk, and the store that keeps them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.common.arrays import Floats, Ints
from streampr.scores.kept_arrays import SpilledArray, joined
from streampr.scores.sorting import sorted_with_order
from streampr.scores.spill import SpillFile
from streampr.values.batch import Batch

# A column is an array or a `SpilledArray`. Weights and counts are left out where all are 1.
RowTable = dict[str, Any]

_FEWEST_ROWS = 1 << 13  # smaller tables are joined as they come
_EXACT_INTEGERS = 1 << 53


class KeptRows:
    """The labelled rows of an evaluation, each with all its models' scores, in any order.

    The columns are `label`, `score0`..., `segment0`... and `period0`... with the codes of each
    breakdown, and where rows have them `weight`, `count` and `group`.
    """

    def __init__(self) -> None:
        self.tables: list[RowTable] = []
        self.nbytes = 0
        self.columns: set[str] = set()
        self._random = np.random.default_rng(0)

    def add(self, batch: Batch, segments: Sequence[Ints], periods: Sequence[Ints]) -> None:
        """Copy the rows that have weight, with the codes that they are filed under."""
        if not len(batch):
            return
        codes = batch.class_codes
        table: RowTable = {
            "label": batch.positive.copy() if codes is None else codes.astype(np.int32)
        }
        for name, columns, dtype in (
            ("score", batch.scores.values(), np.float64),
            ("segment", segments, np.int32),
            ("period", periods, np.int32),
        ):
            table |= {f"{name}{i}": column.astype(dtype) for i, column in enumerate(columns)}
        for name, column in (("weight", batch.weights), ("count", batch.counts)):
            if column is not None:
                table[name] = column.astype(np.float64)
        if batch.groups is not None:
            table["group"] = group_keys(batch.groups, self._random)
        if batch.weights is not None and not batch.weights.all():
            table = rows_of(table, batch.weights.nonzero()[0])
        if not length(table):
            return
        self.columns |= table.keys()
        if self.tables and nbytes(self.tables[-1]) and length(self.tables[-1]) < _FEWEST_ROWS:
            self.nbytes -= nbytes(self.tables[-1])
            table = concatenate([self.tables.pop(), table])
        self.nbytes += nbytes(table)
        self.tables.append(table)

    def shrink(self) -> None:
        """Rows take the same room in any order."""

    def spill(self, file: SpillFile) -> None:
        for index, table in enumerate(self.tables):
            if size := nbytes(table):
                self.tables[index] = {name: SpilledArray.write(table[name], file) for name in table}
                self.nbytes -= size


def group_keys(groups: pl.Series, random: "np.random.Generator") -> Floats:
    """A number for each row's group: the id itself if it is a whole number, or else a 63-bit hash.

    An id is the same as text and as a number, since the files of one source may differ in that.
    A row without an id, such as a guest's, is a group of its own.
    """
    numbers = groups.cast(pl.Int64, strict=False)
    exact = numbers.is_between(-_EXACT_INTEGERS, _EXACT_INTEGERS)
    if not groups.dtype.is_integer() and exact.any():
        exact &= numbers.cast(pl.String) == groups  # "007" is not 7
    keys = numbers.to_numpy().astype(np.float64)
    if not (exact := exact.fill_null(False)).all():
        hashes = groups.cast(pl.String).hash().to_numpy().copy()
        hashes[groups.is_null().to_numpy()] = random.bit_generator.random_raw(groups.null_count())
        # Without the top bit of the exponent, any bits are a finite number.
        np.copyto(keys, (hashes & ~np.uint64(1 << 62)).view(np.float64), where=~exact.to_numpy())
    return keys


def length(table: RowTable) -> int:
    return len(next(iter(table.values())))


def nbytes(table: RowTable) -> int:
    """The bytes that a table holds in memory."""
    return sum(column.nbytes for column in table.values() if isinstance(column, np.ndarray))


def rows_of(table: RowTable, rows: slice | NDArray[Any]) -> RowTable:
    if isinstance(rows, slice):
        return {name: column[rows] for name, column in table.items()}
    return {name: np.asarray(column).take(rows) for name, column in table.items()}


def sorted_by(table: RowTable, key: str) -> tuple[RowTable, Ints]:
    """A table in the order of one column, and where each row came from."""
    keys, order = sorted_with_order(table[key])
    return {
        key: keys,
        **rows_of({name: table[name] for name in table if name != key}, order),
    }, order


def column_of(tables: Sequence[Mapping[str, Any]], name: str) -> NDArray[Any]:
    """One column of several tables end to end, in memory. It may be the table's own array."""
    parts = [table[name] if name in table else np.ones(len(table["label"])) for table in tables]
    return np.asarray(parts[0]) if len(parts) == 1 else joined(parts)


def concatenate(tables: Sequence[RowTable]) -> RowTable:
    return {name: column_of(tables, name) for name in sorted(set().union(*tables))}


def recut(tables: Sequence[RowTable], rows: int) -> list[list[RowTable]]:
    """The same rows as lists of slices, with `rows` in each list but the last. Nothing is read."""
    lists: list[list[RowTable]] = []
    room = 0
    for table in tables:
        start = 0
        while start < length(table):
            if not room:
                lists.append([])
                room = rows
            taken = min(room, length(table) - start)
            lists[-1].append(rows_of(table, slice(start, start + taken)))
            start, room = start + taken, room - taken
    return lists
