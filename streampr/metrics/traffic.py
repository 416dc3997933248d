"""Traffic: all predictions, with or without a label, as the figures that need none weigh them."""

from collections.abc import Sequence

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics.class_means import ClassMean, Term, class_means
from streampr.metrics.corners import Values, ratio
from streampr.metrics.sample import Sample, SortedScores, where


class Traffic:
    """The labelled sample and any other, whose rows are held as negatives.

    Its "classes" are the two of each sample in turn. At a `prevalence` the labelled ones share
    their weight at that rate, and rows without a label keep theirs.
    """

    def __init__(self, samples: Sequence[Sample], prevalence: float | None) -> None:
        self.samples, self._prevalence = samples, prevalence
        self.sizes = [size for each in samples for size in (each.positives, each.negatives)]
        self.rows: Values = sum(size.rows for size in self.sizes)

    def shares(self, weights: Sequence[Values] = ()) -> list[Values]:
        """The share of all weight that each class has, or would have with other `weights`."""
        weights = weights or [size.weight for size in self.sizes]
        positives, negatives, *others = weights
        if self._prevalence is not None:
            both, labelled = (positives > 0) & (negatives > 0), positives + negatives
            positives = where(both, labelled * self._prevalence, positives)
            negatives = where(both, labelled * (1 - self._prevalence), negatives)
        return [ratio(weight, sum(weights)) for weight in (positives, negatives, *others)]

    def class_means(self, term: Term, errors: bool) -> list[ClassMean]:
        """The mean term of each class. `errors` adds their spread."""
        return [mean for each in self.samples for mean in class_means(each, term, errors)]

    @np.errstate(invalid="ignore")  # scores may be infinite
    def mean(self, means: Sequence[ClassMean]) -> Values:
        """The mean term of all rows."""
        shares = self.shares([each.weight for each in means])
        return sum(share * each.mean for share, each in zip(shares, means, strict=True))

    def shares_above(self, cuts: Floats) -> Values:
        """The share of all rows at or above each cut. The first axis of `cuts` runs over them."""
        above = [side for each in self.samples for side in each.total(_weights_above, cuts)]
        classes = zip(above, self.sizes, self.shares(), strict=True)
        return sum(np.nan_to_num(ratio(x, size.weight)) * share for x, size, share in classes)


def _weights_above(scores: SortedScores, cuts: Floats) -> Floats:
    return np.array([[side.split(cut)[0] for cut in cuts] for side in scores])
