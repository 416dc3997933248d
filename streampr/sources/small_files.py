"""Many small files parsed as one, since each call of a parser costs more than their rows do.

Files are joined only where that changes nothing. Any sign of trouble halves the run, down to
files that are read on their own, so that errors and odd layouts are dealt with in one place.
"""

import codecs
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.common.errors import InputError
from streampr.sources.blocks import SIZES, after_lines, as_utf8, head_of
from streampr.sources.files import FilePart, format_of
from streampr.sources.frames import fields, match_schema
from streampr.sources.names import Request
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.paths import partitions_of
from streampr.sources.rows import RawRows, UnparsedChunk
from streampr.sources.text import layout_of

_WORTH_JOINING = 4
_JSON_KEY = re.compile(rb'"[^"]*" *:')


class _File(NamedTuple):
    name: str
    path: str
    data: bytes
    #: What files must share to be joined: their format, their header or keys, and the names of
    #: their `key=value` folders. None for a file that is read on its own.
    kind: object


@dataclass(frozen=True)
class SmallFiles:
    """Consecutive files that together fill about one block: the name and the path of each."""

    named: list[tuple[str, str]]
    size: int

    @property
    def files(self) -> list[Path]:
        return [Path(path) for _, path in self.named]

    def split(self) -> list["SmallFiles"]:
        return [self]

    def pieces(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        done = 0
        for run in _runs(_loaded(name, path, options) for name, path in self.named):
            done += len(run)
            for piece in _pieces(run, columns, options):
                yield replace(piece, progress=done / len(self.named))


def _loaded(name: str, path: str, options: ReadingOptions) -> _File:
    with suppress(OSError, zlib.error, UnicodeError):
        with io.FileIO(path) as file:
            data = file.readall()
        folders = tuple(partitions_of(path)) if "=" in path else ()
        if (kind := format_of(data[:8])) == "parquet":
            return _File(name, path, data, (kind, folders))
        if kind == "gz":
            unpacker = zlib.decompressobj(wbits=31)
            data = unpacker.decompress(data, SIZES.block_bytes)
            kind = format_of(data[:8]) if unpacker.eof and not unpacker.unused_data else kind
        if kind == "text":
            data = (
                data if options.encoding == "utf-8" else b"".join(as_utf8([data], options.encoding))
            )
            return _text_file(name, path, data.removeprefix(codecs.BOM_UTF8), folders, options)
    return _File(name, path, b"", None)


def _text_file(
    name: str, path: str, data: bytes, folders: object, options: ReadingOptions
) -> _File:
    first = data[: data.find(b"\n") + 1 or None]
    if first.rstrip() == b"{":  # one indented object
        first = data = b" ".join(data.splitlines())
    if first.startswith(b"{"):
        kind: object = _JSON_KEY.findall(first)
    elif first.lstrip()[:1] in (b"[", b"") or data.count(b'"') % 2 or data.endswith((b".", b",")):
        return _File(name, path, b"", None)
    else:
        kind = first.removesuffix(b"\n") if options.header else b""
    return _File(name, path, data if data.endswith(b"\n") else data + b"\n", (kind, folders))


def _runs(files: Iterator[_File]) -> Iterator[list[_File]]:
    """Neighbours of one kind, in runs that stay near a block even when they were compressed."""
    for _, alike in groupby(files, lambda file: file.kind):
        run, size = [], 0
        for file in alike:
            run.append(file)
            if (size := size + len(file.data)) > SIZES.block_bytes:
                yield run
                run, size = [], 0
        if run:
            yield run


def _pieces(run: list[_File], columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
    if len(run) < _WORTH_JOINING or run[0].kind is None:
        for file in run:
            yield from FilePart(file.name, Path(file.path)).pieces(columns, options)
        return
    request = Request(run[0].name, columns, options, partitions_of(run[0].path))
    join = _joined_parquet if format_of(run[0].data[:8]) == "parquet" else _joined_text
    try:
        rows = join(run, request)
    except (InputError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        rows = None
    if rows is None:
        yield from _pieces(run[: len(run) // 2], columns, options)
        yield from _pieces(run[len(run) // 2 :], columns, options)
    else:
        yield UnparsedChunk(rows.match, lambda: rows)


def _joined_text(run: list[_File], request: Request) -> RawRows | None:
    first = run[0].data
    skipped = layout_of(head_of(first, 0 if first.startswith(b"{") else 4096), request).header_lines
    header = first[: len(first) - len(after_lines(first, skipped))]
    bodies = [file.data[len(header) :] for file in run if file.data.startswith(header)]
    data = b"".join(bodies)
    if len(bodies) < len(run) or (b"\r" in data and data.count(b"\r") != data.count(b"\r\n")):
        return None
    layout = layout_of(header + head_of(data, 8192), request)
    block = layout.take(data, True)
    if layout.header_lines != skipped or block.used < len(data) or not data:
        return None
    rows = layout.parse(block)
    if rows.broken:
        return None
    return _attributed(rows, run, lambda: [body.count(b"\n") for body in bodies], skipped)


def _joined_parquet(run: list[_File], request: Request) -> RawRows | None:
    scan = pl.scan_parquet([file.data for file in run])
    match, paths = match_schema(scan.collect_schema(), request)
    # Even a small file can hold many rows, if they are alike.
    most = 4 * SIZES.chunk_rows
    frame = scan.select(fields(match, paths)).head(most).collect()
    if frame.height == most:
        return None

    def heights() -> list[int]:
        files = [file.path for file in run]
        scan = pl.scan_parquet(files, glob=False, hive_partitioning=False, include_file_paths="\0")
        counted = dict(scan.group_by("\0").len().collect().iter_rows())
        found = [counted.get(Path(path).as_posix(), 0) for path in files]
        if sum(found) != frame.height:
            raise InputError(f"{run[0].name} or a file after it changed while it was being read")
        return found

    return _attributed(RawRows(match, frame, 1, unit="row"), run, heights, 0)


def _attributed(
    rows: RawRows, run: list[_File], lengths: Callable[[], list[int]], skipped: int
) -> RawRows:
    """The rows with the values of their files' folders, and a way to cite each in its own file."""

    @cache
    def starts() -> Ints:
        return np.cumsum([1, *lengths()[:-1]])

    def locate(place: int) -> tuple[str, int]:
        index = int(starts().searchsorted(place, "right")) - 1
        return run[index].name, place - int(starts()[index]) + 1 + skipped

    frame = rows.frame
    if rows.match.folders:
        owners = starts().searchsorted(rows.places(), "right") - 1
        folders = [partitions_of(file.path) for file in run]
        for name, key in rows.match.folders.items():
            values = pl.Series(name, [each[key] for each in folders], pl.String)
            frame = frame.hstack([values.gather(owners)])
    return replace(rows, frame=frame, locate=locate)
