"""Whether a metric has fallen: a one-sided test on the logit scale, over pooled periods."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

# The latest period alone shows a sharp fall at once, and nine together show a slight one.
SPANS = (1, 3, 9)
# With fewer rows of either class, a standard error is too rough to go by.
FEWEST = 20
POWER = 0.9


class Estimate(NamedTuple):
    """A metric and its variance. A fixed limit is one with infinitely many rows."""

    value: float
    variance: float = 0.0
    positives: float = math.inf
    negatives: float = math.inf
    labelled_share: float = 1.0

    @property
    def sufficient(self) -> bool:
        return min(self.positives, self.negatives) >= FEWEST


def pool(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of separate periods' estimates, each weighted by its positives."""
    defined = [each for each in estimates if math.isfinite(each.value + each.variance)]
    if not defined:
        return Estimate(math.nan, math.nan, 0, 0)
    positives = sum(each.positives for each in defined)
    return Estimate(
        sum(each.value * each.positives for each in defined) / positives,
        sum(each.variance * each.positives**2 for each in defined) / positives**2,
        positives,
        sum(each.negatives for each in defined),
    )


def fall(observed: Estimate, reference: Estimate) -> float:
    """By how many standard errors, of both together, `observed` lies below `reference`."""
    return (_logit(reference)[0] - _logit(observed)[0]) / _error(observed, reference)


def critical_fall(chance: float) -> float:
    """The `fall` that noise alone exceeds with this chance."""
    return -NormalDist().inv_cdf(chance)


def smallest_fall(typical: Estimate, reference: Estimate, critical: float) -> float:
    """The drop below `reference` that evidence as large as `typical` shows 9 times in 10."""
    reach = (critical + NormalDist().inv_cdf(POWER)) * _error(typical, reference)
    return reference.value - 1 / (1 + math.exp(min(reach - _logit(reference)[0], 700)))


def _error(observed: Estimate, reference: Estimate) -> float:
    own, theirs = _logit(observed)[1], _logit(reference)[1]
    if math.isfinite(reference.positives):
        # A sample that is low by chance tends to understate its spread on this scale, so the
        # spread is taken as no less than the reference's would be at the same size.
        own = max(own, theirs * reference.positives / observed.positives)
    return math.sqrt(own + theirs)


def _logit(estimate: Estimate) -> tuple[float, float]:
    """The value and the variance. A perfect sample is trusted only to within one row."""
    one_row = 1 / min(estimate.positives, estimate.negatives)
    value = min(max(estimate.value, 1e-9), 1 - max(one_row, 1e-9))
    variance = max(estimate.variance, (value * one_row) ** 2)
    return math.log(value / (1 - value)), variance / (value * (1 - value)) ** 2
