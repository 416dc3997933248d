"""The fit of a calibration: the chance of a positive at each score, as labelled rows show it.

Several curves are fitted, from the scores as they are to an isotonic one, which can take any rising
shape but is the noisiest. They are averaged by Akaike's weights, so a simple curve counts for as
long as the labels do not contradict it. scripts/expected_accuracy.py measures the result.
"""

import math

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics.baseline.expected import Calibration
from streampr.metrics.baseline.psi import quantiles
from streampr.metrics.calibration import bin_sums, is_probability
from streampr.metrics.sample import Sample
from streampr.scores.ranges import SortedRuns

_KNOTS = 400
_LARGEST_LOG_ODDS = 25.0
_LARGEST_SCORE = 1e307
# Chosen by simulation: more would hold on to a simple curve that is wrong.
_PARAMETERS_PER_STEP = 0.5


def fit_calibration(rows: SortedRuns, positive_rate: float) -> Calibration:
    """The chances in traffic with this share of positives, from rows that have both classes."""
    sample = Sample(rows)
    probabilities = bool(is_probability(sample))
    knots = _knots(rows, probabilities=probabilities)
    edges = np.maximum(knots[:-1] / 2 + knots[1:] / 2, np.nextafter(knots[:-1], np.inf))
    # Each class counts for its effective rows. `offset` leads from their odds to those wanted.
    sizes = sample.positives, sample.negatives
    positives, negatives = (
        weights / size.weight * size.effective_rows
        for weights, size in zip(sample.total(bin_sums, edges), sizes, strict=True)
    )
    offset = _log_odds(np.array(positive_rate)) - math.log(positives.sum() / negatives.sum())
    axis = _log_odds(knots) if probabilities else knots / abs(knots).max()
    rank = _ranks(positives, negatives)
    # A straight line in the scores, and two smooth curves that no rescaling of the scores changes.
    curves = (axis, 1), (_log_odds(rank), 3), (rank, 5)
    fits = [_logistic(*curve, positives, negatives) for curve in curves]
    fits.append(_isotonic(axis, positives, negatives))
    if probabilities:
        fits.append((axis - offset, 0.0))
    merits = np.array([_likelihood(fit, positives, negatives) - size for fit, size in fits])
    weights = np.exp(merits - merits.max())
    chances = np.average([_chance(fit + offset) for fit, _ in fits], axis=0, weights=weights)
    return Calibration(edges, chances)


def _knots(rows: SortedRuns, *, probabilities: bool) -> Floats:
    """Scores that lie close wherever either class is dense, and go on where later rows may be."""
    shares = np.linspace(0, 1, _KNOTS + 1)[1:]
    seen = np.concatenate([quantiles([(rows, side)], shares)[0] for side in ((1, 0), (0, 1))])
    if probabilities:
        return np.union1d(seen, _chance(np.linspace(-16, 16, _KNOTS)))
    seen = seen[abs(seen) < _LARGEST_SCORE]  # the others fall in the outermost bins
    low, high = (seen.min(), seen.max()) if len(seen) else (0.0, 0.0)
    reach = high - low or abs(high) or 1.0
    return np.union1d(seen, np.linspace(low - reach, high + reach, _KNOTS))


def _ranks(positives: Floats, negatives: Floats) -> Floats:
    """The share of rows below the middle of each bin, with both classes counting alike."""
    shares = (positives / positives.sum() + negatives / negatives.sum()) / 2
    ranks: Floats = shares.cumsum() - shares / 2
    return ranks.clip(ranks[shares > 0].min(), ranks[shares > 0].max())


def _logistic(
    axis: Floats, degree: int, positives: Floats, negatives: Floats
) -> tuple[Floats, float]:
    """The log odds of the best polynomial, by Newton's method, and the parameters used."""
    rows = positives + negatives
    centred = axis - np.average(axis, weights=rows)
    design = np.vander(centred / (abs(centred[rows > 0]).max() or 1.0), degree + 1, increasing=True)
    terms = np.append(math.log(positives.sum() / negatives.sum()), np.zeros(degree))
    for _ in range(50):
        chance = _chance(design @ terms)
        curvature = (design.T * (rows * chance * (1 - chance))) @ design + 1e-6 * np.eye(len(terms))
        step = np.linalg.solve(curvature, design.T @ (positives - rows * chance))
        before = _likelihood(design @ terms, positives, negatives)
        while _likelihood(design @ (terms + step), positives, negatives) < before:
            step /= 2
        terms += step
        if abs(step).max() < 1e-6:
            break
    return design @ terms, len(terms)


def _isotonic(axis: Floats, positives: Floats, negatives: Floats) -> tuple[Floats, float]:
    """The log odds of the best rising steps, joined at their centres, and the parameters used."""
    steps: list[Floats] = []  # the positives, the rows and the summed positions of each
    rows = positives + negatives
    for step in np.column_stack((positives, rows, axis * rows))[rows > 0]:
        while steps and steps[-1][0] * step[1] >= step[0] * steps[-1][1]:
            step = step + steps.pop()
        steps.append(step)
    hits, sizes, positions = np.array(steps).T
    chances = np.interp(axis, positions / sizes, hits / sizes)
    return _log_odds(chances), _PARAMETERS_PER_STEP * len(steps)


def _likelihood(log_odds: Floats, positives: Floats, negatives: Floats) -> float:
    return -float(positives @ np.logaddexp(0, -log_odds) + negatives @ np.logaddexp(0, log_odds))


def _chance(log_odds: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-log_odds.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)))
    return chances


def _log_odds(chances: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        log_odds: Floats = np.log(chances) - np.log1p(-np.minimum(chances, 1.0))
    return log_odds.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
