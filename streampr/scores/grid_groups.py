"""A grid for each group, for segments and periods in fixed memory, pooled many at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Floats, Ints
from streampr.common.threads import threaded_map
from streampr.common.tuning import TUNING
from streampr.scores.grid import NO_CELLS, Cells, Grid, GridBlock, GridStore, meeting_levels
from streampr.scores.groups import (
    GROUP_TUNING,
    GroupBlock,
    GroupedRun,
    GroupStore,
    Unions,
    plan_blocks,
)
from streampr.scores.ranges import Total
from streampr.scores.run import Run, bounds_from, spans
from streampr.scores.spill import SpillFile

T = TypeVar("T")

# A cell takes the room of this many scores, so a group gathers as many for each before pooling.
_SCORES_PER_CELL = 6
# Above every level of a grid: the level at which two groups would meet.
_NEVER = 511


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
            return _exact_block(block)
        return _pool_groups(block, grids, self.max_scores).block()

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
            cells = _pool_groups(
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


@dataclass(frozen=True, slots=True, eq=False)
class GroupedCells:
    """The cells of groups end to end, with each group's level, and its rows of each class."""

    cells: Cells
    bounds: Ints
    levels: Ints
    rows: Ints
    weighted: bool

    def block(self) -> GridBlock:
        sides, tops = [], []
        for side in range(2):
            run, used = self.cells.run(side, weighted=self.weighted)
            sides.append(GroupedRun(run, used.searchsorted(self.bounds)))
            tops.append(self.cells.high.take(used))
        return GridBlock(sides[0], sides[1], (tops[0], tops[1]), self.rows, self.levels > 0)

    def grids(self, max_scores: int) -> Iterator[Grid]:
        cells = self.cells
        groups = zip(
            pairwise(self.bounds.tolist()), self.levels.tolist(), self.rows.T.tolist(), strict=True
        )
        for (start, stop), level, rows in groups:
            # Copies, since views would keep the cells of every other group in memory.
            low, high, weight, norm = (
                column[..., start:stop].copy()
                for column in (cells.low, cells.high, cells.weight, cells.norm)
            )
            totals = [Total(count, count, math.sqrt(count)) for count in rows]
            if self.weighted:
                sizes = zip(
                    rows,
                    weight.sum(axis=1).tolist(),
                    np.hypot.reduce(norm, axis=1).tolist(),
                    strict=True,
                )
                totals = [Total(*size, weighted=True) for size in sizes]
            yield Grid(Cells(low, high, weight, norm, level), totals[0], totals[1], max_scores)


def _exact_block(block: GroupBlock) -> GridBlock:
    """Groups that have too few entries for any to share a cell."""
    sides = block.positives, block.negatives
    rows = np.array([side.rows() for side in sides])
    first, second = (side.with_weight() for side in sides)
    exact = np.zeros(rows.shape[1], np.bool_)
    return GridBlock(first, second, (first.run.scores, second.run.scores), rows, exact)


def _pool_groups(
    block: GroupBlock, grids: Sequence[Sequence[Grid]], max_cells: int
) -> GroupedCells:
    """Put each group's entries, and the grids that it has already, on at most `max_cells` cells."""
    rows = np.array([block.positives.rows(), block.negatives.rows()])
    sides = block.positives.with_weight(), block.negatives.with_weight()
    weighted = any(side.run.weighted for side in sides)
    levels, sizes, held = np.zeros(len(grids), np.int64), np.zeros(len(grids), np.int64), [NO_CELLS]
    for group, grid in ((group, grid) for group, own in enumerate(grids) for grid in own):
        held.append(grid.cells)
        levels[group] = max(levels[group], grid.cells.level)
        sizes[group] += len(grid.cells.low)
        rows[:, group] += grid.positives.rows, grid.negatives.rows
        weighted |= grid.positives.weighted or grid.negatives.weighted
    old = Cells.end_to_end(held)
    sources = [*sides, GroupedRun(Run(old.low), bounds_from(sizes))]
    low, origin, bounds = _merged(sources)
    meeting = np.insert(meeting_levels(low), 0, _NEVER)[: len(low)]
    meeting[bounds[:-1][bounds[:-1] < len(low)]] = _NEVER
    levels = np.maximum(levels, _finest_levels(meeting, bounds, max_cells))
    opens = meeting > levels.astype(meeting.dtype).repeat(np.diff(bounds))
    [starts] = opens.nonzero()

    cell = np.empty(len(low), np.int64)
    cell[origin] = opens.cumsum() - 1
    *cells_of_sides, cell_of_old = np.split(cell, np.cumsum([len(side.run) for side in sides]))
    high = low.take(np.append(starts[1:], len(low))[: len(starts)] - 1)
    np.maximum.at(high, cell_of_old, old.high)
    weight, norm = np.zeros((2, 2, len(starts)))
    for number, (side, own) in enumerate(zip(sides, cells_of_sides, strict=True)):
        run, count = side.run, len(starts)
        weight[number] = np.bincount(own, run.mass(), count) + np.bincount(
            cell_of_old, old.weight[number], count
        )
        if not weighted:
            norm[number] = np.sqrt(weight[number])
            continue
        # In units of the cell's weight, no square overflows.
        unit = np.where(weight[number] > 0, weight[number], 1.0)
        squares = replace(
            run, weights=((1.0 if run.weights is None else run.weights) / unit[own]) ** 2
        )
        old_squares = (old.norm[number] / unit[cell_of_old]) ** 2
        total = np.bincount(own, squares.mass(), count) + np.bincount(
            cell_of_old, old_squares, count
        )
        norm[number] = unit * np.sqrt(total)
    cells = Cells(low.take(starts), high, weight, norm)
    return GroupedCells(cells, starts.searchsorted(bounds), levels, rows, weighted)


def _merged(sources: Sequence[GroupedRun]) -> tuple[Floats, Ints, Ints]:
    """Each group's scores from all sources in order, where each stood there, and the bounds."""
    every = np.concatenate([source.run.scores for source in sources])
    offsets = bounds_from(np.array([len(source.run) for source in sources[:-1]]))
    placed = np.array([source.bounds for source in sources]).T + offsets
    origin = spans(placed[:-1].ravel(), placed[1:].ravel())
    scores, bounds = every.take(origin), placed.sum(axis=1) - offsets.sum()
    # The stable sort finds the ordered stretches and only merges them.
    order = np.concatenate(
        [scores[a:b].argsort(kind="stable") for a, b in pairwise(bounds.tolist())]
    )
    order += bounds[:-1].repeat(np.diff(bounds))
    return scores.take(order), origin.take(order), bounds


def _finest_levels(meeting: Ints, bounds: Ints, max_cells: int) -> Ints:
    """For each group, the lowest level that leaves at most `max_cells` of its scores apart."""
    sizes = np.diff(bounds)
    keys = (np.arange(len(sizes), dtype=np.int32) * (_NEVER + 1)).repeat(sizes) + meeting
    keys.sort()
    levels, crowded = np.zeros(len(sizes), np.int64), sizes > max_cells
    levels[crowded] = keys[bounds[1:][crowded] - max_cells - 1] % (_NEVER + 1)
    return levels
