"""One file, read from a cursor on: growing text, compressed text, or a table."""

import os
import time
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from streampr.common.errors import StreamprError
from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.feed import LogBlock, TableBlock
from streampr.monitor.following.lines import MARK_BYTES, Cursor, LineCutter
from streampr.monitor.following.tuning import FOLLOWING
from streampr.sources.blocks import HEAD_BYTES, SIZES, head_of
from streampr.sources.files import ARCHIVES, TABLES, format_of, unpacked

# Reading a large file again, to see that it has only grown, takes at most this share of the time.
_CHECKING_SHARE = 0.01
_SMALL_BYTES = 1 << 20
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
        self.cursor = replace(cursor, inode=self.stat().st_ino)
        self.more, self._stamp = True, stamp_of(self.stat())
        try:
            self._file = unpacked(self._raw)
            head, self._last = self._skip()
            self._lines = LineCutter(self.cursor, str(path.absolute()), decoder, head, self._last)
            if cursor.mark != self.cursor.mark:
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
        if self._file is self._raw:
            at = self.cursor.offset + len(self._lines.rest)
            # A block that ends with a line spares two copies of every byte.
            line_end = self._at(at + SIZES.block_bytes, _BUFFER_BYTES).find(b"\n") + 1
            data = self._at(at, SIZES.block_bytes + line_end)
            # Reading the last bytes again shows a truncation, even if the file has since regrown.
            if self._at(at - len(self._last), len(self._last)) != self._last:
                raise ReplacedError
            if not self.cursor.offset and format_of(self._at(0, 8)) in (*ARCHIVES, *TABLES):
                raise ReplacedError  # it was opened before its first bytes were written
            self._check()
        elif not self.more and stamp_of(self.stat()) != self._stamp:
            raise ReplacedError  # an archive cannot be read on from its end
        else:
            data = self._unpack(SIZES.block_bytes)
        self.cursor.is_open_ended &= not data
        self._last = (self._last + data[-MARK_BYTES:])[-MARK_BYTES:]
        self.more = len(data) >= SIZES.block_bytes
        return self._lines.cut(data, more=self.more)

    def last_line(self, *, once: bool) -> LogBlock | None:
        """A last line without a line break, if its writer seems to be done.

        Half a JSON object is not taken, nor a line that ends just where a writer's buffer would.
        """
        stat, rest = self.stat(), self._lines.rest
        is_half_object = rest.startswith(b"{") and b"}\r{" not in rest
        is_buffered = is_half_object or not stat.st_size % _BUFFER_BYTES
        if self.unfinished and is_buffered and self._file is self._raw:
            return None
        is_row = self.unfinished and len((self.head + rest).splitlines()) > 1
        if once and is_row:
            wait = FOLLOWING.once_settled_seconds
            time.sleep(min(max(stat.st_mtime + wait - time.time(), 0), wait))
        elif not is_settled(stat):
            return None
        is_all_read = self._file is not self._raw or stat.st_size == self.cursor.offset + len(rest)
        is_still = is_all_read and stamp_of(self.stat()) == stamp_of(stat)
        return self._lines.finish(torn=False) if is_still else None

    def torn_line(self) -> LogBlock | None:
        """What is left in a file that its writer has left for another."""
        return self._lines.finish(torn=True)

    def close(self) -> None:
        self._raw.close()

    def _skip(self) -> tuple[bytes, bytes]:
        """Move to the cursor. Returns the first and the last bytes before it."""
        offset, most = self.cursor.offset, 16 * HEAD_BYTES
        if self._file is self._raw:
            self._check()
            tail = self._at(max(offset - MARK_BYTES, 0), min(offset, MARK_BYTES))
            return head_of(self._at(0, min(offset, most))), tail
        head, tail, checksum = b"", b"", 0
        for at in range(0, offset, most):
            data = self._unpack(min(offset - at, most))
            head, tail = head or data, (tail + data[-MARK_BYTES:])[-MARK_BYTES:]
            checksum = zlib.crc32(data, checksum)
        if self.cursor.checksum not in (None, checksum):
            raise ReplacedError
        self.cursor.checked = self._stamp
        return head_of(head), tail

    def _check(self) -> None:
        """Make sure that what has been read is still there, and that no line of it has grown."""
        cursor = self.cursor
        if cursor.is_open_ended and self._at(cursor.offset, 1) not in (b"", b"\n", b"\r"):
            raise ReplacedError
        if cursor.needs_check(stamp := stamp_of(self.stat())):
            started = time.monotonic()
            if _checksum(self._raw.fileno(), 0, cursor.offset) != cursor.checksum:
                raise ReplacedError
            pause = (time.monotonic() - started) / _CHECKING_SHARE
            cursor.checked = stamp
            cursor.next_check = started + pause if cursor.offset > _SMALL_BYTES else 0

    def _at(self, offset: int, size: int) -> bytes:
        return os.pread(self._raw.fileno(), size, offset)

    def _unpack(self, size: int) -> bytes:
        try:
            return self._file.read(size)
        except Exception as error:  # each compression library has its own
            raise UnreadableError(error) from error


class TableLog:
    """A file of typed rows, read as `eval` reads it. Of these, only an Arrow stream can grow."""

    unfinished, head = False, b""

    def __init__(self, path: Path, cursor: Cursor, decoder: Decoder) -> None:
        self._path, self._stat = path, path.stat()
        stamp = stamp_of(self._stat)
        self.cursor = replace(cursor, inode=self._stat.st_ino)
        if (stamp, self._stat.st_ino) != (cursor.checked, cursor.inode):
            self._check()
        self.more = cursor.stamp != stamp
        self.cursor.stamp = None if self.more else stamp
        self._chunks, self._passed = decoder.table_rows(path), 0

    def stat(self) -> os.stat_result:
        return self._stat

    def read(self) -> TableBlock | None:
        if (now := stat_of(self._path)) and stamp_of(now) != stamp_of(self._stat):
            raise ReplacedError
        path, file = str(self._path.absolute()), self.cursor.file
        while self.more:
            try:
                rows = next(self._chunks, None)
            except StreamprError as error:
                raise UnreadableError(str(error).removeprefix(f"{self._path}: ")) from error
            if rows is None or isinstance(rows, str):
                self.more, self.cursor.stamp = False, stamp_of(self._stat)
                return None if rows is None else TableBlock(path, file, rows)
            known, self._passed = self.cursor.offset - self._passed, self._passed + len(rows.frame)
            if known < len(rows.frame):
                self.cursor.offset = self.cursor.lines = self._passed
                places = rows.places()[known:]
                new = replace(rows, frame=rows.frame[known:], first=0, offsets=places.copy)
                return TableBlock(path, file, new)
        return None

    def last_line(self, *, once: bool) -> None:
        return None

    def torn_line(self) -> None:
        return None

    def close(self) -> None:
        self._chunks = iter(())

    def _check(self) -> None:
        """Make sure that the bytes of the rows that were read are still there, and mark them."""
        cursor, size = self.cursor, self._stat.st_size
        known = cursor.table_bytes if cursor.offset else 0
        with self._path.open("rb") as file:
            checksum = _checksum(file.fileno(), 0, known)
            if cursor.offset and cursor.checksum is None:  # release 0.1.0 marked only the end
                if _checksum(file.fileno(), max(size - MARK_BYTES, 0), size) != cursor.mark:
                    raise ReplacedError
            elif cursor.offset and checksum != cursor.checksum:
                raise ReplacedError
            else:
                cursor.checksum = _checksum(file.fileno(), known, size, checksum)
        cursor.checked, cursor.table_bytes = stamp_of(self._stat), size
        cursor.start = zlib.crc32(first_bytes(self._path)[: cursor.start_length])


Log = TextLog | TableLog


def resumed(path: Path, cursor: Cursor, decoder: Decoder) -> Log | None:
    """The file open at the cursor, if it is there and is the one that the cursor was in."""
    kind = TableLog if format_of(first_bytes(path, 8)) in TABLES else TextLog
    try:
        return kind(path, cursor, decoder)
    except (FileNotFoundError, IsADirectoryError, ReplacedError, UnreadableError):
        return None


def first_bytes(path: Path, size: int = HEAD_BYTES) -> bytes:
    """The start of a file, unpacked, or nothing if it cannot be read."""
    with suppress(Exception), path.open("rb") as file:  # each compression library has its own
        return unpacked(file).read(size)
    return b""


def is_settled(stat: os.stat_result) -> bool:
    return time.time() - stat.st_mtime > FOLLOWING.settled_seconds


def stat_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def stamp_of(stat: os.stat_result) -> list[int]:
    return [stat.st_size, stat.st_mtime_ns]


def _checksum(descriptor: int, start: int, stop: int, checksum: int = 0) -> int:
    for at in range(start, stop, _SMALL_BYTES):
        checksum = zlib.crc32(os.pread(descriptor, min(stop - at, _SMALL_BYTES), at), checksum)
    return checksum
