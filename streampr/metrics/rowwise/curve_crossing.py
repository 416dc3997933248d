"""The point at which two ROC curves cross by more than sampling noise."""

import numpy as np

from streampr.common.arrays import Bools, Floats, Ints
from streampr.metrics.corners import ratio
from streampr.scores.run import spans

_LOW_RATES = (1e-5, 3e-5, 1e-4, 3e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.035)
# The false positive rates at which curves are compared. The outer two only give slopes.
KNOTS = np.array((0.0, *_LOW_RATES, *np.arange(1, 20) / 20, 0.98, 0.99, 1.0))
CLEAR_LEAD = 2.0  # in standard errors
# With fewer negatives than this on either side, a rate is too uncertain to compare curves at.
_FEWEST_NEGATIVES = 5


def recall_at_knots(gain: Floats, start: Floats, end: Floats, group: Ints, groups: int) -> Floats:
    """What some corners add to the recall of each group at each knot.

    A corner adds `gain` along a straight line, as the false positive rate goes from start to end.
    """
    knots = len(KNOTS)
    passed = KNOTS[:-1].searchsorted(end)
    steps = np.bincount(group * knots + passed, gain, groups * knots).reshape(groups, knots)
    recall: Floats = steps.cumsum(axis=1, dtype=np.float64)
    [sloped] = (KNOTS[passed - 1] > start).nonzero()
    stop = passed[sloped]
    first = np.minimum(KNOTS.searchsorted(start[sloped], "right"), stop)
    knot, corner = spans(first, stop), sloped.repeat(stop - first)
    along = (KNOTS[knot] - start[corner]) / (end[corner] - start[corner])
    np.add.at(recall, (group[corner], knot), gain[corner] * along)
    return recall


def crossing(first: Floats, second: Floats, sizes: Floats) -> tuple[Floats, Bools]:
    """For each group, the rate at which a clear lead changes hands, and whether `first` had it.

    The rate is NaN unless each curve is clearly the higher one at some knot. The noise is that of
    unrelated models, so for related ones this errs on the side of no crossing. `sizes` are the
    effective rows of each cell.
    """
    negatives, positives = sizes.T[:, :, None]
    variance = sum(_variance(recall, positives, negatives) for recall in (first, second))
    lead = ratio(first - second, np.sqrt(variance))
    lead[np.minimum(KNOTS, 1 - KNOTS) * negatives < _FEWEST_NEGATIVES] = 0.0
    groups = np.arange(len(lead))
    side = np.sign(lead[groups, (abs(lead) > CLEAR_LEAD).argmax(axis=1)])[:, None]
    overtaken, gap = side * lead < -CLEAR_LEAD, side * (first - second)
    cross = overtaken.any(axis=1) & (side * lead > CLEAR_LEAD).any(axis=1)
    knots = np.arange(len(KNOTS))
    last = (knots * ((gap > 0) & (knots < overtaken.argmax(axis=1)[:, None]))).max(axis=1)
    along = ratio(gap[groups, last], gap[groups, last] - gap[groups, last + 1])
    return np.where(cross, KNOTS[last] + along * np.diff(KNOTS)[last], np.nan), side[:, 0] > 0


def _variance(recall: Floats, positives: Floats, negatives: Floats) -> Floats:
    """Of recall at a fixed rate: from the positives, and from where that rate puts the cut."""
    tempered = (recall * positives + 1) / (positives + 2)  # so that 0 and 1 are not certain
    slope = np.gradient(recall, KNOTS, axis=1)
    of_cut = ratio(slope**2 * KNOTS * (1 - KNOTS), negatives)
    variance: Floats = ratio(tempered * (1 - tempered), positives) + of_cut
    return variance
