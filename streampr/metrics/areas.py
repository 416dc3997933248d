"""The metrics of the ranking alone: areas, the break-even point, KS and the equal error rate.

Each `*_sum` is one range's part of a sum over all positives. Dividing the whole sum by the weight
of the positives gives the metric: see `mean_over_positives`.
"""

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics.corners import Corners, Values, ratio
from streampr.metrics.sample import Sample, SortedScores, where

AREAS = ("roc_auc", "average_precision")
# Chosen by simulation: see scripts/interval_coverage.py.
_FADING_ROWS = 5
# The least that flagged rows count for beside all negatives, to keep squared influences finite.
_LEAST_FLAGGED = 1e-100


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


def cautious_precision_sum(corners: Corners, negative_rows: Values) -> Values:
    """AP's sum with one more typical negative at the top, which fades as true positives add up.

    Precision is convex in the false positives, so a sample with few of them overstates it.
    """
    typical = corners.negatives / np.maximum(negative_rows, 1.0)
    unseen = typical * (typical * _FADING_ROWS / (typical * _FADING_ROWS + corners.tp))
    return corners.weigh(corners.tp / (corners.tp + corners.fp + unseen))


def precision_steps(corners: Corners) -> tuple[Floats, Floats, Floats]:
    """Each corner's precision, and how a positive lifts and a negative drags AP by reaching it."""
    flagged = corners.tp + corners.fp
    precision = corners.tp / flagged
    lift = corners.gain / flagged * (1 - precision)
    leverage = corners.negatives / np.maximum(flagged, corners.negatives * _LEAST_FLAGGED)
    return precision, lift, corners.gain / corners.positives * precision * leverage


def break_even_sum(corners: Corners, rows: float = 1.0) -> Values:
    """Flag so many `rows` for each positive: each positive scores its tie's flagged share."""
    room = corners.positives * rows - (corners.tp - corners.gain + corners.fp_above)
    tie = corners.gain + (corners.fp - corners.fp_above)
    return corners.weigh(room.clip(0.0, tie) / tie)


def partial_auc(sample: Sample, max_fpr: float) -> Values:
    """The area up to a false positive rate, with McClish's correction: chance is then 0.5."""
    area = mean_over_positives(sample.total(_partial_auc_sum, max_fpr), sample.positives.weight)
    chance = max_fpr**2 / 2
    return 0.5 * (1 + (area - chance) / (max_fpr - chance))


def equal_error_rate(sample: Sample) -> Values:
    """The error rate at which the ROC curve has as high an FPR as FNR."""
    return mean_over_positives(sample.total(_equal_error_sum), sample.positives.weight)


def ks(sample: Sample) -> Values:
    """The Kolmogorov-Smirnov distance between the two classes' scores."""
    both = (sample.positives.weight > 0) & (sample.negatives.weight > 0)
    return where(both, np.fmax(sample.highest(_largest_gap), 0.0))


def flagged_stretch(corners: Corners, max_fpr: float) -> Values:
    """The stretch of FPR, up to `max_fpr`, over which a positive of each corner is flagged."""
    start, end = fpr_across(corners)
    # Across a tie the curve is a slope, and the limit may cut it short.
    slope = (np.minimum(end, max_fpr) - start).clip(0.0)
    return slope**2 / (2 * np.where(end > start, end - start, 1.0)) + (max_fpr - end).clip(0.0)


def _partial_auc_sum(scores: SortedScores, max_fpr: float) -> Values:
    return scores.corners.weigh(flagged_stretch(scores.corners, max_fpr))


def _equal_error_sum(scores: SortedScores) -> Values:
    """Each positive scores the share of its tie that is still missed when FPR has reached FNR."""
    corners = scores.corners
    start, end = fpr_across(corners)
    overshoot = end - (1 - corners.tp / corners.positives)
    across = np.maximum(end - start + corners.gain / corners.positives, np.finfo(float).tiny)
    return corners.weigh(overshoot.clip(0.0, across) / across)


def _largest_gap(scores: SortedScores) -> Values:
    corners = scores.corners
    start, end = fpr_across(corners)
    after = corners.tp / corners.positives - end
    before = (corners.tp - corners.gain) / corners.positives - start
    return corners.highest(np.maximum(after, -before))


def fpr_across(corners: Corners) -> tuple[Values, Values]:
    """The false positive rate just before each corner's tie, and at its end."""
    return ratio(corners.fp_above, corners.negatives), ratio(corners.fp, corners.negatives)
