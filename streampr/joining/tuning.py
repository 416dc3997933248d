"""The sizes at which a join of files is cut up. Tests shrink them."""

from dataclasses import dataclass


@dataclass(slots=True)
class JoinTuning:
    """Numbers of rows."""

    chunk_rows: int = 500_000  # sorted by partition at a time; more would be spilled past the cache
    matched_rows: int = 1 << 17  # predictions and labels that are matched at a time, in the cache
    most_rows_of_one_id: int = 5_000_000  # all of which must be in memory together


JOIN_TUNING = JoinTuning()
