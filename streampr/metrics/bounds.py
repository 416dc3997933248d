"""What metrics could be at best and at worst, when scores are known only to within their cells."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from streampr.common.arrays import Bools, Floats
from streampr.metrics import areas, calibration
from streampr.metrics.corners import Corners, corners_of, ratio
from streampr.metrics.sample import Sample
from streampr.scores.grid import Grid
from streampr.scores.groups import GroupBlock
from streampr.scores.ranges import ClassRange, Ranked, ScoreRange, Total

T = TypeVar("T")

# The exact value is itself computed in floats, so certain bounds leave room for its rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class Bounds:
    """Two values that certainly enclose the exact one, which `max_scores` has made unknown.

    Unlike a confidence interval they allow for the approximation, and not for chance.

    Attributes:
        low: The exact value is at least this.
        high: The exact value is at most this.

    >>> from streampr import Accumulator
    >>> rough = Accumulator(max_scores=2)
    >>> rough.update_many([0, 1, 0, 1], [0.1, 0.2, 0.8, 0.9])
    >>> bounds = rough.snapshot().roc_auc_bounds()
    >>> bounds.low <= 0.75 <= bounds.high
    True
    """

    low: float
    high: float


def enclosing(values: Sequence[float], limits: tuple[float, float]) -> Bounds:
    """From the least of some values to the greatest. Both are NaN if any value is."""
    low, high = float(np.min(values)), float(np.max(values))
    room = _ROUNDING * max(abs(low), abs(high), 1.0) if math.isfinite(high - low) else 0.0
    if low == high and low.is_integer():  # a count, or a rate of none or all
        room = 0.0
    return Bounds(*np.clip([low - room, high + room], *limits).tolist())


def at_cell_ends(rows: Ranked | GroupBlock, tops: Sequence[bool]) -> Ranked | GroupBlock:
    """The rows of a grid with the positives, the negatives or both at the top of their cells."""
    return _Moved(rows, rows.positives, rows.negatives, tops) if isinstance(rows, Grid) else rows


def of_area(sample: Sample, enclose: Callable[[Corners, Bools], Bounds]) -> Bounds:
    """`enclose` is given the corners of a grid, and which of them hold different scores."""
    grid = sample.rows
    assert isinstance(grid, Grid)
    [corners] = grid.map(corners_of)
    return enclose(corners, _tops(grid, corners.threshold) > corners.threshold)


def of_calibration_error(sample: Sample, inner_edges: Floats) -> Bounds:
    """A row adds its cell's width to the gaps at most, or 2 if it may belong in another bin."""
    assert isinstance(sample.rows, Grid)
    cells, error = sample.rows.cells, calibration.calibration_error(sample, inner_edges)
    first, last = (inner_edges.searchsorted(end, "right") for end in (cells.low, cells.high))
    reach = np.where(first == last, cells.high.clip(0, 1) - cells.low.clip(0, 1), 2.0)
    room = ratio(cells.weight.sum(axis=0) @ reach, sample.weight)
    return enclosing([error - room, error + room], (0.0, 1.0))


def roc_auc_bounds(corners: Corners, unordered: Bools) -> Bounds:
    worst = replace(corners, fp_above=np.where(unordered, corners.fp, corners.fp_above))
    best = _positives_first(corners, unordered)
    return _bounds(areas.roc_auc_sum(worst), areas.roc_auc_sum(best), corners)


def average_precision_bounds(corners: Corners, unordered: Bools) -> Bounds:
    """At best a cell's positives tie above its negatives. At worst they trickle in below them."""
    flagged_before = corners.tp - corners.gain + corners.fp
    growth = corners.gain / np.where(corners.fp > 0, flagged_before, np.inf)
    trickled = corners.gain - corners.fp * np.log1p(growth)  # the integral of precision over them
    tied = corners.gain * (corners.tp / (corners.tp + corners.fp))
    best = areas.average_precision_sum(_positives_first(corners, unordered))
    return _bounds(corners.sum(np.where(unordered, trickled, tied)), best, corners)


def _positives_first(corners: Corners, unordered: Bools) -> Corners:
    return replace(corners, fp=np.where(unordered, corners.fp_above, corners.fp))


def _bounds(worst: float, best: float, corners: Corners) -> Bounds:
    room = _ROUNDING * corners.positives
    return Bounds(
        *(areas.mean_over_positives(end, corners.positives) for end in (worst - room, best + room))
    )


@dataclass(frozen=True)
class _Moved:
    grid: Grid
    positives: Total
    negatives: Total
    tops: Sequence[bool]

    def map(self, function: Callable[[ScoreRange], T]) -> Iterator[T]:
        def moved(side: ClassRange, top: bool) -> ClassRange:
            run = replace(side.run, scores=_tops(self.grid, side.run.scores))
            return replace(side, run=run) if top else side

        return self.grid.map(
            lambda scores: function(
                ScoreRange(*map(moved, (scores.positives, scores.negatives), self.tops))
            )
        )


def _tops(grid: Grid, lows: Floats) -> Floats:
    return grid.cells.high[grid.cells.low.searchsorted(lows)]
