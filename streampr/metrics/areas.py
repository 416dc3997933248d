"""The areas under both curves and the break-even point.

Each `*_sum` is one range's part of a sum over all positives. Dividing the whole sum by the weight
of the positives gives the metric: see `mean_over_positives`.
"""

import numpy as np

from streampr.metrics.corners import Corners, Values, ratio


def mean_over_positives(total: Values, positives: Values) -> Values:
    """NaN without positives. Rounding of weights cannot push it out of [0, 1]."""
    mean = ratio(total, positives)
    return mean.clip(0.0, 1.0) if isinstance(mean, np.ndarray) else max(min(float(mean), 1.0), 0.0)


def negatives_outranked(corners: Corners) -> Values:
    """The weight of the negatives below each threshold, with half of those tied with it."""
    if corners.fp is corners.fp_above:
        return corners.negatives - corners.fp
    return corners.negatives - (corners.fp + corners.fp_above) / 2


def roc_auc_sum(corners: Corners) -> Values:
    """Each positive scores the share of negatives that it outranks."""
    return corners.weigh(ratio(negatives_outranked(corners), corners.negatives))


def average_precision_sum(corners: Corners) -> Values:
    """Each positive scores the precision at its own threshold."""
    return corners.weigh(corners.tp / (corners.tp + corners.fp))


def break_even_sum(corners: Corners) -> Values:
    """Flag as many rows as there are positives: each positive scores its tie's flagged share."""
    room = corners.positives - (corners.tp - corners.gain + corners.fp_above)
    tie = corners.gain + (corners.fp - corners.fp_above)
    return corners.weigh(room.clip(0.0, tie) / tie)


def partial_auc_sum(corners: Corners, max_fpr: float) -> Values:
    """Each positive scores the stretch of FPR, up to `max_fpr`, over which it is flagged."""
    start = ratio(corners.fp_above, corners.negatives)
    end = ratio(corners.fp, corners.negatives)
    # Across a tie the curve is a slope, and the limit may cut it short.
    slope = (np.minimum(end, max_fpr) - start).clip(0.0)
    on_slope = slope**2 / (2 * np.where(end > start, end - start, 1.0))
    return corners.weigh(on_slope + (max_fpr - end).clip(0.0))


def standardised_partial_auc(area: float, max_fpr: float) -> float:
    """McClish's correction, under which chance is 0.5 and a perfect model 1."""
    chance = max_fpr**2 / 2
    return 0.5 * (1 + (area - chance) / (max_fpr - chance))


def largest_gap(corners: Corners) -> float:
    """The Kolmogorov-Smirnov distance between the classes, as far as this range shows it."""
    after = corners.tp / corners.positives - ratio(corners.fp, corners.negatives)
    before = (corners.tp - corners.gain) / corners.positives
    before -= ratio(corners.fp_above, corners.negatives)
    return float(np.maximum(after, -before).max(initial=0.0))
