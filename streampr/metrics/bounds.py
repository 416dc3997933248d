"""What the areas could be at best and at worst, when the order within some ties is unknown."""

from dataclasses import dataclass, replace

import numpy as np

from streampr.common.arrays import Bools
from streampr.metrics import areas
from streampr.metrics.corners import Corners

# The exact value is itself computed in floats, so certain bounds leave room for its rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class Bounds:
    """Values that certainly enclose the exact one."""

    low: float
    high: float


def roc_auc_bounds(corners: Corners, unordered: Bools) -> Bounds:
    worst = replace(corners, fp_above=np.where(unordered, corners.fp, corners.fp_above))
    best = _positives_first(corners, unordered)
    return _bounds(areas.roc_auc_sum(worst), areas.roc_auc_sum(best), corners)


def average_precision_bounds(corners: Corners, unordered: Bools) -> Bounds:
    """At best a cell's positives tie above its negatives. At worst they trickle in below them."""
    flagged_before = corners.tp - corners.gain + corners.fp
    growth = corners.gain / np.where(corners.fp > 0, flagged_before, np.inf)
    trickled = corners.gain - corners.fp * np.log1p(growth)  # the integral of precision over them
    tied = corners.gain * (corners.tp / (corners.tp + corners.fp))
    best = areas.average_precision_sum(_positives_first(corners, unordered))
    return _bounds(corners.sum(np.where(unordered, trickled, tied)), best, corners)


def _positives_first(corners: Corners, unordered: Bools) -> Corners:
    return replace(corners, fp=np.where(unordered, corners.fp_above, corners.fp))


def _bounds(worst: float, best: float, corners: Corners) -> Bounds:
    room = _ROUNDING * corners.positives
    return Bounds(
        *(areas.mean_over_positives(end, corners.positives) for end in (worst - room, best + room))
    )
