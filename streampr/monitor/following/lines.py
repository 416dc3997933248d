"""Cut a stream that is still being written into whole lines, and remember how far that got."""

import json
import zlib
from dataclasses import dataclass, replace

from streampr.monitor.following.feed import LogBlock, Whole, by_line
from streampr.sources.blocks import HEAD_BYTES, LONGEST_LINE, NEWLINE, count

MARK_BYTES = 1024


@dataclass
class Cursor:
    """How far a file has been read. `mark` recognises it by content, whatever it is called now.

    `stamp` is its size and time of change when nothing of it was left to read.
    """

    name: str
    inode: int = 0
    offset: int = 0
    lines: int = 0
    mark: int = 0
    skipping: bool = False  # the rest of a line that is too long
    stamp: list[int] | None = None


class LineCutter:
    """`head` and `tail` are the first and the last bytes before the cursor."""

    def __init__(self, cursor: Cursor, whole: Whole, head: bytes = b"", tail: bytes = b"") -> None:
        self.cursor, self._whole, self.head, self._tail = cursor, whole, head, tail
        self.rest = b""

    def mark(self) -> int:
        return zlib.crc32(self.head[:MARK_BYTES] + self._tail)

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
        block = self._block(end)
        if block.data.endswith(b"\n"):
            block = replace(block, data=block.data[: self._whole(replace(block, more=more))])
        return self._take(block)

    def finish(self, *, torn: bool) -> LogBlock | None:
        """What is left when nothing more will be written."""
        block = self._take(self._block(len(self.rest)))
        return block and replace(block, torn=torn and not block.data.endswith(b"\n"))

    def _block(self, size: int) -> LogBlock:
        cursor, data = self.cursor, self.rest[:size]
        head = self.head if len(self.head) > HEAD_BYTES else head_of(self.head + data)
        return LogBlock(data, cursor.name, head, cursor.offset, by_line(cursor.name, cursor.lines))

    def _take(self, block: LogBlock) -> LogBlock | None:
        data = block.data
        if not data:
            return None
        self.rest = self.rest[len(data) :]
        self.head = block.head[: self.cursor.offset + len(data)]
        self._tail = (self._tail + data[-MARK_BYTES:])[-MARK_BYTES:]
        self.cursor.offset += len(data)
        self.cursor.lines += count(data, NEWLINE)
        self.cursor.mark = self.mark()
        return block


def head_of(data: bytes) -> bytes:
    """The first lines, from which a layout is settled."""
    return data[: data.find(b"\n", HEAD_BYTES) + 1 or None]


def _is_json_object(line: bytes) -> bool:
    try:
        return line.rstrip().endswith(b"}") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
