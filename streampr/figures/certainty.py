"""What is certain about a figure when `max_scores` has pooled neighbouring scores in cells."""

import math
from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from streampr.figures.figure import Figure
from streampr.figures.rounding import tenths
from streampr.figures.workings import LEVEL, Workings, shared
from streampr.metrics import bounds, stability
from streampr.metrics.bounds import Bounds
from streampr.metrics.corners import Values
from streampr.metrics.sample import where

if TYPE_CHECKING:
    from streampr.figures.request import Request


def bounds_of(figure: Figure, workings: Workings) -> Bounds:
    """Values that enclose the exact figure, or NaN where none are known."""
    assert figure.compute
    value = figure.compute(workings) * 1.0
    if figure.bounds == "exact" or not np.any(workings.approximate):
        return Bounds(value, value)
    if figure.bounds == "monotone":
        values = [figure.compute(each) for each in _extremes(workings)]
    else:
        values = figure.bounds(workings) if figure.bounds else [value * math.nan]
    ends = bounds.enclosing(values, figure.limits)
    return Bounds(*(where(workings.approximate, end, value) for end in ends))


def bound_columns(request: "Request", workings: Workings) -> dict[str, Values]:
    """NAME_at_least and NAME_at_most, for the areas and for what is checked."""
    columns: dict[str, Values] = {}
    for figure in request.bounded:
        ends = bounds_of(figure, workings)
        columns |= {f"{figure.name}_at_least": ends.low, f"{figure.name}_at_most": ends.high}
    if any(check.column in ("roc_auc_low", "roc_auc_high") for check in request.conditions):
        auc = Bounds(columns["roc_auc_at_least"], columns["roc_auc_at_most"])
        error = workings.summary()["roc_auc_standard_error"]
        ends = bounds.of_roc_auc_interval(workings.sample, auc, error, LEVEL)
        columns |= {"roc_auc_low_at_least": ends.low, "roc_auc_high_at_most": ends.high}
    return columns


def of_calibration_error(workings: Workings) -> list[Values]:
    return bounds.of_calibration_error(workings.sample, tenths(workings.score_bits))


def of_psi(workings: Workings) -> list[Values]:
    (cuts, baseline), (lowest, *_, highest) = workings.baseline_bins(), _extremes(workings)
    above = lowest.shares_above(cuts), highest.shares_above(cuts)
    return stability.psi_extremes(above, cuts, baseline, workings.predictions)


def of_best(rate: str) -> Callable[[Workings], list[Values]]:
    """Every threshold of a grid is one of the exact scores too, so their best is no worse."""

    def extremes(workings: Workings) -> list[Values]:
        assert workings.settings.goal
        highest = 1.0 if workings.settings.goal.maximize == rate else math.nan
        return [getattr(workings.best(), rate), workings.filled(highest)]

    return extremes


@shared
def _extremes(workings: Workings) -> list[Workings]:
    """The rows with each class at the bottom or the top of its cells, from all low to all high."""
    return [workings.at_tops(tops) for tops in product((False, True), repeat=2)]
