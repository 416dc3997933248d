"""Certain bounds: the best and worst that metrics could be, once `max_scores` pools scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics import areas, calibration, intervals
from streampr.metrics.corners import Corners, Values, ratio
from streampr.metrics.mixture import Mixture
from streampr.metrics.sample import ClassEntries, Sample, SortedScores, where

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


@np.errstate(invalid="ignore", over="ignore")  # scores may be infinite
def enclosing(values: Sequence[Values], limits: tuple[float, float]) -> list[Values]:
    """The least and the greatest of some values, rounded outward. Both are NaN if any value is."""
    low, high = np.min(values, axis=0), np.max(values, axis=0)
    whole = (low == high) & (low == np.rint(low))  # a count, or a rate of none or all
    size = np.maximum(np.maximum(abs(low), abs(high)), 1.0)
    room = where(np.isfinite(size) & ~whole, _ROUNDING * size, 0.0)
    return [np.clip(end, *limits) for end in (low - room, high + room)]


def of_roc_auc(sample: Sample) -> list[Values]:
    """At best a cell's positives all outrank its negatives, and at worst none does."""
    return [ratio(end, sample.positives.weight) for end in sample.total(_roc_auc_sums)]


@np.errstate(all="ignore")  # a class may have one row, and the area may be 1
def of_roc_auc_interval(sample: Sample, auc: Bounds, error: Values, level: float) -> Bounds:
    """Values that enclose the exact interval, given the grid's standard error.

    Ordering a cell moves a row's placement by a half at most, and on average by half the width of
    the area's bounds. With weights, only the placements' range of 1 is certain.
    """
    sizes = sample.effective_rows
    unit = np.sqrt(intervals.delong_variance((1.0, 1.0), sizes))
    error = unit if sample.weighted else error + unit * np.sqrt(auc.high - auc.low) / 2
    spreads = [end * (1 - end) for end in (auc.low, auc.high)]
    # On the logit scale, a margin reaches furthest at the end that is nearer to 0 or 1.
    reach = intervals.normal_quantile(level) * error / np.minimum(spreads[0], spreads[1])
    (low, _), (_, high) = (
        intervals.share_interval(end, reach * spread, np.minimum(*sizes), level)
        for end, spread in zip((auc.low, auc.high), spreads, strict=True)
    )
    return Bounds(where(np.isfinite(reach), low, 0.0), where(np.isfinite(reach), high, 1.0))


def of_average_precision(sample: Sample, prevalence: float | None) -> list[Values]:
    """At best a cell's positives tie above its negatives. At worst they trickle in below them."""
    return [
        ratio(end, sample.positives.weight) for end in sample.total(_precision_sums, prevalence)
    ]


def of_calibration_error(rows: Mixture, score_bits: int) -> list[Values]:
    """A row adds its cell's width to the gaps at most, or 2 if it may belong in another bin."""
    inner_edges = calibration.tenths(score_bits)

    def reach(side: ClassEntries) -> Values:
        assert side.tops is not None
        low, high = side.run.scores.clip(0, 1), side.tops.clip(0, 1)
        first, last = (inner_edges.searchsorted(end, "right") for end in (low, high))
        return side.weigh(np.where(first == last, high - low, 2.0))

    error = calibration.calibration_error(rows, score_bits)
    room = ratio(sum(rows.totals(lambda scores: np.array([*map(reach, scores)]))), rows.weight)
    return [error - room, error + room]


def _roc_auc_sums(scores: SortedScores) -> Floats:
    corners, unordered = scores.corners, _unordered(scores)
    worst = replace(corners, fp_above=np.where(unordered, corners.fp, corners.fp_above))
    return np.array([areas.roc_auc_sum(x) for x in (worst, _positives_first(corners, unordered))])


def _precision_sums(scores: SortedScores, prevalence: float | None) -> Floats:
    corners, unordered = scores.corners.at_prevalence(prevalence), _unordered(scores)
    flagged_before = corners.tp - corners.gain + corners.fp
    growth = corners.gain / np.where(corners.fp > corners.gain * 1e-300, flagged_before, np.inf)
    trickled = corners.gain - corners.fp * np.log1p(growth)  # the integral of precision over them
    tied = corners.gain * (corners.tp / (corners.tp + corners.fp))
    worst = corners.sum(np.where(unordered, trickled, tied))
    return np.array([worst, areas.average_precision_sum(_positives_first(corners, unordered))])


def _positives_first(corners: Corners, unordered: Values) -> Corners:
    return replace(corners, fp=np.where(unordered, corners.fp_above, corners.fp))


def _unordered(scores: SortedScores) -> Values:
    """Which corners hold different scores. Where any does, each entry is a cell, and a corner."""
    positives = scores.positives
    assert positives.tops is not None
    unordered = positives.tops > positives.run.scores
    return unordered if unordered.any() else False
