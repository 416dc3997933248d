"""A grid for each group, for segments and periods in fixed memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Ints
from streampr.scores.grid import Grid, GridStore
from streampr.scores.groups import GroupedRun, GroupStore, Unions
from streampr.scores.ranges import SortedRuns
from streampr.scores.run import EMPTY, Run, sort_entries
from streampr.scores.spill import SpillFile


class GridGroups:
    """Takes rows as a GroupStore does, and ranks any set of groups on `max_scores` cells.

    A cell costs several times what a score does, and cannot spill. So up to `max_scores` early
    entries of each group stay as they are, and only a group that outgrows them gets a grid.
    """

    def __init__(self, max_scores: int) -> None:
        self.max_scores = max_scores
        self.first = GroupStore()
        self.grids: dict[int, GridStore] = defaultdict(partial(GridStore, max_scores))
        self._sizes = np.zeros(0, np.int64)

    @property
    def nbytes(self) -> int:
        return self.first.nbytes + sum(grid.nbytes for grid in self.grids.values())

    def add(self, positive: bool, entries: Run, codes: NDArray[Any]) -> None:
        """Add unsorted entries of one class, with the number of each one's group."""
        sizes = np.bincount(codes, minlength=len(self._sizes))
        sizes[: len(self._sizes)] += self._sizes
        self._sizes = sizes
        outgrown = (sizes > self.max_scores)[codes]
        self.first.add(positive, entries[~outgrown], codes[~outgrown])
        grouped = GroupedRun.of(entries[outgrown], codes[outgrown], len(sizes))
        for code in np.diff(grouped.bounds).nonzero()[0].tolist():
            # A copy, since a view would keep the rows of every other group in memory.
            rows = grouped.run[np.arange(*grouped.bounds[code : code + 2])]
            if rows.counts is None:
                self.grids[code].add(*((rows, EMPTY) if positive else (EMPTY, rows)))
                self.grids[code].tidy()
            else:
                runs = [sort_entries(rows)]
                self.grids[code].merge(SortedRuns(runs, []) if positive else SortedRuns([], runs))

    def entries(self) -> Iterator[tuple[bool, Run, Ints]]:
        """What is held beside `grids`, as `GroupStore.entries` gives it."""
        return self.first.entries()

    def may_be_pooled(self, unions: Unions) -> Bools:
        """For each set, False if `first` has all its rows and they are too few to share cells."""
        sizes = np.zeros(max(len(self._sizes), int(unions.codes.max()) + 1), np.int64)
        sizes[: len(self._sizes)] = self._sizes
        sizes[list(self.grids)] = self.max_scores + 1
        return unions.sums(sizes) > self.max_scores

    def freeze(self, codes: Iterable[int]) -> Grid:
        """The rows of some groups taken together."""
        codes, union = list(codes), GridStore(self.max_scores)
        for code in filter(self.grids.__contains__, codes):
            union.merge(self.grids[code].freeze())
        union.merge(self.first.freeze(codes))
        return union.freeze()

    def shrink(self) -> None:
        self.first.shrink()
        for grid in self.grids.values():
            grid.shrink()

    def spill(self, file: SpillFile) -> None:
        self.shrink()
        self.first.spill(file)
