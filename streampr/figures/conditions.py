"""Conditions on a figure, such as 'roc_auc>=0.9', and what holding a result to one gives."""

import math
import operator
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import product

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
        limit: The number in the condition, or the baseline's value where it names the baseline.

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
    limit: float = math.nan


@dataclass(frozen=True)
class Condition:
    """A figure or an end of its interval, a comparison, and a limit or None: the baseline."""

    column: str
    operator: str
    limit: float | None

    @classmethod
    def parse(cls, text: str) -> "Condition":
        match = _CONDITION.fullmatch(str(text).lower())
        if not match:
            raise InputError(
                f"{text!r} is not a condition such as 'roc_auc>=0.9' (in a shell, quote it)"
            )
        column = column_named(
            match[1], [name for each in FIGURES.values() for name in each.columns]
        )
        return cls(column, match[2], None if match[3] == "baseline" else float(match[3]))

    @cached_property
    def figure(self) -> Figure:
        return figure_of(self.column)

    def holds(self, value: float | None, limit: float | None = None) -> bool:
        """An undefined value meets no condition. `limit` serves if it names the baseline."""
        limit = limit if self.limit is None else self.limit
        if formats.defined(value) and formats.defined(limit):
            # An AUC of 7/8 may have been summed to 0.8749999999999999.
            at_limit = math.isclose(value, limit, rel_tol=1e-13)
            return bool(_OPERATORS[self.operator](limit if at_limit else value, limit))
        return False

    def check(self, row: Row, baseline: Row) -> CheckResult:
        """Judge a result. An approximate value passes only if the exact one certainly would."""
        value, name = row[self.column], self.figure.name
        values = [value, *self._bounds(row, self.column)]
        limit = baseline.get(name) if self.limit is None else self.limit
        limits = [limit, *self._bounds(baseline, name)]
        passed, reason = all(self.holds(*each) for each in product(values, limits)), ""
        if not formats.defined(value):
            reason = self.figure.reason(row)
        elif not formats.defined(limit):
            reason = "not in baseline"
        elif self.holds(value, limit) and not passed:
            reason = NOT_CERTAIN
        value, limit = (math.nan if x is None else float(x) for x in (value, limit))
        return CheckResult(str(self), row["model"], value, passed, row["segment"], reason, limit)

    def _bounds(self, row: Row, column: str) -> list[float | None]:
        """Those of the figure, or of an end of its interval, in an approximate result."""
        figure = self.figure
        if not row.get("approximate") or figure.bounds == "exact":
            return []
        least, most = (row.get(f"{figure.name}_at_{end}") for end in ("least", "most"))
        if column == figure.name:
            return [least, most]
        # An end of the exact interval lies on its side of the exact value.
        if column.endswith("_low"):
            return [row.get(f"{column}_at_least", figure.limits[0]), most]
        return [least, row.get(f"{column}_at_most", figure.limits[1])]

    def __str__(self) -> str:
        limit = "baseline" if self.limit is None else f"{self.limit:.15g}"
        return f"{self.column}{self.operator}{limit}"
