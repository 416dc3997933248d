"""A source broken into parts, each of which is a file, a run of small files, or a table."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import polars as pl

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.sources.blocks import SIZES
from streampr.sources.files import FilePart
from streampr.sources.frames import is_table, table_pieces, table_rows
from streampr.sources.names import Request
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.paths import file_names, natural_key, refuse_copies, refuse_local_tables
from streampr.sources.rows import UnparsedChunk

if TYPE_CHECKING:
    from streampr.sources.remote import RemoteObject

_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9]+://")


class ArrowStream(Protocol):
    """Anything that offers its rows as an Arrow stream, such as a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


# pandas frames are iterable, so they fit without being named.
Source = StrPath | pl.DataFrame | pl.LazyFrame | Mapping[str, Any] | ArrowStream | Iterable[Any]


class SourcePart(Protocol):
    """What a reader needs of each part."""

    @property
    def size(self) -> int | None:
        """The part's share of the progress, or None if it can be read only once."""

    @property
    def files(self) -> Sequence[Path | int]:
        """The local files that it reads, with 0 for standard input."""

    def pieces(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        """Its chunks, in order."""

    def split(self) -> Iterable["SourcePart"]:
        """Consecutive parts that can be read in other processes."""


@dataclass(frozen=True, eq=False)
class TablePart:
    """A frame, a query, a dict of columns or an Arrow stream."""

    name: str
    table: Any
    files = ()

    @property
    def size(self) -> int | None:
        return table_rows(self.table)

    def pieces(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        return table_pieces(self.table, Request(self.name, columns, options))

    def split(self) -> list["TablePart"]:
        return [self]


def parts_of(source: Source) -> tuple[str, list[SourcePart] | Iterator[SourcePart]]:
    """A name for the source, and its parts: a list, unless they can be had only one by one."""
    if is_table(source):
        return "frame", [TablePart("the frame", source)]
    if isinstance(source, str | os.PathLike):
        source = [source]
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        raise _unreadable(source)
    if getattr(getattr(source, "dtype", None), "kind", "O") in "biuf":
        raise _unreadable(source)
    if not isinstance(source, list | tuple | set):
        return "frames", _each_part(source)
    if not all(isinstance(item, str | os.PathLike) for item in source):
        return "frames", list(_each_part(source, are_several=len(source) > 1))
    names = [os.fspath(item) for item in source]
    title = ", ".join(map(shown_name, names[:3]))
    title += f" and {len(names) - 3} more" if len(names) > 3 else ""
    return "standard input" if title == "-" else title, _file_parts(names, are_several=False)


def shown_name(source: str) -> str:
    """A path as it is, and an address without its login and its query."""
    if not _ADDRESS.match(source):
        return source
    from streampr.sources.remote import safe_name

    return safe_name(source)


def _each_part(items: Iterable[Any], *, are_several: bool = True) -> Iterator[SourcePart]:
    for number, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            yield from _file_parts([os.fspath(item)], are_several=are_several)
        elif is_table(item):
            yield TablePart(f"frame {number}", item)
        else:
            raise _unreadable(item)


def _file_parts(sources: list[str], *, are_several: bool) -> list[SourcePart]:
    """The files of paths and addresses, in natural order."""
    found = [each for source in sources for each in _found(source)]
    if len(sources) > 1:
        found.sort(key=lambda each: natural_key(each[0]))
        for place, times in Counter(place for _, place, _ in found).most_common(1):
            if times > 1:
                name = getattr(place, "name", place) or "-"
                raise InputError(f"{name} is named twice, which would count its rows twice")
    # A single file of a table that is named in full is what the user wants to see.
    if (
        are_several
        or len(found) != 1
        or os.path.normpath(found[0][0]) != os.path.normpath(sources[0])
    ):
        refuse_local_tables(place for _, place, _ in found if isinstance(place, str))
        if objects := [place for _, place, _ in found if not isinstance(place, str | None)]:
            from streampr.sources.remote import refuse_remote_tables

            refuse_remote_tables(objects)
    return list(_bundled(found))


# A file's name; its absolute path, its remote object or None for standard input; and its size.
_Found = tuple[str, "str | RemoteObject | None", int | None]


def _found(source: str) -> list[_Found]:
    found: list[_Found]
    if source == "-":
        return [("standard input", None, None)]
    if _ADDRESS.match(source):
        from streampr.sources.remote import list_objects

        found = [(each.name, each, each.size) for each in list_objects(source)]
    else:
        names = file_names(source) if source else []
        here = "" if os.path.isabs(source) else os.getcwd()  # noqa: PTH109, PTH117
        found = [(name, os.path.join(here, name), _size(name)) for name in names]  # noqa: PTH118
    if not found:
        problem = "holds no data files" if os.path.isdir(source) else "matches no file"  # noqa: PTH112
        raise InputError(f"{shown_name(source)!r} {problem}")
    refuse_copies(name for name, _, _ in found)
    # Spark writes a file of no bytes for a partition without rows.
    return [
        each for each in found if each[2] != 0 or not Path(each[0]).name.startswith("part-")
    ] or found


def _bundled(found: list[_Found]) -> Iterator[SourcePart]:
    """Runs of small files as one part each. The first file settles the columns, on its own."""
    run: list[tuple[str, str]] = []
    held = 0
    for index, (name, place, size) in enumerate(found):
        is_small = index > 0 and len(found) > SIZES.many_files and isinstance(place, str)
        is_small = is_small and size is not None and size <= SIZES.block_bytes // 4
        if is_small:
            run.append((name, str(place)))
            held += size or 0
        if run and (not is_small or held > SIZES.block_bytes or index + 1 == len(found)):
            from streampr.sources.small_files import SmallFiles

            yield SmallFiles(run, held)
            run, held = [], 0
        if not is_small:
            yield FilePart(name, Path(place) if isinstance(place, str) else place)


def _size(path: str) -> int | None:
    """None for a pipe, and for what cannot be read, which is said when it is opened."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _unreadable(source: object) -> InputError:
    return InputError(
        f"cannot read a {type(source).__name__}: pass a path, a glob, a folder, an address, "
        "a frame, a dict of columns, an Arrow stream, or an iterable of those"
    )
