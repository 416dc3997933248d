"""A family of ever coarser grids over all floats, and scores pooled in the cells of one of them.

A cell holds the scores whose leading bits agree, so no score range is needed. From 0.5 to 1 the
bits are those of the distance to 1, which keeps probabilities that crowd there apart. The grids
are fixed and nested. The finest one that needs few enough cells is therefore the same in whatever
order the scores came. Saved states name their grid by its level, so the family must not change.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.scores.run import Run

_MANTISSA_BITS = 52
# Dropping a bit takes several levels, some powers of two at a time, so that few cells go unused.
_LEVELS_PER_BIT = 4
# Small magnitudes coarsen first: logits spread over dozens of them, with hardly a row in each.
_HEAD_START = np.rint(_LEVELS_PER_BIT * np.log2(1 + (1022 - np.arange(2048)).clip(0, 64) / 2))
_DELAY = (_HEAD_START.max() - _HEAD_START).astype(np.int16)


@dataclass(frozen=True, slots=True)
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


NO_CELLS = Cells(np.empty(0), np.empty(0), np.empty((2, 0)), np.empty((2, 0)))


def pool(parts: Sequence[Cells], max_cells: int) -> Cells:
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
