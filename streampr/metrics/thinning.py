"""Keep the few rows of a curve that draw it to within a known distance."""

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics.confusion import Confusion, select
from streampr.scores.run import distinct_starts

ROWS_PER_STEP = 4


def thin(curve: Confusion[Floats], max_points: int) -> Confusion[Floats]:
    """At most `max_points` of the rows. Thinning pieces first changes nothing in the result.

    Recall + FPR only grows along the curve, from 0 to 2. That path is cut into equal steps, so
    neither rate moves far within one. Each step keeps its first and last row, and those of lowest
    and highest precision, so that no spike is lost.
    """
    if not len(curve.threshold):
        return curve
    steps = max_points // ROWS_PER_STEP
    if not steps:
        return select(curve, np.unique([0, len(curve.threshold) - 1]))
    path = np.nan_to_num(curve.recall) + np.nan_to_num(curve.fpr)
    starts = distinct_starts(np.minimum((path * (steps / 2)).astype(np.int64), steps - 1))
    lengths = np.diff(starts, append=len(path))
    kept = [starts, starts + lengths - 1]
    precision = curve.precision
    for extreme in (np.minimum, np.maximum):
        [reached] = (precision == extreme.reduceat(precision, starts).repeat(lengths)).nonzero()
        kept.append(reached[reached.searchsorted(starts)])
    return select(curve, np.unique(np.concatenate(kept)))
