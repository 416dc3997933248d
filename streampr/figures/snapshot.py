"""A snapshot: the rows of one moment, and every figure that they give."""

import math
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Any

from streampr.common.errors import InputError
from streampr.figures import curve_frames, formats
from streampr.figures.catalogue import FIGURES
from streampr.figures.context import FigureContext
from streampr.figures.request import Request, checked_setting
from streampr.metrics import areas, calibration
from streampr.metrics.bounds import Bounds
from streampr.metrics.confusion import Confusion
from streampr.metrics.intervals import Interval, interval_columns
from streampr.metrics.sample import Sample
from streampr.metrics.summary import Summary, area_sums, kept_area_sums, summarise
from streampr.metrics.thresholds import Goal
from streampr.scores.grid import Grid
from streampr.scores.ranges import Ranked, SortedRuns
from streampr.scores.run import sort_entries
from streampr.values.checking import check_rows, check_score
from streampr.values.labels import Labels

if TYPE_CHECKING:
    import polars as pl

# Gives the interval of an area, from its name, the level and the prevalence.
Intervals = Callable[[str, float, float | None], Interval]


@dataclass(frozen=True, slots=True)
class BreakEven:
    """The point at which precision equals recall.

    Attributes:
        value: The precision, and the recall, when as many rows are flagged as there are positives.
        threshold: The score at that cut. Both are NaN without positives.

    >>> Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).break_even()
    BreakEven(value=0.5, threshold=0.6)
    """

    value: float
    threshold: float


class Snapshot:
    """An unchanging set of labelled scores, from `Accumulator.snapshot` or `Evaluation.snapshot`.

    A row is flagged when `score >= threshold`, and an undefined figure is NaN. Each call costs a
    pass or two over the scores, in bounded memory. Wherever `prevalence` is given, the negatives
    are weighted so that positives are that share of all rows.

    >>> rows = Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
    >>> rows
    <Snapshot: rows 4, positives 2, ROC AUC 0.7500, average precision 0.8333>
    >>> rows.at(0.5).precision
    0.5
    """

    __slots__ = ("_areas", "_intervals", "_sample", "ranked", "score_bits", "unlabelled")

    def __init__(
        self,
        ranked: Ranked,
        score_bits: int = 64,
        unlabelled: Ranked | None = None,
        intervals: Intervals | None = None,
    ) -> None:
        self.ranked = ranked
        #: The width of the floats that the scores came as, to which thresholds are rounded.
        self.score_bits = score_bits
        #: The rows without a label, held as negatives.
        self.unlabelled = unlabelled
        # Takes the place of the intervals for independent rows.
        self._intervals = intervals
        self._sample: Sample | None = None
        self._areas: list[tuple[float, float]] | None = None

    @classmethod
    def of(cls, y_true: Any, y_score: Any, sample_weight: Any = None) -> "Snapshot":
        """The snapshot of some arrays, lists, columns or tensors.

        Args:
            y_true: The labels, in a pair that needs no setting, such as 1 and 0.
            y_score: The scores. Higher means more positive.
            sample_weight: A weight for each row.

        >>> len(Snapshot.of(["yes", "no", "no"], [0.9, 0.6, 0.1]))
        3
        """
        _, rows = check_rows(Labels(), y_true, y_score, sample_weight)
        positives, negatives = ([sort_entries(entries)] for entries in rows.by_class())
        return cls(SortedRuns(positives, negatives), rows.score_bits)

    def __len__(self) -> int:
        return self.positives + self.negatives

    @property
    def positives(self) -> int:
        """The number of positive rows."""
        return self.ranked.positives.rows

    @property
    def negatives(self) -> int:
        """The number of negative rows."""
        return self.ranked.negatives.rows

    @property
    def positive_weight(self) -> float:
        """The weight of the positive rows: their number, if there are no weights."""
        return self.ranked.positives.weight

    @property
    def negative_weight(self) -> float:
        """The weight of the negative rows."""
        return self.ranked.negatives.weight

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights."""
        return self.ranked.positives.weighted or self.ranked.negatives.weighted

    @property
    def approximate(self) -> bool:
        """Whether `max_scores` has put different scores together."""
        return any(
            isinstance(x, Grid) and x.cells.level > 0 for x in (self.ranked, self.unlabelled)
        )

    @property
    def is_probability(self) -> bool:
        """Whether all scores are from 0 to 1."""
        return bool(calibration.is_probability(self.sample))

    @property
    def sample(self) -> Sample:
        """The labelled rows as the functions of `streampr.metrics` take them."""
        if self._sample is None:
            self._sample = Sample(self.ranked)
        return self._sample

    def roc_auc(self, *, max_fpr: float | None = None) -> float:
        """The area under the ROC curve: the chance that a positive outranks a negative.

        Args:
            max_fpr: Take the area up to this false positive rate, standardised so that chance
                is 0.5.

        >>> rows = Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
        >>> rows.roc_auc(), round(rows.roc_auc(max_fpr=0.5), 3)
        (0.75, 0.667)
        """
        if max_fpr is None:
            return self._area(0)
        return self._figure("partial_auc", partial_auc=checked_setting("max_fpr", max_fpr))

    def average_precision(self, *, prevalence: float | None = None) -> float:
        """The step sum of precision over recall.

        Args:
            prevalence: Give it at this positive rate.

        >>> rows = Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
        >>> round(rows.average_precision(), 3), round(rows.average_precision(prevalence=0.1), 3)
        (0.833, 0.591)
        """
        return (
            self._area(1) if prevalence is None else self._figure("average_precision", prevalence)
        )

    def break_even(self, *, prevalence: float | None = None) -> BreakEven:
        """The precision when as many rows are flagged as there are positives, and that threshold.

        Args:
            prevalence: Give both at this positive rate.

        >>> Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).break_even().threshold
        0.6
        """
        return BreakEven(
            *(self._figure(x, prevalence) for x in ("break_even", "break_even_threshold"))
        )

    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the widest gap between the classes' distributions.

        >>> Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).ks()
        0.5
        """
        return self._figure("ks")

    def eer(self) -> float:
        """The equal error rate: where the ROC curve's false positive and negative rates meet.

        >>> Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).eer()
        0.5
        """
        return self._figure("eer")

    def brier_score(self) -> float:
        """The mean squared error of the scores. NaN unless they are probabilities.

        >>> Snapshot.of([1, 0], [0.75, 0.5]).brier_score()
        0.15625
        """
        return self._figure("brier_score")

    def log_loss(self) -> float:
        """The mean negative log-likelihood, in nats. NaN unless scores are probabilities.

        >>> round(Snapshot.of([1, 0], [0.5, 0.5]).log_loss(), 3)
        0.693
        """
        return self._figure("log_loss")

    def normalized_entropy(self) -> float:
        """The log loss over that of always predicting the positive rate. Under 1 is better.

        >>> Snapshot.of([1, 0], [0.5, 0.5]).normalized_entropy()
        1.0
        """
        return self._figure("normalized_entropy")

    def calibration_ratio(self) -> float:
        """The sum of the scores over the positives. NaN unless scores are probabilities.

        >>> Snapshot.of([1, 0], [0.75, 0.5]).calibration_ratio()
        1.25
        """
        return self._figure("calibration_ratio")

    def calibration_error(self) -> float:
        """The mean gap between score and outcome over ten equal bins of probabilities, by weight.

        >>> Snapshot.of([1, 0], [0.75, 0.5]).calibration_error()
        0.375
        """
        return self._figure("calibration_error")

    def at(self, threshold: float, *, prevalence: float | None = None) -> Confusion[float]:
        """The confusion counts and rates of flagging `score >= threshold`.

        Args:
            threshold: If all scores came as float32 or narrower, it is first rounded to that
                type, as NumPy and PyTorch do.
            prevalence: Give them at this positive rate.

        >>> Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).at(0.4)
        Confusion(threshold=0.4, tp=2, fp=1, tn=1, fn=0)
        """
        context = self._context(prevalence, threshold=check_score(threshold))
        return self._plain(context.confusion(), prevalence)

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

        >>> rows = Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
        >>> rows.best_threshold().threshold, rows.best_threshold(min_precision=0.9).threshold
        (0.4, 0.9)
        """
        goal = Goal.of(maximize, min_precision, min_recall, max_fpr, fp_cost, fn_cost)
        if not self.positive_weight:
            raise InputError("no threshold is best: there are no positives")
        best = self._context(prevalence, goal=goal).best()
        if not math.isnan(best.threshold):
            return self._plain(best, prevalence)
        if limits := " and ".join(f"{name}={limit}" for name, limit in goal.limits().items()):
            raise InputError(f"no threshold reaches {limits}")
        raise InputError(f"{goal.maximize} is undefined at every threshold")

    def roc_auc_interval(self, level: float = 0.95) -> Interval:
        """A confidence interval for ROC AUC, from DeLong's standard error.

        Rows are taken as independent, or the groups of an evaluation that has `group`.

        Args:
            level: The share of such intervals that hold the true value.

        >>> interval = Snapshot.of([1, 0, 1, 0] * 50, [0.9, 0.6, 0.4, 0.1] * 50).roc_auc_interval()
        >>> round(interval.low, 2), round(interval.high, 2)
        (0.67, 0.81)
        """
        return self._interval("roc_auc", level, None)

    def average_precision_interval(
        self, level: float = 0.95, *, prevalence: float | None = None
    ) -> Interval:
        """A confidence interval for average precision, from its influence function.

        Args:
            level: The share of such intervals that hold the true value.
            prevalence: Give it at this positive rate.

        >>> rows = Snapshot.of([1, 0, 1, 0] * 50, [0.9, 0.6, 0.4, 0.1] * 50)
        >>> round(rows.average_precision_interval(0.9).high, 2)
        0.87
        """
        return self._interval("average_precision", level, prevalence)

    def roc_auc_bounds(self) -> Bounds:
        """Certain bounds on the exact ROC AUC. They meet unless the snapshot is approximate.

        >>> Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).roc_auc_bounds()
        Bounds(low=0.75, high=0.75)
        """
        return self._bounds("roc_auc", self.roc_auc())

    def average_precision_bounds(self) -> Bounds:
        """Certain bounds on the exact average precision, as `roc_auc_bounds` gives them.

        >>> Snapshot.of([1, 0], [0.1, 0.9]).average_precision_bounds()
        Bounds(low=0.5, high=0.5)
        """
        return self._bounds("average_precision", self.average_precision())

    def summary(self, *, level: float = 0.95, prevalence: float | None = None) -> dict[str, float]:
        """The class sizes, both areas with their intervals, and the break-even value.

        Args:
            level: That of the intervals.
            prevalence: Give average precision and the break-even value at this positive rate.

        Returns:
            `positives`, `negatives`, `positive_weight`, `negative_weight` and `break_even`; and
            `roc_auc` and `average_precision`, each also with `_low`, `_high` and `_standard_error`.

        >>> Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).summary()["break_even"]
        0.5
        """
        found = self._summary(level, prevalence)
        figures: dict[str, float] = {}
        for name, interval in found.intervals.items():
            interval = self._intervals(name, level, prevalence) if self._intervals else interval
            figures |= {name: getattr(found, name), **interval_columns(name, interval)}
        return {
            "positives": self.positives,
            "negatives": self.negatives,
            "positive_weight": self.positive_weight,
            "negative_weight": self.negative_weight,
            **{name: float(value) for name, value in figures.items()},
            "break_even": float(found.break_even),
        }

    def curve(
        self, max_points: int | None = None, *, prevalence: float | None = None
    ) -> "pl.DataFrame":
        """The ROC and PR curves: a row for each distinct score, highest first.

        Args:
            max_points: Keep this many rows at most, each still exact. 4,000 of them draw every
                curve to within 0.002.
            prevalence: Give the counts at this positive rate.

        Returns:
            A Polars frame of threshold, tp, fp, tn, fn, precision, recall, fpr, fnr, flagged, lift.

        >>> Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).curve()["recall"].to_list()
        [0.5, 0.5, 1.0, 1.0]
        """
        return curve_frames.curve(
            self.ranked, max_points, checked_setting("prevalence", prevalence)
        )

    def curve_chunks(self, *, prevalence: float | None = None) -> Iterator["pl.DataFrame"]:
        """The whole of `curve()` in pieces, for a curve that is too large for memory.

        Args:
            prevalence: Give the counts at this positive rate.

        >>> sum(map(len, Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).curve_chunks()))
        4
        """
        return curve_frames.curve_chunks(self.ranked, checked_setting("prevalence", prevalence))

    def score_range(self) -> tuple[float, float]:
        """The lowest and the highest score.

        >>> Snapshot.of([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).score_range()
        (0.1, 0.9)
        """
        low, high = self.sample.score_range()
        return float(low), float(high)

    def reliability(self, bins: int = 10, *, prevalence: float | None = None) -> "pl.DataFrame":
        """The reliability diagram. It raises unless the scores are probabilities.

        Args:
            bins: How many equal bins to cut 0 to 1 into. Each holds its lower edge.
            prevalence: Give it at this positive rate.

        Returns:
            A Polars frame of low, high, weight, mean_score and positive_rate, for occupied bins.

        >>> Snapshot.of([1, 0, 0], [0.9, 0.6, 0.1]).reliability(2)["positive_rate"].to_list()
        [0.0, 0.5]
        """
        if (self.positive_weight or self.negative_weight) and not self.is_probability:
            raise InputError(f"scores span {self.score_range()}, so they are not probabilities")
        return curve_frames.reliability(self._context(prevalence).labelled, bins, self.score_bits)

    def score_distribution(self, bins: int = 50) -> "pl.DataFrame":
        """A histogram of each class's scores.

        Args:
            bins: How many equal bins span the finite scores. The outer ones hold infinities too.

        Returns:
            A Polars frame of each bin's low and high, and its weight of positives and negatives.

        >>> Snapshot.of([1, 0, 0], [0.9, 0.6, 0.1]).score_distribution(2)["positives"].to_list()
        [0.0, 1.0]
        """
        return curve_frames.score_distribution(self.sample, bins)

    def __repr__(self) -> str:
        return f"<Snapshot: {as_text(self)}>"

    def _repr_html_(self) -> str:
        return as_html(self, "Snapshot")

    def _area(self, which: int) -> float:
        """Both areas come from one light pass, since they may be read after every batch."""
        if self._areas is None:
            kept = self._sample and kept_area_sums(self._sample)
            self._areas = kept or list(self.ranked.map(area_sums))
        total = sum([part[which] for part in self._areas])
        mean: float = areas.mean_over_positives(total, self.ranked.positives.weight)
        return mean

    def _summary(self, level: float, prevalence: float | None) -> Summary:
        checked_setting("level", level)
        return summarise(self.sample, level, checked_setting("prevalence", prevalence))

    def _interval(self, name: str, level: float, prevalence: float | None) -> Interval:
        interval = self._summary(level, prevalence).intervals[name]
        interval = self._intervals(name, level, prevalence) if self._intervals else interval
        return Interval(*map(float, astuple(interval)))

    def _context(self, prevalence: float | None = None, **settings: Any) -> FigureContext:
        request = Request(prevalence=checked_setting("prevalence", prevalence), **settings)
        return FigureContext([self.sample], request, self.score_bits)

    def _figure(self, name: str, prevalence: float | None = None, **settings: Any) -> float:
        compute = FIGURES[name].compute
        assert compute
        return float(compute(self._context(prevalence, **settings)))

    def _plain(self, point: Confusion[Any], prevalence: float | None) -> Confusion[float]:
        """In Python's own numbers, which are whole where they count rows."""
        positives = float if self.weighted else int
        negatives = positives if prevalence is None else float
        counts = positives(point.tp), negatives(point.fp), negatives(point.tn), positives(point.fn)
        return Confusion(float(point.threshold), *counts)

    def _bounds(self, name: str, value: float) -> Bounds:
        if not self.approximate:
            return Bounds(value, value)
        bounds = self._context().bounds(FIGURES[name])
        return Bounds(float(bounds.low), float(bounds.high))


def as_text(snapshot: Snapshot) -> str:
    """The size and both areas, as a snapshot or an accumulator shows them at a prompt."""
    return ", ".join(f"{name} {value}" for name, value in _headline(snapshot).items())


def as_html(snapshot: Snapshot, title: str) -> str:
    """The same for a notebook."""
    rows = (f"<tr><th>{name}</th><td>{x}</td></tr>" for name, x in _headline(snapshot).items())
    return f"<table><caption>{title}</caption>{''.join(rows)}</table>"


def _headline(snapshot: Snapshot) -> dict[str, str]:
    def shown(value: float) -> str:
        if math.isnan(value):
            return f"undefined (no {'negatives' if snapshot.positive_weight else 'positives'})"
        return formats.metric(value, 4) + (" (approximate)" if snapshot.approximate else "")

    return {
        "rows": f"{len(snapshot):,}",
        "positives": f"{snapshot.positives:,}",
        FIGURES["roc_auc"].heading: shown(snapshot.roc_auc()),
        FIGURES["average_precision"].heading.lower(): shown(snapshot.average_precision()),
    }
