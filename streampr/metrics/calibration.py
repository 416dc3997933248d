"""The metrics of scores as probabilities, and the sums of scores by bin."""

from collections.abc import Sequence

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics.class_means import ClassMean, Term, class_means, first_share, overall_mean
from streampr.metrics.confusion import as_score
from streampr.metrics.corners import Values, ratio
from streampr.metrics.sample import Sample, SortedScores, where

# A certain and wrong prediction would make the log loss infinite. scikit-learn uses this floor too.
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def is_probability(sample: Sample) -> Values:
    """Whether there are scores, and all are from 0 to 1."""
    low, high = sample.score_range()
    return (low >= 0) & (high <= 1)


def probability_means(sample: Sample, term: Term, errors: bool) -> list[ClassMean]:
    """The mean term of each class. NaN unless the scores are probabilities."""
    sound = is_probability(sample)
    return [
        each._replace(mean=where(sound, each.mean)) for each in class_means(sample, term, errors)
    ]


def score(scores: Floats, positive: bool) -> Floats:
    return scores


def squared_error(scores: Floats, positive: bool) -> Floats:
    return (positive - scores) ** 2


def log_loss(scores: Floats, positive: bool) -> Floats:
    return -np.log(np.maximum(scores if positive else 1 - scores, _LEAST_PROBABILITY))


@np.errstate(over="ignore")  # a class may have next to no weight
def normalized_entropy(log_losses: Sequence[ClassMean]) -> Values:
    """The log loss over that of always predicting the positive rate."""
    shares = first_share(log_losses), first_share(log_losses[::-1])
    entropy = -sum(share * np.log(where(share > 0, share)) for share in shares)
    return ratio(overall_mean(log_losses), entropy)


@np.errstate(over="ignore")
def calibration_ratio(scores: Sequence[ClassMean]) -> Values:
    """The positives that the scores predict, over those that there are."""
    return ratio(overall_mean(scores), first_share(scores))


def tenths(score_bits: int) -> Values:
    """The inner edges of ten equal bins of probabilities. A score of 0.7 opens the eighth."""
    return as_score(np.arange(1, 10) / 10, score_bits)


def calibration_error(sample: Sample, score_bits: int) -> Values:
    """The mean gap between score and outcome over ten bins, each counted by its weight."""
    positives, _, score_sums = sample.total(bin_sums, tenths(score_bits))
    gap = ratio(abs(positives - score_sums).sum(axis=-1), sample.weight)
    return where(is_probability(sample), gap)


def bin_sums(scores: SortedScores, inner_edges: Floats) -> Floats:
    """For each bin: the weight of positives, that of negatives, and the weighted sum of scores.

    A bin holds its lower edge. The first and the last reach to infinity.
    """
    first, second = (side.weigh_bins(inner_edges, side.run.scores.clip(0, 1)) for side in scores)
    return np.array([*(side.weigh_bins(inner_edges) for side in scores), first + second])


def finite_extremes(scores: SortedScores) -> list[float]:
    """The lowest and the highest finite score of each class in a range."""
    finite = (side.run.scores[np.isfinite(side.run.scores)] for side in scores)
    return [float(values[end]) for values in finite if len(values) for end in (0, -1)]
