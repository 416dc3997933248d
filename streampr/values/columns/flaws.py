"""What a check of a column finds: the rows that cannot be used, and why."""

from dataclasses import dataclass

import polars as pl

from streampr.common.arrays import Bools
from streampr.values.labels import MISSING_WORDS

MISSING = "the value is missing"


@dataclass(frozen=True, eq=False)
class Flaw:
    """The rows of one column that cannot be used for one reason, which may cite `{value}`."""

    rows: Bools
    reason: str


def missing_words(text: pl.Series) -> Bools:
    """Which cells are null, or say "NA" or the like."""
    plain = text.str.strip_chars().str.to_lowercase()
    return plain.is_in(list(MISSING_WORDS)).fill_null(True).to_numpy()
