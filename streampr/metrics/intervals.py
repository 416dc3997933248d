"""Confidence intervals without resampling. docs/uncertainty.md has their measured coverage."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from streampr.metrics.corners import Values, ratio

#: The confidence level of every interval in a result.
CONFIDENCE_LEVEL = 0.95
# Anything below this is the rounding of sums of weights.
ROUNDING = 1e-10
# Chosen by simulation: see scripts/interval_coverage.py.
_SETTLED_ROWS = 100
# So many degrees of freedom that Student's t is the normal distribution.
_NORMAL = 1e30


@dataclass(frozen=True, slots=True)
class Interval:
    """A confidence interval, from `low` to `high`, and the textbook `standard_error`.

    The interval is not symmetric, so that it stays inside [0, 1] and covers well in small samples.

    >>> import streampr
    >>> acc = streampr.Accumulator()
    >>> acc.update_many([1, 1, 0, 1, 0, 0], [0.9, 0.8, 0.7, 0.6, 0.3, 0.1])
    >>> interval = acc.snapshot().roc_auc_interval()
    >>> print(f"{interval.low:.2f} to {interval.high:.2f}")
    0.26 to 0.99
    """

    low: Values
    high: Values
    standard_error: Values


class Uncertainty(NamedTuple):
    """The errors and sizes from which an interval or a test of any level is made."""

    standard_error: Values  # the textbook's
    safe_error: Values  # the one to build on, which allows for heavy rows or large groups
    freedom: Values  # for Student's t
    size: Values  # the effective number of independent rows or groups

    @classmethod
    def of_rows(cls, variances: Sequence[Values], rows: Values) -> "Uncertainty":
        """That of independent rows, from Kish's variance and, with weights, the sandwich variance.

        Kish's is right only if weights have nothing to do with scores. The sandwich needs no such
        thing, but is too small until a sample has met enough of the heavy rows.
        """
        kish, sandwich = variances[0], variances[-1]
        safe = sandwich + np.maximum(kish - sandwich, 0.0) * _SETTLED_ROWS / (_SETTLED_ROWS + rows)
        return cls(np.sqrt(kish), np.sqrt(safe), _NORMAL, rows)

    def of(self, index: slice) -> "Uncertainty":
        """That of some elements, if every field is an array."""
        return Uncertainty(*(field[index] for field in self))

    def margin(self, level: float) -> Values:
        """Half the width of a symmetric interval."""
        z = normal_quantile(level)
        return self.safe_error * (z if self.freedom is _NORMAL else t_quantile(z, self.freedom))

    def interval(self, value: Values, level: float, caution: Values = 1.0) -> Interval:
        """The interval of a share. `caution` scales its low end: see `cautious_precision_sum`."""
        low, high = share_interval(value, self.margin(level), self.size, level)
        return Interval(low * caution, high, self.standard_error)


def interval_columns(name: str, interval: Interval) -> dict[str, Values]:
    """The interval of a figure, as results have it."""
    return {f"{name}_{end}": getattr(interval, end) for end in ("low", "high", "standard_error")}


def class_variance(spreads: Iterable[Values], sizes: Iterable[Values]) -> Values:
    """The variance of a figure, from each class's mean squared influence and effective rows."""
    return sum(map(ratio, spreads, sizes))


def delong_variance(spreads: Iterable[Values], sizes: Iterable[Values]) -> Values:
    """DeLong's form of it, for an area or a difference: undefined if a class has a single row."""
    return class_variance(spreads, map(degrees_of_freedom, sizes))


def degrees_of_freedom(size: Values) -> Values:
    """One less than an effective size, and 0 for what only rounding tells from a size of 1."""
    return (size - 1) * (size > 1 + ROUNDING)


@cache
def normal_quantile(level: float) -> float:
    """The z of a two-sided interval."""
    from statistics import NormalDist  # slow to import

    return -NormalDist().inv_cdf((1 - level) / 2)


def share_interval(
    value: Values, margin: Values, size: Values, level: float
) -> tuple[Values, Values]:
    """Symmetric on the logit scale, but on each side no narrower than `size` can justify."""
    with np.errstate(all="ignore"):
        odds = np.exp(margin / (value * (1 - value)))
        # A sample may miss a share of rows that only guess: those lose or win half their pairs.
        unseen = 1 - ((1 - level) / 2) ** np.divide(1, 2 * size - 1)
        # The logit scale explodes when the only errors are rows of next to no weight.
        widest = 2 * (margin + unseen)
        low = np.maximum(value / (value + (1 - value) * odds), value - widest)
        high = np.minimum(value / (value + (1 - value) / odds), value + widest)
        # Both are NaN for a perfect sample and for a single row, and then `unseen` alone counts.
        return np.fmin(low, value * (1 - unseen)), np.fmax(high, value + (1 - value) * unseen)


def t_quantile(z: Values, freedom: Values) -> Values:
    """The value of Student's t that is as far out as the normal deviate `z`, without its sign.

    This is Wallace's approximation. The 95% quantile is 0.3% too large at 5 degrees of freedom,
    closer above that, and further on the safe side below.
    """
    return np.sqrt(freedom * np.expm1((z / _shrinkage(freedom)) ** 2 / freedom))


def normal_deviate(t: Values, freedom: Values) -> Values:
    """The inverse of `t_quantile`."""
    return _shrinkage(freedom) * np.sqrt(freedom * np.log1p(t**2 / freedom))


def _shrinkage(freedom: Values) -> Values:
    return 1 - 2 / (8 * freedom + 3)
