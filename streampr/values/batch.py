"""A batch of checked rows: what every way in hands to the rest of the package."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from streampr.common.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows that passed every check, column by column. The arrays may be read-only."""

    rows: int
    #: Empty with classes, and where the source has no label. False for a row without one.
    positive: Bools
    scores: dict[str, Floats]
    #: Which rows have a label. None if all do. A source of labels alone keeps its ignored rows,
    #: as False here, so that their predictions can be skipped too.
    labelled: Bools | None = None
    #: With classes, the index of each row's class among the score columns.
    class_codes: Ints | None = None
    weights: Floats | None = None
    #: How many identical rows each one stands for, 1 or more.
    counts: Ints | None = None
    #: Microseconds since 1970.
    times: Ints | None = None
    #: A Categorical column for each name, "" where a value is missing.
    by: "pl.DataFrame | None" = None
    #: One key of text, made of all the id's columns.
    ids: "pl.Series | None" = None
    #: The user, patient or other group of each row: Int64 from a column of integers, else text.
    #: It is null for a row that has none.
    groups: "pl.Series | None" = None
    #: Where each row stood in a live log.
    lines: Ints | None = None
    #: Which of the rows that were read are in this batch. None if all are.
    kept: Bools | None = None
    #: The ids of the others, where they have one.
    left_out_ids: "pl.Series | None" = None
    #: The width in bits of the floats that a model's scores came as, if that is under 64.
    score_bits: dict[str, int] = field(default_factory=dict)
    #: The rows left out for a missing value, and those skipped for an ignored label.
    dropped: int = 0
    ignored: int = 0
    #: Those of the `dropped` rows that lack a score.
    unscored: int = 0

    def __len__(self) -> int:
        """The number of entries, whatever their counts."""
        return self.rows

    def __getitem__(self, indexes: Ints) -> "Batch":
        """The entries at these indexes, in that order. What was skipped stays counted."""
        whole = replace(self, kept=None, left_out_ids=None)
        columns: dict[str, Any] = {
            name: column[indexes]
            for name, column in vars(whole).items()
            if hasattr(column, "shape") and len(column)
        }
        scores = {model: column[indexes] for model, column in self.scores.items()}
        return replace(self, rows=len(indexes), scores=scores, kept=None, **columns)

    def outside(self, wanted: range | None) -> Bools | None:
        """Which entries lie outside a range of times. None without a range, or without times."""
        if wanted is None or self.times is None:
            return None
        return (self.times < wanted.start) | (self.times >= wanted.stop)

    @property
    def total(self) -> int:
        """The number of rows that the entries stand for."""
        return self.rows if self.counts is None else int(self.counts.sum())
