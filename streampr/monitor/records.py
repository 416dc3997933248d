"""The columns in which events travel. They are numbered, as users' names can be anything."""

import time
from dataclasses import dataclass
from typing import Any

import polars as pl

from streampr.common.units import from_micros

# In the column `label`, beside 1 and 0: there is none, or it is one of `--ignore-label`.
UNLABELLED, IGNORED = -1, -2
BEFORE_ALL, NEVER = -(1 << 62), 1 << 62
# A later time would expire every id and empty a time window.
FURTHEST_AHEAD = 3600 * 1_000_000

# `time` is null for a label that has none.
LABELS = pl.Schema({"id": pl.String, "label": pl.Int8, "time": pl.Int64})


@dataclass(frozen=True)
class Shape:
    """What a prediction consists of."""

    models: tuple[str, ...]
    by: tuple[str, ...] = ()
    weighted: bool = False
    joined: bool = False
    by_each: tuple[str, ...] = ()

    @property
    def segment_columns(self) -> tuple[str, ...]:
        """The names behind `by_columns`."""
        return tuple(dict.fromkeys(self.by + self.by_each))

    @property
    def score_columns(self) -> list[str]:
        return [f"score{index}" for index in range(len(self.models))]

    @property
    def by_columns(self) -> list[str]:
        return [f"by{index}" for index in range(len(self.segment_columns))]

    @property
    def schema(self) -> pl.Schema:
        columns: dict[str, Any] = {"id": pl.String} if self.joined else {}
        columns |= {"label": pl.Int8, "time": pl.Int64}
        columns |= {"weight": pl.Float64} if self.weighted else {}
        columns |= dict.fromkeys(self.score_columns, pl.Float64)
        return pl.Schema(columns | dict.fromkeys(self.by_columns, pl.String))


def wall_clock() -> int:
    """Now, in microseconds since 1970."""
    return time.time_ns() // 1000


def iso(micros: int) -> str:
    """A time in ISO 8601, to the second."""
    return from_micros(micros).isoformat(timespec="seconds").replace("+00:00", "Z")
