"""The influence of single rows on each area: the sums behind its standard error.

A row's influence is a term of its own, plus a step for each corner at or below its score. A range
sums what it can see, and `spread` adds the steps of the ranges below.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics.corners import Corners, Values, ratio


@dataclass(frozen=True, slots=True)
class Shares:
    """The places of one range's rows among its corners, as shares of their whole class."""

    gain: Floats
    fp: Floats
    fp_above: Floats
    negatives: Values  # all those of the range

    @classmethod
    def of(cls, corners: Corners, higher: float = 0.0, negatives: float = 1.0) -> "Shares":
        """`higher` is the weight of the negatives above the range."""
        fp = fp_above = ratio(corners.fp - higher, corners.negatives)
        if corners.fp_above is not corners.fp:
            fp_above = ratio(corners.fp_above - higher, corners.negatives)
        return cls(ratio(corners.gain, corners.positives), fp, fp_above, negatives)


class Moments(NamedTuple):
    """One class in one range: its share, and its part of the mean influence and mean square."""

    share: Values
    first: Values
    second: Values
    steps: Values  # what the range adds to the influence of every row above it


class ClassMoments(NamedTuple):
    """The moments of both classes in one range."""

    positives: Moments
    negatives: Moments


def roc_auc_moments(corners: Corners, shares: Shares) -> ClassMoments:
    """DeLong's placements: the share of the other class that each row is misordered with."""
    outranking = ratio((corners.fp + corners.fp_above) / 2, corners.negatives)
    step = corners.gain / corners.positives
    # A negative that is tied with a corner takes half of its step.
    reach = (shares.fp + shares.fp_above) / 2
    rise = 2 * corners.cumsum(step) * reach - step * (0.75 * shares.fp + 0.25 * shares.fp_above)
    return ClassMoments(
        _positive_moments(corners, shares, outranking, 0.0),
        Moments(shares.negatives, *map(corners.sum, (step * reach, step * rise, step))),
    )


def precision_steps(corners: Corners) -> tuple[Floats, Floats, Floats]:
    """Each corner's precision, and how a positive lifts and a negative drags AP by reaching it."""
    flagged = corners.tp + corners.fp
    precision = corners.tp / flagged
    lift = corners.gain / flagged * (1 - precision)
    drag = corners.gain / corners.positives * precision * (corners.negatives / flagged)
    return precision, lift, drag


def average_precision_moments(corners: Corners, shares: Shares) -> ClassMoments:
    """A row moves the precision of each corner that flags it."""
    precision, lift, drag = precision_steps(corners)
    reached = drag * shares.fp
    rise = reached * (2 * corners.cumsum(drag) - drag)
    return ClassMoments(
        _positive_moments(corners, shares, precision + corners.cumsum(lift), corners.sum(lift)),
        Moments(shares.negatives, *map(corners.sum, (reached, rise, drag))),
    )


def mean(highest_first: Sequence[Moments]) -> Values:
    """The mean influence of a class."""
    return sum(m.first + below * m.share for m, below in _with_steps_below(highest_first))


def spread(highest_first: Sequence[Moments], centre: Values) -> Values:
    """The mean squared distance of a class's influence from `centre`."""
    total = sum(
        m.second + (below - centre) * (2 * m.first + (below - centre) * m.share)
        for m, below in _with_steps_below(highest_first)
    )
    return np.maximum(total, 0.0)


def _positive_moments(
    corners: Corners, shares: Shares, influence: Floats, steps: Values
) -> Moments:
    first = shares.gain * influence
    second = first * influence
    return Moments(corners.sum(shares.gain), corners.sum(first), corners.sum(second), steps)


def _with_steps_below(highest_first: Sequence[Moments]) -> list[tuple[Moments, Values]]:
    lowest_first = highest_first[::-1]
    below = accumulate((moments.steps for moments in lowest_first), initial=0.0)
    return list(zip(lowest_first, below, strict=False))
