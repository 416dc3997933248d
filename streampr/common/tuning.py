"""The sizes at which work is cut up or handed over. They change speed and memory, never a result.

Tests shrink them, so that a few dozen rows take every path that a billion would.
"""

from dataclasses import dataclass


@dataclass(slots=True)
class Tuning:
    """The sizes that several parts share."""

    range_entries: int = 1 << 18  # the scores that a fold takes at a time
    piece_entries: int = 1 << 18  # those that are read from one run at a time
    fence_stride: int = 512  # one entry in so many is kept as a sample of its run


TUNING = Tuning()
