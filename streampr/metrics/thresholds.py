"""Choose the threshold that best meets a goal."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streampr.common.arrays import Bools, Floats
from streampr.common.errors import InputError
from streampr.metrics.confusion import ROUNDING, Confusion, confusion_at
from streampr.scores.ranges import ScoreRange

_RATES = ("youden", "mcc", "recall", "precision")
_F_SCORE = re.compile(r"f(\d+(?:\.\d+)?)")
# Values that are equal as fractions may differ by this much as floats, and must still tie.
_TIE = 4e-15


@dataclass(frozen=True, slots=True)
class Goal:
    """What to maximise, and the limits that a threshold must keep."""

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
            if not 0 <= limit <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {limit!r}")
        costs = (self.fp_cost, self.fn_cost)
        if not all(0 <= cost < math.inf for cost in costs) or not any(costs):
            raise InputError(f"fp_cost and fn_cost must be finite, >= 0 and not both 0: {costs}")

    def limits(self) -> dict[str, float]:
        names = ("min_precision", "min_recall", "max_fpr")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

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
        allowed = np.ones(len(counts.threshold), np.bool_)
        if self.min_precision is not None:
            allowed &= counts.precision >= self.min_precision * (1 - slack)
        if self.min_recall is not None:
            allowed &= counts.recall >= self.min_recall * (1 - slack)
        if self.max_fpr is not None:
            allowed &= counts.fpr <= self.max_fpr * (1 + slack)
        return allowed


def best_in_range(
    scores: ScoreRange, goal: Goal, prevalence: float | None
) -> tuple[float, float] | None:
    """The best value of the goal in one range, and its threshold.

    A score that only negatives have loses to the one above it, so of those only the top counts.
    """
    positives, negatives = scores.positives, scores.negatives
    candidates = np.concatenate((positives.run.scores, negatives.run.scores[-1:]))
    counts = confusion_at(scores, candidates)
    if prevalence is not None:
        counts = counts.at_prevalence(prevalence)
    slack = ROUNDING if scores.weighted or prevalence is not None else 0.0
    values = goal.value(counts)
    eligible = goal.allows(counts, slack) & ~np.isnan(values)
    return best_of(values[eligible], counts.threshold[eligible])


def best_of(values: Floats, thresholds: Floats) -> tuple[float, float] | None:
    """The highest value, and the highest threshold that reaches it."""
    if not values.size:
        return None
    best = values.max()
    return float(best), float(thresholds[values >= best - _TIE].max())


def best_overall(bests: Iterable[tuple[float, float] | None], goal: Goal) -> float:
    """The threshold of the best range."""
    best = best_of(*np.array([best for best in bests if best]).reshape(-1, 2).T)
    if best is not None:
        return best[1]
    if limits := " and ".join(f"{name}={limit}" for name, limit in goal.limits().items()):
        raise InputError(f"no threshold reaches {limits}")
    raise InputError(f"{goal.maximize} is undefined at every threshold")
