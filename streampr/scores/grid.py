"""The store for an endless stream, in fixed memory: exact at first, then a coarsening grid."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import TypeVar

from streampr.common.tuning import TUNING
from streampr.scores.cells import NO_CELLS, Cells, pool
from streampr.scores.ranges import ClassRange, ScoreRange, SortedRuns, Total
from streampr.scores.run import Run
from streampr.scores.spill import SpillFile
from streampr.scores.store import ScoreStore

T = TypeVar("T")

# Rows wait until there are this many for each cell, since pooling costs a pass over all cells.
_WAITING_PER_CELL = 8


@dataclass(frozen=True, slots=True)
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
        cells = self.cells
        [used] = cells.weight[side].nonzero()
        low, weight = cells.low[used], cells.weight[side, used]
        if not total.weighted:
            return ClassRange(Run(low, weight), 0, total)
        effective_rows = (weight / cells.norm[side, used]) ** 2
        return ClassRange(Run(low, effective_rows, weight / effective_rows), 0, total)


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
        cells = pool([cells, other.cells], grid.max_scores)
    else:
        parts: list[Cells] = []
        for pooled in other.map(lambda scores: _cells_of(scores, grid.cells.level)):
            parts += pooled
            if sum(len(part.low) for part in parts) > grid.max_scores:
                cells, parts = pool([cells, *parts], grid.max_scores), []
        cells = pool([cells, *parts], grid.max_scores) if parts else cells
    totals = (grid.positives + other.positives, grid.negatives + other.negatives)
    return Grid(cells, *totals, grid.max_scores)


def _cells_of(scores: ScoreRange, level: int) -> list[Cells]:
    runs = ((True, scores.positives.run), (False, scores.negatives.run))
    return [Cells.of(run, positive=positive, level=level) for positive, run in runs if len(run)]
