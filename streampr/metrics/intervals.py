"""Confidence intervals without resampling, from sums over the corner table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streampr.metrics.areas import negatives_outranked
from streampr.metrics.corners import Corners, Values, ratio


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


def roc_auc_moments(corners: Corners) -> list[Values]:
    """A range's part of the mean squared DeLong placement of each class."""
    share = corners.gain / corners.positives
    outranked = ratio(negatives_outranked(corners), corners.negatives)
    # A negative's placement is the share of positives above it. Passing a corner raises its
    # square for the negatives below, and by a smaller step for those tied with the corner.
    before = corners.tp / corners.positives - share
    below = 1 - ratio(corners.fp, corners.negatives)
    tied = 2 * (outranked - below)
    rise = below * (2 * before + share) + tied * (before + share / 4)
    return [corners.sum(share * outranked**2), corners.sum(share * rise)]


def roc_auc_interval(
    auc: Values, moments: Sequence[Sequence[Values]], sizes: Sizes, level: float
) -> Interval:
    """DeLong's interval, from the moments of each range."""
    spreads = np.maximum(np.sum(moments, axis=0) - auc**2, 0)
    variance = sum(ratio(spread, size - 1) for spread, size in zip(spreads, sizes, strict=True))
    return _on_logit_scale(auc, variance, np.minimum(*sizes), level)


def average_precision_moments(corners: Corners) -> list[Values]:
    """A range's sums for the influence function of AP.

    A row moves the precision of every positive at or below its score. `lift` is that effect for a
    positive and `drag` for a negative, as far as this range goes; lower ranges add a constant.
    """
    share = corners.gain / corners.positives
    flagged = corners.tp + corners.fp
    precision = corners.tp / flagged
    lift_step = corners.gain / flagged * (1 - precision)
    lift = precision + corners.cumsum(lift_step)
    drag_step = share * precision * (corners.negatives / flagged)
    reach = ratio(corners.fp, corners.negatives) * drag_step
    drag_squares = reach * (2 * corners.cumsum(drag_step) - drag_step)
    terms = (share, share * lift, share * lift**2, lift_step, reach, drag_squares, drag_step)
    return [corners.sum(term) for term in terms]


def average_precision_interval(
    ap: Values, moments: Sequence[Sequence[Values]], sizes: Sizes, level: float
) -> Interval:
    """The influence-function interval, from the moments of each range, highest first."""
    lift_below = drag_below = positive_spread = negative_spread = 0.0
    for share, lift, lift_squares, lift_step, reach, drag_squares, drag_step in moments[::-1]:
        shift = lift_below - ap
        positive_spread += lift_squares + 2 * shift * lift + shift**2 * share
        negative_spread += drag_squares + 2 * drag_below * reach
        lift_below += lift_step
        drag_below += drag_step
    variance = ratio(np.maximum(positive_spread, 0), sizes.positives)
    variance += ratio(negative_spread, sizes.negatives)
    return _on_logit_scale(ap, variance, sizes.positives, level)


def _on_logit_scale(value: Values, variance: Values, size: Values, level: float) -> Interval:
    from statistics import NormalDist

    z = NormalDist().inv_cdf((1 + level) / 2)
    with np.errstate(all="ignore"):
        error = np.sqrt(variance)
        reach = np.exp(z * error / (value * (1 - value)))
        low, high = (value / (value + (1 - value) * factor) for factor in (reach, 1 / reach))
        # A sample without a single error shows no spread, yet may have missed a share of this size.
        unseen = 1 - ((1 - level) / 2) ** np.divide(1, size)
    return Interval(
        np.fmin(low, value * (1 - unseen)), np.fmax(high, value + (1 - value) * unseen), error
    )
