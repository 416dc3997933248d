"""The figures and errors of an evaluation whose rows come in groups."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.common.errors import InputError
from streampr.figures.measuring import Columns
from streampr.metrics.corners import Values
from streampr.metrics.intervals import (
    CONFIDENCE_LEVEL,
    Interval,
    Uncertainty,
    interval_columns,
)

GROUP_AUCS = ("group_auc", "group_auc_unweighted")
FIGURES = ("roc_auc", "average_precision", *GROUP_AUCS)
AT_BASELINE_RATE = "average_precision_at_baseline_rate"
# `caution` scales the low end: see `areas.cautious_precision_sum`.
_FIELDS = ("value", "caution", *Uncertainty._fields)


@dataclass(frozen=True, eq=False)
class GroupFigures:
    """The values and errors behind intervals of any level, for each model, segment and period.

    Each array has a row for each model. Its columns are the points of `splits.py`: those of the
    segments, and then those of the periods.
    """

    models: tuple[str, ...]
    segments: int  # all rows count as one
    prevalence: float | None
    arrays: dict[str, Floats]

    @classmethod
    def undefined(
        cls, models: tuple[str, ...], segments: int, periods: int, prevalence: float | None
    ) -> "GroupFigures":
        arrays = {"groups": np.zeros((len(models), segments * (1 + periods)))}
        figures = cls(models, segments, prevalence, arrays)
        for name in FIGURES:
            figures.declare(name)
        return figures

    def declare(self, name: str) -> None:
        for field in _FIELDS:
            self.arrays[f"{name}.{field}"] = np.full(self.arrays["groups"].shape, np.nan)

    def record(
        self, name: str, where: Any, value: Floats, errors: Uncertainty, caution: Values = 1.0
    ) -> None:
        # Rounding keeps a perfect value perfect, whatever the order in which it was added up.
        parts = value.round(14).clip(0, 1), np.minimum(caution, 1.0), *errors
        for field, part in zip(_FIELDS, parts, strict=True):
            self.arrays[f"{name}.{field}"][where] = np.where(np.isnan(value), np.nan, part)

    def segment_of(self, points: Ints) -> Ints:
        """The point of the segment that each point belongs to."""
        of_periods = (points - self.segments) // max(self._periods, 1)
        return np.where(points < self.segments, points, of_periods)

    def of_segments(self, model: str, codes: Ints, prevalence: float | None) -> Columns:
        """The columns that a summary gains or has replaced. The code of all rows is -1."""
        return self._columns(model, codes + 1, prevalence)

    def of_periods(self, model: str, codes: Ints, prevalence: float | None) -> Columns:
        """The same for a timeline: every period of one segment after another."""
        points = self.segments + (codes[:, None] + 1) * self._periods + np.arange(self._periods)
        return self._columns(model, points.ravel(), prevalence)

    def interval(
        self, model: str, code: int, name: str, level: float, prevalence: float | None
    ) -> Interval:
        """The interval of one figure of one segment."""
        if name == "average_precision" and prevalence != self.prevalence:
            raise InputError(
                "with group (--group), the interval of average precision is known only at the "
                f"prevalence of the evaluation, which was {self.prevalence or 'not set'}"
            )
        found = self._interval(name, (self.models.index(model), code + 1), level)
        return Interval(float(found.low), float(found.high), float(found.standard_error))

    def pieces(self) -> Iterator[dict[str, Floats]]:
        """One for each model, to be saved."""
        for model in range(len(self.models)):
            yield {name: array[model] for name, array in self.arrays.items()}

    def restore(self, pieces: Iterable[Mapping[str, Floats]]) -> None:
        """Fill in saved pieces. Raises ValueError or KeyError if they do not fit."""
        for model, piece in zip(range(len(self.models)), pieces, strict=True):
            for name, array in self.arrays.items():
                array[model] = piece[name].reshape(array.shape[1])

    @property
    def _periods(self) -> int:
        return int(self.arrays["groups"].shape[1]) // self.segments - 1

    def _columns(self, model: str, points: Ints, prevalence: float | None) -> Columns:
        where = self.models.index(model), points
        columns: Columns = {}
        for name in filter(
            lambda name: f"{name}.value" in self.arrays, (*FIGURES, AT_BASELINE_RATE)
        ):
            if name in GROUP_AUCS:
                columns[name] = self.arrays[f"{name}.value"][where]
            known = name != "average_precision" or prevalence == self.prevalence
            for column, values in interval_columns(
                name, self._interval(name, where, CONFIDENCE_LEVEL)
            ).items():
                columns[column] = np.where(known, values, np.nan)
        return columns | {"groups": self.arrays["groups"][where].astype(np.int64)}

    def _interval(self, name: str, where: Any, level: float) -> Interval:
        value, caution, *parts = (self.arrays[f"{name}.{field}"][where] for field in _FIELDS)
        return Uncertainty(*parts).interval(value, level, caution)
