"""The figures that every result shows, from one pass over the corners."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics import areas, influence, intervals
from streampr.metrics.corners import (
    Corners,
    Values,
    corners_of,
    corners_of_groups,
    ratio,
    sum_groups,
)
from streampr.metrics.influence import ClassMoments, Shares
from streampr.metrics.intervals import Interval, Sizes
from streampr.scores.groups import GroupBlock, GroupedRun
from streampr.scores.ranges import ClassRange, ScoreRange, Total
from streampr.scores.run import Run


class Sums(NamedTuple):
    """One range's part of each figure."""

    roc_auc: Values
    average_precision: Values
    break_even: Values
    cautious_precision: Values
    roc_auc_moments: list[ClassMoments]
    average_precision_moments: list[ClassMoments]


def area_sums(scores: ScoreRange) -> tuple[float, float]:
    corners = corners_of(scores)
    return areas.roc_auc_sum(corners), areas.average_precision_sum(corners)


def range_sums(scores: ScoreRange, prevalence: float | None = None) -> Sums:
    corners, negatives = corners_of(scores), scores.negatives
    shares = [_shares(corners, negatives)]
    if scores.weighted:
        squares = ScoreRange(_squared_part(scores.positives), _squared_part(negatives))
        shares.append(_shares(corners_of(squares), squares.negatives))
    if prevalence is not None:
        corners = corners.at_prevalence(prevalence)
    return _sums(corners, shares, negatives.total.effective_rows)


def figures(
    sums: Sequence[Sums], positives: Values, sizes: Sizes, level: float, *, fixed_rate: bool = False
) -> dict[str, Values]:
    """Both areas with their intervals, and the break-even point, from the sums of each range."""
    *parts, auc_moments, ap_moments = zip(*sums, strict=True)
    auc, ap, break_even, cautious_ap = (
        areas.mean_over_positives(sum(part), positives) for part in parts
    )
    auc_interval = intervals.roc_auc_interval(auc, auc_moments, sizes, level)
    ap_interval = intervals.average_precision_interval(
        ap, cautious_ap, ap_moments, sizes, level, fixed_rate=fixed_rate
    )
    return {
        **_named("roc_auc", auc, auc_interval),
        **_named("average_precision", ap, ap_interval),
        "break_even": break_even,
    }


def block_figures(
    block: GroupBlock, level: float, prevalence: float | None = None
) -> dict[str, Values]:
    """The sizes and figures of many small groups at once, an array element for each."""
    positives, negatives = block.positives.with_weight(), block.negatives.with_weight()
    corners = corners_of_groups(positives.run, positives.bounds, negatives.run, negatives.bounds)
    positive_weight, negative_weight = _weight(positives), _weight(negatives)
    shares, sizes = [Shares.of(corners)], Sizes(positive_weight, negative_weight)
    if positives.run.weighted or negatives.run.weighted:
        first, second = (
            GroupedRun(_squared(side.run, _weight(side).repeat(np.diff(side.bounds))), side.bounds)
            for side in (positives, negatives)
        )
        squares = corners_of_groups(first.run, first.bounds, second.run, second.bounds)
        shares.append(Shares.of(squares))
        sizes = Sizes(*(np.nan_to_num(ratio(1.0, _weight(side))) for side in (first, second)))
    if prevalence is not None:
        corners = corners.at_prevalence(prevalence)
    assert corners.bounds is not None
    sums = _sums(corners, shares, sizes.negatives.repeat(np.diff(corners.bounds)))
    return {
        "positives": block.positives.rows(),
        "negatives": block.negatives.rows(),
        "positive_weight": positive_weight,
        "negative_weight": negative_weight,
        **figures([sums], positive_weight, sizes, level, fixed_rate=prevalence is not None),
    }


def _sums(corners: Corners, shares: Sequence[Shares], negative_rows: Values) -> Sums:
    return Sums(
        areas.roc_auc_sum(corners),
        areas.average_precision_sum(corners),
        areas.break_even_sum(corners),
        intervals.cautious_precision_sum(corners, negative_rows),
        [influence.roc_auc_moments(corners, kind) for kind in shares],
        [influence.average_precision_moments(corners, kind) for kind in shares],
    )


def _named(name: str, value: Values, interval: Interval) -> dict[str, Values]:
    return {
        name: value,
        f"{name}_low": interval.low,
        f"{name}_high": interval.high,
        f"{name}_standard_error": interval.standard_error,
    }


def _shares(corners: Corners, negatives: ClassRange) -> Shares:
    share = ratio(negatives.run.weight(), negatives.total.weight)
    return Shares.of(corners, negatives.above, share)


def _squared_part(part: ClassRange) -> ClassRange:
    """The rows of a range by their squared weights, which add up to 1 over the whole class."""
    return ClassRange(
        _squared(part.run, part.total.norm or 1.0), 0.0, Total(part.total.rows, 1.0, 1.0)
    )


def _squared(run: Run, unit: Values) -> Run:
    """Measuring in a unit of their own size keeps the squares of weights from overflowing."""
    weights = np.ones(len(run)) if run.weights is None else run.weights
    return Run(run.scores, run.counts, (weights / unit) ** 2)


def _weight(groups: GroupedRun) -> Floats:
    mass = groups.run.mass()
    return groups.rows().astype(np.float64) if mass is None else sum_groups(mass, groups.bounds)
