"""The standard errors of figures that have no interval, to first order and for independent rows.

Those of the ranking metrics are the ROC curve's at a point or along a stretch, with Kish's sizes.
"""

from collections.abc import Callable, Sequence

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics import areas
from streampr.metrics.confusion import ROUNDING
from streampr.metrics.corners import Values, ratio
from streampr.metrics.intervals import class_variance
from streampr.metrics.mixture import ClassMean
from streampr.metrics.sample import Sample, SortedScores, where

# A slope is taken from this share below a point to as far above it.
_REACH = 0.4
_STEP = 1e-6


@np.errstate(all="ignore")
def of_means(
    formula: Callable[[Sequence[ClassMean]], Values], means: Sequence[ClassMean]
) -> Values:
    """The delta method's error, for independent rows and a formula free of the weights' scale.

    A row moves the formula through the weight of its class and through the mean.
    """

    def slope(index: int, field: str, unit: Values) -> Values:
        ends = []
        for step in (_STEP, -_STEP):
            moved = list(means)
            moved[index] = moved[index]._replace(
                **{field: getattr(moved[index], field) + step * unit}
            )
            ends.append(formula(moved))
        return (ends[0] - ends[1]) / (2 * _STEP)

    variance = formula(means) * 0.0
    for index, each in enumerate(means):
        spread = np.sqrt(each.square)
        by_weight, by_mean = slope(index, "weight", each.weight), slope(index, "mean", spread)
        both = where(spread > 0, 2 * by_weight * by_mean * np.divide(each.bias, spread), 0.0)
        square = np.maximum(by_weight**2 + both + by_mean**2, 0.0)
        variance = variance + where(each.weight > 0, ratio(square, each.effective_rows), 0.0)
    return np.sqrt(variance)


def of_positive_rate(sample: Sample) -> Values:
    """Either class moves the rate by its weight alone."""
    rate = ratio(sample.positives.weight, sample.weight)
    slope = rate * (1 - rate)
    return where(slope == 0, 0.0, _error(sample, slope**2, slope**2))


def of_partial_auc(sample: Sample, max_fpr: float) -> Values:
    """A positive adds the stretch over which it is flagged, and a negative costs later recall."""
    area, square, recall_square = ratio(
        sample.total(_partial_sums, max_fpr), sample.positives.weight
    )
    recall = _recall_at(sample, max_fpr)
    lost = recall * max_fpr - area
    lost_square = recall * (lost - area) + recall_square
    return _error(sample, square - area**2, lost_square - lost**2) / (2 * max_fpr - max_fpr**2)


def of_equal_error_rate(sample: Sample) -> Values:
    """The steeper the curve is at that point, the more the negatives decide where it lies."""
    rate = areas.equal_error_rate(sample)
    reach = _REACH * np.minimum(rate, 1 - rate)
    rise = _recall_at(sample, rate + reach) - _recall_at(sample, rate - reach)
    share = where(reach > 0, ratio(rise, rise + 2 * reach), 0.0)
    return _error(sample, rate * (1 - rate) * (1 - share) ** 2, rate * (1 - rate) * share**2)


def of_ks(sample: Sample) -> Values:
    """That of the gap at the threshold where it is widest."""
    gap = areas.ks(sample)
    recall, fpr = sample.highest(_rates_at_gap, gap - ROUNDING)
    return _error(sample, recall * (1 - recall), fpr * (1 - fpr))


def of_break_even(sample: Sample, prevalence: float | None) -> Values:
    """A row that moves the cut counts by the share of positives among the rows around it."""
    fewer, value, more = ratio(sample.total(_recalled, prevalence), sample.positives.weight)
    near = (more - fewer) / (2 * _REACH)
    rate = ratio(sample.positives.weight, sample.weight) if prevalence is None else prevalence
    odds = (1 - rate) / np.maximum(rate, 1e-100)  # the negatives' weight for each positive
    if prevalence is None:
        positives = value * (1 - value) ** 2 + (1 - value) * (near - value) ** 2
        return _error(sample, positives, near**2 * (1 - value) * odds)
    positives = value * (1 - value) * (1 - near) ** 2
    return _error(sample, positives, near**2 * (1 - value) * (odds - (1 - value)))


def _error(sample: Sample, positives: Values, negatives: Values) -> Values:
    """From the variance of each class's influence."""
    return np.sqrt(np.maximum(class_variance((positives, negatives), sample.effective_rows), 0.0))


def _recall_at(sample: Sample, fpr: Values) -> Values:
    return ratio(sample.total(_flagged_by, fpr), sample.positives.weight)


def _flagged_by(scores: SortedScores, fpr: Values) -> Values:
    corners = scores.corners
    start, end = areas.fpr_across(corners)
    across = np.maximum(end - start, np.finfo(float).tiny)
    return corners.weigh((corners.each(fpr) - start).clip(0.0, across) / across)


def _partial_sums(scores: SortedScores, max_fpr: float) -> Floats:
    corners = scores.corners
    stretch = areas.flagged_stretch(corners, max_fpr)
    recall = (corners.tp - corners.gain / 2) / corners.positives
    return np.array([corners.weigh(stretch * term) for term in (1.0, stretch, 2 * recall)])


def _rates_at_gap(scores: SortedScores, gap: Values) -> Values:
    corners = scores.corners
    start, end = areas.fpr_across(corners)
    recall = corners.tp / corners.positives
    before = recall - corners.gain / corners.positives

    def widest(*rates: Floats) -> list[Values]:
        reached = abs(rates[0] - rates[1]) >= corners.each(gap)
        return [corners.highest(where(reached, rate)) for rate in rates]

    return np.fmax(widest(recall, end), widest(before, start))


def _recalled(scores: SortedScores, prevalence: float | None) -> Floats:
    corners = scores.corners.at_prevalence(prevalence)
    return np.array([areas.break_even_sum(corners, 1 + side * _REACH) for side in (-1, 0, 1)])
