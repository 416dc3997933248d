"""Estimated figures: each label that has come stands for those like it that are still to come.

A label's weight is the inverse of the share that has come by its age. Rows are counted in cells of
score, so the cost of the figures does not grow with the rows. The corner table of metrics/ cannot
serve here: taking future positives out of the negatives gives weights below zero, a label stands
for others only in the sums below it, and the errors need each cell's own influence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from streampr.common.arrays import Floats, Ints
from streampr.metrics.corners import reweighted
from streampr.metrics.intervals import CONFIDENCE_LEVEL, normal_quantile, share_interval

ESTIMATED = ("roc_auc", "average_precision", "precision", "recall")
AT_BASELINE_RATE = "average_precision_at_baseline_rate"
_MOST_EDGES, _MOST_CELLS = 400, 200_000

# A figure, and how it changes with the weight of the negatives and of the positives in each cell.
Sloped = tuple[Floats, Floats]


@dataclass(frozen=True)
class WeightedRows:
    """Predictions, with what is known of the labels to come. Pairs are negatives and positives.

    Attributes:
        labels: 1, 0, or -1 for none yet.
        inverse: For each class and row, the inverse of the share of such labels that has come.
        error: The relative error of `inverse`, which all rows of a class and `group` share.
        positive_rate: How often rows like this one have turned out positive.
        rest_negative: Every row that will not be labelled positive is a negative.
    """

    labels: Ints
    weights: Floats
    inverse: Floats
    error: Floats
    group: Ints
    positive_rate: Floats
    rest_negative: bool

    @classmethod
    def complete(cls, rows: pl.DataFrame) -> Self:
        """Rows whose labels count as they stand."""
        ones, zeros = np.ones((2, rows.height)), np.zeros((2, rows.height))
        weights = rows["weight"].to_numpy() if "weight" in rows else ones[0]
        labels, groups = rows["label"].to_numpy(), zeros.astype(np.int64)
        return cls(labels, weights, ones, zeros, groups, zeros[0], rest_negative=False)


def estimate(
    rows: WeightedRows,
    scores: Floats,
    segments: Ints,
    *,
    threshold: float | None,
    prevalence: float | None,
    baseline_rates: Floats | None,
) -> dict[str, Floats]:
    """Columns with an element for each segment: each figure with its error and its interval.

    A figure's `_weight` is what it counts for when periods are pooled.
    """
    cells = _Cells(rows, scores, segments, threshold)
    columns = {"estimated_positives": cells.positives, "estimated_negatives": cells.negatives}
    with np.errstate(all="ignore"):
        for name, (value, slopes), size in _figures(cells, prevalence, baseline_rates):
            value, error = value.clip(0, 1), np.sqrt(cells.variance(slopes))
            margin = normal_quantile(CONFIDENCE_LEVEL) * error
            low, high = share_interval(value, margin, cells.positives.clip(1), CONFIDENCE_LEVEL)
            # The logit scale alone is too narrow on the side of the nearer end.
            low, high = (
                np.minimum(low, value - margin).clip(0),
                np.maximum(high, value + margin).clip(max=1),
            )
            found = {"": value, "_standard_error": error, "_low": low, "_high": high}
            found["_weight"] = size * cells.reliance
            columns |= {f"estimated_{name}{suffix}": each for suffix, each in found.items()}
    return columns


class _Cells:
    """The sums of weighted rows by class, segment and score, with the highest scores first."""

    def __init__(
        self, rows: WeightedRows, scores: Floats, segments: Ints, threshold: float | None
    ) -> None:
        count = int(segments.max()) + 1
        edges = np.unique(scores[rows.labels == 1])
        most = int(np.clip(_MOST_CELLS // (2 * count), 32, _MOST_EDGES))
        if len(edges) > most:
            edges = edges[np.linspace(0, len(edges) - 1, most).astype(int)]
        edges = np.union1d(edges, [np.inf if threshold is None else threshold])
        # Scores that equal an edge have a cell of their own, which keeps ties exact.
        above = edges.searchsorted(scores)
        ranks = 2 * (len(edges) - above) - (edges.take(above, mode="clip") == scores)
        self._shape = count, 2 * len(edges) + 1
        self._cells, self.rest_negative = segments * self._shape[1] + ranks, rows.rest_negative
        self.flagged = None
        if threshold is not None:
            self.flagged = np.arange(self._shape[1]) < 2 * (edges >= threshold).sum()

        classes = [(rows.labels == label).nonzero()[0] for label in (0, 1)]
        if rows.rest_negative:
            classes[0] = classes[0][:0]
        self._rows, self._classes = rows, classes
        own = [(at, rows.weights[at], rows.inverse[label, at]) for label, at in enumerate(classes)]
        self.weight = np.stack([self._sum(w * inverse, at) for at, w, inverse in own])
        self._squares = np.stack([self._sum(w**2 * inverse, at) for at, w, inverse in own])
        self.absent = np.stack([self._sum(w**2 * inv * (inv - 1), at) for at, w, inv in own])
        self._expected_absent = self._sum(
            rows.weights**2 * rows.positive_rate * (rows.inverse[1] - 1)
        )
        counted = [self._sum(w, at).sum(axis=1) for at, w, _ in own]
        squared = [self._sum(w**2, at).sum(axis=1) for at, w, _ in own]
        if rows.rest_negative:
            self.weight[0] = self._sum(rows.weights) - self.weight[1]
            self._squares[0] = self._sum(rows.weights**2 * (rows.labels != 1))
            counted[0], squared[0] = self.weight[0].sum(axis=1), self._squares[0].sum(axis=1)
        #: Kish's effective number of labels that have come, for each segment.
        self.negatives, self.positives = np.square(counted) / np.clip(squared, 1e-300, None)
        #: What a unit of estimated weight is worth, in rows whose labels are all in.
        slowest = rows.inverse[int(rows.rest_negative) :].max()
        self.reliance = len(scores) / max(rows.weights.sum(), 1e-300) / slowest

    def variance(self, slopes: Floats) -> Floats:
        """From sampling, from the labels that have yet to come, and from the learned shares."""
        moved = slopes.copy()
        if self.rest_negative:
            moved[1] -= slopes[0]
        total = (self._squares * slopes**2).sum(axis=(0, 2))
        absent = (self.absent * moved**2).sum(axis=2)
        # A band whose few labels have not come would seem to have no error.
        total += absent[0] + np.maximum(absent[1], (self._expected_absent * moved[1] ** 2).sum(1))
        rows, count = self._rows, self._shape[0]
        for label, at in enumerate(self._classes):
            cells, groups = self._cells[at], int(rows.group[label].max()) + 1
            shifts = rows.weights[at] * rows.inverse[label, at] * rows.error[label, at]
            together = np.bincount(
                cells // self._shape[1] * groups + rows.group[label, at],
                shifts * moved[label].ravel()[cells],
                count * groups,
            )
            total += (together.reshape(count, groups) ** 2).sum(axis=1)
        return total  # type: ignore[no-any-return]

    def _sum(self, values: Floats, at: Ints | slice = slice(None)) -> Floats:
        sums = np.bincount(self._cells[at], values, self._shape[0] * self._shape[1])
        return sums.astype(float).reshape(self._shape)


def _figures(
    cells: _Cells, prevalence: float | None, baseline_rates: Floats | None
) -> Iterator[tuple[str, Sloped, Floats]]:
    """Each figure, and the weight that it is a mean over."""
    weight, flagged = cells.weight, cells.flagged
    positives = weight[1].sum(axis=1)
    yield "roc_auc", _roc_auc(weight), positives
    yield "average_precision", _precision(cells, None, prevalence), positives
    if baseline_rates is not None:
        yield AT_BASELINE_RATE, _precision(cells, None, baseline_rates[:, None]), positives
    if flagged is not None:
        yield "precision", _precision(cells, flagged, prevalence), weight.sum(axis=0) @ flagged
        recall = weight[1] @ flagged / positives
        slope = (flagged - recall[:, None]) / positives[:, None]
        yield "recall", (recall, np.stack((np.zeros_like(slope), slope))), positives


def _roc_auc(weight: Floats) -> Sloped:
    totals = weight.sum(axis=2, keepdims=True)
    above = (weight.cumsum(axis=2) - weight / 2) / totals
    placements = np.stack((above[1], 1 - above[0]))
    auc = (weight[1] * placements[1]).sum(axis=1, keepdims=True) / totals[1]
    return auc[:, 0], (placements - auc) / totals


def _precision(cells: _Cells, flagged: np.ndarray | None, rate: Floats | float | None) -> Sloped:
    """Precision among the flagged cells or else average precision, at a positive rate if given."""
    negative, positive = cells.weight
    negatives, positives = cells.weight.sum(axis=2, keepdims=True)
    scale = reweighted(1.0, positives, negatives, rate)
    if flagged is not None:
        tp, fp = ((each * flagged).sum(axis=1, keepdims=True) for each in (positive, negative))
        total = tp + scale * fp
        value = tp / total
        slopes = np.stack((-value * flagged, (1 - value) * flagged)) / total
    else:
        # A label stands for others in the sums below it, but is only one row where it is itself.
        itself = np.where(positive > 0, cells.absent[1] / positive, 0)
        tp = positive.cumsum(axis=1) - itself
        fp = negative.cumsum(axis=1) + itself * cells.rest_negative
        total = (tp + scale * fp).clip(1e-100)
        precision = (tp / total).clip(0, 2)
        value = (positive * precision).sum(axis=1, keepdims=True) / positives
        lift, drag = (
            np.flip(np.flip(positive * part / total, 1).cumsum(axis=1), 1)
            for part in (1 - precision, precision)
        )
        slopes = np.stack((-drag, precision + lift - value)) / positives
    if rate is not None:
        slopes[0] *= scale
        of_scale = (negative * slopes[0]).sum(axis=1, keepdims=True)
        slopes += np.stack((-of_scale / negatives, of_scale / positives))
    return np.where(negatives > 0, value, np.nan)[:, 0], slopes
