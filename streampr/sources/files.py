"""Open a file or a pipe, undo its compression, and tell its format from its first bytes."""

import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from streampr.common.errors import InputError, StreamprError
from streampr.sources import blocks
from streampr.sources.frames import scan_pieces, stream_pieces
from streampr.sources.names import Request
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.paths import partitions_of
from streampr.sources.rows import UnparsedChunk
from streampr.sources.text import text_pieces

PART_ROWS = 1 << 23

_FIRST_BYTES = {
    "gz": rb"\x1f\x8b",
    "zst": rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY|\x17)",
    "xz": rb"\xfd7zXZ",
    "parquet": rb"PAR1(?![ -~\s])",
    "arrow": rb"ARROW1(?![ -~\s])",
    "stream": rb"\xff\xff\xff\xff",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
}
ARCHIVES = ("gz", "zst", "bz2", "xz")
TABLES = ("parquet", "arrow", "stream", "workbook")
_SCANNERS: dict[str, Callable[..., pl.LazyFrame]] = {
    "parquet": pl.scan_parquet,
    "arrow": pl.scan_ipc,
}


@dataclass(frozen=True)
class FilePart:
    """A file, or some rows of a Parquet or Arrow file. Without a path, standard input."""

    name: str
    path: Path | None = None
    rows: range | None = None

    @property
    def files(self) -> list[Path | int]:
        return [self.path or 0]

    @property
    def size(self) -> int | None:
        """None for a pipe, which can be read only once."""
        return self.path.stat().st_size if self.path and self.path.is_file() else None

    def pieces(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        request = Request(self.name, columns, options, partitions_of(self.path or Path()))
        size = self.size
        with self._explained(options), ExitStack() as stack:
            raw = stack.enter_context(self.path.open("rb")) if self.path else sys.stdin.buffer
            for piece in self._read(raw, request, stack):
                if size and piece.progress is None:
                    piece = replace(piece, progress=raw.tell() / size)
                yield replace(piece, load=self._explained(options)(piece.load))

    def split(self) -> list["FilePart"]:
        """Ranges of rows, for which Polars decodes only the row groups that they touch."""
        assert self.path is not None
        with self._explained(ReadingOptions()), self.path.open("rb") as file:
            if (kind := _kind(file)) not in _SCANNERS:
                return [self]
            rows = self.rows or _scan(self.path, kind)[1]
        starts = range(0, len(rows), PART_ROWS)
        return [replace(self, rows=rows[start : start + PART_ROWS]) for start in starts] or [self]

    def _read(self, raw: Any, request: Request, stack: ExitStack) -> Iterator[UnparsedChunk]:
        stream = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
        if (kind := _kind(stream)) in ARCHIVES:
            from xopen import xopen

            unpacked = xopen(stream, "rb", threads=0, format=kind)
            stream = io.BufferedReader(stack.enter_context(unpacked))
        kind, is_plain_file = _kind(stream), stream is raw and self.size is not None
        if kind == "stream":
            return stream_pieces(stream, request)
        if kind == "workbook":
            from streampr.sources.text.workbooks import workbook_pieces

            return workbook_pieces(io.BytesIO(stream.read()), request)
        if kind not in _SCANNERS:
            return text_pieces(_chunks(stream, can_seek=is_plain_file), request)
        source: Any = self.path
        if not is_plain_file:  # these formats keep their index at the end
            from tempfile import TemporaryFile

            source = stack.enter_context(TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, source)
            source.seek(0)
        scan, rows = _scan(source, kind)
        return scan_pieces(scan, self.rows or rows, request)

    @contextmanager
    def _explained(self, options: ReadingOptions) -> Iterator[None]:
        try:
            yield
        except (StreamprError, MemoryError):
            raise
        except UnicodeError:
            raise InputError(f"{self.name}: {blocks.not_text(options.encoding)}") from None
        except (Exception, pl.exceptions.PanicException) as error:  # each library has its own
            if isinstance(error, OSError) and error.errno:
                raise InputError(f"cannot read {self.name}: {os.strerror(error.errno)}") from None
            detail = str(error).partition("\n")[0]
            raise InputError(f"{self.name}: the file is cut off or damaged ({detail})") from error


def format_of(start: bytes) -> str:
    """The format that a file's first 8 bytes tell: one of `ARCHIVES` or `TABLES`, or another."""
    return next((kind for kind, magic in _FIRST_BYTES.items() if re.match(magic, start)), "text")


def _kind(stream: Any) -> str:
    return format_of(stream.peek(8)[:8])


def _chunks(stream: BinaryIO, *, can_seek: bool) -> Iterator[bytes]:
    """Where it can, each chunk ends with a line, which spares two copies of every byte."""
    while True:
        size = blocks.BLOCK_BYTES
        if can_seek:
            start = stream.tell()
            stream.seek(start + size)
            size += len(stream.readline(size // 64))
            stream.seek(start)
        if not (chunk := stream.read(size)):
            return
        yield chunk


def _scan(source: Path | BinaryIO, kind: str) -> tuple[pl.LazyFrame, range]:
    scan = _SCANNERS[kind](source, glob=False, hive_partitioning=False)
    return scan, range(scan.select(pl.len()).collect().item())
