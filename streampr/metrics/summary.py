"""The summary that every result shows: both areas with their intervals, and the break-even point.

It takes one pass over the corners. An area's error comes from the influence of single rows, which
is a term of the row's own plus a step for each corner at or below its score. A range sums what it
can see, and the steps of the ranges below are added at the end.
"""

from typing import NamedTuple

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics import areas
from streampr.metrics.corners import Corners, Values, corners_of, ratio
from streampr.metrics.intervals import Interval, Uncertainty, class_variance, delong_variance
from streampr.metrics.sample import Sample, SortedScores
from streampr.scores.ranges import ScoreRange


class Summary(NamedTuple):
    """The figures of one pass, with the interval of each area under its name."""

    roc_auc: Values
    average_precision: Values
    break_even: Values
    intervals: dict[str, Interval]


class _Shares(NamedTuple):
    """The places of one range's rows among its corners, as shares of their whole class."""

    gain: Floats
    fp: Floats
    fp_above: Floats
    positives: Values  # all those of the range
    negatives: Values


# One class in one range: its share, its parts of the mean influence and of the mean square, and
# what the range adds to the influence of every row above it.
_Moments = tuple[Values, Values, Values, Values]


class _Sums(NamedTuple):
    """One range's part of each figure."""

    roc_auc: Values
    average_precision: Values
    break_even: Values
    cautious_precision: Values
    #: By weighing, area and class. Rows count by weight, for Kish's variance, and then, if they
    #: have weights, by squared weight, for the sandwich variance.
    moments: list[list[list[_Moments]]]


def summarise(sample: Sample, level: float, prevalence: Values = None) -> Summary:
    """ROC AUC has DeLong's standard error, and AP that of its influence function."""
    *parts, moments = zip(*sample.fold(_sums, prevalence), strict=True)
    auc, ap, break_even, cautious_ap = (
        areas.mean_over_positives(sum(part), sample.positives.weight) for part in parts
    )
    lowest_first = np.array(moments[::-1])
    share, first, second, steps = (lowest_first[:, :, :, :, field] for field in range(4))
    below = np.zeros(steps.shape)
    steps[:-1].cumsum(axis=0, out=below[1:])
    # AP also moves with the share of positives that a sample happens to have, unless that is fixed.
    drag = ap * 0.0 if prevalence is None else (first + below * share).sum(axis=0)[0, 1, 1]
    offset = below - np.array([[1 - auc, 1 - auc], [ap + drag, drag]])
    spreads = np.maximum((second + offset * (2 * first + offset * share)).sum(axis=0), 0.0)

    sizes = sample.effective_rows
    of_auc = Uncertainty.of_rows(
        [delong_variance(each, sizes) for each in spreads[:, 0]], np.minimum(*sizes)
    )
    of_ap = Uncertainty.of_rows([class_variance(each, sizes) for each in spreads[:, 1]], sizes[0])
    intervals = {
        "roc_auc": of_auc.interval(auc, level),
        "average_precision": of_ap.interval(ap, level, np.fmin(ratio(cautious_ap, ap), 1.0)),
    }
    return Summary(auc, ap, break_even, intervals)


def area_sums(scores: ScoreRange) -> tuple[float, float]:
    """One range's part of both areas, at a third of the cost of the whole summary."""
    corners = corners_of(scores)
    return areas.roc_auc_sum(corners), areas.average_precision_sum(corners)


def kept_area_sums(sample: Sample) -> list[tuple[float, float]]:
    """Those of each range, if a summary has found them already."""
    return [(part.roc_auc, part.average_precision) for part in sample.kept(_sums) or ()]


def _sums(scores: SortedScores, prevalence: Values) -> _Sums:
    weighings = map(_shares, [scores, scores.squared()] if scores.weighted else [scores])
    corners = scores.corners.at_prevalence(prevalence)
    return _Sums(
        areas.roc_auc_sum(corners),
        areas.average_precision_sum(corners),
        areas.break_even_sum(corners),
        areas.cautious_precision_sum(corners, corners.each(scores.negatives.size.effective_rows)),
        [[_of_roc_auc(corners, x), _of_average_precision(corners, x)] for x in weighings],
    )


def _shares(scores: SortedScores) -> _Shares:
    corners, negatives = scores.corners, scores.negatives
    fp = fp_above = ratio(corners.fp - negatives.above, corners.negatives)
    if corners.fp_above is not corners.fp:
        fp_above = ratio(corners.fp_above - negatives.above, corners.negatives)
    gain = ratio(corners.gain, corners.positives)
    in_range = corners.sum(gain), ratio(negatives.weight(), negatives.size.weight)
    return _Shares(gain, fp, fp_above, *in_range)


def _of_roc_auc(corners: Corners, shares: _Shares) -> list[_Moments]:
    """DeLong's placements: the share of the other class that each row is misordered with."""
    outranking = ratio((corners.fp + corners.fp_above) / 2, corners.negatives)
    step = corners.gain / corners.positives
    # A negative that is tied with a corner takes half of its step.
    reach = (shares.fp + shares.fp_above) / 2
    rise = 2 * corners.cumsum(step) * reach - step * (0.75 * shares.fp + 0.25 * shares.fp_above)
    return [
        _of_positives(corners, shares, outranking, 0.0 * shares.positives),
        (shares.negatives, corners.sum(step * reach), corners.sum(step * rise), corners.sum(step)),
    ]


def _of_average_precision(corners: Corners, shares: _Shares) -> list[_Moments]:
    """A row moves the precision of each corner that flags it."""
    precision, lift, drag = areas.precision_steps(corners)
    reached = drag * shares.fp
    rise = reached * (2 * corners.cumsum(drag) - drag)
    return [
        _of_positives(corners, shares, precision + corners.cumsum(lift), corners.sum(lift)),
        (shares.negatives, corners.sum(reached), corners.sum(rise), corners.sum(drag)),
    ]


def _of_positives(corners: Corners, shares: _Shares, influence: Floats, steps: Values) -> _Moments:
    first = shares.gain * influence
    return shares.positives, corners.sum(first), corners.sum(first * influence), steps
