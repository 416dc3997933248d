"""The columns in which events travel. They are numbered, as users' names can be anything."""

import time
from dataclasses import dataclass
from typing import Any

import polars as pl

from streampr.common.units import from_micros

# In the column `label`, beside 1 and 0: there is none, or it is one of `--ignore-label`.
UNLABELLED, IGNORED = -1, 2
BEFORE_ALL, NEVER = -(1 << 62), 1 << 62

# An id is the two halves of its hash.
LABELS = pl.Schema({"id_high": pl.Int64, "id_low": pl.Int64, "time": pl.Int64, "label": pl.Int8})


@dataclass(frozen=True)
class Shape:
    """What a prediction consists of. `breakdowns` has the columns of each way to segment."""

    models: tuple[str, ...]
    breakdowns: tuple[tuple[str, ...], ...] = ()
    weighted: bool = False
    joined: bool = False

    @property
    def by(self) -> tuple[str, ...]:
        """The names behind `by_columns`."""
        return tuple(dict.fromkeys(name for names in self.breakdowns for name in names))

    @property
    def score_columns(self) -> list[str]:
        return [f"score{index}" for index in range(len(self.models))]

    @property
    def by_columns(self) -> list[str]:
        return [f"by{index}" for index in range(len(self.by))]

    @property
    def contents(self) -> dict[str, Any]:
        """The types of the scores, the weight and the segment's values."""
        numbers = [*self.score_columns, *["weight"] * self.weighted]
        return dict.fromkeys(numbers, pl.Float64) | dict.fromkeys(self.by_columns, pl.String)

    @property
    def schema(self) -> pl.Schema:
        """The columns of a prediction on its way to the store."""
        first = LABELS if self.joined else {name: LABELS[name] for name in ("time", "label")}
        return pl.Schema({**first, **self.contents})


def wall_clock() -> int:
    """Now, in microseconds since 1970."""
    return time.time_ns() // 1000


def iso(micros: int) -> str:
    """A time in ISO 8601, to the second."""
    return from_micros(micros).isoformat(timespec="seconds").replace("+00:00", "Z")
