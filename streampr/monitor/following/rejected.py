"""Rejected lines, kept whole so that they can be read again once the cause has gone."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from streampr.monitor.following.database import transaction

# Of one source, compressed. Beyond this, the oldest lines go.
MOST_BYTES = 50_000_000

_TABLE = """CREATE TABLE IF NOT EXISTS blocks
    (number INTEGER PRIMARY KEY, through INTEGER, path BLOB, count INTEGER, head BLOB, data BLOB)"""


@dataclass(frozen=True)
class KeptLines:
    """Some rejected records of one file, and enough of its first lines to tell their layout."""

    path: str
    count: int
    #: Empty if the records are the start of their file.
    head: bytes
    data: bytes


class RejectedLines:
    """A queue of `KeptLines` in an SQLite file, which is made when the first one comes.

    What `saved` returns goes into the checkpoint and alone counts: a restart forgets blocks that
    were added after it, and gives those again that were taken after it.
    """

    def __init__(self, path: Path, saved: Mapping[str, int], most_bytes: int = MOST_BYTES) -> None:
        self._path, self._most_bytes = path, most_bytes
        # Blocks are numbered. Those after `taken` are in the queue, and up to `due` to be retried.
        self._taken, self._due, self._last = (saved.get(key, 0) for key in ("taken", "due", "last"))
        self._unwritten: list[tuple[bytes, int, bytes, bytes]] = []
        if path.exists():
            with transaction(self._path, _TABLE) as database:
                outside = "DELETE FROM blocks WHERE number <= ? OR number > ?"
                database.execute(outside, (self._taken, self._last))

    @property
    def is_retrying(self) -> bool:
        return self._taken < self._due

    def add(self, lines: KeptLines) -> None:
        head, data = zlib.compress(lines.head, 1), zlib.compress(lines.data, 1)
        self._unwritten.append((lines.path.encode(errors="surrogatepass"), lines.count, head, data))

    def retry_all(self) -> None:
        """Make `take` give everything that has been added so far."""
        self._due = self._last + len(self._unwritten)

    def take(self) -> KeptLines | None:
        self._write()
        with transaction(self._path, _TABLE) as database:
            query = "SELECT * FROM blocks WHERE number > ? AND number <= ? ORDER BY number LIMIT 1"
            found = database.execute(query, (self._taken, self._due)).fetchone()
        if found is None:
            self._taken = self._due
            return None
        self._taken, _, path, count, head, data = found
        name = path.decode(errors="surrogatepass")
        return KeptLines(name, count, zlib.decompress(head), zlib.decompress(data))

    def saved(self) -> dict[str, int]:
        self._write()
        return {"taken": self._taken, "due": self._due, "last": self._last}

    def _write(self) -> None:
        if not self._unwritten:
            return
        with transaction(self._path, _TABLE) as database:
            # `through` is the number of bytes in all blocks up to this one.
            newest = "SELECT through FROM blocks ORDER BY number DESC LIMIT 1"
            [through] = database.execute(newest).fetchone() or [0]
            for number, block in enumerate(self._unwritten, self._last + 1):
                through += len(block[0]) + len(block[2]) + len(block[3])
                database.execute(
                    "INSERT INTO blocks VALUES (?,?,?,?,?,?)", (number, through, *block)
                )
            if not self.is_retrying:
                oldest = "SELECT number FROM blocks WHERE through > ? ORDER BY number LIMIT 1"
                too_old = f"DELETE FROM blocks WHERE number < ({oldest})"
                database.execute(too_old, (through - self._most_bytes,))
        self._last += len(self._unwritten)
        self._unwritten.clear()
