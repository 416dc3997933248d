"""Place every row under every model in bounded memory, on this machine or on a cluster.

For one model after another, the rows are dealt into ranges of its scores, and the ranges are
placed from the highest down. This module only arranges that work: `Workers` do it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import starmap
from operator import add, getitem
from typing import Any, NamedTuple, Protocol

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.common.atomic import StrPath
from streampr.common.cpu import threaded_map
from streampr.common.tuning import TUNING
from streampr.metrics.paired import PairedSums
from streampr.metrics.placements import CELL, FIRST_MODEL, WEIGHT, cell_weights, place
from streampr.scores import ranges
from streampr.scores import run as runs
from streampr.scores.spill import SpillFile

# A value, or on a cluster the future of one.
Handle = Any
Calls = Iterable[tuple[Any, ...]]


class Workers(Protocol):
    @property
    def table_rows(self) -> int:
        """How many rows to work on at a time."""

    def run(self, function: Callable[..., Any], *arguments: Any) -> Handle: ...

    def run_each(self, function: Callable[..., Any], calls: Calls) -> Iterator[Handle]:
        """`run` with each tuple of arguments. The calls may run at the same time."""

    def fetch(self, handles: Any) -> Any:
        """The value of a handle, or the values of a list of them."""

    def shelf(self) -> Callable[[Handle], Handle]:
        """A function that puts tables aside. What it returns can only be sliced."""


@dataclass(frozen=True, slots=True)
class ThisProcess:
    """Works at once, and puts tables aside on disk if `spills`."""

    rows: int
    spills: bool
    folder: StrPath | None = None

    @property
    def table_rows(self) -> int:
        """Each range takes a slice of each table. Growing by the root keeps that cost linear."""
        return max(TUNING.range_entries // 4, 32 * math.isqrt(self.rows))

    def run(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        return function(*arguments)

    def run_each(self, function: Callable[..., Any], calls: Calls) -> Iterator[Handle]:
        """Threads hold several tables at once, for which there is no room when spilling."""
        if self.spills:
            return starmap(function, calls)
        return threaded_map(lambda arguments: function(*arguments), calls)

    def fetch(self, handles: Any) -> Any:
        return handles

    def shelf(self) -> Callable[[Handle], Handle]:
        return partial(_SpilledTable, SpillFile(self.folder)) if self.spills else np.asarray


class _SpilledTable:
    def __init__(self, file: SpillFile, table: Floats) -> None:
        self._file, self._offset = file, file.append(table.ravel())
        self._rows, self._width = table.shape

    def __getitem__(self, rows: slice) -> Floats:
        start, stop, _ = rows.indices(self._rows)
        offset, size = self._offset + 8 * start * self._width, (stop - start) * self._width
        return self._file.read(offset, size, np.float64).reshape(-1, self._width)


class Swept(NamedTuple):
    sums: PairedSums
    recall: list[Floats]  # of each model


class _Dealt(NamedTuple):
    """A table in the order of some ranges, and the row at which each range starts."""

    table: Handle
    edges: Handle


class Sweeper:
    """Holds tables of rows, as `metrics.placements` describes them."""

    def __init__(self, tables: Iterable[Handle], groups: int, workers: Workers) -> None:
        self._workers = workers
        self._tables, samples, counts = [], [], np.zeros((2, groups, 2))
        put_aside = workers.shelf()
        for table in tables:
            self._tables.append(put_aside(table))
            samples.append(workers.run(_sample, table))
            counts = workers.run(add, counts, workers.run(_rows_and_weights, table, groups))
        self.rows, self._weights = workers.fetch(counts)
        self._samples = workers.fetch(samples)

    def sweep(self, *, by_group: bool) -> Swept:
        """The sums for each group, or for all rows as one."""
        run = self._workers.run
        rows, weights = (
            cells if by_group else cells.sum(axis=0, keepdims=True)
            for cells in (self.rows, self._weights)
        )
        # Counts stay whole. Weights become shares, so that no group drowns in another's rounding.
        unit = np.where((weights == rows) | (weights == 0), 1.0, weights)
        tables: Iterator[Handle] = (
            run(_regrouped, run(getitem, table, slice(None)), unit) for table in self._tables
        )
        recall: list[Handle] = []
        for column, sample in enumerate(np.concatenate(self._samples).T, FIRST_MODEL):
            bounds = ranges.score_bounds(sample, self._workers.table_rows)
            tables = self._placed(
                self._dealt(tables, column, bounds), column, bounds, weights / unit, recall
            )
        parts = self._workers.run_each(PairedSums.of, ((table, len(unit)) for table in tables))
        sums = reduce(partial(run, add), parts)
        return Swept(*self._workers.fetch([sums, recall]))

    def _dealt(
        self, tables: Iterable[Handle], column: int, bounds: Sequence[tuple[float, float]]
    ) -> list[_Dealt]:
        run, put_aside = self._workers.run, self._workers.shelf()
        lows = np.array([low for low, _ in bounds])
        both = self._workers.run_each(_deal, ((table, column, lows) for table in tables))
        return [_Dealt(put_aside(run(getitem, pair, 0)), run(getitem, pair, 1)) for pair in both]

    def _placed(
        self,
        dealt: Sequence[_Dealt],
        column: int,
        bounds: Sequence[tuple[float, float]],
        totals: Floats,
        recall: list[Handle],
    ) -> Iterator[Handle]:
        """The placed tables. Once all have been taken, the model's curve is added to `recall`."""
        run, curve = self._workers.run, 0.0
        for placed in self._workers.run_each(place, self._portions(dealt, column, bounds, totals)):
            curve = run(add, curve, run(getitem, placed, 1))
            yield run(getitem, placed, 0)
        recall.append(curve)

    def _portions(
        self,
        dealt: Sequence[_Dealt],
        column: int,
        bounds: Sequence[tuple[float, float]],
        totals: Floats,
    ) -> Calls:
        """The arguments of `place` for each range, highest first."""
        run = self._workers.run
        edges = np.array(self._workers.fetch([table.edges for table in dealt]))
        above = np.zeros_like(totals)

        def gathered(index: int, sources: Ints) -> Handle:
            cuts = ((dealt[i].table, slice(*edges[i, index : index + 2].tolist())) for i in sources)
            return run(np.concatenate, [run(getitem, *cut) for cut in cuts])

        for index, (low, high) in enumerate(bounds):
            sizes = edges[:, index + 1] - edges[:, index]
            [sources] = sizes.nonzero()
            if not len(sources):
                continue
            # Only the rows of a single score can be too many, and they can be placed in portions.
            portion = sizes[sources].cumsum() // self._workers.table_rows * (low == high)
            portions = np.split(sources, runs.distinct_starts(portion)[1:])
            weights = (run(cell_weights, gathered(index, part), len(totals)) for part in portions)
            weight = reduce(partial(run, add), weights)
            for part in portions:
                yield gathered(index, part), column, totals, above, weight if low == high else None
            above = run(add, above, weight)


def _sample(table: Floats) -> Floats:
    """A sample of the rows' scores. A fixed step could fall in with a pattern in the rows."""
    size = math.ceil(len(table) / TUNING.fence_stride)
    return table[np.random.default_rng(0).integers(max(len(table), 1), size=size), FIRST_MODEL:]


def _rows_and_weights(table: Floats, groups: int) -> Floats:
    rows = np.bincount(table[:, CELL].astype(np.int64), minlength=2 * groups).reshape(groups, 2)
    return np.array((rows, cell_weights(table, groups)))


def _regrouped(table: Floats, unit: Floats) -> Floats:
    """The table for as many groups as `unit` has, with each cell's weights in its own unit."""
    table, cells = table.copy(), table[:, CELL].astype(np.int64)
    table[:, CELL] = cells = cells & 1 if len(unit) == 1 else cells
    table[:, WEIGHT] /= unit.take(cells)
    return table


def _deal(table: Floats, column: int, lows: Floats) -> tuple[Floats, Ints]:
    """Order the rows by range, highest first. Also returns where each range starts."""
    index = len(lows) - lows[::-1].searchsorted(table[:, column], "right")
    order = index.astype(np.min_scalar_type(len(lows))).argsort(kind="stable")
    return table.take(order, axis=0), np.bincount(index + 1, minlength=len(lows) + 1).cumsum()
