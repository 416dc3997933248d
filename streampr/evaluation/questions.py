"""The figures beyond the summary. Each costs a pass, so only those asked for are found."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from streampr.common.errors import InputError
from streampr.common.options import as_tuple
from streampr.evaluation.conditions import Condition, metric_named
from streampr.figures.options import AnswerOptions
from streampr.figures.snapshot import Snapshot
from streampr.metrics.confusion import Confusion
from streampr.metrics.thresholds import Goal

CONFUSION = ("threshold", "tp", "fp", "tn", "fn", "precision", "recall", "fpr", "f1", "mcc")
CLASS_AVERAGES = tuple(
    f"{average}_{area}"
    for area in ("roc_auc", "average_precision")
    for average in ("macro", "weighted", "micro")
)

_SUMMARY = (
    *("roc_auc", "roc_auc_low", "roc_auc_high"),
    *("average_precision", "average_precision_low", "average_precision_high"),
    *("break_even", "rows", "positives", "negatives", "positive_rate"),
)
_METRICS: dict[str, Callable[[Snapshot, float | None], float]] = {
    "ks": lambda snapshot, _: snapshot.ks(),
    "brier_score": lambda snapshot, _: snapshot.brier_score(),
    "log_loss": lambda snapshot, _: snapshot.log_loss(),
    "break_even_threshold": lambda snapshot, rate: snapshot.break_even(prevalence=rate).threshold,
}
_BEST = tuple(f"best_{name}" for name in CONFUSION)
_GOAL_OPTIONS = ("maximize", "min_precision", "min_recall", "max_fpr", "fp_cost", "fn_cost")
_UNREACHED = Confusion(*[math.nan] * 5)


@dataclass(frozen=True)
class Questions:
    """Options that are known to be sound, so that no mistake waits for the end of a long read."""

    options: AnswerOptions
    metrics: tuple[str, ...]
    goal: dict[str, Any]
    conditions: tuple[Condition, ...]

    @classmethod
    def of(
        cls, options: AnswerOptions, *, classes: bool = False, max_scores: int | None = None
    ) -> "Questions":
        _check_numbers(options)
        if options.prevalence is not None and max_scores is not None:
            raise InputError("max_scores has no bounds at another prevalence: choose one of them")
        goal = {name: getattr(options, name) for name in _GOAL_OPTIONS}
        Goal.of(*goal.values())
        goal = {name: value for name, value in goal.items() if value is not None}
        # What a check on each figure needs, and whether that is there.
        needs = {
            ("partial_auc",): ("--partial-auc", options.partial_auc is not None),
            CONFUSION[1:]: ("--threshold", options.threshold is not None),
            _BEST: ("a goal such as --maximize", bool(goal)),
            CLASS_AVERAGES: ("--classes", classes),
        }
        known = [*_SUMMARY, *_METRICS, *(name for names in needs for name in names)]
        conditions = tuple(Condition.parse(text, known) for text in as_tuple(options.check))
        for condition in conditions:
            for names, (needed, given) in needs.items():
                if condition.metric in names and not given:
                    raise InputError(f"the check {condition} needs {needed}")
        asked = {metric_named(name, _METRICS) for name in as_tuple(options.metric)}
        asked |= {condition.metric for condition in conditions}
        return cls(options, tuple(name for name in _METRICS if name in asked), goal, conditions)

    def __bool__(self) -> bool:
        """Whether `answers` has any."""
        given = (self.options.threshold, self.options.partial_auc)
        return bool(self.metrics or self.goal) or given != (None, None)

    def answers(self, snapshot: Snapshot) -> dict[str, float]:
        """Further columns of the summary."""
        options, rate = self.options, self.options.prevalence
        figures = {name: _METRICS[name](snapshot, rate) for name in self.metrics}
        if options.partial_auc is not None:
            figures["partial_auc"] = snapshot.roc_auc(max_fpr=options.partial_auc)
        if options.threshold is not None:
            point = snapshot.at(options.threshold, prevalence=rate)
            figures |= {name: getattr(point, name) for name in CONFUSION}
        if self.goal:
            point = self._best(snapshot)
            figures |= {f"best_{name}": getattr(point, name) for name in CONFUSION}
        return figures

    def _best(self, snapshot: Snapshot) -> Confusion[float]:
        """One segment that cannot reach the goal must not hide the answers of the others."""
        try:
            return snapshot.best_threshold(**self.goal, prevalence=self.options.prevalence)
        except InputError:
            return _UNREACHED


def _check_numbers(options: AnswerOptions) -> None:
    rules: dict[str, tuple[str, Callable[[float], bool]]] = {
        "threshold": ("a number", lambda value: not math.isnan(value)),
        "partial_auc": ("above 0 and at most 1", lambda value: 0 < value <= 1),
        "prevalence": ("between 0 and 1", lambda value: 0 < value < 1),
    }
    for name, (wording, allows) in rules.items():
        value = getattr(options, name)
        if value is not None and not (isinstance(value, Real) and allows(float(value))):
            raise InputError(f"{name} must be {wording}, not {value!r}")
