"""A stream that is still being written, cut into whole lines, and a cursor for how far that got."""

import json
import zlib
from dataclasses import dataclass, replace
from typing import Any

from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.feed import LogBlock, Place
from streampr.sources.blocks import HEAD_BYTES, LONGEST_LINE, NEWLINE, count, head_of

MARK_BYTES = 1024
END_BYTES = 256
# More than a header or a banner has.
OPENING_LINES = 40
# A file with labels up to this size is checked whole each time that it is opened again.
WHOLE_BYTES = 16 << 20


@dataclass
class Cursor:
    """How far a file has been read, and how to recognise it whatever it is called now."""

    name: str
    inode: int = 0
    #: In bytes of text, or in rows of a table.
    offset: int = 0
    lines: int = 0
    #: A checksum of the first and the last bytes before the offset. None fits any file.
    mark: int | None = 0
    #: Of what is before the offset: its `opening_mark`, its `end_mark`, and a checksum of it all.
    opening: int | None = None
    end: int | None = None
    whole: int | None = None
    #: A checksum of the first `start_length` bytes, by which a copy of the file is looked up.
    start: int | None = None
    #: The rest of a line that is too long is still to come.
    skipping: bool = False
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

    def saved(self) -> dict[str, Any]:
        """The fields that differ from a new cursor's."""
        return {name: value for name, value in vars(self).items() if value}


class LineCutter:
    """A buffer that gives whole records. `head` and `tail` begin and end what is before them."""

    def __init__(
        self, cursor: Cursor, path: str, decoder: Decoder, head: bytes = b"", tail: bytes = b""
    ) -> None:
        self.cursor, self.head, self.rest = cursor, head, b""
        self._path, self._decoder, self._tail = path, decoder, tail
        self._note_marks()

    def cut(self, data: bytes, *, more: bool) -> LogBlock | None:
        """The whole records so far. With `more`, the stream does not end here for now."""
        self.rest += data
        if self.cursor.skipping:
            end = self.rest.find(b"\n") + 1
            self.cursor.skipping = not end
            self._take(self._block(end or len(self.rest)))
        end = self.rest.rfind(b"\n") + 1
        if len(self.rest) - end > LONGEST_LINE:
            self.cursor.skipping = True
            return self._take(self._block(len(self.rest)))
        if not more and _is_json_object(self.rest[end:]):  # which cannot be half of a line
            end = len(self.rest)
        if not end:
            return None
        block = replace(self._block(end), more=more)
        if block.data.endswith(b"\n"):
            block = replace(block, data=block.data[: self._decoder.whole_bytes(block)])
        return self._take(block)

    def finish(self, *, torn: bool) -> LogBlock | None:
        """What is left when nothing more will be written."""
        block = self._take(self._block(len(self.rest)))
        return block and replace(block, torn=torn and not block.data.endswith(b"\n"))

    def _block(self, size: int) -> LogBlock:
        data, name, before = self.rest[:size], self.cursor.name, self.cursor.lines
        head = self.head if len(self.head) > HEAD_BYTES else head_of(self.head + data)

        def place(index: int) -> Place:
            return {"source": name, "line": before + index + 1}

        return LogBlock(data, self._path, head, self.cursor.offset, place)

    def _take(self, block: LogBlock) -> LogBlock | None:
        cursor, data = self.cursor, block.data
        if not data:
            return None
        self.rest = self.rest[len(data) :]
        self.head = block.head[: cursor.offset + len(data)]
        self._tail = (self._tail + data[-MARK_BYTES:])[-MARK_BYTES:]
        is_checked = self._decoder.has_labels and cursor.offset + len(data) <= WHOLE_BYTES
        before = cursor.whole if cursor.offset else 0
        cursor.whole = zlib.crc32(data, before) if is_checked and before is not None else None
        cursor.offset += len(data)
        cursor.lines += count(data, NEWLINE)
        self._note_marks()
        return block

    def _note_marks(self) -> None:
        cursor = self.cursor
        cursor.mark = zlib.crc32(self.head[:MARK_BYTES] + self._tail)
        cursor.start = zlib.crc32(self.head[: cursor.start_length])
        cursor.opening, cursor.end = opening_mark(self.head), telling_end_mark(self._tail)


def opening_mark(text: bytes) -> int | None:
    """A checksum of the first lines, unless they are so few or so alike that they tell nothing."""
    lines = text.split(b"\n", OPENING_LINES)[:-1]
    return zlib.crc32(b"".join(lines)) if 2 * len(set(lines)) > OPENING_LINES else None


def end_mark(text: bytes) -> int:
    """A checksum of the last lines. It has 64 bits, as it is sought among millions."""
    end = text.rstrip(b"\r\n")[-END_BYTES:]
    return zlib.crc32(end) << 32 | zlib.adler32(end)


def telling_end_mark(text: bytes) -> int | None:
    """None if the last lines are so few or so alike that other rows might equal them."""
    lines = text[-END_BYTES:].splitlines()
    return end_mark(text) if len(text) > END_BYTES and 2 * len(set(lines)) > len(lines) else None


def _is_json_object(line: bytes) -> bool:
    try:
        return line.rstrip().endswith(b"}") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
