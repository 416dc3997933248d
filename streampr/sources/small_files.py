"""Many small files parsed as one, since each call of a parser costs more than their rows do.

Files are joined only where that changes nothing. Any sign of trouble halves the run, down to
files that are read on their own, so that errors and odd layouts are dealt with in one place.
"""

import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.common.errors import InputError
from streampr.common.threads import threaded_map
from streampr.sources.blocks import SIZES, after_lines, as_utf8, head_of, runs_of
from streampr.sources.files import FilePart, format_of
from streampr.sources.frames import fields, match_schema
from streampr.sources.names import ReadRequest
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.paths import partitions_of
from streampr.sources.rows import RawRows, SourcePart, UnparsedChunk
from streampr.sources.text.layout import layout_of

_WORTH_JOINING = 4
_PARQUET_OVERHEAD = 4096
_JSON_KEY = re.compile(rb'"[^"]*" *:')


@dataclass(slots=True)
class _File:
    """A small file that has been read whole."""

    part: FilePart
    data: bytes = b""
    #: What files must share to be joined: their format, their header or keys, and the names of
    #: their `key=value` folders. None for a file that is read on its own.
    kind: object = None


class SmallFiles(SourcePart):
    """Consecutive small files, as one part of a source."""

    def __init__(self, parts: list[FilePart]) -> None:
        self.parts, self.size = parts, sum(part.size or 0 for part in parts)

    @property
    def files(self) -> list[str | int]:
        return [file for part in self.parts for file in part.files]

    def split(self) -> list["SmallFiles"]:
        runs = runs_of(self.parts, lambda part: part.size or 0, SIZES.block_bytes)
        return list(map(SmallFiles, runs))

    def chunks(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        files = groupby((_loaded(part, options) for part in self.parts), lambda file: file.kind)
        runs = (run for _, alike in files for run in runs_of(alike, _effort, SIZES.block_bytes))
        done = 0
        for outcomes in threaded_map(partial(_joined, columns, options), runs):
            for run, rows in outcomes:
                done += len(run)
                alone = (chunk for file in run for chunk in file.part.chunks(columns, options))
                for chunk in alone if rows is None else [UnparsedChunk.of(rows)]:
                    yield replace(chunk, progress=done / len(self.parts))


def with_small_files_joined(parts: Iterable[SourcePart]) -> Iterator[SourcePart]:
    """The same parts, with one for each stretch of small local files."""

    def is_small(part: SourcePart) -> bool:
        return isinstance(part, FilePart) and 0 < (part.size or 0) <= SIZES.block_bytes // 4

    for are_small, stretch in groupby(parts, is_small):
        alike: list[Any] = list(stretch)
        yield from [SmallFiles(alike)] if are_small else alike


def _effort(file: _File) -> int:
    """What a file adds to a run. Parquet is slow to open, so its runs are kept shorter."""
    return len(file.data) + _PARQUET_OVERHEAD * file.data.startswith(b"PAR1")


def _loaded(part: FilePart, options: ReadingOptions) -> _File:
    path = part.path or ""
    folders = tuple(partitions_of(path)) if "=" in path else ()
    with suppress(OSError, zlib.error, UnicodeError):  # which is said when it is read alone
        with io.FileIO(path) as file:
            data = file.read((part.size or 0) + 1)
        if len(data) != part.size:  # it has changed since it was listed
            return _File(part)
        if (kind := format_of(data)) == "parquet":
            return _File(part, data, (kind, folders))
        if kind == "gz":  # opening it as a file would cost twice as much as all the rest
            unpacker = zlib.decompressobj(wbits=31)
            data = unpacker.decompress(data, SIZES.block_bytes)
            kind = format_of(data) if unpacker.eof and not unpacker.unused_data else kind
        if kind == "text":
            return _text_file(part, b"".join(as_utf8([data], options.encoding)), folders, options)
    return _File(part)


def _text_file(part: FilePart, data: bytes, folders: object, options: ReadingOptions) -> _File:
    first = data[: data.find(b"\n") + 1 or None]
    if first.rstrip() == b"{":  # one indented object
        first = data = b" ".join(data.splitlines())
    if first.startswith(b"{"):
        kind: object = _JSON_KEY.findall(first)
    elif first.lstrip()[:1] in (b"[", b"") or data.count(b'"') % 2 or data.endswith((b".", b",")):
        return _File(part)
    else:
        kind = first.removesuffix(b"\n") if options.header else b""
    return _File(part, data if data.endswith(b"\n") else data + b"\n", (kind, folders))


def _joined(
    columns: Columns, options: ReadingOptions, run: list[_File]
) -> list[tuple[list[_File], RawRows | None]]:
    """The stretches of a run with their rows, or with None if their files must be read alone."""
    if len(run) < _WORTH_JOINING or run[0].kind is None:
        return [(run, None)]
    first = run[0].part
    request = ReadRequest(first.name, columns, options, partitions_of(first.path or ""))
    join = _joined_parquet if format_of(run[0].data) == "parquet" else _joined_text
    with suppress(InputError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        if (rows := join(run, request)) is not None:
            return [(run, rows)]
    halves = run[: len(run) // 2], run[len(run) // 2 :]
    return [each for half in halves for each in _joined(columns, options, half)]


def _joined_text(run: list[_File], request: ReadRequest) -> RawRows | None:
    first = run[0].data
    skipped = layout_of(head_of(first, 0 if first.startswith(b"{") else 4096), request).header_lines
    header = first[: len(first) - len(after_lines(first, skipped))]
    bodies = [file.data[len(header) :] for file in run if file.data.startswith(header)]
    data = b"".join(bodies)
    has_lone_returns = b"\r" in data and data.count(b"\r") != data.count(b"\r\n")
    if len(bodies) < len(run) or has_lone_returns:
        return None
    layout = layout_of(header + head_of(data, 8192), request)
    block = layout.take(data, True)
    if layout.header_lines != skipped or block.used < len(data) or not data:
        return None
    rows = layout.parse(block)
    if rows.broken:
        return None
    return _attributed(rows, run, lambda: [body.count(b"\n") for body in bodies], skipped)


def _joined_parquet(run: list[_File], request: ReadRequest) -> RawRows | None:
    scan = pl.scan_parquet([file.data for file in run])
    match, paths = match_schema(scan.collect_schema().items(), request)
    # Even a small file can hold many rows, if they are alike.
    most = 4 * SIZES.chunk_rows
    frame = scan.select(fields(match, paths)).head(most).collect()
    if frame.height == most:
        return None

    def heights() -> list[int]:
        files = [file.part.path or "" for file in run]
        scan = pl.scan_parquet(files, glob=False, hive_partitioning=False, include_file_paths="\0")
        counted = dict(scan.group_by("\0").len().collect().iter_rows())
        found = [counted.get(Path(path).as_posix(), 0) for path in files]
        if sum(found) != frame.height:
            raise InputError(f"{request.where} or a file after it changed while it was being read")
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
        return run[index].part.name, place - int(starts()[index]) + 1 + skipped

    frame = rows.frame
    if rows.match.folders:
        owners = starts().searchsorted(rows.places(), "right") - 1
        folders = [partitions_of(file.part.path or "") for file in run]
        for name, key in rows.match.folders.items():
            values = pl.Series(name, [each[key] for each in folders], pl.String)
            frame = frame.hstack([values.gather(owners)])
    return replace(rows, frame=frame, locate=locate)
