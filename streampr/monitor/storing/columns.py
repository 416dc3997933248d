"""The columns of stored events. They are numbered, as users' names can be anything."""

from dataclasses import dataclass
from typing import Any

import polars as pl

# The values of the column `label`, beside 1 and 0.
UNLABELLED = -1
WITHDRAWN = -2  # a later version of a row has lost the label that it had
IGNORED = 2  # the label is one of `--ignore-label`
DUPLICATE = 3  # an earlier prediction with this id counts in its place

# An id is the two halves of its hash.
LABELS = pl.Schema({"id_high": pl.Int64, "id_low": pl.Int64, "time": pl.Int64, "label": pl.Int8})
# The greatest weight. A monitor adds weights up for ever, and multiplies the sums.
HEAVIEST = 1e100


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
