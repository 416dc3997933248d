"""The figures that scores alone imply, if each is a positive with the chance a baseline gave it.

A row counts as a positive of weight p and a negative of weight 1 - p. Rows are first pooled in the
narrow bins of the calibration, so labelled and unlabelled ones need no common order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.metrics import areas
from streampr.metrics.corners import Corners, Values, cumsum_groups, ratio, sum_groups
from streampr.metrics.sample import ClassSize, Sample, SortedScores, where
from streampr.scores.run import distinct_starts

# A chance of exactly 0 or 1 would leave bins without one class.
_LEAST_CHANCE = 1e-12


@dataclass(frozen=True)
class Calibration:
    """The chance of a positive in each bin of scores. A bin holds its lower edge."""

    inner_edges: Floats
    chances: Floats

    def __call__(self, scores: Floats) -> Floats:
        return self.chances[self.inner_edges.searchsorted(scores, "right")]

    def cut_at(self, score: float) -> "Calibration":
        """The same chances, with one more edge."""
        edges = np.union1d(self.inner_edges, score)
        return Calibration(edges, np.append(self.chances[0], self(edges)))


class Estimate(NamedTuple):
    """A value, and its standard error from the draw of the rows alone."""

    value: Values
    standard_error: Values


class Bins(NamedTuple):
    """The occupied bins of one class. The last two are shares of the whole class."""

    group: Ints
    number: Ints
    weight: Floats
    squared_weight: Floats


def occupied_bins(scores: SortedScores, inner_edges: Floats) -> list[Bins]:
    """Those of the positives, and those of the negatives."""
    found = []
    for side in scores:
        number = inner_edges.searchsorted(side.run.scores, "right")
        bounds = np.array([0, len(number)]) if side.bounds is None else side.bounds
        group = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
        starts = np.append(distinct_starts(number, group), len(number))
        mass, whole = side.run.mass(), np.atleast_1d(side.size.weight)[group[starts[:-1]]]
        squares = weight = (np.diff(starts) if mass is None else sum_groups(mass, starts)) / whole
        if scores.weighted and (mass := side.squared().run.mass()) is not None:
            squares = sum_groups(mass, starts)
        found.append(Bins(group[starts[:-1]], number[starts[:-1]], weight, squares))
    return found


class Expected:
    """The expected figures of some samples taken together.

    Args:
        samples: Each with the share of all weight that its positives and its negatives have.
        threshold: Where precision and recall are taken.
    """

    def __init__(
        self,
        samples: Sequence[tuple[Sample, Sequence[Values]]],
        calibration: Calibration,
        threshold: float | None,
    ) -> None:
        if threshold is not None:
            calibration = calibration.cut_at(threshold)
        edges = calibration.inner_edges
        self._shape = np.shape(samples[0][0].weight)
        group, number, weight, self._squares = _pooled(samples, edges)
        self._chance = calibration.chances[number].clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        bounds = group.searchsorted(np.arange(np.prod(self._shape, dtype=int) + 1))
        gain, self._loss = weight * self._chance, weight * (1 - self._chance)
        tp, fp = (
            cumsum_groups(part[::-1], (len(part) - bounds)[::-1])[::-1]
            for part in (gain, self._loss)
        )
        low, first = np.append(-np.inf, edges)[number], bounds[group]
        self._table = Corners(low, gain, tp, fp, fp - self._loss, tp[first], fp[first], bounds)
        self._flagged = (low >= (np.inf if threshold is None else threshold)).astype(np.float64)
        self._positives = self._table.sum(gain)

    def positive_rate(self) -> Estimate:
        rate = where(self._positives > 0, self._positives)
        return self._estimate(rate, 1 - self._table.each(rate), -self._table.each(rate))

    def roc_auc(self) -> Estimate:
        table = self._table
        auc = areas.mean_over_positives(areas.roc_auc_sum(table), self._positives)
        outranked = areas.negatives_outranked(table) / table.negatives
        outranking = (table.tp - table.gain / 2) / table.positives
        mean = table.each(auc)
        return self._estimate(
            auc, (outranked - mean) / table.positives, (outranking - mean) / table.negatives
        )

    def average_precision(self) -> Estimate:
        table = self._table
        ap = areas.mean_over_positives(areas.average_precision_sum(table), self._positives)
        flagged = table.tp + table.fp
        precision, step = table.tp / flagged, table.gain / flagged
        lift = precision + table.cumsum(step * (1 - precision)) - table.each(ap)
        drag = table.cumsum(step * precision)
        return self._estimate(ap, lift / table.positives, -drag / table.positives)

    def precision(self) -> Estimate:
        table = self._table
        flagged = table.sum((table.gain + self._loss) * self._flagged)
        precision = ratio(table.weigh(self._flagged), flagged)
        mean, unit = table.each(precision), ratio(self._flagged, table.each(flagged))
        return self._estimate(precision, (1 - mean) * unit, -mean * unit)

    def recall(self) -> Estimate:
        table = self._table
        recall = areas.mean_over_positives(table.weigh(self._flagged), self._positives)
        return self._estimate(recall, (self._flagged - table.each(recall)) / table.positives, 0.0)

    def _estimate(self, value: Floats, by_positive: Values, by_negative: Values) -> Estimate:
        """From how fast the value moves with the positive and the negative weight of each bin."""
        influence = self._chance * by_positive + (1 - self._chance) * by_negative
        error = np.sqrt(self._table.sum(self._squares * influence**2)) + 0.0 * value
        return Estimate(value.reshape(self._shape)[()], error.reshape(self._shape)[()])


def _pooled(samples: Sequence[tuple[Sample, Sequence[Values]]], edges: Floats) -> Bins:
    """The bins of all classes and ranges as one, in order of group and score."""
    parts = [
        _scaled(bins, size, share)
        for sample, shares in samples
        for classes in sample.fold(occupied_bins, edges)
        for bins, size, share in zip(
            classes, (sample.positives, sample.negatives), shares, strict=True
        )
    ]
    group, number, weight, squares = map(np.concatenate, zip(*parts, strict=True))
    cell = group * (len(edges) + 1) + number
    order = cell.argsort(kind="stable")
    order = order[weight[order] > 0]
    starts = np.append(distinct_starts(cell[order]), len(order))
    first = order[starts[:-1]]
    return Bins(
        group[first], number[first], *(sum_groups(x[order], starts) for x in (weight, squares))
    )


def _scaled(bins: Bins, size: ClassSize, share: Values) -> Bins:
    share, rows = (np.atleast_1d(each)[bins.group] for each in (share, size.effective_rows))
    return bins._replace(
        weight=bins.weight * share, squared_weight=bins.squared_weight * share**2 / rows
    )
