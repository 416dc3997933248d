"""Reads and writes that bypass the page cache, for long arrays on a fast disk.

Filling the cache with gigabytes of spilled scores takes longer than sorting them, and pushes out
the files of other programs. On a slow disk the cache is still the quicker way, so writes are timed.
"""

import os
import sys
import weakref
from bisect import bisect_right
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Direct transfers start and end at multiples of this, in memory and in the file alike.
PAGE = 4096
LONG_BYTES = 1 << 23
_STEP_BYTES = 1 << 25
# A disk counts as slow once its writes are this many seconds behind this many bytes a second.
_GRACE_SECONDS, _FAST_DISK = 0.25, 1e9


class DirectFile:
    """A second way into an open file. Whatever it declines is left to the ordinary one."""

    def __init__(self, descriptor: int) -> None:
        self._edges: list[int] = []  # where each stretch that it wrote starts, and where it ends
        self._seconds_left = 0.0
        if sys.platform == "linux":
            try:
                self._descriptor = os.open(f"/proc/self/fd/{descriptor}", os.O_RDWR | os.O_DIRECT)
            except OSError:  # not every file system has direct access
                return
            weakref.finalize(self, os.close, self._descriptor)
            self._seconds_left = _GRACE_SECONDS

    def write(self, content: NDArray[np.uint8], offset: int) -> int:
        """Write whole pages from the start of `content`. Returns how many bytes that was."""
        written, end = 0, len(content) - len(content) % PAGE
        while written < end and self._seconds_left > 0:
            step, start = content[written : min(written + _STEP_BYTES, end)], perf_counter()
            try:
                written += os.pwrite(self._descriptor, step.data, offset + written)
            except OSError:  # if the disk is full, the ordinary write will say so
                self._seconds_left = 0.0
            else:
                self._seconds_left += len(step) / _FAST_DISK - (perf_counter() - start)
        self._edges += [offset, offset + written]
        return written

    def read(self, offset: int, size: int) -> NDArray[np.uint8] | None:
        """So many bytes, if this wrote them, and they are too many to be worth caching."""
        place = bisect_right(self._edges, offset)
        if size < 4 * PAGE or place % 2 == 0 or offset + size > self._edges[place]:
            return None
        skipped = offset % PAGE
        length = -(-(skipped + size) // PAGE) * PAGE
        room = np.empty(length + PAGE, np.uint8)
        pages = room[bytes_before_page(room) :][:length]
        got = os.preadv(self._descriptor, [pages.data], offset - skipped)
        return pages[skipped : skipped + size] if got == length else None


def bytes_before_page(array: NDArray[Any]) -> int:
    """How far it is from the start of an array to the next start of a page of memory."""
    return -array.ctypes.data % PAGE
