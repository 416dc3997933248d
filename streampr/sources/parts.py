"""Break any source into parts, each of which is one file or one frame."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.sources.files import FilePart
from streampr.sources.frames import frame_pieces, query_pieces
from streampr.sources.names import Request
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.paths import list_files, natural_key, refuse_copies
from streampr.sources.rows import UnparsedChunk

# pandas frames are iterable, so they fit without being named.
Source = StrPath | pl.DataFrame | pl.LazyFrame | Iterable[Any]


@dataclass(frozen=True, eq=False)
class FramePart:
    """A Polars DataFrame or LazyFrame, or a pandas frame."""

    name: str
    frame: Any

    @property
    def files(self) -> list[Path | int]:
        return []

    @property
    def size(self) -> int:
        return 0 if isinstance(self.frame, pl.LazyFrame) else len(self.frame)

    def pieces(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        read = query_pieces if isinstance(self.frame, pl.LazyFrame) else frame_pieces
        return read(self.frame, Request(self.name, columns, options))

    def split(self) -> list["FramePart"]:
        return [self]


SourcePart = FilePart | FramePart


def parts_of(source: Source) -> tuple[str, list[SourcePart] | Iterator[SourcePart]]:
    """A name for the source, and its parts: a list, unless they can be had only one by one."""
    if _is_frame(source):
        return "frame", [FramePart("the frame", source)]
    if isinstance(source, str | os.PathLike):
        source = [source]
    if not isinstance(source, Iterable) or isinstance(source, dict | bytes):
        raise _unreadable(source)
    if not isinstance(source, list | tuple | set):
        return "frames", _each_part(source)
    if not all(isinstance(item, str | os.PathLike) for item in source):
        return "frames", list(_each_part(source))
    names = [os.fspath(item) for item in source]
    title = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    files = [part for name in names for part in _files(name)]
    files.sort(key=lambda part: natural_key(part.name))
    for path, times in Counter(part.path for part in files).most_common(1):
        if times > 1:
            raise InputError(f"{path or '-'} is named twice, which would count its rows twice")
    return "standard input" if title == "-" else title, list(files)


def _each_part(items: Iterable[Any]) -> Iterator[SourcePart]:
    for number, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            yield from _files(os.fspath(item))
        elif _is_frame(item):
            yield FramePart(f"frame {number}", item)
        else:
            raise _unreadable(item)


def _files(name: str) -> list[FilePart]:
    if name == "-":
        return [FilePart("standard input")]
    paths = list_files(name) if name else []
    if not paths:
        problem = "holds no data files" if os.path.isdir(name) else "matches no file"  # noqa: PTH112
        raise InputError(f"{name!r} {problem}")
    refuse_copies(paths)
    parts = [FilePart(str(path), path.absolute()) for path in paths]
    # Spark writes a file of no bytes for a partition without rows.
    written = [
        part
        for part, path in zip(parts, paths, strict=True)
        if part.size != 0 or not path.name.startswith("part-")
    ]
    return written or parts


def _is_frame(source: object) -> bool:
    is_pandas = hasattr(type(source), "iloc") and hasattr(source, "columns")
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or is_pandas


def _unreadable(source: object) -> InputError:
    return InputError(
        f"cannot read a {type(source).__name__}: pass a path, a glob, a folder, "
        "a Polars or pandas frame, or an iterable of those"
    )
