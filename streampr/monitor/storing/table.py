"""A table on disk that is searched by a key: immutable sorted runs, merged as they pile up."""

import json
import mmap
from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Ints
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.tuning import LIMITS

# Text is stored as an index into the run's own list of values.
_STORED: dict[Any, str] = {pl.Int8: "i1", pl.Int64: "<i8", pl.Float64: "<f8", pl.String: "<u4"}
_BOUNDED = ("time", "position", "label")
# Runs are merged once the oldest of them is no more than one part in so many.
_FAN_IN = 6
# A run is scanned, and not searched, unless it has this many times as many rows as there are keys.
_SCAN_RATIO = 4
_WRITTEN_ROWS = 1 << 17

Selection = slice | Ints


class RunFile(NamedTuple):
    """A run as the checkpoint lists it. `bounds` has the least and greatest of some columns."""

    name: str
    size: int
    rows: int
    bounds: dict[str, list[int]]


class SortedTable:
    """A table in order of its first column. Rows with equal keys stay in the order of arrival.

    The last `ignored_bits` of a key play no part. That leaves room to pack a row's index beside a
    hash, and sorting such numbers is several times faster than `argsort`.

    A run is mapped only while it is read, so the memory in use does not grow with the table.
    """

    def __init__(
        self, folder: StoreFolder, schema: pl.Schema, saved: Iterable[Any], ignored_bits: int = 0
    ) -> None:
        self.schema, self._key = schema, schema.names()[0]
        self._folder, self._ignored_bits = folder, ignored_bits
        self.runs = tuple(RunFile(*run) for run in saved)
        for run in self.runs:
            folder.check(run.name, run.size)

    def add(self, rows: pl.DataFrame) -> None:
        if rows.height:
            self.runs += (self._write(rows.get_column),)

    def matching(self, keys: Ints, most: int | None = None) -> pl.DataFrame | None:
        """The rows with one of some `distinct_keys`, or None if there are more than `most`."""
        frames, total = [self.schema.to_frame()], 0
        search = _KeySearch(keys, self._ignored_bits)
        for run in map(self._open, self.runs if len(keys) else ()):
            found = search.indexes_in(run.array(self._key))
            if (total := total + len(found)) > (total if most is None else most):
                return None
            if len(found):
                frames.append(run.frame(found))
        return pl.concat(frames, rechunk=True)

    def distinct_keys(self, keys: Ints) -> Ints:
        """Keys in order and each once, without the ignored bits."""
        keys = keys & -(1 << self._ignored_bits)
        keys.sort()
        return keys.compress(np.append(True, keys[1:] != keys[:-1])[: len(keys)])

    def between(
        self, column: str, start: int, stop: int, unless: tuple[str, int] | None = None
    ) -> pl.DataFrame:
        """The rows with `column` in `[start, stop)`, `unless` another column has some value."""
        frames = [self.schema.to_frame()]
        for file in self.runs:
            if file.bounds[column][0] >= stop or file.bounds[column][1] < start:
                continue
            run, chosen = self._open(file), slice(0, file.rows)
            values, tests = run.array(column), []
            if column == self._key:
                chosen = slice(*values.searchsorted([start, stop]).tolist())
            else:
                tests += [values >= start, values < stop]
            if unless:
                tests.append(run.array(unless[0])[chosen] != unless[1])
            if not tests:
                frames.append(run.frame(chosen))
            elif len(indexes := reduce(np.logical_and, tests).nonzero()[0]):
                frames.append(run.frame(indexes + chosen.start))
        return pl.concat(frames, rechunk=True)

    def ranks(self, keys: Ints) -> Ints:
        """How many rows have a lesser key than each of these."""
        ranks = np.zeros(len(keys), np.int64)
        for run in self.runs:
            low, high = run.bounds[self._key]
            if ((keys > low) & (keys <= high)).any():
                ranks += self._open(run).array(self._key).searchsorted(keys)
            else:
                ranks += (keys > high) * run.rows
        return ranks

    def extent(self, column: str) -> range:
        """From the least value of a column to the greatest."""
        bounds = [bound for run in self.runs for bound in run.bounds[column]]
        return range(min(bounds), max(bounds) + 1) if bounds else range(0)

    def merge(self) -> None:
        """Merge the newest runs if they are of like size, which keeps their number logarithmic."""
        total, first = 0, None
        for index in reversed(range(len(self.runs))):
            total += self.runs[index].rows
            if total <= LIMITS.run_rows and self.runs[index].rows * _FAN_IN <= total:
                first = index
        runs = () if first is None else self.runs[first:]
        if runs and self._folder.room() > sum(run.size for run in runs):
            merged = self._write(lambda name: pl.concat(self._open(r).series(name) for r in runs))
            self.runs = (*self.runs[:first], merged)

    def drop_before(self, column: str, limit: int, share: float) -> None:
        """Drop the rows with `column` under `limit` from each run in which they are this share.

        That can wait until the disk has room for a copy of the run, unless the share is 0.
        """
        self.runs = tuple(run for run in self.runs if run.bounds[column][1] >= limit)
        for index, run in enumerate(self.runs):
            if run.bounds[column][0] < limit and (not share or self._folder.room() > run.size):
                [kept] = (self._open(run).array(column) >= limit).nonzero()
                if len(kept) <= (1 - share) * run.rows:
                    self.runs = (*self.runs[:index], self._part(run, kept), *self.runs[index + 1 :])

    def _part(self, run: RunFile, kept: Ints) -> RunFile:
        return self._write(lambda name: self._open(run).series(name, kept))

    def _open(self, run: RunFile) -> "_OpenRun":
        return _OpenRun(self._folder, run, self.schema)

    def _write(self, column: Callable[[str], pl.Series]) -> RunFile:
        """Write a run, with one column in memory at a time."""
        order = _stable_order(column(self._key).to_numpy() >> self._ignored_bits)
        bounds, texts = {}, {}
        with self._folder.create(".run") as (name, file):
            for field, dtype in self.schema.items():
                array, values = _encoded(column(field), dtype)
                if values is not None:
                    texts[field] = values
                if field in _BOUNDED:
                    bounds[field] = [int(array.min()), int(array.max())]
                for start in range(0, rows := len(array), _WRITTEN_ROWS):
                    part = slice(start, start + _WRITTEN_ROWS)
                    file.write((array[part] if order is None else array.take(order[part])).data)
                file.write(bytes(-array.nbytes % 8))
                del array  # before the next is made
            file.write(json.dumps(texts).encode())
            return RunFile(name, file.tell(), rows, bounds)


class _OpenRun:
    """A run's file, mapped into memory for as long as this object or one of its arrays lives."""

    def __init__(self, folder: StoreFolder, run: RunFile, schema: pl.Schema) -> None:
        with (folder.path / run.name).open("rb") as file:
            self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._schema, self._rows = schema, run.rows
        self._offsets, self._end = {}, 0
        for name, dtype in schema.items():
            self._offsets[name] = self._end
            self._end += -(-run.rows * np.dtype(_STORED[dtype]).itemsize // 8) * 8

    def array(self, name: str) -> NDArray[Any]:
        dtype = _STORED[self._schema[name]]
        return np.frombuffer(self._bytes, dtype, self._rows, self._offsets[name])

    def frame(self, chosen: Selection) -> pl.DataFrame:
        return pl.DataFrame([self.series(name, chosen, pl.String) for name in self._schema])

    def series(
        self, name: str, chosen: Selection = slice(None), text: Any = pl.Categorical
    ) -> pl.Series:
        """A copy of some of a column's values. Text takes a quarter of the room as categories."""
        array = self.array(name)
        array = array[chosen].copy() if isinstance(chosen, slice) else array.take(chosen)
        if self._schema[name] != pl.String:
            return pl.Series(name, array)
        return pl.Series(name, json.loads(self._bytes[self._end :])[name], text).gather(array)


class _KeySearch:
    """A search of sorted columns for some sorted keys, whose `ignored_bits` are zero."""

    def __init__(self, keys: Ints, ignored_bits: int) -> None:
        self._keys, self._ignored = keys, (1 << ignored_bits) - 1
        self._shift = max(61 - len(keys).bit_length(), ignored_bits)

    def indexes_in(self, column: Ints) -> Ints:
        keys = self._keys
        if len(column) < _SCAN_RATIO * len(keys):
            [likely] = self._first_bits.take(column >> self._shift).nonzero()
            values = column.take(likely) & ~self._ignored
            return likely.compress(keys.take(keys.searchsorted(values), mode="clip") == values)
        starts = column.searchsorted(keys)
        is_hit = (column.take(starts, mode="clip") & ~self._ignored) == keys
        starts = starts.compress(is_hit)
        counts = column.searchsorted(keys.compress(is_hit) | self._ignored, "right") - starts
        shifts: Ints = (starts - counts.cumsum() + counts).repeat(counts)
        return shifts + np.arange(len(shifts))

    @cached_property
    def _first_bits(self) -> Bools:
        """Which first bits occur among the keys. This rules out most of a column's values."""
        occurs = np.zeros(1 << 64 - self._shift, np.bool_)
        occurs[self._keys >> self._shift] = True
        return occurs


def _encoded(series: pl.Series, dtype: Any) -> tuple[NDArray[Any], list[str] | None]:
    """A column as it is stored, and for text the values that its numbers stand for."""
    values = None
    if dtype == pl.String:
        values = series.unique().cast(pl.String).to_list()
        series = series.cast(pl.Enum(values))
    return np.ascontiguousarray(series.to_physical().to_numpy(), _STORED[dtype]), values


def _stable_order(keys: Ints) -> Ints | None:
    """The order that sorts the keys, or None if they are sorted. It overwrites them."""
    if (keys[1:] >= keys[:-1]).all():
        return None
    least, index_bits = int(keys.min()), len(keys).bit_length()
    if (int(keys.max()) - least).bit_length() + index_bits > 63:
        return keys.argsort(kind="stable")
    keys -= least
    keys <<= index_bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= (1 << index_bits) - 1
    return keys
