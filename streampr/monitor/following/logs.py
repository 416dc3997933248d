"""Read one file from a cursor on: growing text, compressed text, or a table."""

import io
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs

from streampr.monitor.following.feed import LogBlock, Whole, by_line
from streampr.monitor.following.lines import MARK_BYTES, Cursor, LineCutter, head_of
from streampr.sources.blocks import HEAD_BYTES

BLOCK_BYTES = 4 << 20
TABLE_ROWS = 100_000
COMPRESSED = (".gz", ".zst", ".bz2", ".xz")
_TABLES: dict[str, Callable[..., pl.LazyFrame]] = {
    ".parquet": pl.scan_parquet,
    ".arrow": pl.scan_ipc,
    ".feather": pl.scan_ipc,
}


class ReplacedError(Exception):
    """The file does not hold, or no longer holds, what was read of it."""


class UnreadableError(Exception):
    """The file cannot be read on: it is damaged, or an archive that is still being written."""


class TextLog:
    """The file stays open, so it can be read to its end after it is renamed or deleted."""

    def __init__(self, path: Path, cursor: Cursor, whole: Whole) -> None:
        self._raw = path.open("rb")
        self._plain = path.suffix not in COMPRESSED
        self.cursor = replace(cursor, name=path.name, inode=self.stat().st_ino)
        self.more = True
        try:
            self._file: IO[bytes] = self._raw if self._plain else _decompressed(self._raw)
            head, self._last = self._skip(cursor.offset)
            self._lines = LineCutter(self.cursor, whole, head, self._last)
            if self._lines.mark() != cursor.mark:
                raise ReplacedError
        except BaseException:
            self.close()
            raise

    @property
    def unfinished(self) -> bool:
        return bool(self._lines.rest) and not self._lines.rest.endswith(b"\n")

    @property
    def head(self) -> bytes:
        """The first bytes before the cursor."""
        return self._lines.head[:HEAD_BYTES]

    def stat(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def read(self) -> LogBlock | None:
        if self._plain:
            at, descriptor = self.cursor.offset + len(self._lines.rest), self._raw.fileno()
            data = os.pread(descriptor, BLOCK_BYTES, at)
            # Reading the last bytes again shows a truncation, even if the file has since regrown.
            if os.pread(descriptor, len(self._last), at - len(self._last)) != self._last:
                raise ReplacedError
        else:
            data = self._read(BLOCK_BYTES)
        self._last = (self._last + data[-MARK_BYTES:])[-MARK_BYTES:]
        self.more = len(data) == BLOCK_BYTES
        return self._lines.cut(data, more=self.more)

    def finish(self, *, torn: bool) -> LogBlock | None:
        return self._lines.finish(torn=torn)

    def close(self) -> None:
        self._raw.close()

    def _skip(self, offset: int) -> tuple[bytes, bytes]:
        """Move to an offset. Returns the first and the last bytes before it."""
        start = self._read(min(offset, 16 * HEAD_BYTES))
        tail, at = start[-MARK_BYTES:], len(start)
        if self._plain and at < offset - MARK_BYTES:
            at = self._file.seek(offset - MARK_BYTES)
        while at < offset:
            if not (data := self._read(min(offset - at, BLOCK_BYTES))):
                raise ReplacedError
            tail, at = (tail + data[-MARK_BYTES:])[-MARK_BYTES:], at + len(data)
        return head_of(start), tail

    def _read(self, size: int) -> bytes:
        try:
            return self._file.read(size)
        except Exception as error:  # each compression library has its own
            raise UnreadableError(error) from error


class TableLog:
    """Rows are handed on as JSON Lines, so that bad ones are rejected as in any log."""

    unfinished, head = False, b""

    def __init__(self, path: Path, cursor: Cursor) -> None:
        self._stat = path.stat()
        with path.open("rb") as file:
            file.seek(max(self._stat.st_size - MARK_BYTES, 0))
            mark = zlib.crc32(file.read())
        if cursor.offset and cursor.mark != mark:
            raise ReplacedError
        self.cursor = replace(cursor, name=path.name, inode=self._stat.st_ino, mark=mark)
        self._scan = _TABLES[path.suffix](path, glob=False, hive_partitioning=False)
        self.more = True

    def stat(self) -> os.stat_result:
        return self._stat

    def read(self) -> LogBlock | None:
        if not self.more:
            return None
        first, text = self.cursor.offset, io.BytesIO()
        try:
            rows = self._scan.slice(first, TABLE_ROWS).drop(cs.binary()).collect()
            rows = rows.cast({pl.Float32: pl.Float64})
            # JSON has no infinities, but they can be read from text.
            infinite = [each.name for each in rows.select(cs.float()) if each.is_infinite().any()]
            rows.cast(dict.fromkeys(infinite, pl.String)).write_ndjson(text)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise UnreadableError(error) from error
        self.cursor.offset += rows.height
        self.more = rows.height == TABLE_ROWS
        data, name = text.getvalue(), self.cursor.name
        return LogBlock(data, name, head_of(data), 0, by_line(name, first)) if data else None

    def finish(self, *, torn: bool) -> None:
        return None

    def close(self) -> None:
        return None


Log = TextLog | TableLog


def open_log(path: Path, cursor: Cursor, whole: Whole) -> Log:
    """Raises ReplacedError unless the file is the one that the cursor was in."""
    return TableLog(path, cursor) if path.suffix in _TABLES else TextLog(path, cursor, whole)


def resumed(path: Path, cursor: Cursor, whole: Whole) -> Log | None:
    """The file open at the cursor, if it is there and is the one that the cursor was in."""
    try:
        return open_log(path, cursor, whole)
    except (FileNotFoundError, IsADirectoryError, ReplacedError, UnreadableError):
        return None


def first_bytes(path: Path) -> bytes:
    """The start of a file's text, or nothing if it cannot be read."""
    with suppress(Exception), path.open("rb") as file:  # each compression library has its own
        return (_decompressed(file) if path.suffix in COMPRESSED else file).read(HEAD_BYTES)
    return b""


def stat_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _decompressed(file: IO[bytes]) -> IO[bytes]:
    from xopen import xopen

    return xopen(file, "rb", threads=0)
