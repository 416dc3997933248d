"""The one table behind the metrics: the counts at each distinct positive score.

Both curves turn only at these scores, so at 1% positives the table is 1% of the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Floats, Ints
from streampr.scores.ranges import ClassRange, ScoreRange
from streampr.scores.run import Run, bounds_from, distinct_starts

# A number for one set of rows, or an array with an element for each of several groups.
Values = Any


class Stacked:
    """A table of one set of rows, or those of many small groups end to end.

    That is how thousands of groups are measured at once. A metric that adds up its terms through
    these methods gives a number for one set and an array for groups, with no code of its own.
    """

    __slots__ = ()
    bounds: Ints | None  # with groups, where each one starts, and where the last ends

    def sum(self, terms: NDArray[Any]) -> Values:
        """Add up one term for each row."""
        return np.add.reduce(terms) if self.bounds is None else sum_groups(terms, self.bounds)

    def cumsum(self, terms: Floats) -> Floats:
        """For each row, the terms of the rows up to it."""
        return terms.cumsum() if self.bounds is None else _cumsum_groups(terms, self.bounds)

    def highest(self, terms: Floats) -> Values:
        """The highest of a term for each row, leaving out NaN. NaN if there is none."""
        if self.bounds is None:
            return np.fmax.reduce(terms, initial=np.nan)
        return _reduce_groups(np.fmax, terms, self.bounds, np.nan)

    def each(self, values: Values) -> Values:
        """A value of each group, repeated for its rows. One value for all stays as it is."""
        if self.bounds is None or not np.ndim(values):
            return values
        return values.repeat(np.diff(self.bounds))


@dataclass(slots=True, eq=False)
class Corners(Stacked):
    """A row for each distinct positive score, lowest first. Counts are sums of weight."""

    threshold: Floats
    gain: Floats  # positives at the threshold
    tp: Floats  # positives at or above it
    fp: Floats  # negatives at or above it
    fp_above: Floats  # negatives above it
    positives: Values  # the whole class; with groups, that of each row's group
    negatives: Values
    bounds: Ints | None = None

    def weigh(self, terms: Floats) -> Values:
        """Add up one term for each positive."""
        return self.sum(self.gain * terms)

    def at_prevalence(self, prevalence: Values) -> "Corners":
        """The table with negatives weighted so that positives are this share of all rows."""
        if prevalence is None:
            return self
        rate = self.each(prevalence)
        fp, fp_above, negatives = (
            reweighted(weight, self.positives, self.negatives, rate)
            for weight in (self.fp, self.fp_above, self.negatives)
        )
        return replace(self, fp=fp, fp_above=fp_above, negatives=negatives)


def reweighted(weight: Values, positives: Values, negatives: Values, prevalence: Values) -> Values:
    """What a `weight` of negatives becomes, for positives to be `prevalence` of all rows."""
    if prevalence is None:
        return weight
    return ratio(weight, negatives) * (positives * (1 - prevalence) / prevalence)


def ratio(numerator: Values, denominator: Values) -> Values:
    """A quotient that is NaN, without a warning, where the denominator is zero."""
    if isinstance(denominator, np.ndarray):
        return numerator / np.where(denominator == 0, np.nan, denominator)
    return numerator / (denominator or np.nan)


def corners_of(scores: ScoreRange) -> Corners:
    """The table of one range. O(p log n) for p positives among n rows."""
    positives, negatives = scores.positives, scores.negatives
    starts = distinct_starts(positives.run.scores)
    threshold, gain = _pooled(positives.run, starts)
    below, up_to = negatives.run.ranks(threshold)
    [tp] = weight_from(positives, [starts])
    fp, *others = weight_from(negatives, [below] if below is up_to else [below, up_to])
    fp_above = others[0] if others else fp
    return Corners(
        threshold, gain, tp, fp, fp_above, positives.total.weight, negatives.total.weight
    )


def weight_from(part: ClassRange, positions: Sequence[Ints]) -> list[Floats]:
    """The weight of a class from each entry of its run upward, higher ranges included."""
    mass = part.run.mass()
    if mass is None:
        top = float(part.above + len(part.run.scores))
        return [np.subtract(top, entries) for entries in positions]
    # Summing from the top keeps the small counts there free of the rounding of the large ones.
    from_top = np.concatenate(([float(part.above)], mass[::-1])).cumsum()[::-1]
    return [from_top[entries] for entries in positions]


def corners_of_groups(
    positives: Run, positive_bounds: Ints, negatives: Run, negative_bounds: Ints
) -> Corners:
    """The tables of groups that stand end to end, each sorted, and with weight in every entry."""
    group = group_numbers(positive_bounds)
    starts = distinct_starts(positives.scores, group)
    threshold, gain = _pooled(positives, starts)
    group, bounds = group[starts], starts.searchsorted(positive_bounds)
    first, end = negative_bounds[:-1][group], negative_bounds[1:][group]
    below = up_to = first + _search_groups(negatives, negative_bounds, threshold, bounds, "left")
    if len(negatives) and (negatives.scores.take(below, mode="clip") == threshold).any():
        up_to = first + _search_groups(negatives, negative_bounds, threshold, bounds, "right")
    [tp] = _weight_until(positives, positive_bounds, [starts], positive_bounds[1:][group])
    fp, fp_above, total = _weight_until(negatives, negative_bounds, [below, up_to, first], end)
    return Corners(threshold, gain, tp, fp, fp_above, tp[bounds[:-1][group]], total, bounds)


def weight_reaching(run: Run, bounds: Ints, cuts: Floats) -> Floats:
    """The weight of each sorted group at or above each of its cuts, which make a row for it."""
    each = cuts.shape[1]
    entries = _search_groups(run, bounds, cuts.ravel(), np.arange(len(bounds)) * each, "left")
    starts, ends = bounds[:-1].repeat(each), bounds[1:].repeat(each)
    return _weight_until(run, bounds, [starts + entries], ends)[0].reshape(cuts.shape)


def sum_groups(terms: NDArray[Any], bounds: Ints) -> Floats:
    """The sum of each group's terms."""
    return _reduce_groups(np.add, terms, bounds, 0.0)


def _reduce_groups(by: np.ufunc, terms: NDArray[Any], bounds: Ints, if_empty: float) -> Floats:
    results, filled = np.full(len(bounds) - 1, if_empty), bounds[1:] > bounds[:-1]
    results[filled] = by.reduceat(terms, bounds[:-1][filled], dtype=np.float64)
    return results


def _cumsum_groups(terms: NDArray[Any], bounds: Ints) -> Floats:
    """The running sum within each group."""
    if terms.dtype.kind == "i":
        running = bounds_from(terms)
        return (running[1:] - running[bounds[:-1]].repeat(np.diff(bounds))).astype(np.float64)
    # With floats, that would drown a light group in the rounding of a heavy one before it.
    sums = terms.astype(np.float64)
    for start, stop in pairwise(bounds.tolist()):
        part = sums[start:stop]
        np.add.accumulate(part, out=part)
    return sums


def upward_sums(terms: NDArray[Any], bounds: Ints) -> Floats:
    """The sum of the terms from each row to the end of its group."""
    return _cumsum_groups(terms[::-1], (len(terms) - bounds)[::-1])[::-1]


def group_numbers(bounds: Ints) -> Ints:
    """The group of each row."""
    return np.arange(len(bounds) - 1).repeat(np.diff(bounds))


def _pooled(run: Run, starts: Ints) -> tuple[Floats, Floats]:
    """The score and the weight of each stretch of entries."""
    mass = run.mass()
    if mass is None:
        mass = np.empty(len(run.scores))
        mass.fill(1.0)
    if len(starts) == len(mass):
        return run.scores, mass.astype(np.float64, copy=False)
    return run.scores[starts], np.add.reduceat(mass, starts, dtype=np.float64)


def _search_groups(run: Run, run_bounds: Ints, scores: Floats, bounds: Ints, side: Any) -> Ints:
    pairs = zip(pairwise(run_bounds.tolist()), pairwise(bounds.tolist()), strict=True)
    held = run.scores
    return np.concatenate([held[a:b].searchsorted(scores[c:d], side) for (a, b), (c, d) in pairs])


def _weight_until(run: Run, bounds: Ints, positions: Sequence[Ints], end: Ints) -> list[Floats]:
    """The weight from each entry to `end`, the end of its group."""
    mass = run.mass()
    if mass is None:
        return [(end - entries).astype(np.float64) for entries in positions]
    from_top = np.append(upward_sums(mass, bounds), 0.0)
    return [np.where(entries < end, from_top[entries], 0.0) for entries in positions]
