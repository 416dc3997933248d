"""The buffer of unsorted rows: one large sort is cheaper than many small ones and a merge."""

from dataclasses import dataclass

import numpy as np

from streampr.common.arrays import Floats
from streampr.common.tuning import TUNING
from streampr.scores.run import Run, concatenate, distinct_starts, sort_entries

# Waiting ends at these sizes, which bound the scratch memory of a sort.
_MOST_WIDE_ROWS = 1 << 20
_MOST_CHUNKS = 1 << 10
_SAMPLE_ROWS = 1 << 15


@dataclass(slots=True, eq=False)
class UnsortedBuffer:
    """Chunks of rows, and for a long stream of unweighted ones, a buffer that they are copied to.

    The system commits the buffer's pages only as they fill. Joining chunks at the end instead
    would hold every row twice, since the allocator keeps the freed ones.
    """

    chunks: tuple[Run, ...] = ()
    rows: int = 0
    nbytes: int = 0
    weighted: bool = False
    buffer: Floats | None = None
    buffered: int = 0

    @property
    def full(self) -> bool:
        most = _MOST_WIDE_ROWS if self._wide else TUNING.most_unsorted
        return self.rows >= most or len(self.chunks) >= _MOST_CHUNKS

    @property
    def _wide(self) -> bool:
        """Whether some rows have a weight or a count beside their score."""
        return self.nbytes > 8 * self.rows

    def has_just_reached(self, rows: int) -> bool:
        return bool(self.chunks) and self.rows - len(self.chunks[-1]) < rows <= self.rows

    def seems_to_repeat(self) -> bool:
        sample = np.concatenate([chunk.scores[:_SAMPLE_ROWS] for chunk in self.chunks])
        run = sort_entries(Run(sample[:_SAMPLE_ROWS]))
        return len(distinct_starts(run.scores)) < 0.9 * len(run)

    def plus(self, rows: Run) -> "UnsortedBuffer":
        """A buffer with more rows. It shares arrays with this one, so sort only one of the two."""
        return UnsortedBuffer(
            (*self.chunks, rows),
            self.rows + len(rows.scores),
            self.nbytes + rows.nbytes,
            self.weighted or rows.weights is not None,
            self.buffer,
            self.buffered,
        )

    def pack(self) -> None:
        """Move the chunks to the buffer, if many rows were waiting before the last one came."""
        if self._wide or not self.chunks or self.rows - len(self.chunks[-1]) < TUNING.buffered_rows:
            return
        if self.buffer is None or self.rows > len(self.buffer):
            # Untouched pages are free on Linux only, so a small job gets no buffer for a large one.
            most = TUNING.most_unsorted
            room = most // 16 if self.rows <= most // 16 else most + most // 4
            larger = np.empty(max(room, self.rows))
            if self.buffer is not None:
                larger[: self.buffered] = self.buffer[: self.buffered]
            self.buffer = larger
        free = self.buffer[self.buffered : self.rows]
        np.concatenate([chunk.scores for chunk in self.chunks], out=free)
        self.chunks, self.buffered = (), self.rows

    def sorted(self) -> Run:
        """All the rows as a run, which may share their arrays."""
        if self.buffer is not None:
            self.buffer.resize(self.buffered, refcheck=False)
            self.chunks, self.buffer, self.buffered = (Run(self.buffer), *self.chunks), None, 0
        chunks = self.chunks
        return sort_entries(chunks[0] if len(chunks) == 1 else concatenate(chunks))


NO_ROWS = UnsortedBuffer()  # shared, since only a buffer with rows is ever changed
