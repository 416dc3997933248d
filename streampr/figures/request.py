"""A request: the figures that options ask for, and the conditions that they must meet."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

from streampr.common.errors import InputError
from streampr.common.options import as_tuple
from streampr.figures.catalogue import AREAS, FIGURES, figure_named, figure_of
from streampr.figures.conditions import Condition
from streampr.figures.figure import NEEDS, Figure
from streampr.figures.options import FigureOptions
from streampr.metrics.thresholds import Goal

_GOAL_OPTIONS = ("maximize", "min_precision", "min_recall", "max_fpr", "fp_cost", "fn_cost")
_SHARE = "between 0 and 1", lambda value: 0 < value < 1
_RATE = "above 0 and at most 1", lambda value: 0 < value <= 1
_RULES: dict[str, tuple[str, Callable[[float], bool]]] = {
    "threshold": ("a number", lambda value: not math.isnan(value)),
    "partial_auc": _RATE,
    "max_fpr": _RATE,
    "prevalence": _SHARE,
    "level": _SHARE,
}


@dataclass(frozen=True, kw_only=True)
class Request:
    """The figures to compute, their settings and the conditions on them.

    It is checked when it is made, so that no mistake waits for the end of a long read.
    """

    threshold: float | None = None
    prevalence: float | None = None
    partial_auc: float | None = None
    goal: Goal | None = None
    #: Whether to add the standard errors of figures that have no interval.
    errors: bool = False
    #: The figures that options name, beside those that are given anyway.
    named: frozenset[str] = frozenset()
    #: What there is beyond these settings: keys of `NEEDS`, and "unlabelled".
    given: frozenset[str] = frozenset()
    conditions: tuple[Condition, ...] = ()

    @classmethod
    def of(
        cls,
        options: FigureOptions,
        *,
        given: Collection[str] = (),
        also: Collection[str] = (),
        errors: bool = False,
        max_scores: int | None = None,
    ) -> "Request":
        """Check the options. `also` names further figures, such as those that alerts watch."""
        if options.prevalence is not None and max_scores is not None:
            raise InputError("max_scores has no bounds at another prevalence: choose one of them")
        aims = [getattr(options, name, None) for name in _GOAL_OPTIONS]  # the monitor has none
        goal = Goal.of(*aims) if any(aim is not None for aim in aims) else None
        conditions = tuple(map(Condition.parse, as_tuple(getattr(options, "check", None))))
        # Each figure that is named, and what named it.
        named = {figure_named(name).name: f"the metric {name}" for name in as_tuple(options.metric)}
        named |= {figure_of(name).name: f"the figure {name}" for name in also}
        named |= {condition.figure.name: f"the check {condition}" for condition in conditions}
        request = cls(
            threshold=checked_setting("threshold", options.threshold),
            prevalence=checked_setting("prevalence", options.prevalence),
            partial_auc=checked_setting("partial_auc", options.partial_auc),
            goal=goal,
            named=frozenset(named),
            given=frozenset({*given, *(["baseline"] if options.baseline is not None else [])}),
            conditions=conditions,
            errors=errors,
        )
        for name, asker in named.items():
            if lacking := request.lacking(FIGURES[name]):
                raise InputError(f"{asker} needs {' and '.join(lacking)}")
        for condition in (each for each in conditions if each.limit is None):
            if options.baseline is None:
                raise InputError(f"the check {condition} needs --baseline")
            if condition.figure.section in ("change", "classes"):
                raise InputError(f"the check {condition} needs a number as its limit")
        return request

    @cached_property
    def figures(self) -> list[Figure]:
        """Those that results have, in the catalogue's order."""
        kinds = ["always", *(["unlabelled"] if self.given & {"unlabelled", "baseline"} else [])]
        return [
            figure
            for figure in FIGURES.values()
            if (figure.included in kinds or figure.name in self.named) and not self.lacking(figure)
        ]

    @cached_property
    def bounded(self) -> list[Figure]:
        """Those that get certain bounds under `max_scores`: the areas, and all that is checked."""
        checked = {*AREAS, *(condition.figure.name for condition in self.conditions)}
        return [f for f in self.figures if f.name in checked and f.compute and f.bounds != "exact"]

    def wants_error(self, figure: Figure) -> bool:
        """Every result has the break-even point, so its error is not worth a pass unless named."""
        return self.errors and (figure.name != "break_even" or figure.name in self.named)

    def lacking(self, figure: Figure) -> list[str]:
        """The options that a figure needs and that were not given."""
        return [
            option
            for need, option in NEEDS.items()
            if need in figure.needs and need not in self.given and getattr(self, need, None) is None
        ]


def checked_setting(name: str, value: float | None) -> float | None:
    """The value of a numeric setting, if it is sound."""
    wording, allows = _RULES[name]
    if value is not None and not (isinstance(value, Real) and allows(float(value))):
        raise InputError(f"{name} must be {wording}, not {value!r}")
    return None if value is None else float(value)
