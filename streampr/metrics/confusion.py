"""Confusion counts at any threshold, and the rates that follow from them."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Generic, TypeVar

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.metrics.corners import negative_scale, ratio, weight_from
from streampr.scores.ranges import ClassRange, ScoreRange
from streampr.scores.run import Run, distinct_starts, join

N = TypeVar("N", float, Floats)

# A share of a class's weight that is too small to be told from rounding.
ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class Confusion(Generic[N]):
    """What flagging `score >= threshold` gives. An undefined rate is NaN.

    The fields are numbers for one threshold, or arrays for many.
    """

    threshold: N
    tp: N
    fp: N
    tn: N
    fn: N

    @property
    def precision(self) -> N:
        return self._rate(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> N:
        return self._rate(self.tp, self.tp + self.fn)

    @property
    def fpr(self) -> N:
        """The false positive rate."""
        return self._rate(self.fp, self.fp + self.tn)

    @property
    def fnr(self) -> N:
        """The false negative rate."""
        return self._rate(self.fn, self.tp + self.fn)

    @property
    def flagged(self) -> N:
        """The share of all rows that is flagged."""
        return self._rate(self.tp + self.fp, self.tp + self.fp + self.tn + self.fn)

    @property
    def lift(self) -> N:
        """Precision as a multiple of the positive rate."""
        return self._rate(self.recall, self.flagged)

    @property
    def youden(self) -> N:
        """Youden's J."""
        return self.recall - self.fpr

    @property
    def mcc(self) -> N:
        """Matthews' correlation coefficient."""
        markedness = self.precision - self._rate(self.fn, self.tn + self.fn)
        correlation: N = np.sign(self.youden) * abs(self.youden * markedness) ** 0.5
        return correlation

    @property
    def f1(self) -> N:
        return self.f_beta(1.0)

    def f_beta(self, beta: float) -> N:
        """The F score that counts recall `beta` times as much as precision."""
        hits = (1 + beta**2) * self.tp
        return self._rate(hits, hits + beta**2 * self.fn + self.fp)

    def at_prevalence(self, prevalence: float) -> "Confusion[N]":
        """The counts with negatives weighted so that positives are this share of all rows."""
        scale = negative_scale(self.tp + self.fn, self.fp + self.tn, prevalence)
        return replace(self, fp=self.fp * scale, tn=self.tn * scale)

    def _rate(self, part: N, whole: N) -> N:
        rate: N = ratio(part, whole)
        return rate


def columns(table: Confusion[Floats]) -> list[Floats]:
    return [getattr(table, field.name) for field in fields(table)]


def select(table: Confusion[Floats], rows: Any) -> Confusion[Floats]:
    return Confusion(*(column[rows] for column in columns(table)))


def stack(tables: Iterable[Confusion[Floats]]) -> Confusion[Floats]:
    return Confusion(*map(np.concatenate, zip(*map(columns, tables), strict=True)))


def confusion_at(scores: ScoreRange, thresholds: Floats) -> Confusion[Floats]:
    """The counts at thresholds that no score of another range separates from this one."""
    positives, negatives = scores.positives, scores.negatives
    tp, fn = _split(positives, positives.run.scores.searchsorted(thresholds))
    fp, tn = _split(negatives, negatives.run.scores.searchsorted(thresholds))
    return Confusion(thresholds + 0.0, tp, fp, tn, fn)  # adding zero turns -0.0 into 0.0


def full_curve(scores: ScoreRange) -> Confusion[Floats]:
    """The counts at every distinct score of a range, highest first."""
    return curve_through(scores, scores.positives.run.scores, scores.negatives.run.scores)


def curve_through(scores: ScoreRange, *ascending: Floats) -> Confusion[Floats]:
    """The counts at each distinct value of some sorted arrays, highest first."""
    every = join([Run(thresholds) for thresholds in ascending]).scores
    return select(confusion_at(scores, every[distinct_starts(every)]), slice(None, None, -1))


def extremes(scores: ScoreRange) -> list[float]:
    """The lowest and the highest score of each class in a range."""
    runs = (scores.positives.run, scores.negatives.run)
    return [float(run.scores[end]) + 0.0 for run in runs if len(run) for end in (0, -1)]


def break_even_threshold(scores: ScoreRange, prevalence: float | None) -> float | None:
    """The highest score of this range that flags as many rows as there are positives."""
    positives, negatives = scores.positives, scores.negatives
    cut, scale = positives.total.weight, 1.0
    if prevalence is not None:
        scale = negative_scale(cut, negatives.total.weight, prevalence)
    if scores.weighted or prevalence is not None:
        cut *= 1 - ROUNDING
    tp, fp = (part.above + part.run.weight() for part in (positives, negatives))
    if tp + fp * scale < cut:
        return None
    curve = full_curve(scores)
    reached = curve.threshold[curve.tp + curve.fp * scale >= cut]
    return float(reached[0]) if reached.size else None


def _split(part: ClassRange, entries: Ints) -> tuple[Floats, Floats]:
    """The weight of a class from each entry upward, and the weight below it."""
    [upward] = weight_from(part, [entries])
    if not part.total.weighted:
        return upward, part.total.weight - upward
    # Subtracting would leave a trace of rounding where nothing is below, and recall short of 1.
    lower = part.total.weight - part.above - part.run.weight()
    lower = lower if lower > part.total.weight * ROUNDING / 100 else 0.0
    mass = part.run.mass()
    if mass is None:
        return upward, np.add(entries, float(lower))
    return upward, np.concatenate(([lower], mass)).cumsum()[entries]
