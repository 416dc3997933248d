"""The metrics of scores as probabilities, and the sums of scores by bin."""

from collections.abc import Sequence

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics.confusion import as_score
from streampr.metrics.corners import Values, ratio
from streampr.metrics.mixture import ClassMean, Mixture, Term
from streampr.metrics.sample import Sample, SortedScores, where

# A certain and wrong prediction would make the log loss infinite. scikit-learn uses this floor too.
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def is_probability(sample: Sample) -> Values:
    """Whether there are scores, and all are from 0 to 1."""
    low, high = sample.score_range()
    return (low >= 0) & (high <= 1)


def probability_means(rows: Mixture, term: Term, errors: bool) -> list[ClassMean]:
    """The mean term of each class of one sample. NaN unless the scores are probabilities."""
    sound = is_probability(*rows.samples)
    return [each._replace(mean=where(sound, each.mean)) for each in rows.class_means(term, errors)]


def score(scores: Floats, positive: bool) -> Floats:
    return scores


def squared_error(scores: Floats, positive: bool) -> Floats:
    return (positive - scores) ** 2


def log_loss(scores: Floats, positive: bool) -> Floats:
    return -np.log(np.maximum(scores if positive else 1 - scores, _LEAST_PROBABILITY))


@np.errstate(over="ignore")  # a class may have next to no weight
def normalized_entropy(rows: Mixture, log_losses: Sequence[ClassMean]) -> Values:
    """The log loss over that of always predicting the positive rate."""
    entropy = -sum(share * np.log(where(share > 0, share)) for share in rows.shares(log_losses))
    return ratio(rows.mean(log_losses), entropy)


@np.errstate(over="ignore")
def calibration_ratio(rows: Mixture, scores: Sequence[ClassMean]) -> Values:
    """The positives that the scores predict, over those that there are."""
    return ratio(rows.mean(scores), rows.shares(scores)[0])


def tenths(score_bits: int) -> Values:
    """The inner edges of ten equal bins of probabilities. A score of 0.7 opens the eighth."""
    return as_score(np.arange(1, 10) / 10, score_bits)


def calibration_error(rows: Mixture, score_bits: int) -> Values:
    """The mean gap between score and outcome over ten bins, each counted by its weight."""
    positives, _, score_sums = binned(rows, tenths(score_bits))
    gap = ratio(abs(positives - score_sums).sum(axis=0), rows.weight)
    return where(is_probability(*rows.samples), gap)


def binned(rows: Mixture, inner_edges: Floats) -> tuple[Floats, Floats, Floats]:
    """For each bin: the weight of positives, that of negatives, and the weighted sum of scores."""
    (positives, first), (negatives, second) = rows.totals(_weights_and_scores, inner_edges)
    return positives, negatives, first + second


def bin_sums(scores: SortedScores, inner_edges: Floats) -> Floats:
    """The weight of each class in each bin, which holds its lower edge. The outer two are open."""
    return np.array([side.weigh_bins(inner_edges) for side in scores])


def _weights_and_scores(scores: SortedScores, edges: Floats) -> Floats:
    return np.array(
        [[x.weigh_bins(edges, y) for y in (1.0, x.run.scores.clip(0, 1))] for x in scores]
    )
