"""Spans of pooled periods, and the scales on which their figures are compared with a level.

Everything here works on arrays, with an element for each period of each model and segment.
"""

from dataclasses import dataclass, fields
from typing import Literal, Self

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Floats, Ints

# With fewer rows of either class, a standard error is too rough to go by.
FEWEST = 20
# The most periods that are pooled to find so many.
LONGEST_SHORT_SPAN = 81

# An area, such as ROC AUC, and a share are tested on the logit scale, and a ratio on the log scale.
Scale = Literal["area", "share", "ratio", "plain"]


@dataclass(frozen=True)
class Evidence:
    """Values of a figure with their variances, and the rows of each class behind them.

    A figure of one kind of row gives that number twice. A fixed limit has infinitely many.
    """

    value: Floats
    variance: Floats
    positives: Floats
    negatives: Floats

    def __getitem__(self, index: Ints | tuple[slice, Ints]) -> Self:
        return type(self)(*(getattr(self, each.name)[index] for each in fields(self)))

    @classmethod
    def exactly(cls, values: Floats) -> Self:
        return cls(values, np.zeros_like(values), *np.full((2, *values.shape), np.inf))

    @property
    def sufficient(self) -> Bools:
        return (np.minimum(self.positives, self.negatives) >= FEWEST) & np.isfinite(self.value)


class Spans:
    """For each period, three stretches that end with it. Arrays have a row for each stretch.

    The shortest is the fewest periods with enough rows, and shows a sharp fall at once. The
    others are multiples of it, and show a slight one.

    `series` is sorted by `subject` and period, and has the fields of `Evidence` and a `weight`.
    """

    def __init__(self, series: pl.DataFrame, multiples: tuple[int, ...]) -> None:
        self._subject, self._weight = series["subject"].to_numpy(), series["weight"].to_numpy()
        last, origin = np.arange(series.height), self._subject.searchsorted(self._subject)
        sizes = [series[name].to_numpy() for name in ("positives", "negatives")]
        enough = np.minimum(*(_reach_back(size) for size in sizes))
        length = (last - enough + 1).clip(1, LONGEST_SHORT_SPAN)
        #: The index of each stretch's first period.
        self.first: Ints = np.maximum(last + 1 - np.outer(multiples, length), origin)
        self._total_weight = self._sum(self._weight)
        value, variance = self.mean(series["value"].to_numpy()), series["variance"].to_numpy()
        # A period with one row of a class has no variance of its own, so it gets a generous one.
        unknown = np.isnan(variance)
        stand_in = np.where(unknown, self._weight**2 / np.minimum(*sizes).clip(1), 0)
        squares = self._sum(np.where(unknown, 0, variance * self._weight**2))
        squares += self._sum(stand_in) * np.abs(value * (1 - value)) / 2
        self.pooled = Evidence(value, squares / self._total_weight**2, *map(self._sum, sizes))

    def mean(self, values: Floats, ends: Ints | slice = slice(None)) -> Floats:
        """The weighted mean of some values over each stretch, or over those with these ends."""
        terms = np.where(self._weight > 0, values * self._weight, 0)
        return self._sum(terms, ends) / self._total_weight[:, ends]

    def _sum(self, values: Floats, ends: Ints | slice = slice(None)) -> Floats:
        # Each subject has its own running sum, so that a huge value spoils no other's.
        frame = pl.DataFrame({"value": values, "subject": self._subject}).set_sorted("subject")
        running = frame.select(pl.col("value").cum_sum().over("subject")).to_series().to_numpy()
        first = self.first[:, ends]
        sums: Floats = running[ends] - running[first] + values[first]
        return sums


def gap_and_variances(
    scale: Scale, observed: Evidence, reference: Evidence
) -> tuple[Floats, Floats, Floats]:
    """How far `observed` lies below `reference` on the scale, and the variance of each there."""
    (value, own), (level, theirs) = _on_scale(scale, observed), _on_scale(scale, reference)
    if scale == "area":
        # A sample that is low by chance tends to understate its spread on this scale, so the
        # spread is taken as no less than the reference's would be at the same size.
        per_row = np.where(np.isinf(reference.positives), 0, theirs * reference.positives)
        own = np.fmax(own, per_row / observed.positives)
    elif scale == "share":
        # About halfway between the spread at either value, as a share of zero has none of its own.
        ratio = np.cosh(level / 2) / np.cosh(value / 2)
        own = own * np.maximum(ratio, ratio**0.8)
    return level - value, own, theirs


def _on_scale(scale: Scale, evidence: Evidence) -> tuple[Floats, Floats]:
    """The values and the variances. A perfect sample is trusted only to within a row."""
    value, variance = evidence.value, evidence.variance
    if scale == "plain":
        return value, variance
    if scale == "ratio":
        value = value.clip(1e-9)
        return np.log(value), variance / value**2
    row = (1 / np.minimum(evidence.positives, evidence.negatives)).clip(1e-12, 0.5)
    if scale == "area":
        value = value.clip(1e-9, 1 - row)
        variance = np.maximum(variance, (value * row) ** 2)
    else:
        value = value.clip(row / 2, 1 - row / 2)
        variance = np.maximum(variance, row**2 / 2)
    return np.log(value / (1 - value)), variance / (value * (1 - value)) ** 2


def distance_moved(scale: Scale, values: Floats, step: Floats | float) -> Floats:
    """How far some values move, in their own units, when they take a step on the scale."""
    moved = _on_scale(scale, Evidence.exactly(values))[0] + step
    if scale != "plain":
        moved = np.exp(moved) if scale == "ratio" else 1 / (1 + np.exp(-moved))
    return np.abs(moved - values)


def _reach_back(sizes: Floats) -> Ints:
    """For each index, the last one from which the sizes up to it add up to `FEWEST`."""
    running = np.cumsum(sizes.clip(0, FEWEST))
    first: Ints = running.searchsorted(running - FEWEST + 1e-6, "right")
    return first
