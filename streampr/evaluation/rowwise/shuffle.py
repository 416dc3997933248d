"""A shuffle: the rows of many tables meet in ranges of a key, and their results go back.

This module only arranges that work. An `Executor` does it, in this process or on a cluster.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any, NamedTuple, Protocol

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.common.atomic import StrPath
from streampr.common.threads import threaded_map
from streampr.common.tuning import TUNING
from streampr.evaluation.rowwise.kept_rows import RowTable, rows_of, sorted_by
from streampr.scores.kept_arrays import ArrayKeeper
from streampr.scores.ranges import score_bounds
from streampr.scores.run import bounds_from, distinct_starts

# A value, or on a cluster the future of one.
Handle = Any
Calls = Iterable[tuple[Any, ...]]
# Puts a table aside until it is needed again.
Shelf = Callable[[RowTable], RowTable]


@dataclass(slots=True)
class SweepTuning:
    """The sizes at which kept rows are cut up. They change speed and memory, never a result."""

    table_rows: int = 1 << 18  # at least
    # Each range takes a slice of each table. Growing by the root of the rows keeps that linear.
    growth: int = 32
    most_sets: int = 1 << 15  # in one sweep


SWEEP_TUNING = SweepTuning()


class Executor(Protocol):
    """A runner of a shuffle's steps, in this process or on a cluster."""

    @property
    def table_rows(self) -> int:
        """How many rows to work on at a time."""

    def run(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        """Call a function, whose arguments may be handles or lists of them."""

    def run_each(self, function: Callable[..., Any], calls: Calls) -> Iterator[Handle]:
        """`run` with each tuple of arguments. The calls may run at the same time."""

    def fetch(self, handles: Any) -> Any:
        """The value of a handle, or the values of a list of them."""

    def shelf(self, share: float) -> Shelf:
        """A place for tables, which may fill this share of the free memory."""


@dataclass(frozen=True, slots=True)
class LocalExecutor:
    """An `Executor` that works at once, on threads, with `room` bytes of memory and a folder."""

    rows: int
    room: float = math.inf
    folder: StrPath | None = None

    @property
    def table_rows(self) -> int:
        return max(SWEEP_TUNING.table_rows, SWEEP_TUNING.growth * math.isqrt(self.rows))

    def run(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        return function(*arguments)

    def run_each(self, function: Callable[..., Any], calls: Calls) -> Iterator[Handle]:
        return threaded_map(lambda arguments: function(*arguments), calls)

    def fetch(self, handles: Any) -> Any:
        return handles

    def shelf(self, share: float) -> Shelf:
        return ArrayKeeper(self.room * share, self.folder).keep_all


class DealtTable(NamedTuple):
    """A table in the order of its keys, and the row at which each range starts."""

    table: RowTable
    edges: Ints


class Portion(NamedTuple):
    """The rows that some tables have in one range."""

    range: int
    tables: Ints


def sample_of(keys: Floats) -> Floats:
    """A sample for `Shuffle`. A fixed step could fall in with a pattern in the rows."""
    size = math.ceil(len(keys) / TUNING.fence_stride)
    return keys[np.random.default_rng(0).integers(max(len(keys), 1), size=size)]


def deal(table: RowTable, key: str, lows: Floats, shelf: Shelf) -> tuple[DealtTable, Ints]:
    """Sort a table by a column, and cut it at the ranges' `lows`. Also returns the rows' order."""
    table, order = sorted_by(table, key)
    return DealtTable(shelf(table), np.append(table[key].searchsorted(lows), len(order))), order


class Shuffle:
    """Ranges of about a table's size that cover all keys, lowest first.

    Each table is dealt at `lows` and given to `collect`. Equal keys stay in one range.
    """

    def __init__(self, executor: Executor, samples: Sequence[Floats]) -> None:
        self._executor = executor
        bounds = score_bounds(np.concatenate(samples), executor.table_rows)[::-1]
        self.lows = np.array([low for low, _ in bounds])
        self._single = [low == high for low, high in bounds]

    def collect(self, dealt: Sequence[Handle]) -> None:
        run = self._executor.run
        self._tables = [run(getitem, each, 0) for each in dealt]
        self._edges = np.array(self._executor.fetch([run(getitem, each, 1) for each in dealt]))
        self._sizes = np.diff(self._edges)
        self._results: list[Handle] = []
        # For each table and range, which result has its rows, and from where.
        self._result_of, self._start_in = np.zeros((2, *self._sizes.shape), np.int64)

    def ranges(self) -> Iterator[list[Portion]]:
        """Each range that has rows. Only the many rows of a single key come in several portions."""
        for index, sizes in enumerate(self._sizes.T):
            [tables] = sizes.nonzero()
            if len(tables):
                part = sizes[tables].cumsum() // self._executor.table_rows * self._single[index]
                yield [Portion(index, each) for each in np.split(tables, distinct_starts(part)[1:])]

    def slices(self, portion: Portion) -> list[Handle]:
        cuts = self._edges[portion.tables, portion.range : portion.range + 2].tolist()
        return [
            self._executor.run(rows_of, self._tables[table], slice(*cut))
            for table, cut in zip(portion.tables.tolist(), cuts, strict=True)
        ]

    def send_back(self, portion: Portion, result: Handle) -> None:
        """Take a table that has a row for each row of the portion's slices."""
        where = portion.tables, portion.range
        self._result_of[where] = len(self._results)
        self._start_in[where] = bounds_from(self._sizes[where])[:-1]
        self._results.append(result)

    def release(self) -> None:
        """Let go of the dealt tables, once every range has sent its results back."""
        self._tables.clear()

    def results(self, table: int) -> list[Handle]:
        """The slices of the results that belong to one table, in the order of its keys."""
        [ranges] = self._sizes[table].nonzero()
        parts = (
            of[table, ranges].tolist() for of in (self._result_of, self._start_in, self._sizes)
        )
        return [
            self._executor.run(rows_of, self._results[result], slice(start, start + size))
            for result, start, size in zip(*parts, strict=True)
        ]
