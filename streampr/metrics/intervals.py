"""Confidence intervals without resampling. docs/uncertainty.md has their measured coverage."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from streampr.metrics.corners import Corners, Values, ratio
from streampr.metrics.influence import ClassMoments, mean, spread

# Both were chosen by simulation: see scripts/interval_coverage.py.
_FADING_ROWS = 5
_SETTLED_ROWS = 100
# Anything below this is the rounding of sums of weights.
ROUNDING = 1e-10

# For each range, highest first: its moments by weight and then, with weights, by squared weight.
RangeMoments = Sequence[Sequence[ClassMoments]]


@dataclass(frozen=True, slots=True)
class Interval:
    """A confidence interval, from `low` to `high`, and the textbook `standard_error`.

    The interval is not symmetric, so that it stays inside [0, 1] and covers well in small samples.

    >>> import streampr
    >>> acc = streampr.Accumulator()
    >>> acc.update_many([1, 1, 0, 1, 0, 0], [0.9, 0.8, 0.7, 0.6, 0.3, 0.1])
    >>> interval = acc.snapshot().roc_auc_interval()
    >>> print(f"{interval.low:.2f} to {interval.high:.2f}")
    0.26 to 0.99
    """

    low: Values
    high: Values
    standard_error: Values


class EffectiveSizes(NamedTuple):
    """Kish's effective number of rows in each class."""

    positives: Values
    negatives: Values


class Uncertainty(NamedTuple):
    """The errors and sizes from which an interval or a test of any level is made."""

    standard_error: Values  # the textbook's
    safe_error: Values  # the one to build on, which allows for heavy rows or large groups
    freedom: Values  # for Student's t
    size: Values  # the effective number of independent rows or groups

    def of(self, index: slice) -> "Uncertainty":
        """That of some elements, if every field is an array."""
        return Uncertainty(*(field[index] for field in self))


def roc_auc_interval(
    auc: Values, moments: RangeMoments, sizes: EffectiveSizes, level: float
) -> Interval:
    """The interval around DeLong's standard error, which needs two rows of each class."""
    variances = [delong_variance(kind, sizes) for kind in _spreads(moments, (1 - auc, 1 - auc))]
    return _for_rows(auc, variances, np.minimum(*sizes), level)


def average_precision_interval(
    ap: Values,
    cautious_ap: Values,
    moments: RangeMoments,
    sizes: EffectiveSizes,
    level: float,
    *,
    fixed_rate: bool,
) -> Interval:
    """The interval around the influence function's standard error.

    AP also moves with the share of positives that a sample happens to have, unless that is fixed.
    """
    drag = mean([by_weight.negatives for by_weight, *_ in moments]) if fixed_rate else 0.0
    variances = [sum(map(ratio, kind, sizes)) for kind in _spreads(moments, (ap + drag, drag))]
    interval = _for_rows(ap, variances, sizes.positives, level)
    low = interval.low * np.minimum(ratio(cautious_ap, ap), 1.0)
    return Interval(low, interval.high, interval.standard_error)


def delong_variance(spreads: Iterable[Values], sizes: Iterable[Values]) -> Values:
    """The variance of an area, or of a difference, from each class's mean squared influence.

    A class with a single row shows no spread, which leaves it undefined.
    """
    return sum(map(ratio, spreads, map(degrees_of_freedom, sizes)))


def degrees_of_freedom(size: Values) -> Values:
    """One less than an effective size, and 0 for what only rounding tells from a size of 1."""
    return (size - 1) * (size > 1 + ROUNDING)


def cautious_precision_sum(corners: Corners, negative_rows: Values) -> Values:
    """AP's sum with one more typical negative at the top, which fades as true positives add up.

    Precision is convex in the false positives, so a sample with few of them overstates it.
    """
    typical = corners.negatives / np.maximum(negative_rows, 1.0)
    unseen = typical * (typical / (typical + corners.tp / _FADING_ROWS))
    return corners.weigh(corners.tp / (corners.tp + corners.fp + unseen))


def safe_variance(kish: Values, sandwich: Values, rows: Values) -> Values:
    """The variance to build on, for this many effective rows.

    Kish's is right only if weights have nothing to do with scores. The sandwich needs no such
    thing, but is too small until a sample has met enough of the heavy rows.
    """
    return sandwich + np.maximum(kish - sandwich, 0.0) * _SETTLED_ROWS / (_SETTLED_ROWS + rows)


@cache
def normal_quantile(level: float) -> float:
    """The z of a two-sided interval."""
    from statistics import NormalDist  # slow to import

    return -NormalDist().inv_cdf((1 - level) / 2)


def share_interval(
    value: Values, margin: Values, size: Values, level: float
) -> tuple[Values, Values]:
    """Symmetric on the logit scale, but on each side no narrower than `size` can justify."""
    with np.errstate(all="ignore"):
        odds = np.exp(margin / (value * (1 - value)))
        # A sample may miss a share of rows that only guess: those lose or win half their pairs.
        unseen = 1 - ((1 - level) / 2) ** np.divide(1, 2 * size - 1)
        # The logit scale explodes when the only errors are rows of next to no weight.
        widest = 2 * (margin + unseen)
        low = np.maximum(value / (value + (1 - value) * odds), value - widest)
        high = np.minimum(value / (value + (1 - value) / odds), value + widest)
        # Both are NaN for a perfect sample and for a single row, and then `unseen` alone counts.
        return np.fmin(low, value * (1 - unseen)), np.fmax(high, value + (1 - value) * unseen)


def _spreads(moments: RangeMoments, centres: Sequence[Values]) -> list[list[Values]]:
    """Of each class: by weight, for Kish's variance, and by squared weight, for the sandwich."""
    kinds = zip(*moments, strict=True)
    return [list(map(spread, zip(*kind, strict=True), centres)) for kind in kinds]


def _for_rows(value: Values, variances: Sequence[Values], rows: Values, level: float) -> Interval:
    with np.errstate(all="ignore"):
        margin = normal_quantile(level) * np.sqrt(safe_variance(variances[0], variances[-1], rows))
        return Interval(*share_interval(value, margin, rows, level), np.sqrt(variances[0]))
