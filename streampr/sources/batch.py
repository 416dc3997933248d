"""Checked rows: what a source hands to the rest of the package."""

from dataclasses import dataclass

import polars as pl

from streampr.common.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Batch:
    """Rows that passed every check, column by column. The arrays may be read-only.

    `positive` is empty when there is no label, and with classes: then `class_codes` holds each
    row's index into the score columns. `times` are microseconds since 1970. `by` has a
    Categorical column for each name, "" where a value is missing, whose codes hold for all
    batches of one reader. `lines` is filled by `BlockParser` only.
    """

    rows: int
    positive: Bools
    scores: dict[str, Floats]
    class_codes: Ints | None = None
    weights: Floats | None = None
    times: Ints | None = None
    by: pl.DataFrame | None = None
    ids: pl.Series | None = None
    lines: Ints | None = None
    dropped: int = 0

    def __len__(self) -> int:
        return self.rows
