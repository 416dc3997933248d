"""The cutting of a stream of bytes into blocks of UTF-8 text that end where a record ends."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Ints
from streampr.common.errors import InputError

T = TypeVar("T")

HEAD_BYTES = 64 << 10
LONGEST_LINE = 16_000_000
TOO_LONG = "the line is longer than 16 MB"
NEWLINE, RETURN, QUOTE = b'\n\r"'


@dataclass(slots=True)
class ReadingSizes:
    """The sizes at which reading is cut up. Tests shrink them; they never change a result."""

    block_bytes: int = 4 << 20  # of text, or of small files
    chunk_rows: int = 1 << 19  # of a table
    part_rows: int = 1 << 23  # of a file that a Dask task reads
    many_files: int = 16  # with more, small files are joined
    retries: int = 6  # of a request to a server


SIZES = ReadingSizes()


@dataclass(frozen=True)
class TextBlock:
    """Whole records, each ending in a newline, made from the first `used` bytes of a buffer."""

    data: bytes
    used: int
    first_line: int = 1
    offsets: Ints | None = None  # the source line of each line, if records were joined into lines
    unterminated: bool = False  # the source ended without a newline


# Given a buffer and whether it is the last, take the whole records at its start.
RecordSplitter = Callable[[bytes, bool], TextBlock]


class RecordBuffer:
    """The bytes of a file, a pipe or a growing log that have come, but make no whole record yet."""

    def __init__(self, *, skipping: bool = False) -> None:
        self.rest = b""
        #: A line was too long, and its end is still to come.
        self.skipping = skipping
        self._is_overfull = False

    def add(self, data: bytes) -> bytes:
        """Append the next bytes. Returns those that are skipped, as part of a line too long."""
        end = (data.find(b"\n") + 1 or len(data)) if self.skipping else 0
        self.skipping = self.skipping and b"\n" not in data
        self._is_overfull = len(self.rest) > LONGEST_LINE
        self.rest += data[end:]
        return data[:end]

    def cut(self, take: RecordSplitter, *, final: bool) -> tuple[bytes, TextBlock]:
        """Remove the whole records, and return them as they were written and as a block.

        The start of a line that is too long is removed with an empty block, and sets `skipping`.
        """
        # A quote that stays open for this long was never meant to open a field.
        block = take(self.rest, final or self._is_overfull)
        if self._is_overfull and not block.used:
            block, self.skipping = TextBlock(b"", len(self.rest)), True
        written, self.rest = self.rest[: block.used], self.rest[block.used :]
        self._is_overfull = False
        return written, block


def runs_of(items: Iterable[T], size_of: Callable[[T], int], size: int) -> Iterator[list[T]]:
    """Neighbours in lists that each just reach a size, except for the last."""
    run, held = [], 0
    for item in items:
        run.append(item)
        if (held := held + size_of(item)) >= size:
            yield run
            run, held = [], 0
    if run:
        yield run


def octets(data: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(data, np.uint8)


def count(data: bytes, byte: int) -> int:
    """Like `bytes.count`, but several times faster and without the GIL."""
    return int(np.count_nonzero(octets(data) == byte))


def line_bounds(data: bytes) -> Ints:
    """Where each line starts, and where the last one ends."""
    return np.append(0, np.flatnonzero(octets(data) == NEWLINE) + 1)


def after_lines(data: bytes, lines: int) -> bytes:
    """What follows the first lines."""
    parts = data.split(b"\n", lines)
    return parts[lines] if lines < len(parts) else b""


def whole_lines(data: bytes, final: bool) -> TextBlock:
    used = data.rfind(b"\n") + 1
    return TextBlock(data[:used], used)


def as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """The text without a BOM. Bytes that cannot be decoded stay invalid, for `undecodable`."""
    chunks = iter(chunks)
    if encoding != "utf-8":
        texts = codecs.iterdecode(chunks, encoding, "surrogateescape")
        chunks = (text.encode(errors="surrogatepass") for text in texts)
    yield next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    yield from chunks


def undecodable(data: bytes) -> list[int]:
    """The index of each line that is not text."""
    if _is_text(data):
        return []
    return [index for index, line in enumerate(data.split(b"\n")) if not _is_text(line)]


def _is_text(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def not_text(encoding: str) -> str:
    return (
        f"the bytes are not {encoding} text: "
        "name the file's encoding with --encoding (such as gbk, utf-16 or cp1252), or with "
        "--label-encoding if it has the labels"
    )


def with_newlines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Turn each lone CR into LF. CRLF stays, because the parsers read it at no cost."""
    held = b""
    for chunk in chunks:
        data = held + chunk
        held = b"\r" if data.endswith(b"\r") else b""  # its LF may open the next chunk
        if b"\r" in data:
            view = octets(data)
            lone = np.flatnonzero((view[:-1] == RETURN) & (view[1:] != NEWLINE))
            if lone.size or held:
                view = view.copy()
                view[lone] = NEWLINE
                data = view[: len(view) - len(held)].tobytes()
        yield data
    if held:
        yield b"\n"


def head_of(data: bytes, size: int = HEAD_BYTES) -> bytes:
    """The first lines, up to the one that passes `size` bytes. They settle a file's layout."""
    return data[: data.find(b"\n", size) + 1 or None]


def split_head(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first lines, the same at any chunk size, and then all the chunks."""
    taken, size = [], 0
    for chunk in chunks:
        taken.append(chunk)
        size += len(chunk)
        if size > LONGEST_LINE or chunk.find(b"\n", max(0, HEAD_BYTES - size + len(chunk))) >= 0:
            break
    return head_of(b"".join(taken)), chain(iter(taken), chunks)


def numbered_blocks(
    chunks: Iterator[bytes], take: RecordSplitter, where: str
) -> Iterator[TextBlock]:
    """The chunks of a whole file as blocks of records, each with the number of its first line."""
    buffer, line = RecordBuffer(), 1
    for chunk in chain(chunks, [None]):
        unterminated = chunk is None and buffer.rest[-1:] not in (b"", b"\n")
        buffer.add(b"\n" if unterminated else chunk or b"")
        written, block = buffer.cut(take, final=chunk is None)
        if buffer.skipping or block.data.find(b"\n") > LONGEST_LINE:
            raise InputError(f"{where}, line {line}: {TOO_LONG}")
        if block.data:
            yield replace(block, first_line=line, unterminated=unterminated)
        line += count(written, NEWLINE)
    if buffer.rest.strip():
        raise InputError(f"{where}, line {line}: the file is cut off in the middle of a record")
