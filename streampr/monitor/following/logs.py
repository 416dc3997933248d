"""One file, read from a cursor on: growing text, compressed text, or a table."""

import os
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from streampr.common.errors import StreamprError
from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.feed import LogBlock, TableBlock
from streampr.monitor.following.lines import (
    END_BYTES,
    MARK_BYTES,
    OPENING_LINES,
    WHOLE_BYTES,
    Cursor,
    LineCutter,
    opening_mark,
    telling_end_mark,
)
from streampr.sources.blocks import HEAD_BYTES, SIZES, head_of
from streampr.sources.files import ARCHIVES, TABLES, format_of
from streampr.sources.rows import RawRows
from streampr.values.columns.categories import as_text

#: A file that has not changed for this long is taken as it is, even without a last line break.
SETTLED_SECONDS = 600
_BUFFER_BYTES = 4096
#: How the name of a rotated file may end, as a pattern.
ARCHIVE_SUFFIX = rf"(?:\.(?:{'|'.join(ARCHIVES)}))?"


class ReplacedError(Exception):
    """The file does not hold, or no longer holds, what was read of it."""


class UnreadableError(Exception):
    """The file cannot be read on: it is damaged, or an archive that is still being written."""


class TextLog:
    """A file of lines. It stays open, so it can be read to its end once renamed or deleted."""

    def __init__(self, path: Path, cursor: Cursor, decoder: Decoder) -> None:
        self._raw = path.open("rb")
        self.cursor = replace(cursor, name=path.name, inode=self.stat().st_ino)
        self.more, self._stamp = True, stamp_of(self.stat())
        try:
            self._file = unpacked(self._raw)
            head, self._last = self._skip(cursor.offset, cursor.whole)
            self._lines = LineCutter(self.cursor, str(path.absolute()), decoder, head, self._last)
            if cursor.mark not in (None, self.cursor.mark):
                raise ReplacedError
        except BaseException:
            self.close()
            raise

    @property
    def unfinished(self) -> bool:
        return bool(self._lines.rest) and not self._lines.rest.endswith(b"\n")

    @property
    def is_in_mid_line(self) -> bool:
        """Whether its end is half a JSON object, or just where a writer's buffer would end."""
        is_buffered = not self.stat().st_size % _BUFFER_BYTES or self._lines.rest.startswith(b"{")
        return self.unfinished and is_buffered and self._file is self._raw

    @property
    def head(self) -> bytes:
        """The first bytes before the cursor."""
        return self._lines.head[:HEAD_BYTES]

    def stat(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def read(self) -> LogBlock | None:
        if self._file is self._raw:
            at, descriptor = self.cursor.offset + len(self._lines.rest), self._raw.fileno()
            data = os.pread(descriptor, SIZES.block_bytes, at)
            # Reading the last bytes again shows a truncation, even if the file has since regrown.
            if os.pread(descriptor, len(self._last), at - len(self._last)) != self._last:
                raise ReplacedError
            if not self.cursor.offset and _format(self._raw) in (*ARCHIVES, *TABLES):
                raise ReplacedError  # it was opened before its first bytes were written
        elif not self.more and stamp_of(self.stat()) != self._stamp:
            raise ReplacedError  # an archive cannot be read on from its end
        else:
            data = self._read(SIZES.block_bytes)
        self._last = (self._last + data[-MARK_BYTES:])[-MARK_BYTES:]
        self.more = len(data) == SIZES.block_bytes
        return self._lines.cut(data, more=self.more)

    def finish(self, *, torn: bool) -> LogBlock | None:
        return self._lines.finish(torn=torn)

    def close(self) -> None:
        self._raw.close()

    def _skip(self, offset: int, whole: int | None) -> tuple[bytes, bytes]:
        """Move to an offset. Returns the first and the last bytes before it."""
        start = self._read(min(offset, 16 * HEAD_BYTES) if whole is None else offset)
        if whole not in (None, zlib.crc32(start)):
            raise ReplacedError
        tail, at = start[-MARK_BYTES:], len(start)
        if self._file is self._raw and at < offset - MARK_BYTES:
            at = self._file.seek(offset - MARK_BYTES)
        while at < offset:
            if not (data := self._read(min(offset - at, SIZES.block_bytes))):
                raise ReplacedError
            tail, at = (tail + data[-MARK_BYTES:])[-MARK_BYTES:], at + len(data)
        return head_of(start), tail

    def _read(self, size: int) -> bytes:
        try:
            return self._file.read(size)
        except Exception as error:  # each compression library has its own
            raise UnreadableError(error) from error


class TableLog:
    """A file of typed rows, read as `eval` reads it. Of these, only an Arrow stream can grow."""

    unfinished, is_in_mid_line, head = False, False, b""

    def __init__(self, path: Path, cursor: Cursor, decoder: Decoder) -> None:
        self._path, self._decoder, self._stat = path, decoder, path.stat()
        size = self._stat.st_size
        if cursor.offset and cursor.mark not in (None, self._mark(cursor.table_bytes)):
            raise ReplacedError
        self.cursor = replace(cursor, name=path.name, inode=self._stat.st_ino, table_bytes=size)
        self.cursor.mark = self._mark(size)
        self.cursor.start = zlib.crc32(first_bytes(path)[: self.cursor.start_length])
        self.more = cursor.stamp != stamp_of(self._stat)
        self.cursor.stamp = None if self.more else cursor.stamp
        self._chunks, self._passed, self._tail = decoder.table_rows(path), 0, b""
        self._whole = 0 if decoder.has_labels and size <= WHOLE_BYTES else None

    def stat(self) -> os.stat_result:
        return self._stat

    def read(self) -> TableBlock | None:
        if (now := stat_of(self._path)) and stamp_of(now) != stamp_of(self._stat):
            raise ReplacedError
        while self.more:
            try:
                rows = next(self._chunks, None)
            except StreamprError as error:
                raise UnreadableError(str(error).removeprefix(f"{self._path}: ")) from error
            if rows is None or isinstance(rows, str):
                self.more, self.cursor.stamp = False, stamp_of(self._stat)
                return None if rows is None else TableBlock(self.cursor.name, rows)
            known, self._passed = self.cursor.offset - self._passed, self._passed + len(rows.frame)
            self._note_marks(rows, is_reached=known <= len(rows.frame))
            if known < len(rows.frame):
                self.cursor.offset = self.cursor.lines = self._passed
                new = replace(rows, frame=rows.frame[known:], first=0)
                return TableBlock(
                    self.cursor.name, replace(new, offsets=rows.places()[known:].copy)
                )
        return None

    def finish(self, *, torn: bool) -> None:
        return None

    def close(self) -> None:
        self._chunks = iter(())

    def _note_marks(self, rows: RawRows, *, is_reached: bool) -> None:
        if self._passed == len(rows.frame):
            self.cursor.opening = opening_mark(
                as_lines(replace(rows, frame=rows.frame.head(OPENING_LINES)))
            )
        if self._whole is None:
            text = as_lines(replace(rows, frame=rows.frame.tail(END_BYTES // 8)))
        else:
            self._whole = zlib.crc32(text := as_lines(rows), self._whole)
        self._tail = (self._tail + text[-MARK_BYTES:])[-MARK_BYTES:]
        if is_reached:
            self.cursor.end, self.cursor.whole = telling_end_mark(self._tail), self._whole

    def _mark(self, size: int) -> int:
        """Files of one schema may end alike. Version 1 noted no size, and marked only the end."""
        ends = HEAD_BYTES if size else MARK_BYTES
        with self._path.open("rb") as file:
            start = file.read(min(size, ends))
            file.seek(at := max((size or self._stat.st_size) - ends, 0))
            return zlib.crc32(start + file.read((size or self._stat.st_size) - at))


Log = TextLog | TableLog


def resumed(path: Path, cursor: Cursor, decoder: Decoder) -> Log | None:
    """The file open at the cursor, if it is there and is the one that the cursor was in."""
    try:
        return (TableLog if is_table(path) else TextLog)(path, cursor, decoder)
    except (FileNotFoundError, IsADirectoryError, ReplacedError, UnreadableError):
        return None


def is_table(path: Path) -> bool:
    return format_of(first_bytes(path, 8)) in TABLES


def as_lines(rows: RawRows) -> bytes:
    """The wanted columns as JSON Lines, which are the same however a table is stored."""
    cells = {name: as_text(rows.column(name)) for name in rows.match.columns.names}
    return pl.DataFrame(cells).write_ndjson().encode()


def first_bytes(path: Path, size: int = HEAD_BYTES) -> bytes:
    """The start of a file, unpacked, or nothing if it cannot be read."""
    with suppress(Exception), path.open("rb") as file:  # each compression library has its own
        return unpacked(file).read(size)
    return b""


def stat_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def stamp_of(stat: os.stat_result) -> list[int]:
    return [stat.st_size, stat.st_mtime_ns]


def _format(file: IO[bytes]) -> Any:
    return format_of(os.pread(file.fileno(), 8, 0))


def unpacked(file: IO[bytes]) -> IO[bytes]:
    if (kind := _format(file)) not in ARCHIVES:
        return file
    from xopen import xopen

    contents: IO[bytes] = xopen(file, "rb", threads=0, format=kind)
    return contents
