"""Windows that slide over the same groups: sorted once together, and then only counted.

The positives of all the windows give one set of thresholds. Each window's corners then follow from
those of the window before and the few rows that came and went, with no sort and no search.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.metrics.corners import Corners, Values
from streampr.metrics.sample import ClassEntries, ClassSize, SortedScores, scores_of_block
from streampr.scores.groups import GROUP_TUNING, GroupBlock, GroupedRun, GroupStore, Unions
from streampr.scores.run import Run, bounds_from, distinct_starts
from streampr.scores.sorting import sorted_with_order

# A block costs more for each corner than one window alone does.
_FEWEST_IN_A_BLOCK = 4


def stretches(unions: Unions, costs: Ints) -> list[slice]:
    """Neighbouring sets that share enough of their groups, and of work, to be sorted together.

    Args:
        costs: The entries of each group.
    """
    starts, stops = unions.starts, unions.stops
    if (np.diff(starts) < 0).any() or (np.diff(stops) < 0).any():
        return []
    running = bounds_from(costs[unions.codes])
    first, last = running[starts], running[stops]
    sizes, work = last - first, bounds_from(last - first)
    # A stretch goes on until a quarter as much as its first set holds has come, or has gone.
    ends = last.searchsorted(
        np.minimum(last + sizes // 4, first + GROUP_TUNING.sliding_entries), "right"
    )
    ends = np.minimum(ends, first.searchsorted(first + sizes // 4, "right"))
    ends = np.maximum(ends, np.arange(len(ends)) + 1)
    shared, entries = work[ends] - work[:-1], last[ends - 1] - first
    worthwhile = (shared >= GROUP_TUNING.sliding_work) & (shared >= 2 * entries)
    found: list[slice] = []
    for start in worthwhile.nonzero()[0].tolist():
        if not found or start >= found[-1].stop:
            found.append(slice(start, int(ends[start])))
    return found


def slide(
    stores: Sequence[GroupStore], windows: Unions
) -> Iterator[tuple[Any, list[SortedScores]]]:
    """The scores that each store has in a few windows at a time, and which windows those are.

    That is a slice of them, or for scores that give numbers and not arrays, an index.
    """
    places = np.arange(windows.starts[0], windows.stops[-1])
    blocks = [store.block(Unions(windows.codes, places, places + 1)) for store in stores]
    # So many that NumPy outweighs Python, and so few that their tables stay in cache.
    entries = sum(len(block.positives.run) + len(block.negatives.run) // 8 for block in blocks)
    step = GROUP_TUNING.sliding_corners // (entries + 1)
    step = step if step >= _FEWEST_IN_A_BLOCK else 1
    weighted = any(side.run.weighted for x in blocks for side in (x.positives, x.negatives))
    parts = zip(*(_slide(block, windows, step, weighted) for block in blocks), strict=True)
    for start, scores in zip(range(0, len(windows), step), parts, strict=True):
        alone = scores[0].positives.bounds is None
        yield start if alone else slice(start, start + step), list(scores)


def _slide(
    members: GroupBlock, windows: Unions, step: int, weighted: bool
) -> Iterator[SortedScores]:
    starts, stops = (at - windows.starts[0] for at in (windows.starts, windows.stops))
    ends = [(starts[i : i + step], stops[i : i + step]) for i in range(0, len(windows), step)]
    positives, negatives = _SortedClass(members.positives), _SortedClass(members.negatives)
    if weighted:  # sums of weight would drift
        for each in ends:
            yield scores_of_block(GroupBlock(positives.within(*each), negatives.within(*each)))
        return
    thresholds = positives.run.scores[distinct_starts(positives.run.scores)]
    below, up_to = negatives.run.ranks(thresholds)
    gains = _Counter(positives, positives.run.scores.searchsorted(thresholds, "right"))
    under = [
        _Counter(negatives, ranks) for ranks in ([below] if below is up_to else [below, up_to])
    ]
    for each in ends:
        first, second = (side.window_scores(*each) for side in (positives, negatives))
        counts = [counter.move(*each) for counter in (gains, *under)]
        yield SortedScores(
            first, second, False, _corners(thresholds, counts, first.size, second.size)
        )


def _corners(
    thresholds: Floats, counts: list[Ints], positives: ClassSize, negatives: ClassSize
) -> Corners:
    """From each window's positives at each threshold, and its negatives up to it and through it."""
    gain, width = counts[0], len(thresholds) + 1
    [present] = (gain.ravel() > 0).nonzero()
    bounds, totals, places = None, (positives.weight, negatives.weight), present
    if len(gain) > 1:
        bounds = present.searchsorted(np.arange(len(gain) + 1) * width)
        totals = (totals[0].repeat(np.diff(bounds)), totals[1].repeat(np.diff(bounds)))
        places = present - (np.arange(len(gain)) * width).repeat(np.diff(bounds))
    through, *under = (each.cumsum(axis=1).take(present) for each in counts)
    gained = gain.take(present).astype(np.float64)
    fp, *others = (totals[1] - each for each in under)
    tp = totals[0] - through + gained
    return Corners(
        thresholds.take(places), gained, tp, fp, others[0] if others else fp, *totals, bounds
    )


class _SortedClass:
    """The entries of one class in order of score, each with the place of its group."""

    def __init__(self, groups: GroupedRun) -> None:
        self.groups, run, count = groups, groups.run, len(groups.bounds) - 1
        scores, self.order = sorted_with_order(run.scores)
        others = (x if x is None else x.take(self.order) for x in (run.counts, run.weights))
        self.run, self._rows = Run(scores, *others), bounds_from(groups.rows())
        places = np.arange(count, dtype=np.min_scalar_type(count))
        self._places = places.repeat(np.diff(groups.bounds)).take(self.order)

    def within(self, starts: Ints, stops: Ints) -> GroupedRun:
        """The entries of some windows. O(n) for each."""
        first, length = (x.astype(self._places.dtype) for x in (starts, stops - starts))
        # Places before a start wrap round to large numbers.
        entries = np.concatenate(
            [(self._places - a < n).nonzero()[0] for a, n in zip(first, length, strict=True)]
        )
        columns = {name: column.take(entries) for name, column in self.run.columns.items()}
        return GroupedRun(Run(**columns), self._bounds(starts, stops))

    def window_scores(self, starts: Ints, stops: Ints) -> ClassEntries:
        """The same for unweighted rows, with numbers in place of arrays for one window."""
        rows: Values = self._rows[stops] - self._rows[starts]
        rows, bounds = (
            (rows, self._bounds(starts, stops)) if len(rows) > 1 else (int(rows[0]), None)
        )
        size = ClassSize(rows, rows * 1.0, rows * 1.0)
        return _LazyScores(partial(self.within, starts, stops), size, bounds)

    def _bounds(self, starts: Ints, stops: Ints) -> Ints:
        return bounds_from(self.groups.bounds[stops] - self.groups.bounds[starts])


class _LazyScores(ClassEntries):
    """Entries that are picked out only if a figure needs more than the corners."""

    def __init__(
        self, pick: Callable[[], GroupedRun], size: ClassSize, bounds: Ints | None
    ) -> None:
        self._pick, self.size, self.bounds = pick, size, bounds

    @cached_property
    def run(self) -> Run:  # type: ignore[override]
        return self._pick().run

    def weight(self) -> Values:
        return self.size.weight


class _Counter:
    """The rows that a sliding window has in each stretch of a class's sorted entries."""

    def __init__(self, entries: _SortedClass, cuts: Ints) -> None:
        self._groups, self._counts = entries.groups, np.zeros(len(cuts) + 1, np.int64)
        lengths = np.diff(cuts, prepend=0, append=len(entries.run))
        self._stretch = np.empty(len(entries.run), np.int64)
        self._stretch[entries.order] = np.arange(len(lengths)).repeat(lengths)
        self._start = self._stop = 0

    def move(self, starts: Ints, stops: Ints) -> Ints:
        """Slide on through some windows. Returns a row of counts for each."""
        counts = np.zeros((len(starts), len(self._counts)), np.int64)
        counts[0], rows = self._counts, self._groups.run.counts
        for sign, edges in (
            (1, np.append(self._stop, stops)),
            (-1, np.append(self._start, starts)),
        ):
            ends = self._groups.bounds[edges]
            moved = slice(ends[0], ends[-1])
            cells = self._stretch[moved] + (np.arange(len(starts)) * counts.shape[1]).repeat(
                np.diff(ends)
            )
            np.add.at(counts.ravel(), cells, sign if rows is None else sign * rows[moved])
        for row in range(1, len(counts)):
            counts[row] += counts[row - 1]
        self._counts, self._start, self._stop = counts[-1], starts[-1], stops[-1]
        return counts
