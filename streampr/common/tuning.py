"""The sizes at which work is cut up or handed over. They change speed and memory, never a result.

Tests shrink them, so that a few dozen rows take every path that a billion would.
"""

from dataclasses import dataclass


@dataclass
class Tuning:
    """The sizes of the score stores, the fold and the accumulator."""

    range_entries: int = 1 << 18  # the scores that a fold takes at a time
    piece_entries: int = 1 << 18  # those that are read from one run at a time
    fence_stride: int = 512  # one entry in so many is kept as a sample of its run

    split_rows: int = 1 << 16  # rows are split by class in blocks whose index stays in cache
    threaded_split_rows: int = 1 << 22  # from this many, on several threads

    most_unsorted: int = 1 << 25  # bounds the scratch memory of a sort
    buffered_rows: int = 1 << 19  # from this many, unsorted rows are copied to one buffer
    early_sort_rows: int = 1 << 18  # scores that repeat are sorted at this many, to be counted
    collapse_entries: int = 1 << 11  # a shorter run is not searched for repeats
    run_ratio: int = 8  # each run is this many times the next, so there are O(log n) of them
    largest_merge: int = 1 << 22  # merging copies, so larger runs are joined only when read
    grid_waiting_rows: int = 1 << 12  # the fewest rows that are pooled into a grid at a time

    sort_block: int = 1 << 15  # the scores that are partitioned at a time
    threaded_sort_rows: int = 1 << 19  # from this many, two threads sort a half each
    largest_sort_copy: int = 6_000_000  # Polars cannot sort in place

    small_rows: int = 1 << 12  # a first batch of up to this many is measured without the fold
    window_chunk_rows: int = 1 << 16  # the longest array in a window
    pending_rows: int = 1 << 15  # single rows that wait to join the store as one batch
    first_pending_rows: int = 64  # and the room for them at first
    turnover_ratio: int = 16  # a window is sorted anew once one row in so many has left
    patch_ratio: int = 16  # patching beats a new fold while under one row in so many has changed
    indexed_later_rows: int = 1 << 10  # the new rows that the smallest window's index takes

    rolling_rows: int = 1 << 13  # the fewest rows in a block of `rolling_roc_auc`
    rolling_windows: int = 10  # and the fewest windows
    rolling_part_rows: int = 1 << 15  # the rows of a block that are worked on at a time
    pairwise_rows: int = 128  # up to this many, comparing every pair is quicker than ranking

    # Writing a frame costs a millisecond however short it is, so short curves go together.
    curve_rows: int = 1 << 16
    curve_pieces: int = 1 << 10

    tree_order: int = 32  # a node splits at this many entries
    tracked_rows: int = 1 << 7  # with up to this many rows between reads, a tree beats a batch
    reads_before_tree: int = 4  # such reads, before a small tree is built
    least_tree_bytes: int = 1 << 24  # a tree may take this much, however small the budget


TUNING = Tuning()
