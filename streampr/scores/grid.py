"""The grid: scores pooled in a bounded number of cells, for an endless stream in fixed memory.

A cell holds the scores whose leading bits agree, so no score range is needed. From 0.5 to 1 the
bits are those of the distance to 1, which keeps probabilities that crowd there apart. The grids
are fixed and nested. The finest one that needs few enough cells is therefore the same in whatever
order the scores came. Saved states name their grid by its level, so the family must not change.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from streampr.common.arrays import Bools, Floats, Ints
from streampr.common.tuning import TUNING
from streampr.scores.groups import GroupBlock
from streampr.scores.ranges import ClassRange, ScoreRange, SortedRuns, Total
from streampr.scores.run import Run
from streampr.scores.spill import SpillFile
from streampr.scores.store import ScoreStore

T = TypeVar("T")

# Rows wait until there are this many for each cell, since pooling costs a pass over all cells.
_WAITING_PER_CELL = 8
_MANTISSA_BITS = 52
# Dropping a bit takes several levels, some powers of two at a time, so that few cells go unused.
_LEVELS_PER_BIT = 4
# Small magnitudes coarsen first: logits spread over dozens of them, with hardly a row in each.
_HEAD_START = np.rint(_LEVELS_PER_BIT * np.log2(1 + (1022 - np.arange(2048)).clip(0, 64) / 2))
_DELAY = (_HEAD_START.max() - _HEAD_START).astype(np.int16)


@dataclass(frozen=True, slots=True, eq=False)
class Cells:
    """Cells in ascending order. A cell whose `low` equals its `high` is an exact tie."""

    low: Floats
    high: Floats
    weight: Floats  # a row for the positives and one for the negatives
    norm: Floats  # likewise: the root of the summed squares of the weights
    level: int = 0

    @classmethod
    def of(cls, run: Run, *, positive: bool, level: int) -> "Cells":
        """Pool a sorted run of one class, in which every entry has weight."""
        starts = _starts(meeting_levels(run.scores), level)
        mass = run.mass()
        weight, norm = np.zeros((2, 2, len(starts)))
        side = 0 if positive else 1
        weight[side] = (
            np.diff(starts, append=len(run)) if mass is None else np.add.reduceat(mass, starts)
        )
        if run.weights is None:
            norm[side] = np.sqrt(weight[side])
        else:
            norms = run.weights if run.counts is None else run.weights * np.sqrt(run.counts)
            norm[side] = np.hypot.reduceat(norms, starts)
        return cls(run.scores[starts], np.maximum.reduceat(run.scores, starts), weight, norm, level)

    @classmethod
    def end_to_end(cls, parts: Sequence["Cells"]) -> "Cells":
        """The cells of several grids, no longer in order."""
        low, high, weight, norm = (
            np.concatenate([getattr(part, name) for part in parts], axis=-1)
            for name in ("low", "high", "weight", "norm")
        )
        return cls(low, high, weight, norm, max(part.level for part in parts))

    def run(self, side: int, *, weighted: bool) -> tuple[Run, Ints]:
        """One class's rows as entries at the lowest scores of their cells, and those cells."""
        [used] = (self.weight[side] > 0).nonzero()
        low, weight = self.low.take(used), self.weight[side].take(used)
        if not weighted:
            return Run(low, weight.astype(np.int64)), used
        effective_rows = (weight / self.norm[side].take(used)) ** 2
        # The lightest weights must not round to 0, or their entries would be dropped.
        return Run(low, effective_rows, (weight / effective_rows).clip(math.ulp(0.0))), used


NO_CELLS = Cells(np.empty(0), np.empty(0), np.empty((2, 0)), np.empty((2, 0)))


@dataclass(frozen=True, slots=True, eq=False)
class Grid:
    """Pooled scores, ranked as if each row had the lowest score of its cell.

    Flagging from that score upward flags whole cells, so every point of the curves is exact.
    """

    cells: Cells
    positives: Total
    negatives: Total
    max_scores: int

    def map(self, function: Callable[[ScoreRange], T]) -> Iterator[T]:
        yield function(ScoreRange(self._part(0, self.positives), self._part(1, self.negatives)))

    def _part(self, side: int, total: Total) -> ClassRange:
        return ClassRange(self.cells.run(side, weighted=total.weighted)[0], 0, total)


@dataclass(frozen=True, slots=True, eq=False)
class GridBlock(GroupBlock):
    """A block whose rows are ranked as if each had the lowest score of its cell, as in a `Grid`."""

    tops: tuple[Floats, Floats]  # for each entry of each class, the highest score of its cell
    rows: Ints  # for each class, those of each group
    approximate: Bools


class GridStore:
    """A store of at most `max_scores` cells. It takes rows as ScoreStore does, but removes none."""

    __slots__ = ("_grid", "_waiting", "_waiting_rows")

    def __init__(self, max_scores: int) -> None:
        self._grid = Grid(NO_CELLS, Total.of([]), Total.of([]), max_scores)
        self._waiting = ScoreStore()
        self._waiting_rows = 0

    @property
    def max_scores(self) -> int:
        return self._grid.max_scores

    @property
    def nbytes(self) -> int:
        """Only waiting rows count against a budget: `max_scores` bounds the cells."""
        return self._waiting.nbytes

    def draft(self) -> "GridStore":
        draft = copy(self)
        draft._waiting = self._waiting.draft()
        return draft

    def tidy(self) -> None:
        if self._waiting_rows >= max(TUNING.grid_waiting_rows, _WAITING_PER_CELL * self.max_scores):
            self.shrink()
        else:
            self._waiting.tidy()

    def add(self, positives: Run, negatives: Run) -> None:
        """Take over unsorted rows, and their arrays."""
        self._waiting.add(positives, negatives)
        self._waiting_rows += len(positives) + len(negatives)

    def merge(self, other: SortedRuns | Grid) -> None:
        """Add the rows of a frozen store, or of a grid with as many cells or more."""
        self._grid = _merged(self._grid, other)

    def freeze(self) -> Grid:
        self.shrink()
        return self._grid

    def shrink(self) -> None:
        if self._waiting_rows:
            grid = _merged(self._grid, self._waiting.freeze())
            self._grid, self._waiting, self._waiting_rows = grid, ScoreStore(), 0

    def spill(self, file: SpillFile) -> None:
        self.shrink()


def _merged(grid: Grid, other: SortedRuns | Grid) -> Grid:
    cells = grid.cells
    if isinstance(other, Grid):
        cells = _pool([cells, other.cells], grid.max_scores)
    else:
        parts: list[Cells] = []
        for pooled in other.map(lambda scores: _cells_of(scores, grid.cells.level)):
            parts += pooled
            if sum(len(part.low) for part in parts) > grid.max_scores:
                cells, parts = _pool([cells, *parts], grid.max_scores), []
        cells = _pool([cells, *parts], grid.max_scores) if parts else cells
    totals = (grid.positives + other.positives, grid.negatives + other.negatives)
    return Grid(cells, *totals, grid.max_scores)


def _cells_of(scores: ScoreRange, level: int) -> list[Cells]:
    runs = ((True, scores.positives.run), (False, scores.negatives.run))
    return [Cells.of(run, positive=positive, level=level) for positive, run in runs if len(run)]


def _pool(parts: Sequence[Cells], max_cells: int) -> Cells:
    """Put cells together on the finest grid that needs no more than `max_cells`."""
    every = Cells.end_to_end(parts)
    order = every.low.argsort(kind="stable")
    low, level = every.low[order], every.level
    meeting = meeting_levels(low)
    if len(low) > max_cells:
        cells_at = len(low) - np.bincount(meeting).cumsum()
        level = max(level, int((cells_at <= max_cells).argmax()))
    starts = _starts(meeting, level)[: len(low)]
    high, weight, norm = (x.take(order, axis=-1) for x in (every.high, every.weight, every.norm))
    return Cells(
        low[starts],
        np.maximum.reduceat(high, starts),
        np.add.reduceat(weight, starts, axis=1),
        np.hypot.reduceat(norm, starts, axis=1),
        level,
    )


def _starts(meeting: Ints, level: int) -> Ints:
    return np.concatenate(([True], meeting > level)).nonzero()[0]


def meeting_levels(scores: Floats) -> Ints:
    """For each two neighbours among sorted scores, the first level that puts them in one cell."""
    zone = (scores >= 0).view(np.int8) + (scores >= 0.5) + (scores > 1)
    bits = np.where(zone == 2, 1 - scores, np.abs(scores)).view(np.int64)
    differing = bits[1:] ^ bits[:-1]
    # As a float, its exponent tells the highest bit. Without the next bit it cannot round up.
    differing &= ~(differing >> 1)
    exponent = differing.astype(np.float64).view(np.int64) >> _MANTISSA_BITS
    dropped = (exponent.astype(np.int16) - 1022).clip(0)
    dropped[zone[1:] != zone[:-1]] = 64
    delay = _DELAY.take(bits[1:] >> _MANTISSA_BITS)
    delay[dropped > _MANTISSA_BITS] = _DELAY.max()
    levels: Ints = (dropped * _LEVELS_PER_BIT + delay) * (dropped > 0)
    return levels
