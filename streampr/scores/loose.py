"""Rows that wait, unsorted, because one large sort is cheaper than many small ones and a merge."""

import numpy as np

from streampr.common.arrays import Floats
from streampr.scores.run import Run, concatenate, sort_entries

# Waiting ends at these sizes, which bound the scratch memory of a sort.
MOST_ROWS = 1 << 24
MOST_WEIGHTED_ROWS = 1 << 20
_MOST_CHUNKS = 1 << 10
_WORTH_A_BUFFER = 1 << 19


class Loose:
    """Chunks of rows, and for a long stream of unweighted ones, a buffer that they are copied to.

    The system commits the buffer's pages only as they fill. Joining chunks at the end instead
    would hold every row twice, since the allocator keeps the freed ones.
    """

    __slots__ = ("_buffer", "_buffered", "_chunks", "nbytes", "rows", "weighted")

    def __init__(self) -> None:
        self._chunks: list[Run] = []
        self._buffer: Floats | None = None
        self._buffered = self.rows = self.nbytes = 0
        self.weighted = False

    @property
    def full(self) -> bool:
        most = MOST_WEIGHTED_ROWS if self.weighted else MOST_ROWS
        return self.rows >= most or len(self._chunks) >= _MOST_CHUNKS

    def add(self, rows: Run) -> None:
        """Take over rows without counts, and their arrays."""
        waiting = self.rows
        self._chunks.append(rows)
        self.rows += len(rows.scores)
        self.nbytes += rows.nbytes
        self.weighted |= rows.weights is not None
        if waiting >= _WORTH_A_BUFFER and not self.weighted:
            self._move_to_buffer()

    def sorted(self) -> Run:
        """All the rows as a run. Nothing may be added afterwards."""
        if self._buffer is not None:
            self._buffer.resize(self._buffered, refcheck=False)
            self._chunks, self._buffer = [Run(self._buffer), *self._chunks], None
        chunks = self._chunks
        return sort_entries(chunks[0] if len(chunks) == 1 else concatenate(chunks))

    def _move_to_buffer(self) -> None:
        if self._buffer is None:
            self._buffer = np.empty(max(self.rows, 2 * MOST_ROWS))
        if self.rows <= len(self._buffer):
            free = self._buffer[self._buffered : self.rows]
            np.concatenate([chunk.scores for chunk in self._chunks], out=free)
            self._chunks, self._buffered = [], self.rows
