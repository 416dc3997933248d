"""Certain bounds on figures, for when `max_scores` has pooled neighbouring scores in cells."""

import math
from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from streampr.figures.context import FigureContext, memoized
from streampr.figures.figure import Figure
from streampr.figures.rounding import tenths
from streampr.figures.settings import CONFIDENCE_LEVEL
from streampr.metrics import bounds, stability
from streampr.metrics.bounds import Bounds
from streampr.metrics.corners import Values
from streampr.metrics.sample import where

if TYPE_CHECKING:
    from streampr.figures.request import Request


def bounds_of(figure: Figure, context: FigureContext) -> Bounds:
    """Values that enclose the exact figure, or NaN where none are known."""
    assert figure.compute
    value = figure.compute(context) * 1.0
    if figure.bounds == "exact" or not np.any(context.approximate):
        return Bounds(value, value)
    if figure.bounds == "monotone":
        values = [figure.compute(each) for each in _extremes(context)]
    else:
        values = figure.bounds(context) if figure.bounds else [value * math.nan]
    ends = bounds.enclosing(values, figure.limits)
    return Bounds(*(where(context.approximate, end, value) for end in ends))


def bound_columns(request: "Request", context: FigureContext) -> dict[str, Values]:
    """NAME_at_least and NAME_at_most, for the areas and for what is checked."""
    columns: dict[str, Values] = {}
    for figure in request.bounded:
        ends = bounds_of(figure, context)
        columns |= {f"{figure.name}_at_least": ends.low, f"{figure.name}_at_most": ends.high}
    if any(check.column in ("roc_auc_low", "roc_auc_high") for check in request.conditions):
        auc = Bounds(columns["roc_auc_at_least"], columns["roc_auc_at_most"])
        error = context.summary()["roc_auc_standard_error"]
        ends = bounds.of_roc_auc_interval(context.sample, auc, error, CONFIDENCE_LEVEL)
        columns |= {"roc_auc_low_at_least": ends.low, "roc_auc_high_at_most": ends.high}
    return columns


def of_calibration_error(context: FigureContext) -> list[Values]:
    return bounds.of_calibration_error(context.sample, tenths(context.score_bits))


def of_psi(context: FigureContext) -> list[Values]:
    (cuts, baseline), (lowest, *_, highest) = context.baseline_bins(), _extremes(context)
    above = lowest.shares_above(cuts), highest.shares_above(cuts)
    return stability.psi_extremes(above, cuts, baseline, context.predictions)


def of_best(rate: str) -> Callable[[FigureContext], list[Values]]:
    """Every threshold of a grid is one of the exact scores too, so their best is no worse."""

    def extremes(context: FigureContext) -> list[Values]:
        assert context.settings.goal
        highest = 1.0 if context.settings.goal.maximize == rate else math.nan
        return [getattr(context.best(), rate), context.filled(highest)]

    return extremes


@memoized
def _extremes(context: FigureContext) -> list[FigureContext]:
    """The rows with each class at the bottom or the top of its cells, from all low to all high."""
    return [context.at_tops(tops) for tops in product((False, True), repeat=2)]
