"""The population stability index: how far a distribution of scores has moved from a baseline's."""

import math
from collections.abc import Sequence

import numpy as np

from streampr.common.arrays import Floats
from streampr.common.tuning import TUNING
from streampr.metrics.corners import Values, ratio
from streampr.metrics.sample import SortedScores, where
from streampr.scores.ranges import SortedRuns, score_bounds
from streampr.scores.run import Run, distinct_starts, join

#: The quantiles of the baseline at which scores are cut.
QUANTILES = np.array([*np.arange(1, 10) / 10, 0.95, 0.99])
#: With fewer rows on either side, the index is mostly noise.
FEWEST_ROWS = 500
_ROUNDING = 1e-12
_FLOAT32_STEP = 2.0**-22

# Rows, and what each of their positives and each of their negatives weighs.
Scaled = tuple[SortedRuns, Sequence[float]]


def quantiles(parts: Sequence[Scaled], shares: Floats) -> Floats:
    """For each share: the lowest score with that much weight at or below it, and the next score.

    The second row is NaN where there is no higher score.
    """
    whole = sum(a * rows.positives.weight + b * rows.negatives.weight for rows, (a, b) in parts)
    left = (1 - shares + _ROUNDING) * whole
    found, previous = np.full((2, len(shares)), np.nan), math.nan
    fences = np.concatenate([rows.fences() for rows, _ in parts])
    for bounds in score_bounds(fences, TUNING.range_entries):
        runs = [
            _scaled(run, scale)
            for rows, scales in parts
            for run, scale in zip(rows.slice(bounds), scales, strict=True)
            if len(run) and scale
        ]
        weight = sum(run.weight() for run in runs)
        if (here := (left >= 0) & (left < weight)).any():
            run = join(runs)
            assert run.weights is not None
            starts = distinct_starts(run.scores)
            from_top = np.add.reduceat(run.weights, starts)[::-1].cumsum()
            scores = np.append(previous, run.scores[starts][::-1])
            place = from_top[:-1].searchsorted(left[here], "right")
            found[:, here] = scores[place + 1], scores[place]
        left = left - weight
        previous = min((float(run.scores[0]) for run in runs), default=previous)
    return found


def cuts(parts: Sequence[Scaled]) -> Floats:
    """Where a baseline's scores are cut, in ascending order. Equal cuts merge, and NaN fills up.

    A cut lies halfway to the next score, so that tied scores stay on their side of it even if they
    have passed through float32 or text.
    """
    scores, higher = quantiles(parts, QUANTILES)
    with np.errstate(invalid="ignore", over="ignore"):
        beyond = where(
            np.isfinite(higher), scores / 2 + higher / 2, scores + abs(scores) * _FLOAT32_STEP
        )
        distinct = np.unique(np.fmax(beyond, np.nextafter(scores, np.inf)))
    return np.append(distinct, np.full(len(QUANTILES) - len(distinct), np.nan))


def weights_above(scores: SortedScores, cuts: Floats) -> Floats:
    """The weight of each class at or above each cut. The first axis of `cuts` runs over them."""
    return np.array([[side.split(cut)[0] for cut in cuts] for side in scores])


def bin_shares(above: Floats, cuts: Floats, rows: Values) -> Floats:
    """The share of each bin, with half a row added to each, from the share above each cut."""
    return _smoothed(_with_ends(above)[:-1] - _with_ends(above)[1:], cuts, rows)


def psi(shares: Floats, baseline: Floats, rows: Values) -> Values:
    """The index of two results of `bin_shares`."""
    known = (rows >= FEWEST_ROWS) & ~np.isnan(baseline[0] + shares[0])
    return where(known, np.nansum(_terms(shares, baseline), axis=0).round(15))


def psi_extremes(
    above: Sequence[Floats], cuts: Floats, baseline: Floats, rows: Values
) -> list[Values]:
    """What the index can be, given the least and the most weight that can lie above each cut."""
    least, most = map(_with_ends, above)
    low, high = (_smoothed(a[:-1] - b[1:], cuts, rows) for a, b in ((least, most), (most, least)))
    worst = np.where(_terms(low, baseline) > _terms(high, baseline), low, high)
    return [psi(shares, baseline, rows) for shares in (baseline.clip(low, high), worst)]


def _with_ends(above: Floats) -> Floats:
    return np.concatenate((np.ones_like(above[:1]), above, np.zeros_like(above[:1])))


def _smoothed(shares: Floats, cuts: Floats, rows: Values) -> Floats:
    used = ~np.isnan(np.concatenate((cuts[:1], cuts)))
    smoothed: Floats = where(used, ratio(shares.clip(0) * rows + 0.5, rows + used.sum(axis=0) / 2))
    return smoothed


def _terms(shares: Floats, baseline: Floats) -> Floats:
    terms: Floats = (shares - baseline) * np.log(shares / baseline)
    return terms


def _scaled(run: Run, scale: float) -> Run:
    mass = run.mass()
    return Run(
        run.scores, None, np.full(len(run), scale, np.float64) if mass is None else mass * scale
    )
