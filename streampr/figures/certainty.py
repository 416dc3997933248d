"""What is certain about a figure when `max_scores` has pooled neighbouring scores in cells."""

import math
from collections.abc import Callable
from itertools import product

from streampr.common.arrays import Bools
from streampr.figures.figure import Figure
from streampr.figures.rounding import tenths
from streampr.figures.workings import Workings, shared
from streampr.metrics import bounds, stability
from streampr.metrics.bounds import Bounds
from streampr.metrics.corners import Corners
from streampr.metrics.sample import Sample

UNKNOWN = Bounds(math.nan, math.nan)


def bounds_of(figure: Figure, workings: Workings) -> Bounds:
    """Values that enclose the exact figure of one set of rows, or NaN if none are known."""
    assert figure.compute
    if figure.bounds is None:
        return UNKNOWN
    if figure.bounds == "exact":
        return Bounds(*[figure.compute(workings)] * 2)
    if figure.bounds != "monotone":
        found: Bounds = figure.bounds(workings)
        return found
    return bounds.enclosing([figure.compute(each) for each in _extremes(workings)], figure.limits)


def of_area(enclose: Callable[[Corners, Bools], Bounds]) -> Callable[[Workings], Bounds]:
    return lambda workings: bounds.of_area(workings.sample, enclose)


def of_calibration_error(workings: Workings) -> Bounds:
    return bounds.of_calibration_error(workings.sample, tenths(workings.score_bits))


def of_psi(workings: Workings) -> Bounds:
    (cuts, baseline), (lowest, *_, highest) = workings.baseline_bins(), _extremes(workings)
    above = lowest.shares_above(cuts), highest.shares_above(cuts)
    found = stability.psi_bounds(above, cuts, baseline, workings.predictions)
    return bounds.enclosing([found.low, found.high], (0.0, math.inf))


def of_best(rate: str) -> Callable[[Workings], Bounds]:
    """Every threshold of a grid is one of the exact scores too, so their best is no worse."""

    def enclose(workings: Workings) -> Bounds:
        assert workings.settings.goal
        if workings.settings.goal.maximize != rate:
            return UNKNOWN
        return bounds.enclosing([getattr(workings.best(), rate), 1.0], (-1.0, 1.0))

    return enclose


@shared
def _extremes(workings: Workings) -> list[Workings]:
    """The rows with each class at the bottom or the top of its cells, from all low to all high."""
    return [
        Workings(
            Sample(bounds.at_cell_ends(workings.sample.rows, tops)),
            workings.settings,
            workings.score_bits,
            workings.unlabelled and bounds.at_cell_ends(workings.unlabelled, tops),
            workings.reference,
        )
        for tops in product((False, True), repeat=2)
    ]
