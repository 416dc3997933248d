"""Conditions on a figure, such as 'roc_auc>=0.9'."""

import operator
import re
from collections.abc import Collection
from dataclasses import dataclass

from streampr.common.errors import InputError

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_SHORT_NAMES = {"auc": "roc_auc", "ap": "average_precision", "brier": "brier_score"}
_CONDITION = re.compile(
    r"\s*([\w-]+)\s*(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*", re.ASCII
)


@dataclass(frozen=True)
class Condition:
    metric: str
    operator: str
    limit: float

    @classmethod
    def parse(cls, text: str, metrics: Collection[str]) -> "Condition":
        """Read a condition on one of `metrics`."""
        match = _CONDITION.fullmatch(str(text).lower())
        if not match:
            raise InputError(
                f"{text!r} is not a condition such as 'roc_auc>=0.9' (in a shell, quote it)"
            )
        return cls(metric_named(match[1], metrics), match[2], float(match[3]))

    def holds(self, value: float) -> bool:
        """An undefined value meets no condition."""
        return bool(_OPERATORS[self.operator](value, self.limit))

    def __str__(self) -> str:
        return f"{self.metric}{self.operator}{self.limit:.15g}"


def metric_named(name: str, metrics: Collection[str]) -> str:
    """The one of `metrics` that a user means."""
    metric = str(name).lower().replace("-", "_")
    metric = _SHORT_NAMES.get(metric, metric)
    if metric not in metrics:
        raise InputError(f"unknown metric {name!r}: choose from {', '.join(metrics)}")
    return metric
