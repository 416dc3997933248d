"""A snapshot: the rows of one moment, and every question that can be asked of them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from streampr.common.arrays import Bools, Floats
from streampr.common.errors import InputError
from streampr.figures import display, frames
from streampr.metrics import areas, bounds, calibration, confusion, summary, thresholds
from streampr.metrics.bounds import Bounds
from streampr.metrics.confusion import Confusion
from streampr.metrics.corners import Corners, corners_of
from streampr.metrics.intervals import Interval, Sizes
from streampr.scores.grid import Grid
from streampr.scores.ranges import Ranked, ScoreRange
from streampr.values.checking import check_score

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class BreakEven:
    """The value at which precision equals recall, and the score at that cut."""

    value: float
    threshold: float


class Snapshot:
    """An unchanging set of labelled scores. An undefined metric is NaN.

    Each question costs one pass over the scores at most, in bounded memory.
    """

    __slots__ = ("_folds", "ranked")

    def __init__(self, ranked: Ranked) -> None:
        self.ranked = ranked
        self._folds: dict[Any, list[Any]] = {}

    def __len__(self) -> int:
        return self.positives + self.negatives

    @property
    def positives(self) -> int:
        """The number of positive rows."""
        return self.ranked.positives.rows

    @property
    def negatives(self) -> int:
        return self.ranked.negatives.rows

    @property
    def positive_weight(self) -> float:
        """The weight of the positive rows: their number, if there are no weights."""
        return self.ranked.positives.weight

    @property
    def negative_weight(self) -> float:
        return self.ranked.negatives.weight

    @property
    def weighted(self) -> bool:
        return self.ranked.positives.weighted or self.ranked.negatives.weighted

    @property
    def approximate(self) -> bool:
        """Whether `max_scores` has put different scores together."""
        return isinstance(self.ranked, Grid) and self.ranked.cells.level > 0

    def roc_auc(self, *, max_fpr: float | None = None) -> float:
        """The area under the ROC curve; with `max_fpr`, the standardised area up to that rate."""
        if max_fpr is None:
            return self._area(0)
        if not 0 < max_fpr <= 1:
            raise InputError(f"max_fpr must be above 0 and at most 1, not {max_fpr!r}")
        parts = self.ranked.map(lambda scores: areas.partial_auc_sum(corners_of(scores), max_fpr))
        return areas.standardised_partial_auc(self._mean(sum(parts)), max_fpr)

    def average_precision(self, *, prevalence: float | None = None) -> float:
        """The step sum of precision over recall; with `prevalence`, at that positive rate."""
        if prevalence is None:
            return self._area(1)
        return self.summary(prevalence=prevalence)["average_precision"]

    def break_even(self, *, prevalence: float | None = None) -> BreakEven:
        """The precision when as many rows are flagged as there are positives."""
        value = self.summary(prevalence=prevalence)["break_even"]
        if math.isnan(value):
            return BreakEven(value, value)
        cuts = self.ranked.map(partial(confusion.break_even_threshold, prevalence=prevalence))
        return BreakEven(value, next(cut for cut in cuts if cut is not None))

    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the widest gap between the classes' distributions."""
        if not (self.positive_weight and self.negative_weight):
            return math.nan
        return max(self.ranked.map(lambda scores: areas.largest_gap(corners_of(scores))))

    def at(self, threshold: float, *, prevalence: float | None = None) -> Confusion[float]:
        """The confusion counts and rates of flagging `score >= threshold`."""
        cut = np.array([check_score(threshold)])
        rate = _rate(prevalence)
        for scores, counts in self.ranked.map(  # noqa: B007
            lambda scores: (confusion.extremes(scores), confusion.confusion_at(scores, cut))
        ):
            if scores and min(scores) <= cut[0]:
                break
        tp, fp, tn, fn = (float(column[0]) for column in confusion.columns(counts)[1:])
        if not self.weighted:
            tp, fp, tn, fn = int(tp), int(fp), int(tn), int(fn)
        point = Confusion(float(cut[0]), tp, fp, tn, fn)
        return point if rate is None else point.at_prevalence(rate)

    def best_threshold(
        self,
        maximize: str | None = None,
        *,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        fp_cost: float | None = None,
        fn_cost: float | None = None,
        prevalence: float | None = None,
    ) -> Confusion[float]:
        """The observed score that best meets a goal, the highest on a tie, with its counts.

        Args:
            maximize: "f1" (or "f2", "f0.5", ...), "youden", "mcc", "recall" or "precision". The
                default is recall under `min_precision` or `max_fpr`, precision under `min_recall`,
                and otherwise F1.
            min_precision, min_recall, max_fpr: Limits. If no score keeps them, this raises.
            fp_cost, fn_cost: Minimise the total cost of errors instead. One left out is 1.
            prevalence: Choose for rows of which this share is positive.
        """
        goal = thresholds.Goal.of(maximize, min_precision, min_recall, max_fpr, fp_cost, fn_cost)
        if not self.positive_weight:
            raise InputError("no threshold is best: there are no positives")
        rate = _rate(prevalence)
        bests = self.ranked.map(partial(thresholds.best_in_range, goal=goal, prevalence=rate))
        return self.at(thresholds.best_overall(bests, goal), prevalence=rate)

    def roc_auc_interval(self, level: float = 0.95) -> Interval:
        """A confidence interval for ROC AUC, from DeLong's standard error."""
        return _interval(self.summary(level=level), "roc_auc")

    def average_precision_interval(
        self, level: float = 0.95, *, prevalence: float | None = None
    ) -> Interval:
        """A confidence interval for average precision, from its influence function."""
        return _interval(self.summary(level=level, prevalence=prevalence), "average_precision")

    def roc_auc_bounds(self) -> Bounds:
        """Certain bounds on the exact ROC AUC. They meet unless the snapshot is approximate."""
        return self._bounds(self.roc_auc(), bounds.roc_auc_bounds)

    def average_precision_bounds(self) -> Bounds:
        """Certain bounds on the exact average precision, as `roc_auc_bounds`."""
        return self._bounds(self.average_precision(), bounds.average_precision_bounds)

    def summary(self, *, level: float = 0.95, prevalence: float | None = None) -> dict[str, float]:
        """The class sizes, both areas with their intervals, and the break-even value."""
        if prevalence is None:
            sums = self._fold(summary.range_sums)
        else:
            rate = _share(prevalence, "prevalence")
            sums = list(self.ranked.map(partial(summary.range_sums, prevalence=rate)))
        sizes = Sizes(self.ranked.positives.effective_rows, self.ranked.negatives.effective_rows)
        figures = summary.figures(
            sums,
            self.positive_weight,
            sizes,
            _share(level, "level"),
            fixed_rate=prevalence is not None,
        )
        return {
            "positives": self.positives,
            "negatives": self.negatives,
            "positive_weight": self.positive_weight,
            "negative_weight": self.negative_weight,
            **{name: float(value) for name, value in figures.items()},
        }

    def curve(
        self, max_points: int | None = None, *, prevalence: float | None = None
    ) -> "pl.DataFrame":
        """A row for each distinct score, highest first, with its counts and rates.

        With `max_points` it keeps that many rows at most, each still exact. 4,000 of them draw
        every curve to within 0.002.
        """
        return frames.curve(self.ranked, max_points, _rate(prevalence))

    def curve_chunks(self, *, prevalence: float | None = None) -> Iterator["pl.DataFrame"]:
        """The whole of `curve()` in pieces, for a curve that is too large for memory."""
        return frames.curve_chunks(self.ranked, _rate(prevalence))

    def score_range(self) -> tuple[float, float]:
        """The lowest and the highest score."""
        scores = [score for part in self._fold(confusion.extremes) for score in part]
        if isinstance(self.ranked, Grid):
            scores += self.ranked.cells.high[-1:].tolist()
        return min(scores, default=math.nan), max(scores, default=math.nan)

    @property
    def is_probability(self) -> bool:
        """Whether all scores are from 0 to 1."""
        low, high = self.score_range()
        return low >= 0 and high <= 1

    def brier_score(self) -> float:
        """The mean squared error of the scores. NaN unless they are probabilities."""
        return float(self._losses()[0])

    def log_loss(self) -> float:
        """The mean negative log-likelihood, in nats. NaN unless scores are probabilities."""
        return float(self._losses()[1])

    def reliability(self, bins: int = 10) -> "pl.DataFrame":
        """For each occupied bin of probabilities, the mean score and the positive rate."""
        if (self.positive_weight or self.negative_weight) and not self.is_probability:
            raise InputError(f"scores span {self.score_range()}, so they are not probabilities")
        return frames.reliability(self.ranked, bins)

    def score_distribution(self, bins: int = 50) -> "pl.DataFrame":
        """The weight of each class in equal bins. The outer bins include infinite scores."""
        return frames.score_distribution(self.ranked, bins)

    def __repr__(self) -> str:
        return f"<Snapshot: {display.as_text(self)}>"

    def _repr_html_(self) -> str:
        return display.as_html(self, "Snapshot")

    def _fold(self, function: Callable[[ScoreRange], T]) -> list[T]:
        if function not in self._folds:
            self._folds[function] = list(self.ranked.map(function))
        return self._folds[function]

    def _area(self, which: int) -> float:
        """Both kinds of sums start with the areas, so a pass made for the summary serves too."""
        parts: list[Any] = self._folds.get(summary.range_sums) or self._fold(summary.area_sums)
        return self._mean(sum([part[which] for part in parts]))

    def _mean(self, total: float) -> float:
        mean: float = areas.mean_over_positives(total, self.ranked.positives.weight)
        return mean

    def _bounds(self, value: float, enclose: Callable[[Corners, Bools], Bounds]) -> Bounds:
        if not (isinstance(self.ranked, Grid) and self.approximate):
            return Bounds(value, value)
        cells, [corners] = self.ranked.cells, self.ranked.map(corners_of)
        return enclose(
            corners, cells.high[cells.low.searchsorted(corners.threshold)] > corners.threshold
        )

    def _losses(self) -> Floats:
        if not self.is_probability:
            return np.full(2, math.nan)
        total: Floats = np.sum(self._fold(calibration.loss_sums), axis=0)
        return total / (self.positive_weight + self.negative_weight)


def _share(value: float, name: str) -> float:
    if not 0 < value < 1:
        raise InputError(f"{name} must be between 0 and 1, not {value!r}")
    return value


def _rate(prevalence: float | None) -> float | None:
    return None if prevalence is None else _share(prevalence, "prevalence")


def _interval(figures: dict[str, float], name: str) -> Interval:
    return Interval(*(figures[f"{name}_{part}"] for part in ("low", "high", "standard_error")))
