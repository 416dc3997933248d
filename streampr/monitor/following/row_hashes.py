"""A hash of every row of a followed file, by which the row is recognised if it comes again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Ints
from streampr.common.errors import StorageError
from streampr.joining.ids import hash_ids
from streampr.monitor.following.database import transaction
from streampr.values.batch import Batch

#: A row's hash, and its time or 0.
HASHED_ROW = np.dtype([("hash", "<i8"), ("time", "<i8")])
HashedRows = NDArray[np.void]

#: The last two bits of a hash are the label, 0 or 1, or else say why the line gave no row.
KIND, SKIPPED, REJECTED = 3, 2, 3

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MOST_UNWRITTEN_ROWS = 1 << 20
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS blocks (number INTEGER PRIMARY KEY, file INTEGER, rows BLOB);
    CREATE INDEX IF NOT EXISTS by_file ON blocks (file)"""


def hash_rows(batch: Batch) -> HashedRows:
    """The hashes of checked values, which are the same however a file spells or orders them.

    A row of a source of labels is hashed by its id alone, as the join sees to corrections.
    """
    texts = [batch.ids, *(() if batch.by is None else batch.by.cast(pl.String))]
    columns: list[Any] = [hash_ids(text)[:, 0] for text in texts if text is not None]
    if batch.scores:
        columns += [*batch.scores.values(), batch.weights, batch.times]
    mixed = np.zeros(len(batch), np.uint64)
    for column in (each for each in columns if each is not None):
        mixed ^= column.view(np.uint64)
        mixed *= _MULTIPLIER
        mixed ^= mixed >> np.uint64(29)
    hashes = mixed.view(np.int64) & ~KIND
    if batch.scores and len(batch.positive):
        hashes |= batch.positive
    return _rows(hashes, 0 if batch.times is None else batch.times)


def hash_rejected(records: Sequence[bytes]) -> HashedRows:
    texts = pl.Series([record.rstrip().decode("latin-1") for record in records], dtype=pl.String)
    return _rows(hash_ids(texts)[:, 0].view(np.int64) | REJECTED if records else np.arange(0), 0)


def hash_skipped(kind: int, count: int) -> HashedRows:
    """Rows that were dropped or ignored have no values, so those of one kind are all alike."""
    return _rows(np.full(count, kind << 2 | SKIPPED), 0)


def _rows(hashes: Ints, times: Ints | int) -> HashedRows:
    rows = np.empty(len(hashes), HASHED_ROW)
    rows["hash"], rows["time"] = hashes, times
    return rows


class Multiset:
    """Some integers, each of which can be taken as many times as it occurs."""

    def __init__(self, values: Ints) -> None:
        self._order, self.sorted = _stably_sorted(values)
        # At the first place of each value, how many of it have been taken.
        self._taken = np.zeros(len(values) + 1, np.int64)
        #: Which of the values are left. Of equal ones, the earliest goes first.
        self.left = np.ones(len(values), np.bool_)

    def take(self, values: Ints) -> Bools:
        """Remove these values in turn. Returns which of them were there."""
        order, wanted = _stably_sorted(values)
        first = self.sorted.searchsorted(wanted)
        places = first + self._taken[first] + np.arange(len(wanted)) - wanted.searchsorted(wanted)
        is_there = places < self.sorted.searchsorted(wanted, "right")
        np.add.at(self._taken, first[is_there], 1)
        self.left[self._order[places[is_there]]] = False
        found = np.empty_like(is_there)
        found[order] = is_there
        return found


def _stably_sorted(values: Ints) -> tuple[Ints, Ints]:
    """Their order and themselves. A stable sort is several times slower, and seldom needed."""
    ordered = values.take(order := values.argsort())
    return values.argsort(kind="stable") if (np.diff(ordered) == 0).any() else order, ordered


class HashStore:
    """The hashed rows of each file, in their order, in an SQLite file. A file goes by its key."""

    def __init__(self, path: Path, saved: Mapping[str, Any]) -> None:
        self._path, self._last = path, saved.get("last", 0)
        self._unwritten: list[tuple[int, HashedRows]] = []
        self._new_rows = 0
        self._writer: Thread | None = None
        #: The files that have rows here.
        self.keys = set[int]()
        self._unneeded = set[int](saved.get("unneeded", ()))
        if path.exists():
            with transaction(path, _SCHEMA) as database:
                database.execute("DELETE FROM blocks WHERE number > ?", (self._last,))
                self.keys = {key for [key] in database.execute("SELECT DISTINCT file FROM blocks")}

    def add(self, key: int, rows: HashedRows) -> None:
        """Append to a file's rows. Many are written by a thread, so that reading goes on."""
        if len(rows):
            self.keys.add(key)
            self._unwritten.append((key, rows))
            self._new_rows += len(rows)
        if self._new_rows > _MOST_UNWRITTEN_ROWS:
            self._await_writer()
            self._writer, self._new_rows = Thread(target=self._write_if_possible), 0
            self._writer.start()

    def blocks(self, keys: Iterable[int]) -> Iterator[tuple[int, HashedRows]]:
        """The rows of some files a block at a time, each with its file's key."""
        self._await_writer()
        self._write_if_possible()
        query, wanted = "SELECT rows FROM blocks WHERE file = ? ORDER BY number", set(keys)
        with transaction(self._path, _SCHEMA) as database:
            for key in wanted:
                for [data] in database.execute(query, (key,)):
                    yield key, np.frombuffer(data, HASHED_ROW)
        yield from (block for block in self._unwritten if block[0] in wanted)

    def save(self, needed: set[int]) -> dict[str, Any]:
        """Write all rows, and return the JSON from which a new store goes on.

        A file's rows go at the second save that does not need them: the checkpoint on disk does.
        """
        self._await_writer()
        unneeded = self.keys - needed
        self._write(gone := unneeded & self._unneeded)
        self.keys, self._unneeded, self._new_rows = self.keys - gone, unneeded - gone, 0
        return {"last": self._last, "unneeded": sorted(self._unneeded)}

    def _await_writer(self) -> None:
        if self._writer:
            self._writer.join()

    def _write_if_possible(self) -> None:
        with suppress(StorageError):  # `save` tries again, and its error pauses the monitor
            self._write(set())

    def _write(self, gone: set[int]) -> None:
        if not ((blocks := list(self._unwritten)) or gone):
            return
        with transaction(self._path, _SCHEMA) as database:
            database.executemany("DELETE FROM blocks WHERE file = ?", ((key,) for key in gone))
            for number, (key, rows) in enumerate(blocks, self._last + 1):
                block = number, key, rows.view(np.uint8).data
                database.execute("INSERT INTO blocks VALUES (?,?,?)", block)
        self._last += len(blocks)
        del self._unwritten[: len(blocks)]
