"""Keep a corner table current as a few unweighted rows come and go, without building it again."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.metrics.corners import Corners
from streampr.scores.run import Run

_THRESHOLD, _GAIN, _TP, _FP, _FP_ABOVE = range(5)

# Sorted scores of one class, and +1 if they came or -1 if they went.
Change = tuple[Floats, int]


class CornerTable:
    """The corners of all rows. Counts are whole numbers, so patching never drifts."""

    __slots__ = ("_table",)

    def __init__(self, highest_first: Iterable[Corners]) -> None:
        parts = [np.array((c.threshold, c.gain, c.tp, c.fp, c.fp_above)) for c in highest_first]
        self._table = np.concatenate(parts[::-1], axis=1)

    def corners(self, positives: float, negatives: float) -> Corners:
        threshold, gain, tp, fp, fp_above = self._table
        return Corners(threshold, gain, tp, fp, fp_above, positives, negatives)

    def change_negative(self, score: float, step: int) -> None:
        """O(p) for p positives, by two slices."""
        table = self._table
        below = table[_THRESHOLD].searchsorted(score)
        table[_FP:, :below] += step
        if below < table.shape[1] and table[_THRESHOLD, below] == score:
            table[_FP, below] += step

    def change_positive(self, score: float, step: int, fp: float, fp_above: float) -> None:
        """O(p). The negatives at or above the score, and above it, fill a new corner."""
        table = self._table
        at = table[_THRESHOLD].searchsorted(score)
        if at == table.shape[1] or table[_THRESHOLD, at] != score:
            tp = table[_TP, at] if at < table.shape[1] else 0
            corner = np.array((score, 0, tp, fp, fp_above), np.float64)[:, None]
            table = np.concatenate((table[:, :at], corner, table[:, at:]), axis=1)
        table[_GAIN, at] += step
        table[_TP, : at + 1] += step
        if not table[_GAIN, at]:
            table = np.concatenate((table[:, :at], table[:, at + 1 :]), axis=1)
        self._table = table

    def change_many(
        self,
        positives: Sequence[Change],
        negatives: Sequence[Change],
        negatives_from: Callable[[Floats], tuple[Floats, Floats]],
    ) -> None:
        """O(p + k log p) for k rows. `negatives_from` counts negatives after all the changes."""
        table = self._table
        for scores, step in negatives:
            below, up_to = Run(table[_THRESHOLD]).ranks(scores)
            change = _staircase(below, step, table.shape[1])
            table[_FP_ABOVE] += change
            table[_FP] += change if up_to is below else _staircase(up_to, step, table.shape[1])
        if not positives:
            return
        scores, which = np.unique(np.concatenate([s for s, _ in positives]), return_inverse=True)
        gain = np.bincount(which, np.concatenate([np.full(len(s), step) for s, step in positives]))
        below, up_to = Run(table[_THRESHOLD]).ranks(scores)
        known = up_to > below
        table[_GAIN, below[known]] += gain[known]
        new = ~known & (gain > 0)
        added = (scores[new], gain[new], gain[new], *negatives_from(scores[new]))
        self._table = table = _spliced(table, below[new], np.array(added))
        np.add.accumulate(table[_GAIN, ::-1], out=table[_TP, ::-1])


def _staircase(ranks: Ints, step: int, size: int) -> Floats:
    """For each position below `size`, `step` times the number of sorted ranks that exceed it."""
    edges = np.concatenate(([0], ranks, [size]))
    return np.arange(float(step * len(ranks)), -step, -step).repeat(edges[1:] - edges[:-1])


def _spliced(table: Floats, positions: Ints, added: Floats) -> Floats:
    """The table with corners inserted, and without those that lost their last positive."""
    if not table.shape[1]:
        return added
    [kept] = (table[_GAIN] > 0).nonzero()
    slots = kept.searchsorted(positions) + np.arange(len(positions))
    is_kept = np.ones(len(kept) + len(slots), np.bool_)
    is_kept[slots] = False
    source = np.zeros(len(is_kept), np.int64)
    source[is_kept] = kept
    spliced = table.take(source, axis=1)
    spliced[:, slots] = added
    return spliced
