"""The grids of many groups at once: what `cells.pool` does for one, on groups end to end."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from streampr.common.arrays import Bools, Floats, Ints
from streampr.scores.cells import NO_CELLS, Cells, meeting_levels
from streampr.scores.grid import Grid
from streampr.scores.groups import GroupBlock, GroupedRun
from streampr.scores.ranges import Total
from streampr.scores.run import Run, bounds_from, spans

# Above every level of a grid: the level at which two groups would meet.
_NEVER = 511


@dataclass(frozen=True, slots=True)
class GridBlock(GroupBlock):
    """A block whose rows are ranked as if each had the lowest score of its cell, as in a `Grid`."""

    tops: tuple[Floats, Floats]  # for each entry of each class, the highest score of its cell
    rows: Ints  # for each class, those of each group
    approximate: Bools


@dataclass(frozen=True, slots=True)
class GroupedCells:
    """The cells of groups end to end, with each group's level, and its rows of each class."""

    cells: Cells
    bounds: Ints
    levels: Ints
    rows: Ints
    weighted: bool

    def block(self) -> GridBlock:
        cells, sides, tops = self.cells, [], []
        for weight, norm in zip(cells.weight, cells.norm, strict=True):
            [used] = (weight > 0).nonzero()
            low, weight = cells.low.take(used), weight.take(used)
            if self.weighted:
                effective_rows = (weight / norm.take(used)) ** 2
                run = Run(low, effective_rows, weight / effective_rows)
            else:
                run = Run(low, weight.astype(np.int64))
            sides.append(GroupedRun(run, used.searchsorted(self.bounds)))
            tops.append(cells.high.take(used))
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


def exact_block(block: GroupBlock) -> GridBlock:
    """Groups that have too few entries for any to share a cell."""
    sides = block.positives, block.negatives
    rows = np.array([side.rows() for side in sides])
    first, second = (side.with_weight() for side in sides)
    exact = np.zeros(rows.shape[1], np.bool_)
    return GridBlock(first, second, (first.run.scores, second.run.scores), rows, exact)


def pool_groups(block: GroupBlock, grids: Sequence[Sequence[Grid]], max_cells: int) -> GroupedCells:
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
