"""The sorting of scores, by the fastest route that this processor has.

The array may be the only copy of its rows. So each write leaves every score in it, in some order,
and Ctrl-C between two writes loses nothing.
"""

import sys

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.common.cpu import numpy_sorts_slowly
from streampr.common.polars_fork import polars_would_hang
from streampr.common.threads import THREADS, threaded_map
from streampr.common.tuning import TUNING

_WORTH_POLARS = 1 << 12
_WORTH_IMPORTING_POLARS = 1 << 20


def sort_in_place(scores: Floats, threads: int = THREADS) -> None:
    """Sort ascending. O(n log n), on two threads when there is enough to share."""
    if scores.size < _WORTH_POLARS:
        scores.sort()
    elif _ascends(scores):
        return
    elif _ascends(scores[::-1]):
        scores[:] = scores[::-1]
    elif scores.size < TUNING.threaded_sort_rows or threads == 1:
        _sort(scores)
    else:
        middle = _partition(scores)
        list(threaded_map(_sort, (scores[:middle], scores[middle:])))


def sorted_with_order(scores: Floats) -> tuple[Floats, Ints]:
    """The scores ascending, and where each one came from.

    Sorting values is several times faster than `argsort`, so each carries its index in place of
    its last bits. Only scores that differ in nothing else may then need a second look.
    """
    if scores.size < _WORTH_POLARS:
        order = scores.argsort()
        return scores.take(order), order
    index_bits = (1 << scores.size.bit_length()) - 1
    keys = scores.clip(-sys.float_info.max, sys.float_info.max)  # infinity plus bits is NaN
    bits = keys.view(np.int64)
    bits &= ~index_bits
    bits |= np.arange(scores.size)
    sort_in_place(keys)
    order = bits & index_bits
    ordered = scores.take(order)
    if not _ascends(ordered):
        bits |= index_bits
        alike = np.concatenate(([False], bits[1:] == bits[:-1], [False]))
        [unsure] = (alike[1:] | alike[:-1]).nonzero()
        mended = unsure[ordered[unsure].argsort()]
        ordered[unsure], order[unsure] = ordered[mended], order[mended]
    return ordered, order


def _ascends(scores: Floats) -> bool:
    return all((part[1:] >= part[:-1]).all() for part in (scores[:32], scores))


def _partition(scores: Floats) -> int:
    """Move the lower half or so to the front, and return where it ends."""
    if not numpy_sorts_slowly():
        scores.partition(scores.size // 2)
        return scores.size // 2
    # A block at a time, because fresh memory costs more than the work done in it.
    pivot, middle = np.sort(scores[:: scores.size // 1000])[500], 0
    for start in range(0, scores.size, TUNING.sort_block):
        block = scores[start : start + TUNING.sort_block]
        is_low = block < pivot
        low, high = block.compress(is_low), block.compress(~is_low)
        # The high scores so far lie from `middle` to `start`. The first of them make way.
        moved, end = min(len(low), start - middle), start + len(block) - len(high)
        places = (
            slice(end - moved, end),
            slice(end, end + len(high)),
            slice(middle, middle + len(low)),
        )
        # Three writes within one call to C, which a signal cannot split.
        list(map(scores.__setitem__, places, (scores[middle : middle + moved], high, low)))
        middle += len(low)
    return middle


def _sort(scores: Floats) -> None:
    worth_polars = "polars" in sys.modules or scores.size >= _WORTH_IMPORTING_POLARS
    if not (worth_polars and numpy_sorts_slowly()) or polars_would_hang():
        scores.sort()
        return
    if scores.size > TUNING.largest_sort_copy and (middle := _partition(scores)) > scores.size // 8:
        _sort(scores[:middle])
        _sort(scores[middle:])
        return
    import polars as pl

    # Floats sort twice as fast by their bits, which only reverses those below zero.
    bits = scores.view(np.int64)
    ordered = pl.Series(bits).sort(multithreaded=False).to_numpy()
    below_zero = ordered.searchsorted(0)
    bits[:] = ordered
    bits[:below_zero] = ordered[:below_zero][::-1]
