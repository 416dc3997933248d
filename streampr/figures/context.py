"""The context of a figure's formula: its rows and settings, and the passes that figures share."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.figures.rounding import as_score
from streampr.figures.settings import CONFIDENCE_LEVEL, FigureSettings
from streampr.metrics import calibration, stability, thresholds
from streampr.metrics.class_means import ClassMean, Term, class_means, standard_error
from streampr.metrics.confusion import Confusion, confusion
from streampr.metrics.corners import Values, ratio
from streampr.metrics.expected import Calibration, Expected
from streampr.metrics.sample import Sample, SampleRows, where
from streampr.metrics.summary import summarise

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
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


def memoized(method: F) -> F:
    """Keep a method's result for the other figures that need it."""

    def kept(self: "FigureContext", *arguments: Any) -> Any:
        if (method, arguments) not in self.results:
            self.results[method, arguments] = method(self, *arguments)
        return self.results[method, arguments]

    return kept  # type: ignore[return-value]


class FigureContext:
    """The argument of every formula in the catalogue: one set of rows, or a block of small groups.

    Each pass over the rows is made when a figure first needs it, and kept for the others.
    """

    def __init__(
        self,
        sample: Sample,
        settings: FigureSettings,
        score_bits: int = 64,
        unlabelled: SampleRows | None = None,
        reference: BaselineReference | None = None,
    ) -> None:
        self.reference = reference
        self.settings, self.prevalence, self.score_bits = settings, settings.prevalence, score_bits
        #: The labelled rows and any others.
        self.samples = [sample] if unlabelled is None else [sample, Sample(unlabelled)]
        self.results: dict[Any, Any] = {}

    @property
    def sample(self) -> Sample:
        """The labelled rows."""
        return self.samples[0]

    @property
    def approximate(self) -> Values:
        """Whether `max_scores` has put different scores together."""
        return np.any([s.approximate for s in self.samples if s.approximate is not None], axis=0)

    @property
    def rows(self) -> Values:
        return self.sample.positives.rows + self.sample.negatives.rows

    @property
    def predictions(self) -> Values:
        return sum(each.positives.rows + each.negatives.rows for each in self.samples)

    @property
    def cut(self) -> Values:
        """The threshold as scores are compared with it."""
        return as_score(self.settings.threshold, self.score_bits)

    def at_tops(self, tops: Sequence[bool]) -> "FigureContext":
        """The context of the same grid with some classes at their cells' tops: see `Sample`."""
        moved = copy(self)
        moved.samples, moved.results = [each.at_tops(tops) for each in self.samples], {}
        return moved

    def filled(self, value: Values) -> Values:
        """One value for every group."""
        return np.full(np.shape(self.rows), value, np.float64)[()]

    @memoized
    def summary(self) -> dict[str, Values]:
        return summarise(self.sample, CONFIDENCE_LEVEL, self.prevalence)

    @memoized
    def summary_at_baseline_rate(self) -> dict[str, Values]:
        assert self.reference
        return summarise(
            self.sample, CONFIDENCE_LEVEL, self.reference.positive_rate[self.reference.segment]
        )

    @memoized
    def confusion(self) -> Confusion[Any]:
        counts = confusion(self.sample, self.cut, self.prevalence)
        return replace(counts, threshold=self.filled(self.settings.threshold))

    @memoized
    def best(self) -> Confusion[Any]:
        assert self.settings.goal
        threshold = thresholds.best_threshold(self.sample, self.settings.goal, self.prevalence)
        return confusion(self.sample, threshold, self.prevalence)

    def confusion_error(self, rate: str) -> Values:
        """The standard error of a rate of `Confusion`."""

        def formula(flagged: Sequence[ClassMean]) -> Values:
            (tp, fn), (fp, tn) = ((c.weight * c.mean, c.weight * (1 - c.mean)) for c in flagged)
            return getattr(Confusion(0.0, tp, fp, tn, fn).at_prevalence(self.prevalence), rate)

        return standard_error(formula, self.flagged_means()[:2])

    @memoized
    def probability_means(self, term: Term) -> list[ClassMean]:
        return calibration.probability_means(self.sample, term, self.settings.errors)

    @memoized
    def score_means(self) -> list[ClassMean]:
        return self._means(calibration.score)

    @memoized
    def flagged_means(self) -> list[ClassMean]:
        return self._means(partial(_is_flagged, self.cut))

    def _means(self, term: Term) -> list[ClassMean]:
        """Those of the labelled classes, and then of the unlabelled rows."""
        return [x for each in self.samples for x in class_means(each, term, self.settings.errors)]

    def over_predictions(self, means: Sequence[ClassMean]) -> Values:
        """The mean of a term over all rows, labelled or not."""
        shares = self.traffic_shares([each.weight for each in means])
        with np.errstate(invalid="ignore"):
            return sum(share * each.mean for share, each in zip(shares, means, strict=True))

    def traffic_shares(self, weights: Sequence[Values] = ()) -> list[Values]:
        """The share of all weight that each class of each sample has, at the `prevalence`."""
        weights = weights or [c.weight for s in self.samples for c in (s.positives, s.negatives)]
        positives, negatives, *others = weights
        if self.prevalence is not None:
            both, labelled = (positives > 0) & (negatives > 0), positives + negatives
            positives = where(both, labelled * self.prevalence, positives)
            negatives = where(both, labelled * (1 - self.prevalence), negatives)
        return [ratio(weight, sum(weights)) for weight in (positives, negatives, *others)]

    def shares_above(self, cuts: Floats) -> Values:
        """The share of all rows at or above each of some scores."""
        sizes = [size for each in self.samples for size in (each.positives, each.negatives)]
        above = [
            side for each in self.samples for side in each.total(stability.weights_above, cuts)
        ]
        classes = zip(above, sizes, self.traffic_shares(), strict=True)
        return sum(np.nan_to_num(ratio(x, size.weight)) * share for x, size, share in classes)

    def baseline_bins(self) -> tuple[Floats, Floats]:
        """The cuts of the stability index, and the baseline's share of each bin."""
        assert self.reference
        segment = self.reference.segment
        return self.reference.cuts[:, segment], self.reference.bin_shares[:, segment]

    def psi(self) -> Values:
        cuts, baseline = self.baseline_bins()
        shares = stability.bin_shares(self.shares_above(cuts), cuts, self.predictions)
        return stability.psi(shares, baseline, self.predictions)

    @memoized
    def expected(self, figure: Callable[[Expected], Sequence[Values]]) -> Sequence[Values]:
        """The value and the standard error of a method of `Expected`."""
        assert self.reference
        if self.reference.calibration is None:
            return self.filled(np.nan), self.filled(np.nan)
        return figure(self._expected())

    @memoized
    def _expected(self) -> Expected:
        assert self.reference
        assert self.reference.calibration
        shares = self.traffic_shares()
        samples = [(each, shares[2 * i : 2 * i + 2]) for i, each in enumerate(self.samples)]
        cut = None if self.settings.threshold is None else self.cut
        return Expected(samples, self.reference.calibration, cut)


def _is_flagged(threshold: float, scores: Floats, positive: bool) -> Floats:
    return (scores >= threshold).astype(np.float64)
