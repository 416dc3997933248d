"""A stream that is still being written, cut into whole lines, and a cursor for how far that got."""

import json
import secrets
import time
import zlib
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.feed import FileVersion, GoneFile, LogBlock, Place
from streampr.sources.blocks import HEAD_BYTES, NEWLINE, RecordBuffer, TextBlock, count, head_of

MARK_BYTES = 1024


@dataclass
class Cursor:
    """How far a file has been read, and how to recognise it whatever it is called now."""

    name: str
    inode: int = 0
    #: In bytes of text, or in rows of a table.
    offset: int = 0
    lines: int = 0
    #: The key of the `FileVersion`.
    key: int = field(default_factory=partial(secrets.randbits, 53))
    #: A checksum of the first and the last bytes before the offset.
    mark: int = 0
    #: One of all those bytes, or of all of a table's. Release 0.1.0 kept none.
    checksum: int | None = None
    #: The file's stamp when `checksum` last held, and the time before which it is not tried again.
    checked: list[int] | None = None
    next_check: float = 0
    #: A checksum of the first `start_length` bytes, by which a copy of the file is looked up.
    start: int | None = None
    #: The rest of a line that is too long is still to come.
    skipping: bool = False
    #: The last line was taken without a line break.
    is_open_ended: bool = False
    #: A table's size in bytes when it was marked.
    table_bytes: int = 0
    #: The file's size and time of change when nothing of it was left to read.
    stamp: list[int] | None = None

    @property
    def start_length(self) -> int:
        """Nearly all of the head that has been read, in one of a few hundred lengths."""
        size = min(self.table_bytes or self.offset, HEAD_BYTES)
        spare_bits = max(size.bit_length() - 6, 0)
        return size >> spare_bits << spare_bits

    @property
    def file(self) -> FileVersion:
        return FileVersion(self.name, self.key)

    def needs_check(self, stamp: list[int]) -> bool:
        """Whether it is time to see if a file that has changed has only grown."""
        is_due = time.monotonic() >= self.next_check
        return self.checksum is not None and stamp != self.checked and is_due

    def gone(self, loss: str, *, is_rotated: bool = False) -> GoneFile:
        is_hashed = self.checksum is not None or not self.offset
        return GoneFile("" if is_rotated else self.name, self.key, loss, is_hashed)

    def saved(self) -> dict[str, Any]:
        """The fields that differ from a new cursor's, and outlast the process."""
        fields = vars(replace(self, next_check=0))
        return {name: value for name, value in fields.items() if value != getattr(Cursor, name, "")}


class LineCutter:
    """A cursor's next bytes, as blocks of whole records. `head` and `tail` stand before them."""

    def __init__(
        self, cursor: Cursor, path: str, decoder: Decoder, head: bytes = b"", tail: bytes = b""
    ) -> None:
        self.cursor, self.head = cursor, head
        self._path, self._decoder, self._tail = path, decoder, tail
        self._buffer = RecordBuffer(skipping=cursor.skipping)
        self._advance(b"")

    @property
    def rest(self) -> bytes:
        """What has come after the cursor."""
        return self._buffer.rest

    def cut(self, data: bytes, *, more: bool) -> LogBlock | None:
        """The whole records so far. With `more`, the stream does not end here for now."""
        self._advance(self._buffer.add(data))
        written, _ = self._buffer.cut(partial(self._whole_records, more=more), final=not more)
        self.cursor.skipping = self._buffer.skipping
        return self._taken(written)

    def finish(self, *, torn: bool) -> LogBlock | None:
        """What is left when nothing more will be written. Half a line is `torn`, or else a row."""
        written, self._buffer.rest = self.rest, b""
        is_open = written[-1:] not in (b"", b"\n")
        self.cursor.is_open_ended |= is_open and not torn
        return (block := self._taken(written)) and replace(block, torn=torn and is_open)

    def _whole_records(self, data: bytes, final: bool, *, more: bool) -> TextBlock:
        end = data.rfind(b"\n") + 1
        if not more and _is_json_object(data[end:]):  # which cannot be half of a line
            return TextBlock(b"", len(data))
        used = end and self._decoder.whole_bytes(self._block(data[:end]), final=final)
        return TextBlock(b"", used)

    def _block(self, data: bytes) -> LogBlock:
        cursor, before = self.cursor, self.cursor.lines
        head = self.head if len(self.head) > HEAD_BYTES else head_of(self.head + data)

        def place(index: int) -> Place:
            return {"source": cursor.name, "line": before + index + 1}

        file = cursor.file if cursor.key else None
        return LogBlock(data, self._path, head, cursor.offset, place, file=file)

    def _taken(self, data: bytes) -> LogBlock | None:
        block = self._block(data)
        self._advance(data)
        return block if data else None

    def _advance(self, data: bytes) -> None:
        cursor = self.cursor
        if len(self.head) <= HEAD_BYTES:
            self.head = head_of(self.head + data)
        self._tail = (self._tail + data[-MARK_BYTES:])[-MARK_BYTES:]
        if cursor.checksum is not None or not cursor.offset:
            cursor.checksum = zlib.crc32(data, cursor.checksum or 0)
        cursor.offset += len(data)
        cursor.lines += count(data, NEWLINE)
        cursor.mark = zlib.crc32(self.head[:MARK_BYTES] + self._tail)
        cursor.start = zlib.crc32(self.head[: cursor.start_length])


def _is_json_object(line: bytes) -> bool:
    try:
        return line.rstrip().endswith(b"}") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
