"""The threshold that best meets a goal, and the one at the break-even point."""

import math
import re
from dataclasses import dataclass
from numbers import Real

import numpy as np

from streampr.common.arrays import Bools, Floats
from streampr.common.errors import InputError
from streampr.metrics.confusion import ROUNDING, Confusion
from streampr.metrics.corners import Values, reweighted
from streampr.metrics.sample import Sample, SortedScores, where

_RATES = ("youden", "mcc", "recall", "precision")
_LIMITS = {
    "min_precision": "precision at least",
    "min_recall": "recall at least",
    "max_fpr": "FPR at most",
}
_F_SCORE = re.compile(r"f(\d+(?:\.\d+)?)")
# Values that are equal as fractions may differ by this much as floats, and must still tie.
_TIE = 4e-15


@dataclass(frozen=True, slots=True)
class Goal:
    """The aim of a search for a threshold: a figure to maximise, and the limits to keep."""

    maximize: str
    min_precision: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    fp_cost: float = 1.0
    fn_cost: float = 1.0

    @classmethod
    def of(
        cls,
        maximize: str | None,
        min_precision: float | None,
        min_recall: float | None,
        max_fpr: float | None,
        fp_cost: float | None,
        fn_cost: float | None,
    ) -> "Goal":
        """Without `maximize`, the costs or the limits tell what is wanted."""
        limits = (min_precision, min_recall, max_fpr)
        if fp_cost is not None or fn_cost is not None:
            if maximize is not None:
                raise InputError("give either maximize or the costs of errors, not both")
            fp_cost, fn_cost = (1.0 if cost is None else cost for cost in (fp_cost, fn_cost))
            return cls("savings", *limits, fp_cost, fn_cost)
        if maximize is not None:
            return cls(str(maximize).lower(), *limits)
        if min_precision is not None or max_fpr is not None:
            return cls("recall", *limits)
        return cls("f1" if min_recall is None else "precision", *limits)

    def __post_init__(self) -> None:
        if self.maximize not in (*_RATES, "savings") and not _F_SCORE.fullmatch(self.maximize):
            raise InputError(
                f"cannot maximize {self.maximize!r}: choose f1 (or f2, f0.5, ...), "
                f"{', '.join(_RATES)}, or give fp_cost and fn_cost"
            )
        for name, limit in self.limits().items():
            if not (isinstance(limit, Real) and 0 <= float(limit) <= 1):
                raise InputError(f"{name} must be from 0 to 1, not {limit!r}")
        costs = (self.fp_cost, self.fn_cost)
        if not (
            all(isinstance(x, Real) and 0 <= float(x) < math.inf for x in costs) and any(costs)
        ):
            raise InputError(f"fp_cost and fn_cost must be finite, >= 0 and not both 0: {costs}")

    def __str__(self) -> str:
        """In words, such as "the highest recall with precision at least 0.8"."""
        words = {"youden": "Youden's J", "recall": "recall", "precision": "precision"}
        aim = f"the highest {words.get(self.maximize, self.maximize.upper())}"
        if self.maximize == "savings":
            aim = (
                f"the lowest cost, at {self.fp_cost:g} for a false positive and "
                f"{self.fn_cost:g} for a false negative"
            )
        limits = [f"{_LIMITS[name]} {limit:g}" for name, limit in self.limits().items()]
        return f"{aim} with {' and '.join(limits)}" if limits else aim

    def limits(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in _LIMITS if getattr(self, name) is not None}

    def value(self, counts: Confusion[Floats]) -> Floats:
        if match := _F_SCORE.fullmatch(self.maximize):
            return counts.f_beta(float(match[1]))
        if self.maximize == "savings":
            avoided = self.fp_cost * counts.tn + self.fn_cost * counts.tp
            incurred = self.fp_cost * counts.fp + self.fn_cost * counts.fn
            return avoided / np.maximum(avoided + incurred, math.ulp(0.0))
        rate: Floats = getattr(counts, self.maximize)
        return rate

    def allows(self, counts: Confusion[Floats], slack: float) -> Bools:
        allowed = np.ones(np.shape(counts.threshold), np.bool_)
        if self.min_precision is not None:
            allowed &= counts.precision >= self.min_precision * (1 - slack)
        if self.min_recall is not None:
            allowed &= counts.recall >= self.min_recall * (1 - slack)
        if self.max_fpr is not None:
            allowed &= counts.fpr <= self.max_fpr * (1 + slack)
        return allowed


def best_threshold(sample: Sample, goal: Goal, prevalence: float | None) -> Values:
    """The highest of the scores that meet a goal best. NaN if none keeps its limits."""
    parts = sample.fold(_best_candidates, goal, prevalence)
    values, thresholds = np.array([candidate for part in parts for candidate in part]).swapaxes(
        0, 1
    )
    best = np.fmax.reduce(where(values >= np.fmax.reduce(values) - _TIE, thresholds))
    return where(sample.positives.weight > 0, best + 0.0)


def break_even_threshold(sample: Sample, prevalence: float | None) -> Values:
    """The highest score that flags as many rows as there are positives."""
    threshold = sample.highest(_break_even_candidate, prevalence)
    return where(sample.positives.weight > 0, threshold + 0.0)


def _best_candidates(
    scores: SortedScores, goal: Goal, prevalence: float | None
) -> list[tuple[Values, Values]]:
    """The goal's value and the threshold, for the best positive and for the highest negative.

    A score that only negatives have loses to the one above it, so of those only the top counts.
    """
    slack = _slack(scores, prevalence)

    def worth(threshold: Values, tp: Values, fp: Values, totals: list[Values]) -> Values:
        fn, tn = _rest(totals[0], tp, slack), _rest(totals[1], fp, slack)
        counts = Confusion(threshold, tp, fp, tn, fn).at_prevalence(prevalence)
        return where(goal.allows(counts, slack) & ~np.isnan(threshold), goal.value(counts))

    table = scores.corners
    values = worth(table.threshold, table.tp, table.fp, [table.positives, table.negatives])
    best = table.highest(values)
    threshold = table.highest(where(values >= table.each(best) - _TIE, table.threshold))
    top = scores.negatives.ends()[1]
    tp, fp = (side.above + side.split(top)[0] for side in scores)
    return [(best, threshold), (worth(top, tp, fp, [side.size.weight for side in scores]), top)]


def _break_even_candidate(scores: SortedScores, prevalence: float | None) -> Values:
    """The highest score here that flags enough rows: a positive's, or a negative's above that."""
    (positives, negatives), table = scores, scores.corners
    cut = positives.size.weight * (1 - _slack(scores, prevalence))
    enough = table.tp + table.at_prevalence(prevalence).fp >= table.each(cut)
    tp = np.fmax(table.highest(where(~enough, table.tp)), positives.above)
    totals = [negatives.each(side.size.weight) for side in scores]
    fp = reweighted(negatives.weight_upward(), totals[0], totals[1], prevalence)
    flagged = negatives.each(tp) + fp
    return np.fmax(
        table.highest(where(enough, table.threshold)),
        negatives.highest(where(flagged >= negatives.each(cut), negatives.run.scores)),
    )


def _slack(scores: SortedScores, prevalence: float | None) -> float:
    """Whole counts are compared exactly, and sums of weight to within their rounding."""
    return ROUNDING if scores.weighted or prevalence is not None else 0.0


def _rest(whole: Values, part: Values, slack: float) -> Values:
    """Subtracting would leave a trace of rounding where nothing is left, and recall short of 1."""
    return where(whole - part > whole * slack / 100, whole - part, 0.0)
