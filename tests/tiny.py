"""Shrink every tier, so that a few dozen rows pass through each hand-over."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

SIZES = {
    "scores.grid._FEWEST_WAITING": 3,
    "scores.loose.MOST_ROWS": 5,
    "scores.loose._WORTH_A_BUFFER": 2,
    "scores.ranges.RANGE_ENTRIES": 8,
    "scores.run.FENCE_STRIDE": 2,
    "scores.run.PIECE_ENTRIES": 6,
    "scores.run._WORTH_COLLAPSING": 4,
    "scores.store.RUN_RATIO": 2,
    "scores.store._EARLY_SORT": 6,
    "scores.store._LARGEST_MERGE": 16,
    "stream.accumulator.PENDING_ROWS": 9,
    "stream.pairs.FEW_ROWS": 3,
    "stream.pairs.RECENT_ROWS": 5,
    "stream.pairs._WORTH_COMPACTING": 6,
    "stream.rows._SPLIT_ROWS": 4,
    "stream.rows._WORTH_THREADS": 250,
    "stream.tiers.PATCH_RATIO": 1,
    "stream.tiers.READS_BEFORE_FOLLOWING": 1,
    "stream.window.CHUNK_ROWS": 4,
}


@contextmanager
def tiny_tiers():
    with ExitStack() as stack:
        for name, size in SIZES.items():
            stack.enter_context(patch(f"streampr.{name}", size))
        yield
