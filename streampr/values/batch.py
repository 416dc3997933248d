"""A batch of checked rows: what every way in hands to the rest of the package."""

from dataclasses import dataclass, field

import polars as pl

from streampr.common.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Batch:
    """Rows that passed every check, column by column. The arrays may be read-only."""

    rows: int
    #: Empty with classes, and where the source has no label. False for a row without one.
    positive: Bools
    scores: dict[str, Floats]
    #: Which rows have a label. None if all do.
    labelled: Bools | None = None
    #: With classes, the index of each row's class among the score columns.
    class_codes: Ints | None = None
    weights: Floats | None = None
    #: How many identical rows each one stands for.
    counts: Ints | None = None
    #: Microseconds since 1970.
    times: Ints | None = None
    #: A Categorical column for each name, "" where a value is missing.
    by: pl.DataFrame | None = None
    ids: pl.Series | None = None
    #: The user, patient or other group of each row.
    groups: pl.Series | None = None
    #: Where each row stood in a live log.
    lines: Ints | None = None
    #: The width in bits of the floats that a model's scores came as, if that is under 64.
    score_bits: dict[str, int] = field(default_factory=dict)
    #: The rows left out for a missing value, and those skipped for an ignored label.
    dropped: int = 0
    ignored: int = 0

    def __len__(self) -> int:
        return self.rows
