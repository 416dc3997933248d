"""A corner table that is kept current as batches of unweighted rows come and go."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from streampr.common.arrays import Bools, Floats, Ints
from streampr.metrics.corners import Corners
from streampr.scores.run import Run, distinct_starts

# Sorted scores of one class, and +1 if they came or -1 if they went.
Change = tuple[Floats, int]


class CornerTable:
    """The corners of all rows. Counts are whole numbers, so patching never drifts.

    Until scores tie, every gain is 1 and `fp_above` is `fp`, and neither needs patching.
    """

    __slots__ = ("_fp", "_fp_above", "_gain", "_threshold", "_untied")

    def __init__(self, highest_first: Iterable[Corners]) -> None:
        parts = [np.array((c.threshold, c.gain, c.fp, c.fp_above)) for c in highest_first]
        self._threshold, gain, self._fp, fp_above = np.concatenate(parts[::-1], axis=1)
        self._gain: Floats | None = None if (gain == 1).all() else gain
        self._fp_above: Floats = self._fp if (fp_above == self._fp).all() else fp_above
        self._untied = np.empty((2, 0))  # gain and tp, of which a table takes the end

    def corners(self, rows: int) -> Corners:
        """The table as it stands, given the number of rows of both classes."""
        size, gain = len(self._threshold), self._gain
        if gain is not None:
            tp = gain[::-1].cumsum()[::-1]
        else:
            if (room := self._untied.shape[1]) < size:
                room = size + size // 8
                self._untied = np.array((np.ones(room), np.arange(room, 0, -1)))
            gain, tp = self._untied[:, room - size :]
        positives = tp.item(0) if size else 0.0
        columns = self._threshold, gain, tp, self._fp, self._fp_above
        return Corners(*columns, positives, rows - positives)

    def change(
        self,
        positives: Sequence[Change],
        negatives: Sequence[Change],
        negatives_from: Callable[[Floats], tuple[Floats, Floats]],
    ) -> None:
        """O(p + k log p) for k rows. `negatives_from` counts negatives after all the changes."""
        for scores, step in negatives:
            below, up_to = Run(self._threshold).ranks(scores)
            if up_to is not below:
                self._allow_ties()
            change = _staircase(below, step, len(self._fp))
            self._fp_above += change
            if self._fp is not self._fp_above:
                self._fp += change if up_to is below else _staircase(up_to, step, len(self._fp))
        if positives:
            self._change_positives(*_netted(positives), negatives_from)

    def _change_positives(
        self, scores: Floats, gain: Floats, fp_at: Callable[[Floats], tuple[Floats, Floats]]
    ) -> None:
        below, up_to = Run(self._threshold).ranks(scores)
        known = up_to > below
        if self._gain is None and np.count_nonzero(gain + known > 1):
            self._gain = np.ones(len(self._threshold))
        kept = np.ones(len(self._threshold), np.bool_)
        places = below[known]
        if self._gain is None:
            kept[places] = gain[known] == 0
        else:
            self._gain[places] += gain[known]
            kept[places] = self._gain[places] > 0
        new = ~known & (gain > 0)
        fp, fp_above = fp_at(scores[new])
        if np.count_nonzero(fp != fp_above):
            self._allow_ties()
        splice = _splicer(kept, below[new])
        is_tied = self._fp is not self._fp_above
        self._threshold, self._fp = splice(self._threshold, scores[new]), splice(self._fp, fp)
        self._fp_above = splice(self._fp_above, fp_above) if is_tied else self._fp
        self._gain = None if self._gain is None else splice(self._gain, gain[new])

    def _allow_ties(self) -> None:
        if self._fp_above is self._fp:
            self._fp_above = self._fp.copy()


def _netted(changes: Sequence[Change]) -> tuple[Floats, Floats]:
    """The distinct scores, and the rows that came less those that went at each."""
    scores = np.concatenate([scores for scores, _ in changes])
    steps = np.array([float(step) for _, step in changes]).repeat([len(s) for s, _ in changes])
    order = scores.argsort()
    scores = scores.take(order)
    starts = distinct_starts(scores)
    return scores.take(starts), np.add.reduceat(steps.take(order), starts)


def _staircase(ranks: Ints, step: int, size: int) -> Floats:
    """For each position below `size`, `step` times the number of sorted ranks that exceed it."""
    edges = np.concatenate(([0], ranks, [size]))
    return np.arange(float(step * len(ranks)), -step, -step).repeat(edges[1:] - edges[:-1])


def _splicer(kept: Bools, positions: Ints) -> Callable[[Floats, Floats], Floats]:
    """A function that takes the kept values of a column, and inserts new ones at the positions."""
    [dropped] = (~kept).nonzero()
    slots = positions - dropped.searchsorted(positions) + np.arange(len(positions))
    is_old = np.ones(len(kept) - len(dropped) + len(slots), np.bool_)
    is_old[slots] = False

    def splice(column: Floats, added: Floats) -> Floats:
        spliced = np.empty(len(is_old))
        spliced[is_old] = column[kept]
        spliced[slots] = added
        return spliced

    return splice
