"""Ids as 128-bit hashes, which is all that a join needs of them and all that goes to disk."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.common.arrays import Ints

#: Of shape (n, 2): the low and the high half of each hash.
IdHashes = NDArray[np.uint64]
_HALVES = pl.Array(pl.UInt64, 2)


def hashed(ids: pl.Series) -> pl.Series:
    """The XXH3-128 hash of each text in UTF-8. Ids that are hashes already stay as they are.

    Saved hashes must meet those of later runs, and Polars' own hash changes between releases.
    """
    if ids.dtype == _HALVES:
        return ids
    import polars_hash

    digest = polars_hash.col("id").nchash.xxh3_128(return_binary=True, byte_order="little")
    halves = digest.bin.reinterpret(dtype=_HALVES, endianness="little")
    return ids.to_frame("id").select(halves).to_series()


def hash_ids(ids: pl.Series) -> IdHashes:
    """The same as an array."""
    return hashed(ids).to_numpy()


def number_ids(hashes: IdHashes) -> Ints:
    """A small number for each hash: the index of one of the rows that have it.

    All rows write their index into a table, and those that read back another hash's try again.
    """
    table = np.empty(1 << (4 * len(hashes)).bit_length(), np.int32)
    numbers = left = np.arange(len(hashes))
    wanted = hashes
    while len(left):
        slots = (wanted[:, 0] & np.uint64(len(table) - 1)).view(np.int64)
        table[slots] = left
        winners = table.take(slots).astype(np.int64)
        if left is numbers:
            numbers = winners
        else:
            numbers[left] = winners
        # Two booleans read as one number spare a slow reduction along the short axis.
        [lost] = (hashes.take(winners, axis=0) != wanted).view(np.uint16).ravel().nonzero()
        left, wanted = left.take(lost), wanted.take(lost, axis=0)
    return numbers
