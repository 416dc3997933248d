"""Rows of any number, filed by the hash of their id, so that a join can take a few ids at a time.

Rows come in chunks. Each chunk is sorted by partition and kept, column by column, with the order
that undoes the sort. A range of partitions is then one slice of every chunk.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Ints
from streampr.joining.tuning import JOIN_TUNING
from streampr.scores.kept_arrays import Array, ArrayKeeper, KeptArray, joined

# A row's partition and its index in its chunk share 32 bits, which NumPy sorts fastest.
_PARTITION_BITS, _INDEX_BITS = 12, 20
PARTITIONS = 1 << _PARTITION_BITS
MOST_CHUNK_ROWS = 1 << _INDEX_BITS
#: The column of id hashes.
ID = "id"


@dataclass(frozen=True)
class SortedChunk:
    """Some rows in order of partition. Those of one id keep the order of their source."""

    columns: Mapping[str, KeptArray]
    #: Where each row stood before the sort.
    order: KeptArray
    #: Where each partition starts, and where the last one ends.
    bounds: NDArray[np.int32]

    @classmethod
    def of(cls, pieces: Sequence[Mapping[str, Array]]) -> "SortedChunk":
        columns = {name: np.concatenate([each[name] for each in pieces]) for name in pieces[0]}
        keys = (columns[ID][:, 1] >> np.uint64(64 - _PARTITION_BITS)).astype(np.uint32)
        keys <<= _INDEX_BITS
        keys |= np.arange(len(keys), dtype=np.uint32)
        keys.sort()
        starts = keys.searchsorted(np.arange(PARTITIONS, dtype=np.uint32) << _INDEX_BITS)
        keys &= MOST_CHUNK_ROWS - 1
        order = keys.astype(np.intp)
        ordered = {name: column.take(order, axis=0) for name, column in columns.items()}
        return cls(ordered, keys, np.append(starts, len(keys)).astype(np.int32))


class PartitionedRows:
    """The chunks of one source."""

    def __init__(self, keeper: ArrayKeeper) -> None:
        self._keeper = keeper
        self.chunks: list[SortedChunk] = []
        #: The number of rows in each partition.
        self.sizes: Ints = np.zeros(PARTITIONS, np.int64)
        self._pieces: list[dict[str, Array]] = []
        self._room = JOIN_TUNING.chunk_rows

    def gathered(
        self, pieces: Iterable[dict[str, Array]], *, is_last: bool = True
    ) -> Iterator[list[dict[str, Array]]]:
        """The pieces of each chunk. Chunks are full, as each costs a read for every range."""
        for piece in pieces:
            start = 0
            while size := min(len(piece[ID]) - start, self._room):
                self._pieces.append({name: piece[name][start : start + size] for name in piece})
                start, self._room = start + size, self._room - size
                if not self._room:
                    yield self._pieces
                    self._pieces, self._room = [], JOIN_TUNING.chunk_rows
        if is_last and self._pieces:
            yield self._pieces
            self._pieces = []

    def keep(self, chunk: SortedChunk) -> None:
        order = self._keeper.keep(np.asarray(chunk.order))
        self.chunks.append(SortedChunk(self._keeper.keep_all(chunk.columns), order, chunk.bounds))
        self.sizes += np.diff(chunk.bounds)

    def column(self, name: str, partitions: range) -> Array:
        """One column of the rows in some partitions."""
        return joined(
            chunk.columns[name][chunk.bounds[partitions.start] : chunk.bounds[partitions.stop]]
            for chunk in self.chunks
        )


class InSourceOrder:
    """Each chunk's columns as they came, less the ids, and one that has a piece for each range."""

    def __init__(
        self, rows: PartitionedRows, name: str, ranges: Sequence[range], pieces: Sequence[KeptArray]
    ) -> None:
        self._chunks, self._name, self._pieces = rows.chunks, name, pieces
        edges = [*(partitions.start for partitions in ranges), PARTITIONS]
        sizes = np.diff([chunk.bounds[edges] for chunk in rows.chunks])
        # Where each chunk's rows start in each piece.
        self._starts = np.vstack([np.zeros(len(pieces), np.int64), sizes.cumsum(axis=0)])

    def __len__(self) -> int:
        return len(self._chunks)

    def __getitem__(self, number: int) -> dict[str, Array]:
        chunk, (starts, stops) = self._chunks[number], self._starts[number : number + 2]
        columns = {name: np.asarray(column) for name, column in chunk.columns.items() if name != ID}
        columns[self._name] = joined(
            piece[a:b] for piece, a, b in zip(self._pieces, starts, stops, strict=True)
        )
        order = np.asarray(chunk.order).astype(np.intp)
        restored = {name: np.empty_like(column) for name, column in columns.items()}
        for name, column in columns.items():
            restored[name][order] = column
        return restored


def ranges_of(sizes: Ints, rows: int) -> Iterator[range]:
    """All the partitions, in consecutive ranges of about so many rows."""
    cuts = np.flatnonzero(np.diff((sizes.cumsum() - sizes) // rows)) + 1
    return (range(*edges) for edges in pairwise([0, *cuts.tolist(), PARTITIONS]))
