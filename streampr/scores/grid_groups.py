"""A grid for each group, for segments and periods in fixed memory."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.scores.grid import Grid, GridStore
from streampr.scores.groups import GroupedRun
from streampr.scores.run import EMPTY, Run
from streampr.scores.spill import SpillFile


class GridGroups:
    """Takes rows as a GroupStore does, and keeps at most `max_scores` cells for each group."""

    def __init__(self, max_scores: int) -> None:
        self.max_scores = max_scores
        self.grids: dict[int, GridStore] = defaultdict(partial(GridStore, max_scores))

    @property
    def nbytes(self) -> int:
        return sum(grid.nbytes for grid in self.grids.values())

    def add(self, positive: bool, entries: Run, codes: NDArray[Any]) -> None:
        """Add unsorted entries of one class, with the number of each one's group."""
        grouped = GroupedRun.of(entries, codes, int(codes.max(initial=0)) + 1)
        for code in np.diff(grouped.bounds).nonzero()[0].tolist():
            # A copy, since a view would keep the rows of every other group in memory.
            rows = grouped.run[np.arange(*grouped.bounds[code : code + 2])]
            self.grids[code].add(*((rows, EMPTY) if positive else (EMPTY, rows)))

    def freeze(self, codes: Iterable[int]) -> Grid:
        """The rows of some groups taken together."""
        union = GridStore(self.max_scores)
        for code in codes:
            if code in self.grids:
                union.merge(self.grids[code].freeze())
        return union.freeze()

    def shrink(self) -> None:
        for grid in self.grids.values():
            grid.shrink()

    def spill(self, file: SpillFile) -> None:
        self.shrink()
