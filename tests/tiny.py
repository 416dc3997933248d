"""Shrink every size, so that a few dozen rows pass through each hand-over."""

from contextlib import contextmanager
from dataclasses import asdict
from unittest.mock import patch

from streampr.common.tuning import TUNING, Tuning

TINY = Tuning(
    range_entries=8,
    piece_entries=6,
    fence_stride=2,
    split_rows=4,
    threaded_split_rows=250,
    most_unsorted=5,
    buffered_rows=2,
    early_sort_rows=6,
    collapse_entries=4,
    run_ratio=2,
    largest_merge=16,
    grid_waiting_rows=3,
    small_rows=6,
    window_chunk_rows=4,
    pending_rows=9,
    first_pending_rows=2,
    turnover_ratio=2,
    patch_ratio=1,
    indexed_later_rows=5,
    tree_order=4,
    tracked_rows=3,
    reads_before_tree=1,
    least_tree_bytes=1_000,
)


@contextmanager
def tiny_sizes():
    with patch.multiple(TUNING, **asdict(TINY)):
        yield
