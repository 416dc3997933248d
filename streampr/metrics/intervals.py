"""Confidence intervals without resampling. docs/uncertainty.md has their measured coverage."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from streampr.metrics.corners import Corners, Values, ratio
from streampr.metrics.influence import ClassMoments, mean, spread

# Both were chosen by simulation: see scripts/interval_coverage.py.
_FADING_ROWS = 5
_SETTLED_ROWS = 100

# For each range, highest first: its moments by weight and then, with weights, by squared weight.
RangeMoments = Sequence[Sequence[ClassMoments]]


@dataclass(frozen=True, slots=True)
class Interval:
    """A confidence interval. The textbook symmetric one is the value ± z standard errors."""

    low: Values
    high: Values
    standard_error: Values


class Sizes(NamedTuple):
    """Kish's effective number of rows in each class."""

    positives: Values
    negatives: Values


def roc_auc_interval(auc: Values, moments: RangeMoments, sizes: Sizes, level: float) -> Interval:
    """The interval around DeLong's standard error, which needs two rows of each class."""
    variances = _variances(moments, (1 - auc, 1 - auc), [size - 1 for size in sizes])
    return _interval(auc, variances, np.minimum(*sizes), level)


def average_precision_interval(
    ap: Values,
    cautious_ap: Values,
    moments: RangeMoments,
    sizes: Sizes,
    level: float,
    *,
    fixed_rate: bool,
) -> Interval:
    """The interval around the influence function's standard error.

    AP also moves with the share of positives that a sample happens to have, unless that is fixed.
    """
    drag = mean([by_weight.negatives for by_weight, *_ in moments]) if fixed_rate else 0.0
    variances = _variances(moments, (ap + drag, drag), sizes)
    interval = _interval(ap, variances, sizes.positives, level)
    low = interval.low * np.minimum(ratio(cautious_ap, ap), 1.0)
    return Interval(low, interval.high, interval.standard_error)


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


def _variances(
    moments: RangeMoments, centres: Sequence[Values], sizes: Sequence[Values]
) -> list[Values]:
    """Kish's variance and, with weights, the sandwich variance."""
    return [
        sum(
            ratio(spread(ranges, centre), size)
            for ranges, centre, size in zip(zip(*kind, strict=True), centres, sizes, strict=True)
        )
        for kind in zip(*moments, strict=True)
    ]


def _interval(value: Values, variances: Sequence[Values], rows: Values, level: float) -> Interval:
    """Symmetric on the logit scale, but on each side no narrower than `rows` can justify."""
    with np.errstate(all="ignore"):
        margin = normal_quantile(level) * np.sqrt(safe_variance(variances[0], variances[-1], rows))
        odds = np.exp(margin / (value * (1 - value)))
        # A sample may miss a share of rows that only guess: those lose or win half their pairs.
        unseen = 1 - ((1 - level) / 2) ** np.divide(1, 2 * rows - 1)
        # The logit scale explodes when the only errors are rows of next to no weight.
        widest = 2 * (margin + unseen)
        low = np.maximum(value / (value + (1 - value) * odds), value - widest)
        high = np.minimum(value / (value + (1 - value) / odds), value + widest)
        # Both are NaN for a perfect sample and for a single row, and then `unseen` alone counts.
        return Interval(
            np.fmin(low, value * (1 - unseen)),
            np.fmax(high, value + (1 - value) * unseen),
            np.sqrt(variances[0]),
        )
