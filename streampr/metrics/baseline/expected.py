"""The figures that scores alone imply, if each is a positive with the chance a baseline gave it.

A row counts as a positive of weight p and a negative of weight 1 - p. Rows are first pooled in the
narrow bins of the calibration, so labelled and unlabelled ones need no common order.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.metrics import areas
from streampr.metrics.corners import Corners, Values, group_numbers, ratio, sum_groups, upward_sums
from streampr.metrics.mixture import Mixture
from streampr.metrics.sample import SortedScores, where
from streampr.scores.run import distinct_starts

# A chance of exactly 0 or 1 would leave bins without one class.
_LEAST_CHANCE = 1e-12
# A bin with a smaller share of the weight is left out, since its square would round to 0.
_LEAST_SHARE = 1e-150


@dataclass(frozen=True, eq=False)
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


class Expected:
    """The expected figures of some traffic. Precision and recall are taken at `threshold`."""

    def __init__(self, traffic: Mixture, calibration: Calibration, threshold: float | None) -> None:
        if threshold is not None:
            calibration = calibration.cut_at(threshold)
        edges = calibration.inner_edges
        self._shape = np.shape(traffic.rows)
        group, number, weight, self._squares = _pooled(traffic, edges)
        self._chance = calibration.chances[number].clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        bounds = group.searchsorted(np.arange(np.prod(self._shape, dtype=int) + 1))
        gain, self._loss = weight * self._chance, weight * (1 - self._chance)
        tp, fp = upward_sums(gain, bounds), upward_sums(self._loss, bounds)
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
        precision, lift, drag = areas.precision_steps(table)
        by_positive = precision + table.cumsum(lift) - table.each(ap)
        by_negative = -table.cumsum(drag)
        return self._estimate(ap, by_positive / table.positives, by_negative / table.negatives)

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


def _pooled(traffic: Mixture, edges: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """The occupied bins of all classes and ranges as one, in order of group and score.

    Returns each one's group and number, its share of the weight, and its rows' squared shares.
    """
    shares, parts = np.reshape(traffic.shares(), (len(traffic.samples), 2, -1)), []
    for sample, of_classes in zip(traffic.samples, shares, strict=True):
        for classes in sample.fold(_occupied_bins, edges):
            for (cell, weight, squares), share in zip(classes, of_classes, strict=True):
                share = share[cell // (len(edges) + 1)]
                parts.append((cell, weight * share, squares * share**2))
    cell, weight, squares = map(np.concatenate, zip(*parts, strict=True))
    order = cell.argsort(kind="stable")
    order = order[weight[order] > _LEAST_SHARE]
    starts = np.append(distinct_starts(cell[order]), len(order))
    group, number = np.divmod(cell[order[starts[:-1]]], len(edges) + 1)
    return group, number, sum_groups(weight[order], starts), sum_groups(squares[order], starts)


def _occupied_bins(scores: SortedScores, edges: Floats) -> list[tuple[Ints, Floats, Floats]]:
    """The same within each class, with the bins numbered on through all groups."""
    found = []
    for side in scores:
        group = group_numbers(side.group_bounds)
        cell = group * (len(edges) + 1) + edges.searchsorted(side.run.scores, "right")
        starts = np.append(distinct_starts(cell), len(cell))
        first, mass = starts[:-1], side.run.mass()
        whole, rows = (np.atleast_1d(x)[group[first]] for x in side.size[1:])
        squares = weight = (np.diff(starts) if mass is None else sum_groups(mass, starts)) / whole
        if scores.weighted and (mass := side.squared().run.mass()) is not None:
            squares = sum_groups(mass, starts)
        found.append((cell[first], weight, squares / rows))
    return found
