"""Files and pipes of any format, which their first bytes tell, compressed or not."""

import io
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from streampr.common.errors import InputError, StreamprError
from streampr.sources.blocks import SIZES, not_text
from streampr.sources.frames import scan_chunks, stream_chunks
from streampr.sources.names import ReadRequest
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.paths import absolute, partitions_of
from streampr.sources.rows import SourcePart, UnparsedChunk
from streampr.sources.text.layout import text_chunks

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


@dataclass
class FilePart(SourcePart):
    """A local file, or some rows of a table in it. With no path, standard input."""

    name: str
    path: str | None = None
    size: int | None = None
    rows: range | None = None

    @classmethod
    def at(cls, name: str) -> "FilePart":
        """The file of this name. If it cannot be read, that is said when it is opened."""
        path = absolute(name)
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            return cls(name, path)
        return cls(name, path, status.st_size if stat.S_ISREG(status.st_mode) else None)

    @property
    def files(self) -> list[str | int]:
        return [self.path or 0]

    def chunks(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        request = ReadRequest(self.name, columns, options, partitions_of(self.path or ""))
        return naming_damage(self._read(request), request)

    def split(self) -> list["FilePart"]:
        """Ranges of rows, for which Polars decodes only the row groups that they touch."""
        assert self.path is not None
        with _damage_named(self.name), Path(self.path).open("rb") as file:
            if (kind := format_of(file.peek(8))) not in _SCANNERS:
                return [self]
            rows = self.rows or _scan(Path(self.path), kind)[1]
        starts = range(0, max(len(rows), 1), SIZES.part_rows)
        return [replace(self, rows=rows[at : at + SIZES.part_rows]) for at in starts]

    def _read(self, request: ReadRequest) -> Iterator[UnparsedChunk]:
        if self.path is None:
            stdin: Any = sys.stdin.buffer
            file = stdin if hasattr(stdin, "peek") else io.BufferedReader(stdin)
            yield from file_chunks(file, request)
        else:
            with (path := Path(self.path)).open("rb") as file:
                local = None if self.size is None else path
                yield from file_chunks(file, request, self.size, local, self.rows)


def format_of(start: bytes) -> str:
    """The format that a file's first 8 bytes tell: one of `ARCHIVES` or `TABLES`, or "text"."""
    return ((match := _FIRST_BYTES.match(start)) and match.lastgroup) or "text"


def unpacked(file: io.BufferedReader) -> io.BufferedReader:
    """The contents of a compressed file. Any other file is returned as it is."""
    if (kind := format_of(file.peek(8))) not in ARCHIVES:
        return file
    from xopen import xopen

    return io.BufferedReader(xopen(file, "rb", threads=0, format=kind))  # type: ignore[arg-type]


def file_chunks(
    file: io.BufferedReader,
    request: ReadRequest,
    size: int | None = None,
    path: Path | None = None,
    rows: range | None = None,
) -> Iterator[UnparsedChunk]:
    """The chunks of an open file. Its `size` gives the progress, and its `path` spares a copy."""
    contents = unpacked(file)
    path = path if contents is file else None
    with ExitStack() as cleanup:
        if (kind := format_of(contents.peek(8))) in ARCHIVES:
            raise InputError(f"{request.where} is compressed twice: unpack it first")
        if kind == "text":
            chunks = text_chunks(_byte_chunks(contents, can_seek=path is not None), request)
        elif kind == "stream":
            from arro3.io import read_ipc_stream

            chunks = stream_chunks(read_ipc_stream(contents), request)
        elif path is not None:
            chunks = _table_chunks(kind, contents, path, rows, request)
        else:  # the other formats keep their index at the end
            from tempfile import TemporaryFile

            shutil.copyfileobj(contents, copy := cleanup.enter_context(TemporaryFile()))
            copy.seek(0)
            chunks = _table_chunks(kind, copy, None, None, request)
        for chunk in chunks:
            is_untold = chunk.progress is None
            yield replace(chunk, progress=file.tell() / size) if size and is_untold else chunk


def naming_damage(chunks: Iterator[UnparsedChunk], request: ReadRequest) -> Iterator[UnparsedChunk]:
    """The same chunks, with any library's error in fetching or parsing them as an InputError."""
    guard = request.where, request.options.encoding
    with _damage_named(*guard):
        for chunk in chunks:
            yield replace(chunk, load=_damage_named(*guard)(chunk.load))


@contextmanager
def _damage_named(name: str, encoding: str = "utf-8") -> Iterator[None]:
    try:
        yield
    except (StreamprError, MemoryError):
        raise
    except UnicodeError:
        raise InputError(f"{name}: {not_text(encoding)}") from None
    except (Exception, pl.exceptions.PanicException) as error:  # each library has its own
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"cannot read {name}: {os.strerror(error.errno)}") from None
        detail = str(error).partition("\n")[0]
        raise InputError(f"{name}: the file is cut off or damaged ({detail})") from error


def _byte_chunks(file: BinaryIO, *, can_seek: bool) -> Iterator[bytes]:
    """Where it can, each chunk ends with a line, which spares two copies of every byte."""
    while True:
        size = SIZES.block_bytes
        if can_seek:
            start = file.tell()
            file.seek(start + size)
            size += len(file.readline(size // 64))
            file.seek(start)
        if not (chunk := file.read(size)):
            return
        yield chunk


def _table_chunks(
    kind: str, file: BinaryIO, path: Path | None, rows: range | None, request: ReadRequest
) -> Iterator[UnparsedChunk]:
    if kind in _SCANNERS:
        scan, all_rows = _scan(path or file, kind)
        return scan_chunks(scan, rows or all_rows, request)
    from streampr.sources.numpy_files import is_archive_of_arrays, numpy_chunks
    from streampr.sources.text.workbooks import workbook_chunks

    if kind == "numpy" or is_archive_of_arrays(file):
        return numpy_chunks(path or file, request)
    return workbook_chunks(io.BytesIO(file.read()), request)


def _scan(source: Path | BinaryIO, kind: str) -> tuple[pl.LazyFrame, range]:
    scan = _SCANNERS[kind](source, glob=False, hive_partitioning=False)
    return scan, range(scan.select(pl.len()).collect().item())
