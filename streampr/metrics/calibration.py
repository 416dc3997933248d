"""How well scores serve as probabilities, and how they spread. Each result adds across ranges."""

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics.corners import sum_groups
from streampr.scores.ranges import ScoreRange
from streampr.scores.run import Run

# A certain and wrong prediction would make the log loss infinite. scikit-learn uses this floor too.
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def loss_sums(scores: ScoreRange) -> Floats:
    """The summed squared error and log loss, for scores from 0 to 1."""
    positives, negatives = scores.positives.run, scores.negatives.run
    sums = np.zeros(2)
    for run, given in ((positives, positives.scores), (negatives, 1 - negatives.scores)):
        losses = ((1 - given) ** 2, -np.log(np.maximum(given, _LEAST_PROBABILITY)))
        sums += [_weighted(run, loss).sum() for loss in losses]
    return sums


def bin_sums(scores: ScoreRange, inner_edges: Floats) -> Floats:
    """For each bin: the weight of positives, that of negatives, and the weighted sum of scores.

    A bin holds its lower edge. The first and the last reach to infinity.
    """
    weights, score_sums = [], np.zeros(len(inner_edges) + 1)
    for run in (scores.positives.run, scores.negatives.run):
        bounds = np.concatenate(([0], run.scores.searchsorted(inner_edges), [len(run)]))
        weights.append(sum_groups(_weighted(run, np.ones(len(run))), bounds))
        score_sums += sum_groups(_weighted(run, run.scores.clip(0, 1)), bounds)
    return np.array([*weights, score_sums])


def finite_extremes(scores: ScoreRange) -> list[float]:
    """The lowest and the highest finite score of each class in a range."""
    runs = (scores.positives.run, scores.negatives.run)
    finite = (run.scores[np.isfinite(run.scores)] for run in runs)
    return [float(values[end]) for values in finite if len(values) for end in (0, -1)]


def _weighted(run: Run, terms: Floats) -> Floats:
    mass = run.mass()
    return terms if mass is None else terms * mass
