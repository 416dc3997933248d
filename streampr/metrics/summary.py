"""The figures that every result shows, from one pass over the corners."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streampr.metrics import areas, intervals
from streampr.metrics.corners import (
    Corners,
    Values,
    corners_of,
    corners_of_groups,
    ratio,
    sum_groups,
)
from streampr.metrics.intervals import Sizes
from streampr.scores.groups import GroupBlock, GroupedRun
from streampr.scores.ranges import ScoreRange


class Sums(NamedTuple):
    """One range's part of each figure."""

    roc_auc: Values
    average_precision: Values
    break_even: Values
    roc_auc_moments: list[Values]
    average_precision_moments: list[Values]


def area_sums(scores: ScoreRange) -> tuple[float, float]:
    corners = corners_of(scores)
    return areas.roc_auc_sum(corners), areas.average_precision_sum(corners)


def range_sums(scores: ScoreRange, prevalence: float | None = None) -> Sums:
    corners = corners_of(scores)
    return _sums(corners if prevalence is None else corners.at_prevalence(prevalence))


def figures(
    sums: Sequence[Sums], positives: Values, sizes: Sizes, level: float
) -> dict[str, Values]:
    """Both areas with their intervals, and the break-even point, from the sums of each range."""
    auc_sums, ap_sums, break_even_sums, auc_moments, ap_moments = zip(*sums, strict=True)
    result = {}
    for name, parts, moments, interval_of in (
        ("roc_auc", auc_sums, auc_moments, intervals.roc_auc_interval),
        ("average_precision", ap_sums, ap_moments, intervals.average_precision_interval),
    ):
        value = areas.mean_over_positives(sum(parts), positives)
        interval = interval_of(value, moments, sizes, level)
        result[name] = value
        result[f"{name}_low"], result[f"{name}_high"] = interval.low, interval.high
        result[f"{name}_standard_error"] = interval.standard_error
    result["break_even"] = areas.mean_over_positives(sum(break_even_sums), positives)
    return result


def block_figures(block: GroupBlock, level: float) -> dict[str, Values]:
    """The sizes and figures of many small groups at once, an array element for each."""
    positives, negatives = block.positives.with_weight(), block.negatives.with_weight()
    corners = corners_of_groups(positives.run, positives.bounds, negatives.run, negatives.bounds)
    (positive_weight, positive_size), (negative_weight, negative_size) = map(
        _weight_and_size, (positives, negatives)
    )
    sizes = Sizes(positive_size, negative_size)
    return {
        "positives": block.positives.rows(),
        "negatives": block.negatives.rows(),
        "positive_weight": positive_weight,
        "negative_weight": negative_weight,
        **figures([_sums(corners)], positive_weight, sizes, level),
    }


def _sums(corners: Corners) -> Sums:
    return Sums(
        areas.roc_auc_sum(corners),
        areas.average_precision_sum(corners),
        areas.break_even_sum(corners),
        intervals.roc_auc_moments(corners),
        intervals.average_precision_moments(corners),
    )


def _weight_and_size(groups: GroupedRun) -> tuple[Values, Values]:
    """The weight of each group, and its effective number of rows."""
    mass, weights = groups.run.mass(), groups.run.weights
    if mass is None or weights is None:
        rows = groups.rows().astype(np.float64)
        return rows, rows
    weight = sum_groups(mass, groups.bounds)
    whole = weight.repeat(np.diff(groups.bounds))
    squares = sum_groups((mass / whole) * (weights / whole), groups.bounds)
    return weight, np.nan_to_num(ratio(1.0, squares))
