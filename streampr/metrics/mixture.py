"""A mixture of classes: what losses, mean scores and shares of scores are averaged over."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics.corners import Values, ratio
from streampr.metrics.sample import ClassSize, Sample, SortedScores, where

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
    bias: Values
    square: Values


class Mixture:
    """The labelled sample and any other, whose rows have no label and are held as negatives.

    Its classes are the two of each sample in turn. At a `prevalence` the labelled ones, if both
    have weight, share it at that rate. Rows without a label keep theirs.
    """

    def __init__(self, samples: Sequence[Sample], prevalence: float | None) -> None:
        self.samples, self._prevalence = samples, prevalence
        self.sizes = [size for each in samples for size in (each.positives, each.negatives)]
        self.rows: Values = sum(size.rows for size in self.sizes)
        self.weight: Values = sum(size.weight for size in self.sizes)

    def shares(self, classes: Sequence[ClassMean | ClassSize] = ()) -> list[Values]:
        """The share of all weight that each class has, or would have at those of `classes`."""
        positives, negatives, *others = weights = [each.weight for each in classes or self.sizes]
        if self._prevalence is not None:
            both, labelled = (positives > 0) & (negatives > 0), positives + negatives
            positives = where(both, labelled * self._prevalence, positives)
            negatives = where(both, labelled * (1 - self._prevalence), negatives)
        return [ratio(weight, sum(weights)) for weight in (positives, negatives, *others)]

    def totals(self, function: Callable[..., Floats], *arguments: Any) -> list[Floats]:
        """Each class's part of a fold of weighted sums, whose last axis runs over any groups."""
        sums = [part for each in self.samples for part in each.total(function, *arguments)]
        if self._prevalence is None:
            return sums
        classes = zip(sums, self.sizes, self.shares(), strict=True)
        return [
            np.nan_to_num(ratio(x, size.weight) * share) * self.weight for x, size, share in classes
        ]

    @np.errstate(invalid="ignore", over="ignore")  # scores may be infinite
    def class_means(self, term: Term, errors: bool) -> list[ClassMean]:
        """The mean term of each class. `errors` adds their spread."""
        sums = [part for each in self.samples for part in each.total(_term_sums, term, errors)]
        means = []
        for size, (total, first, second) in zip(self.sizes, sums, strict=True):
            mean = where(size.weight > 0, ratio(total, size.weight), 0.0)
            square = np.maximum(second - mean * (2 * first - mean), 0.0)
            means.append(ClassMean(size.weight, mean, size.effective_rows, first - mean, square))
        return means

    @np.errstate(invalid="ignore")
    def mean(self, means: Sequence[ClassMean]) -> Values:
        """The mean term of all rows."""
        return sum(share * x.mean for share, x in zip(self.shares(means), means, strict=True))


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
