"""Conditions on a figure, such as 'roc_auc>=0.9', and what holding a result to one gives."""

import operator
import re
from dataclasses import dataclass

from streampr.common.errors import InputError
from streampr.figures import formats
from streampr.figures.catalogue import FIGURES, column_named, figure_of
from streampr.figures.figure import Figure, Row

NOT_CERTAIN = "not certain"

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(
    r"\s*([\w-]+)\s*(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|baseline)\s*", re.ASCII
)


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one `check` for one model and segment.

    Attributes:
        condition: Such as "roc_auc>=0.9".
        model: The score column, or for a class average "macro", "weighted" or "micro".
        value: The figure, which is NaN where it is undefined.
        passed: Whether the condition holds. An undefined value fails.
        segment: A name such as "country=US", or "" for all rows.
        reason: Why it failed, if the value does not show that: "no positives" and the like, or
            "not certain" where an approximate value passes and the exact one might not.

    >>> import polars as pl, streampr
    >>> rows = pl.DataFrame({"y": [1, 0, 1, 0], "score": [0.9, 0.6, 0.4, 0.1]})
    >>> [check] = streampr.evaluate(rows, check="roc_auc>=0.9").checks()
    >>> check.value, check.passed
    (0.75, False)
    """

    condition: str
    model: str
    value: float
    passed: bool
    segment: str = ""
    reason: str = ""


@dataclass(frozen=True)
class Condition:
    """A figure or an end of its interval, a comparison, and a limit or None: the baseline."""

    column: str
    operator: str
    limit: float | None

    @classmethod
    def parse(cls, text: str, *, baseline: bool = False) -> "Condition":
        """With `baseline`, that word may stand for the limit."""
        match = _CONDITION.fullmatch(str(text).lower())
        if not match:
            raise InputError(
                f"{text!r} is not a condition such as 'roc_auc>=0.9' (in a shell, quote it)"
            )
        if match[3] == "baseline" and not baseline:
            raise InputError(
                f"{text!r} needs a number: to compare with a baseline, check a change, as in "
                "'roc_auc_change>=-0.01'"
            )
        column = column_named(
            match[1], [name for each in FIGURES.values() for name in each.columns]
        )
        return cls(column, match[2], None if match[3] == "baseline" else float(match[3]))

    @property
    def figure(self) -> Figure:
        return figure_of(self.column)

    def holds(self, value: float | None) -> bool:
        """An undefined value meets no condition."""
        assert self.limit is not None
        return formats.defined(value) and bool(_OPERATORS[self.operator](value, self.limit))

    def check(self, row: Row) -> CheckResult:
        """Judge a result. An approximate value passes only if the exact one certainly would."""
        value, reason = row[self.column], ""
        if not formats.defined(value):
            value, reason = float("nan"), self.figure.reason(row)
        elif self.holds(value) and not all(map(self.holds, self._bounds(row))):
            reason = NOT_CERTAIN
        passed = self.holds(value) and not reason
        return CheckResult(str(self), row["model"], float(value), passed, row["segment"], reason)

    def _bounds(self, row: Row) -> list[float | None]:
        name, figure = self.column, self.figure
        if not row.get("approximate") or figure.bounds == "exact":
            return []
        least, most = (row.get(f"{figure.name}_at_{end}") for end in ("least", "most"))
        if name == figure.name:
            return [least, most]
        # An end of the exact interval lies on its side of the exact value.
        if name.endswith("_low"):
            return [row.get(f"{name}_at_least", figure.limits[0]), most]
        return [least, row.get(f"{name}_at_most", figure.limits[1])]

    def __str__(self) -> str:
        limit = "baseline" if self.limit is None else f"{self.limit:.15g}"
        return f"{self.column}{self.operator}{limit}"
