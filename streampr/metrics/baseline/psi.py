"""The population stability index: how far a distribution of scores has moved from a baseline's."""

import math
from collections.abc import Sequence

import numpy as np

from streampr.common.arrays import Floats
from streampr.common.tuning import TUNING
from streampr.metrics.corners import Values, ratio, weight_reaching
from streampr.metrics.mixture import Mixture
from streampr.metrics.sample import SortedScores, where
from streampr.scores.ranges import SortedRuns, score_bounds
from streampr.scores.run import Run, distinct_starts, join

#: The quantiles of the baseline at which scores are cut.
QUANTILES = np.array([*np.arange(1, 10) / 10, 0.95, 0.99])
#: With fewer rows on either side, the index is mostly noise.
FEWEST_ROWS = 500
_ROUNDING = 1e-12
_FLOAT32_STEP = 2.0**-22

# Rows, and the shares of all weight that their positives and their negatives are to have.
_Part = tuple[SortedRuns, Sequence[float]]


def quantiles(parts: Sequence[_Part], shares: Floats) -> Floats:
    """For each share: the lowest score with that much weight at or below it, and the next score.

    The second row is NaN where there is no higher score.
    """
    left = 1 - shares + _ROUNDING
    found, previous = np.full((2, len(shares)), np.nan), math.nan
    fences = np.concatenate([rows.fences() for rows, _ in parts])
    for bounds in score_bounds(fences, TUNING.range_entries):
        runs = [
            _as_shares(run, total.weight, share)
            for rows, of_classes in parts
            for run, total, share in zip(
                rows.slice(bounds), (rows.positives, rows.negatives), of_classes, strict=True
            )
            if len(run) and share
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


def cuts_of(traffic: Mixture, runs: Sequence[SortedRuns]) -> Floats:
    """Where a baseline's scores are cut, in ascending order. Equal cuts merge, and NaN fills up.

    A cut lies halfway to the next score, so that tied scores stay on their side of it even if they
    have passed through float32 or text. If one score fills the lowest two deciles, the first cut
    lies just below it, or a fall of that many rows would stay in their bin.

    `runs` are the rows of each sample of the traffic.
    """
    shares = np.reshape(traffic.shares(), (-1, 2)).tolist()
    scores, higher = quantiles(list(zip(runs, shares, strict=True)), QUANTILES)
    with np.errstate(invalid="ignore", over="ignore"):
        step = abs(scores) * _FLOAT32_STEP
        beyond = where(np.isfinite(higher), scores / 2 + higher / 2, scores + step)
        cuts = np.fmax(beyond, np.nextafter(scores, np.inf))
        if scores[0] == scores[1]:
            cuts[0] = np.fmin(scores[0] - step[0], scores[0])
    distinct = np.unique(cuts)
    return np.append(distinct, np.full(len(QUANTILES) - len(distinct), np.nan))


def bin_shares(traffic: Mixture, cuts: Floats) -> Floats:
    """The share of each bin, with half a row added to each."""
    above = _shares_above(traffic, cuts)
    return _smoothed(above[:-1] - above[1:], cuts, traffic.rows)


def index(traffic: Mixture, cuts: Floats, baseline: Floats) -> Values:
    """The index of some traffic, given a baseline's cuts and its `bin_shares`."""
    return _index(bin_shares(traffic, cuts), baseline, traffic.rows)


def extremes(lowest: Mixture, highest: Mixture, cuts: Floats, baseline: Floats) -> list[Values]:
    """What the index can be, if each score lies between those that two traffics give it."""
    least, most, rows = _shares_above(lowest, cuts), _shares_above(highest, cuts), lowest.rows
    low, high = (_smoothed(a[:-1] - b[1:], cuts, rows) for a, b in ((least, most), (most, least)))
    worst = np.where(_terms(low, baseline) > _terms(high, baseline), low, high)
    return [_index(shares, baseline, rows) for shares in (baseline.clip(low, high), worst)]


def _index(shares: Floats, baseline: Floats, rows: Values) -> Values:
    known = (rows >= FEWEST_ROWS) & ~np.isnan(baseline[0] + shares[0])
    return where(known, np.nansum(_terms(shares, baseline), axis=0).round(15))


def _shares_above(traffic: Mixture, cuts: Floats) -> Floats:
    """Above each edge of the bins, the outer two included."""
    above = ratio(sum(traffic.totals(_weights_above, cuts)), traffic.weight)
    return np.concatenate((np.ones_like(above[:1]), above, np.zeros_like(above[:1])))


def _weights_above(scores: SortedScores, cuts: Floats) -> Floats:
    by_group = cuts.reshape(len(cuts), -1).T
    found = [weight_reaching(side.run, side.group_bounds, by_group).T for side in scores]
    return np.reshape(found, (2, *cuts.shape))


def _smoothed(shares: Floats, cuts: Floats, rows: Values) -> Floats:
    used = ~np.isnan(np.concatenate((cuts[:1], cuts)))
    smoothed: Floats = where(used, ratio(shares.clip(0) * rows + 0.5, rows + used.sum(axis=0) / 2))
    return smoothed


def _terms(shares: Floats, baseline: Floats) -> Floats:
    terms: Floats = (shares - baseline) * np.log(shares / baseline)
    return terms


def _as_shares(run: Run, whole: float, share: float) -> Run:
    mass = run.mass()
    return Run(run.scores, None, (np.ones(len(run)) if mass is None else mass) / whole * share)
