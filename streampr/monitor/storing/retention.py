"""How far back `--keep` reaches."""

from bisect import bisect_left

import numpy as np

from streampr.monitor.records import BEFORE_ALL
from streampr.monitor.storing.events import EventStore

# Rows go by the time that all but this share of the rows have kept within.
_STRAYS = 0.01
# A store that is too large is cut to this share of its limit, so that it seldom is.
_AFTER_A_CUT = 0.8


def first_to_keep(store: EventStore, clock: int, time: int | None, size: int | None) -> int:
    """The place on the store's axis before which rows may go.

    Deleting cannot be undone, so it trusts the data's `clock` only as far as many rows bear it out.
    """
    first = BEFORE_ALL
    if time is not None and (times := store.extent("time")) and times.start < clock - time:
        first = store.place_of(min(clock, _start_of_last(store, "time", _STRAYS)) - time)
    if size is not None and (used := sum(store.files().values())) > size:
        first = max(first, _start_of_last(store, store.axis, _AFTER_A_CUT * size / used))
    return first


def _start_of_last(store: EventStore, column: str, share: float) -> int:
    """Where the last share of the rows starts."""
    extent = store.extent(column)

    def rows_from(start: int) -> int:
        return int(store.sizes(column, np.array([start, extent.stop]))[0])

    most = share * rows_from(extent.start)
    return extent.start + bisect_left(extent, True, key=lambda at: rows_from(at) <= most) - 1
