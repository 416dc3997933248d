"""Shrink every tier, so that a few dozen rows pass through each hand-over."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

SIZES = {
    "scores.grid._FEWEST_WAITING": 3,
    "scores.unsorted.MOST_ROWS": 5,
    "scores.unsorted._WORTH_A_BUFFER": 2,
    "common.tuning.TUNING.range_entries": 8,
    "common.tuning.TUNING.fence_stride": 2,
    "common.tuning.TUNING.piece_entries": 6,
    "scores.run._WORTH_COLLAPSING": 4,
    "scores.store.RUN_RATIO": 2,
    "scores.store._EARLY_SORT": 6,
    "scores.store._LARGEST_MERGE": 16,
    "stream.accumulator.PENDING_ROWS": 9,
    "stream.pairs.FEW_ROWS": 3,
    "stream.pairs.RECENT_ROWS": 5,
    "stream.pairs._WORTH_COMPACTING": 6,
    "values.rows._SPLIT_ROWS": 4,
    "values.rows._WORTH_THREADS": 250,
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
