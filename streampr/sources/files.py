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
from typing import TYPE_CHECKING, Any, BinaryIO

import polars as pl

from streampr.common.errors import InputError, StreamprError
from streampr.sources.blocks import SIZES, not_text
from streampr.sources.frames import scan_pieces, stream_pieces
from streampr.sources.names import Request
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.paths import partitions_of
from streampr.sources.rows import UnparsedChunk
from streampr.sources.text import text_pieces

if TYPE_CHECKING:
    from streampr.sources.remote import RemoteObject

_FIRST_BYTES = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<zst>\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18)|(?P<bz2>BZh[1-9](?:1AY|\x17))"
    rb"|(?P<xz>\xfd7zXZ)|(?P<parquet>PAR1(?![ -~\s]))|(?P<arrow>ARROW1(?![ -~\s]))"
    rb"|(?P<stream>\xff\xff\xff\xff)|(?P<numpy>\x93NUMPY)|(?P<workbook>PK\x03\x04|\xd0\xcf\x11\xe0)"
)
ARCHIVES = ("gz", "zst", "bz2", "xz")
TABLES = ("parquet", "arrow", "stream", "numpy", "workbook")
_SCANNERS: dict[str, Callable[..., pl.LazyFrame]] = {
    "parquet": pl.scan_parquet,
    "arrow": pl.scan_ipc,
}


@dataclass(frozen=True)
class FilePart:
    """A file, a remote object, or some rows of a table in a file. With no path, standard input."""

    name: str
    path: "Path | RemoteObject | None" = None
    rows: range | None = None

    @property
    def files(self) -> list[Path | int]:
        return [self.path] if isinstance(self.path, Path) else [0] * (self.path is None)

    @property
    def size(self) -> int | None:
        """None for a pipe, which can be read only once."""
        if isinstance(self.path, Path):
            return self.path.stat().st_size if self.path.is_file() else None
        return self.path.size if self.path else None

    def pieces(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        folders = partitions_of(self.path if isinstance(self.path, Path) else self.name)
        request = Request(self.name, columns, options, folders)
        size = self.size
        with self._explained(options), ExitStack() as stack:
            raw = stack.enter_context(self.path.open("rb")) if self.path else sys.stdin.buffer
            for piece in self._read(raw, request, stack):
                if size and piece.progress is None:
                    piece = replace(piece, progress=raw.tell() / size)
                yield replace(piece, load=self._explained(options)(piece.load))

    def split(self) -> list["FilePart"]:
        """Ranges of rows, for which Polars decodes only the row groups that they touch."""
        if not isinstance(self.path, Path):
            return [self]
        with self._explained(ReadingOptions()), self.path.open("rb") as file:
            if (kind := _kind(file)) not in _SCANNERS:
                return [self]
            rows = self.rows or _scan(self.path, kind)[1]
        size = SIZES.part_rows
        return [replace(self, rows=rows[at : at + size]) for at in range(0, len(rows), size)] or [
            self
        ]

    def _read(self, raw: Any, request: Request, stack: ExitStack) -> Iterator[UnparsedChunk]:
        stream = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
        if (kind := _kind(stream)) in ARCHIVES:
            from xopen import xopen

            unpacked = xopen(stream, "rb", threads=0, format=kind)
            stream = io.BufferedReader(stack.enter_context(unpacked))
        kind, is_plain = _kind(stream), stream is raw and self.size is not None
        local = self.path if is_plain and isinstance(self.path, Path) else None
        if kind == "text":
            return text_pieces(_chunks(stream, can_seek=local is not None), request)
        if kind == "stream":
            from arro3.io import read_ipc_stream

            return stream_pieces(read_ipc_stream(stream), request)
        if kind == "parquet" and is_plain and getattr(self.path, "has_ranges", False):
            from streampr.sources.remote import parquet_pieces

            return parquet_pieces(self.path, request)  # type: ignore[arg-type]
        source: Any = local
        if source is None:  # the other formats keep their index at the end
            from tempfile import TemporaryFile

            source = stack.enter_context(TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, source)
            source.seek(0)
        if kind in _SCANNERS:
            scan, rows = _scan(source, kind)
            return scan_pieces(scan, self.rows or rows, request)
        from streampr.sources.numpy_files import is_archive_of_arrays, numpy_pieces

        if kind == "numpy" or is_archive_of_arrays(stream if local else source):
            return numpy_pieces(source, request)
        if kind in ARCHIVES:
            raise InputError(f"{self.name} is compressed twice: unpack it first")
        from streampr.sources.text.workbooks import workbook_pieces

        return workbook_pieces(io.BytesIO((stream if local else source).read()), request)

    @contextmanager
    def _explained(self, options: ReadingOptions) -> Iterator[None]:
        try:
            yield
        except (StreamprError, MemoryError):
            raise
        except UnicodeError:
            raise InputError(f"{self.name}: {not_text(options.encoding)}") from None
        except (Exception, pl.exceptions.PanicException) as error:  # each library has its own
            if isinstance(error, OSError) and error.errno:
                raise InputError(f"cannot read {self.name}: {os.strerror(error.errno)}") from None
            detail = str(error).partition("\n")[0]
            raise InputError(f"{self.name}: the file is cut off or damaged ({detail})") from error


def format_of(start: bytes) -> str:
    """The format that a file's first 8 bytes tell: one of `ARCHIVES` or `TABLES`, or another."""
    return ((match := _FIRST_BYTES.match(start)) and match.lastgroup) or "text"


def _kind(stream: Any) -> str:
    return format_of(stream.peek(8)[:8])


def _chunks(stream: BinaryIO, *, can_seek: bool) -> Iterator[bytes]:
    """Where it can, each chunk ends with a line, which spares two copies of every byte."""
    while True:
        size = SIZES.block_bytes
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
