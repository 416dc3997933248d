"""Confusion counts at any threshold, and the rates that follow from them."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Generic, TypeVar

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.metrics.corners import Values, ratio, reweighted, weight_from
from streampr.metrics.sample import Sample, SortedScores, where
from streampr.scores.ranges import ClassRange, ScoreRange
from streampr.scores.run import Run, distinct_starts, join
from streampr.values.rows import BFLOAT16

N = TypeVar("N", float, Floats)

# A share of a class's weight that is too small to be told from rounding.
ROUNDING = 1e-12
_NARROW_TYPES = {32: np.float32, 16: np.float16, BFLOAT16: np.float32}


@dataclass(frozen=True, slots=True)
class Confusion(Generic[N]):
    """What flagging `score >= threshold` gives. An undefined rate is NaN.

    Attributes:
        threshold: The lowest score that is flagged.
        tp, fp: The positives and the negatives that are flagged. With weights, their weight.
        tn, fn: The negatives and the positives that are not.

    The fields are numbers for one threshold, or arrays for many.

    >>> point = Confusion(threshold=0.5, tp=30, fp=10, tn=140, fn=20)
    >>> point.precision, point.recall, point.flagged
    (0.75, 0.6, 0.2)
    """

    threshold: N
    tp: N
    fp: N
    tn: N
    fn: N

    @property
    def precision(self) -> N:
        """The share of flagged rows that is positive."""
        return self._rate(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> N:
        """The share of positives that is flagged."""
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
        """Youden's J: recall less the false positive rate."""
        return self.recall - self.fpr

    @property
    def mcc(self) -> N:
        """Matthews' correlation coefficient."""
        markedness = self.precision - self._rate(self.fn, self.tn + self.fn)
        correlation: N = np.sign(self.youden) * abs(self.youden * markedness) ** 0.5
        return correlation

    @property
    def f1(self) -> N:
        """The harmonic mean of precision and recall."""
        return self.f_beta(1.0)

    def f_beta(self, beta: float) -> N:
        """The F score that counts recall `beta` times as much as precision.

        >>> Confusion(threshold=0.5, tp=30, fp=10, tn=140, fn=20).f_beta(2)
        0.625
        """
        hits = (1 + beta**2) * self.tp
        return self._rate(hits, hits + beta**2 * self.fn + self.fp)

    def at_prevalence(self, prevalence: float | None) -> "Confusion[N]":
        """The counts with negatives weighted so that positives are `prevalence` of all rows.

        >>> Confusion(threshold=0.5, tp=30, fp=10, tn=40, fn=20).at_prevalence(0.2).fp
        40.0
        """
        if prevalence is None:
            return self
        positives, negatives = self.tp + self.fn, self.fp + self.tn
        fp, tn = (reweighted(x, positives, negatives, prevalence) for x in (self.fp, self.tn))
        return replace(self, fp=fp, tn=tn)

    def _rate(self, part: N, whole: N) -> N:
        rate: N = ratio(part, whole)
        return rate


def as_score(threshold: Values, score_bits: int) -> Values:
    """A threshold, or an array of them, rounded to the scores' type as NumPy and PyTorch do.

    >>> bool(as_score(0.7, 32) == np.float32(0.7))
    True
    """
    if threshold is None or score_bits not in _NARROW_TYPES:
        return threshold
    with np.errstate(over="ignore"):
        narrow = np.array(threshold, np.float64, ndmin=1).astype(_NARROW_TYPES[score_bits])
    if score_bits == BFLOAT16:  # the upper half of a float32, with ties going to even
        bits = narrow.view(np.uint32)
        narrow = ((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000).view(np.float32)
    return narrow.astype(np.float64).reshape(np.shape(threshold))[()]


def _columns(table: Confusion[Floats]) -> list[Floats]:
    return [getattr(table, field.name) for field in fields(table)]


def select(table: Confusion[Floats], rows: Any) -> Confusion[Floats]:
    return Confusion(*(column[rows] for column in _columns(table)))


def stack(tables: Iterable[Confusion[Floats]]) -> Confusion[Floats]:
    return Confusion(*map(np.concatenate, zip(*map(_columns, tables), strict=True)))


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


def confusion(sample: Sample, threshold: Values, prevalence: float | None = None) -> Confusion[Any]:
    """The counts at one threshold, or at one for each group. All are NaN where that is NaN."""
    counts = where(np.isnan(threshold), np.nan, sample.total(_split_classes, threshold))
    (tp, fn), (fp, tn) = counts
    return Confusion(threshold + 0.0, tp, fp, tn, fn).at_prevalence(prevalence)


def _split_classes(scores: SortedScores, threshold: Values) -> Floats:
    return np.array([side.split(threshold) for side in scores])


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
