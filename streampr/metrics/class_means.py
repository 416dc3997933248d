"""The mean of some term over each class, of which losses, rates and mean scores are formulas."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics.corners import Values, ratio
from streampr.metrics.sample import Sample, SortedScores, where

# Gives a term for each of some scores, and is told whether they are the positives'.
Term = Callable[[Floats, bool], Floats]


class ClassMean(NamedTuple):
    """The weight of a class and its mean term, which is 0 for an empty class.

    `bias` and `square` are the mean distance of the terms from `mean`, and the mean square of that
    distance, with each row counted by its squared weight.
    """

    weight: Values
    mean: Values
    effective_rows: Values
    bias: Values = 0.0
    square: Values = 0.0


MeansFormula = Callable[[Sequence[ClassMean]], Values]


@np.errstate(invalid="ignore", over="ignore")  # scores may be infinite
def class_means(sample: Sample, term: Term, errors: bool) -> list[ClassMean]:
    """The mean term of the positives, and that of the negatives. `errors` adds their spread."""
    means = []
    sizes = sample.positives, sample.negatives
    for size, (total, first, second) in zip(
        sizes, sample.total(_term_sums, term, errors), strict=True
    ):
        mean = where(size.weight > 0, ratio(total, size.weight), 0.0)
        square = np.maximum(second - mean * (2 * first - mean), 0.0)
        means.append(ClassMean(size.weight, mean, size.effective_rows, first - mean, square))
    return means


def overall_mean(means: Sequence[ClassMean]) -> Values:
    """The mean term of all rows."""
    whole = sum(each.weight for each in means)
    with np.errstate(invalid="ignore"):
        return sum(ratio(each.weight, whole) * each.mean for each in means)


def first_share(means: Sequence[ClassMean]) -> Values:
    """The first class's share of all weight."""
    return ratio(means[0].weight, sum(each.weight for each in means))


@np.errstate(invalid="ignore", over="ignore")
def _term_sums(scores: SortedScores, term: Term, errors: bool) -> Floats:
    sums = []
    for positive, side in zip((True, False), scores, strict=True):
        terms = term(side.run.scores, positive)
        total = side.weigh(terms)
        if not errors:
            sums.append([total, total * np.nan, total * np.nan])
        elif scores.weighted:
            squared = side.squared()
            sums.append([total, squared.weigh(terms), squared.weigh(terms * terms)])
        else:
            rows = np.maximum(side.size.weight, 1)
            sums.append([total, total / rows, side.weigh(terms * terms) / rows])
    return np.array(sums)
