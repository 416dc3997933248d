"""Standard errors of the lesser ranking metrics, for independent rows and Kish's class sizes.

Each is that of the ROC curve at one point or along one stretch, to first order.
"""

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics import areas
from streampr.metrics.confusion import ROUNDING
from streampr.metrics.corners import Values, ratio
from streampr.metrics.sample import Sample, SortedScores, where

# A slope is taken from this share below a point to as far above it.
_REACH = 0.4


def of_partial_auc(sample: Sample, max_fpr: float) -> Values:
    """A positive adds the stretch over which it is flagged, and a negative costs later recall."""
    area, square, recall_square = ratio(
        sample.total(_partial_sums, max_fpr), sample.positives.weight
    )
    recall = _recall_at(sample, max_fpr)
    lost, lost_square = (
        recall * max_fpr - area,
        recall * (recall * max_fpr - 2 * area) + recall_square,
    )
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
    odds = np.nan_to_num(ratio(1 - rate, rate))  # the negatives' weight for each positive
    if prevalence is None:
        positives = value * (1 - value) ** 2 + (1 - value) * (near - value) ** 2
        return _error(sample, positives, near**2 * (1 - value) * odds)
    positives = value * (1 - value) * (1 - near) ** 2
    return _error(sample, positives, near**2 * (1 - value) * (odds - (1 - value)))


def _error(sample: Sample, positives: Values, negatives: Values) -> Values:
    """From the variance of each class's influence."""
    sizes = sample.positives.effective_rows, sample.negatives.effective_rows
    return np.sqrt(np.maximum(sum(map(ratio, (positives, negatives), sizes)), 0.0))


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


def _rates_at_gap(scores: SortedScores, gap: Values) -> Floats:
    corners = scores.corners
    start, end = areas.fpr_across(corners)
    recall = corners.tp / corners.positives
    points = (recall, end), (recall - corners.gain / corners.positives, start)
    widest = [
        [
            corners.highest(where(abs(point[0] - point[1]) >= corners.each(gap), rate))
            for rate in point
        ]
        for point in points
    ]
    rates: Floats = np.fmax(widest[0], widest[1])
    return rates


def _recalled(scores: SortedScores, prevalence: float | None) -> Floats:
    corners = scores.corners.at_prevalence(prevalence)
    return np.array([areas.break_even_sum(corners, 1 + side * _REACH) for side in (-1, 0, 1)])
