"""A grid for each group, for segments and periods in fixed memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Ints
from streampr.common.cpu import threaded_map
from streampr.common.tuning import TUNING
from streampr.scores.grid import Grid, GridStore
from streampr.scores.grid_blocks import GridBlock, exact_block, pool_groups
from streampr.scores.groups import GROUP_TUNING, GroupBlock, GroupStore, Unions, plan_blocks
from streampr.scores.run import Run, bounds_from
from streampr.scores.spill import SpillFile

T = TypeVar("T")

# A cell takes the room of this many scores, so a group gathers as many for each before pooling.
_SCORES_PER_CELL = 6


class GridGroups:
    """Takes rows as a GroupStore does, and ranks any set of groups on `max_scores` cells.

    A cell costs several times what a score does, and cannot spill. So up to `max_scores` early
    entries of each group stay as they are. The later ones wait until there are enough to pool into
    the grids of their groups, many groups at a time. Reading pools all three.
    """

    def __init__(self, max_scores: int) -> None:
        self.max_scores = max_scores
        self._early, self._waiting = GroupStore(), GroupStore()
        self._grids: dict[int, Grid] = {}
        self._sizes = np.zeros(0, np.int64)  # the entries that each group has been given
        self._waiting_entries = 0

    @property
    def nbytes(self) -> int:
        """Cells do not count against a budget: `max_scores` bounds them."""
        return self._early.nbytes + self._waiting.nbytes

    def add(self, positive: bool, entries: Run, codes: NDArray[Any]) -> None:
        """Add unsorted entries of one class, with the number of each one's group."""
        sizes = np.bincount(codes, minlength=len(self._sizes))
        sizes[: len(self._sizes)] += self._sizes
        self._sizes = sizes
        if not (outgrown := sizes > self.max_scores).any():
            self._early.add(positive, entries, codes)
            return
        late = outgrown[codes]
        for store, chosen in ((self._early, ~late), (self._waiting, late)):
            [places] = chosen.nonzero()
            store.add(positive, entries[places], codes[places])
        self._waiting_entries += int(np.count_nonzero(late))
        enough = max(_SCORES_PER_CELL * self.max_scores, GROUP_TUNING.pooled_entries)
        enough *= int(outgrown.sum())
        if self._waiting_entries >= min(enough, GROUP_TUNING.unsorted_entries):
            self._pool_waiting()

    def add_grid(self, code: int, grid: Grid) -> None:
        """Add rows that are pooled already, on as many cells or more."""
        known = code in self._grids or grid.max_scores != self.max_scores
        self._grids[code] = self._joined([grid], [code]).freeze() if known else grid

    def grids(self) -> dict[int, Grid]:
        """The pooled rows of each group that has any. `entries` gives the others."""
        self._pool_waiting()
        return self._grids

    def entries(self) -> Iterator[tuple[bool, Run, Ints]]:
        """What is held beside `grids`, as `GroupStore.entries` gives it."""
        return self._early.entries()

    def plan(self, unions: Unions) -> list[slice | int]:
        """Cut the sets into blocks that fit in memory, and single large sets."""
        groups = max(int(unions.codes.max(initial=0)), max(self._grids, default=0)) + 1
        costs = self._early.costs(groups) + self._waiting.costs(groups)
        costs[list(self._grids)] += self.max_scores
        return plan_blocks(unions.sums(costs), TUNING.range_entries)

    def map_blocks(self, function: Callable[[GroupBlock], T], sets: list[Unions]) -> Iterator[T]:
        """The function's result for the `GridBlock` of each of `sets`."""
        return threaded_map(lambda unions: function(self._block(unions)), sets)

    def freeze(self, codes: Iterable[int]) -> Grid:
        """The rows of some groups taken together."""
        codes = list(codes)
        union = self._joined([], codes)
        for store in (self._early, self._waiting):
            if store.groups:
                union.merge(store.freeze(codes))
        return union.freeze()

    def shrink(self) -> None:
        self._early.shrink()
        self._pool_waiting()

    def spill(self, file: SpillFile) -> None:
        self.shrink()
        self._early.spill(file)

    def _joined(self, grids: list[Grid], codes: list[int]) -> GridStore:
        union = GridStore(self.max_scores)
        for grid in [*grids, *filter(None, map(self._grids.get, codes))]:
            union.merge(grid)
        return union

    def _block(self, unions: Unions) -> GridBlock:
        block, grids = self._early.block(unions, self._waiting), self._grids_of(unions)
        entries = np.diff(block.positives.bounds + block.negatives.bounds)
        if entries.max() <= self.max_scores and not any(grids):
            return exact_block(block)
        return pool_groups(block, grids, self.max_scores).block()

    def _grids_of(self, unions: Unions) -> list[list[Grid]]:
        if not self._grids:
            return [[]] * len(unions)
        grids = list(map(self._grids.get, unions.members().tolist()))
        ends = bounds_from(unions.stops - unions.starts).tolist()
        return [list(filter(None, grids[ends[i] : ends[i + 1]])) for i in range(len(unions))]

    def _pool_waiting(self) -> None:
        if not self._waiting_entries:
            return
        waiting, grids = self._waiting, dict(self._grids)
        [codes] = (waiting.sizes(waiting.groups) > 0).nonzero()
        each = Unions(codes, np.arange(len(codes)), np.arange(len(codes)) + 1)
        plan = waiting.plan(each)

        def pooled(sets: slice) -> list[tuple[int, Grid]]:
            cells = pool_groups(
                waiting.block(each[sets]), self._grids_of(each[sets]), self.max_scores
            )
            return list(zip(codes[sets].tolist(), cells.grids(self.max_scores), strict=True))

        for code in codes[[index for index in plan if isinstance(index, int)]].tolist():
            union = self._joined([], [code])
            union.merge(waiting.freeze([code]))
            grids[code] = union.freeze()
        for part in threaded_map(pooled, [sets for sets in plan if isinstance(sets, slice)]):
            grids.update(part)
        self._grids, self._waiting, self._waiting_entries = grids, GroupStore(), 0
