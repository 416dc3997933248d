"""The context of a figure's formula: its rows and settings, and the passes that figures share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.metrics import calibration, standard_errors, thresholds
from streampr.metrics.baseline.expected import Calibration, Estimate, Expected
from streampr.metrics.bounds import Bounds, enclosing
from streampr.metrics.confusion import Confusion, as_score, confusion
from streampr.metrics.corners import Values
from streampr.metrics.intervals import CONFIDENCE_LEVEL
from streampr.metrics.mixture import ClassMean, Mixture, Term
from streampr.metrics.sample import Sample, where
from streampr.metrics.summary import Summary, summarise

if TYPE_CHECKING:
    from streampr.figures.figure import Figure
    from streampr.figures.request import Request

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class BaselineReference:
    """A baseline's calibration, score bins and positive rates. NaN stands for one that it lacks.

    The last axis of the arrays runs over segments, and `segment` has the place there of each set.
    """

    calibration: Calibration | None
    cuts: Floats
    bin_shares: Floats
    positive_rate: Floats
    segment: Ints

    def __getitem__(self, sets: Any) -> "BaselineReference":
        return replace(self, segment=self.segment[sets])

    @property
    def bins(self) -> tuple[Floats, Floats]:
        """For each set: the cuts of the stability index, and the baseline's share of each bin."""
        return self.cuts[:, self.segment], self.bin_shares[:, self.segment]


def _memoized(method: F) -> F:
    """Keep a method's result for the other figures that need it."""

    def kept(self: "FigureContext", *arguments: Any) -> Any:
        if (method, arguments) not in self._results:
            self._results[method, arguments] = method(self, *arguments)
        return self._results[method, arguments]

    return kept  # type: ignore[return-value]


class FigureContext:
    """The argument of every formula in the catalogue: one set of rows, or a block of small groups.

    Each pass over the rows is made when a figure first needs it, and kept for the others.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        request: "Request",
        score_bits: int,
        reference: BaselineReference | None = None,
    ) -> None:
        """`samples` are the labelled rows, which become `sample`, and any others."""
        self.sample, self.labelled = samples[0], Mixture(samples[:1], request.prevalence)
        #: All predictions, with or without a label.
        self.traffic = Mixture(samples, request.prevalence)
        self.request, self.prevalence, self.score_bits = request, request.prevalence, score_bits
        self.rows = self.labelled.rows
        self._reference = reference
        self._results: dict[Any, Any] = {}

    @property
    def reference(self) -> BaselineReference:
        assert self._reference
        return self._reference

    @property
    def cut(self) -> Values:
        """The threshold as scores are compared with it."""
        return as_score(self.request.threshold, self.score_bits)

    def filled(self, value: Values) -> Values:
        """One value for every group."""
        return np.full(np.shape(self.rows), value, np.float64)[()]

    @_memoized
    def summary(self) -> Summary:
        return summarise(self.sample, CONFIDENCE_LEVEL, self.prevalence)

    @_memoized
    def summary_at_baseline_rate(self) -> Summary:
        rate = self.reference.positive_rate[self.reference.segment]
        return summarise(self.sample, CONFIDENCE_LEVEL, rate)

    @_memoized
    def confusion(self) -> Confusion[Any]:
        counts = confusion(self.sample, self.cut, self.prevalence)
        return replace(counts, threshold=self.filled(self.request.threshold))

    @_memoized
    def best(self) -> Confusion[Any]:
        assert self.request.goal
        threshold = thresholds.best_threshold(self.sample, self.request.goal, self.prevalence)
        return confusion(self.sample, threshold, self.prevalence)

    def confusion_error(self, rate: str) -> Values:
        """The standard error of a rate of `Confusion`."""

        def formula(flagged: Sequence[ClassMean]) -> Values:
            (tp, fn), (fp, tn) = ((c.weight * c.mean, c.weight * (1 - c.mean)) for c in flagged)
            return getattr(Confusion(0.0, tp, fp, tn, fn).at_prevalence(self.prevalence), rate)

        return standard_errors.of_means(formula, self.flagged_means()[:2])

    @_memoized
    def probability_means(self, term: Term) -> list[ClassMean]:
        return calibration.probability_means(self.labelled, term, self.request.errors)

    @_memoized
    def score_means(self) -> list[ClassMean]:
        return self.traffic.class_means(calibration.score, self.request.errors)

    @_memoized
    def flagged_means(self) -> list[ClassMean]:
        return self.traffic.class_means(partial(_is_flagged, self.cut), self.request.errors)

    @_memoized
    def expected(self, figure: Callable[[Expected], Estimate]) -> Estimate:
        """The result of a method of `Expected`."""
        if self._expected is None:
            return Estimate(self.filled(np.nan), self.filled(np.nan))
        return figure(self._expected)

    @cached_property
    def _expected(self) -> Expected | None:
        chances = self.reference.calibration
        return Expected(self.traffic, chances, self.cut) if chances else None

    @property
    def approximate(self) -> Values:
        """Whether `max_scores` has put different scores together."""
        flags = (each.approximate for each in self.traffic.samples)
        return np.any([flag for flag in flags if flag is not None], axis=0)

    @_memoized
    def extremes(self) -> list["FigureContext"]:
        """A grid with each class at the bottom or top of its cells, from all low to all high."""
        settings = self.request, self.score_bits, self._reference
        return [
            FigureContext([each.at_tops(tops) for each in self.traffic.samples], *settings)
            for tops in product((False, True), repeat=2)
        ]

    def bounds(self, figure: "Figure") -> Bounds:
        """Values that enclose the exact figure, or NaN where none are known."""
        assert figure.compute
        value = figure.compute(self) * 1.0
        if figure.bounds == "exact" or not np.any(self.approximate):
            return Bounds(value, value)
        if figure.bounds == "monotone":
            values = [figure.compute(each) for each in self.extremes()]
        else:
            values = figure.bounds(self) if figure.bounds else [value * np.nan]
        ends = enclosing(values, figure.limits)
        return Bounds(*(where(self.approximate, end, value) for end in ends))


def _is_flagged(threshold: float, scores: Floats, positive: bool) -> Floats:
    return (scores >= threshold).astype(np.float64)
