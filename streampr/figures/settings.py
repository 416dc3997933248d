"""The settings that figures are taken at, such as a threshold, and the values each allows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

from streampr.common.errors import InputError
from streampr.metrics.thresholds import Goal

#: The confidence level of every interval in a result.
CONFIDENCE_LEVEL = 0.95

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
class FigureSettings:
    """The numbers that some figures are taken at."""

    threshold: float | None = None
    prevalence: float | None = None
    partial_auc: float | None = None
    goal: Goal | None = None
    #: Whether to add the standard errors of figures that have no interval.
    errors: bool = False


def checked_setting(name: str, value: float | None) -> float | None:
    """The value of a numeric setting, if it is sound."""
    wording, allows = _RULES[name]
    if value is not None and not (isinstance(value, Real) and allows(float(value))):
        raise InputError(f"{name} must be {wording}, not {value!r}")
    return None if value is None else float(value)
