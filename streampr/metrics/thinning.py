"""The few rows of a curve that draw it to within a known distance.

Recall + FPR only grows along the curve, from 0 to 2. That path is cut into equal steps, so neither
rate moves far within one. Each step keeps its first and last row, and those of lowest and highest
precision, so that no spike is lost.
"""

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.metrics.confusion import Confusion, curve_through, full_curve, select
from streampr.scores.ranges import ScoreRange
from streampr.scores.run import distinct_starts, spans

ROWS_PER_STEP = 4


def thin(curve: Confusion[Floats], max_points: int) -> Confusion[Floats]:
    """At most `max_points` of the rows. Thinning pieces first changes nothing in the result."""
    if max_points < ROWS_PER_STEP:
        return select(curve, [0, -1])
    starts = distinct_starts(_steps(curve, max_points))
    lengths = np.diff(starts, append=len(curve.threshold))
    kept = [starts, starts + lengths - 1]
    precision = curve.precision
    for extreme in (np.minimum, np.maximum):
        [reached] = (precision == extreme.reduceat(precision, starts).repeat(lengths)).nonzero()
        kept.append(reached[reached.searchsorted(starts)])
    return select(curve, np.unique(np.concatenate(kept)))


def range_curve(scores: ScoreRange, max_points: int | None) -> tuple[Confusion[Floats], bool]:
    """A range's rows, thinned if they alone are too many, and whether they were."""
    positives, negatives = scores.positives.run.scores, scores.negatives.run.scores
    if max_points is None:
        return full_curve(scores), False
    if len(negatives) > 4 * len(positives) and len(distinct_starts(negatives)) > max_points:
        return thin(_candidates(scores, max_points), max_points), True
    curve = full_curve(scores)
    return (thin(curve, max_points), True) if len(curve.threshold) > max_points else (curve, False)


def _candidates(scores: ScoreRange, max_points: int) -> Confusion[Floats]:
    """The rows that `thin` might keep, which are few where positives are rare.

    Between two positives precision only falls. Of the negatives there, all but the last matter
    only if a step ends among them.
    """
    positives, negatives = scores.positives.run.scores, scores.negatives.run.scores
    just_above = negatives.searchsorted(positives, "right").clip(max=len(negatives) - 1)
    turns = curve_through(scores, positives, negatives[np.concatenate(([0], just_above, [-1]))])
    [crossings] = np.diff(_steps(turns, max_points)).nonzero()
    upper, lower = (negatives.searchsorted(turns.threshold[crossings + end]) for end in (0, 1))
    between = negatives[spans(lower[::-1], upper[::-1])]
    return curve_through(scores, turns.threshold[::-1], between)


def _steps(curve: Confusion[Floats], max_points: int) -> Ints:
    steps = max(1, max_points // ROWS_PER_STEP)
    path = np.nan_to_num(curve.recall) + np.nan_to_num(curve.fpr)
    return (path * (steps / 2)).astype(np.int64).clip(max=steps - 1)
