"""A source broken into parts, each of which is a file, a run of small files, or a table."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Protocol

import polars as pl

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.sources.blocks import SIZES
from streampr.sources.files import FilePart, unpacked
from streampr.sources.frames import TablePart, is_table
from streampr.sources.paths import (
    file_names,
    natural_key,
    real_paths,
    refuse_copies,
    refuse_local_tables,
)
from streampr.sources.rows import SourcePart

if TYPE_CHECKING:
    from streampr.sources.remote import RemoteObject

_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9]+://")
_MAY_BE_EMPTY = re.compile(r"^part-|\.(jsonl|ndjson|log)\b")
_EMPTY_ARCHIVE_BYTES = 128  # gzip stores the file's name


class ArrowStream(Protocol):
    """Anything that offers its rows as an Arrow stream, such as a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


# pandas frames are iterable, so they fit without being named.
Source = StrPath | pl.DataFrame | pl.LazyFrame | Mapping[str, Any] | ArrowStream | Iterable[Any]


def parts_of(source: Source) -> tuple[str, list[SourcePart] | Iterator[SourcePart]]:
    """A name for the source, and its parts: a list, unless they can be had only one by one."""
    if is_table(source):
        return "frame", [TablePart("the frame", source)]
    if isinstance(source, str | os.PathLike):
        source = [source]
    is_numbers = getattr(getattr(source, "dtype", None), "kind", "O") in "biuf"
    if not isinstance(source, Iterable) or isinstance(source, bytes) or is_numbers:
        raise _unreadable(source)
    if not isinstance(source, list | tuple | set):
        return "frames", _each_part(source)
    if not all(isinstance(item, str | os.PathLike) for item in source):
        return "frames", list(_each_part(source))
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


def _each_part(items: Iterable[Any]) -> Iterator[SourcePart]:
    for number, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            yield from _file_parts([os.fspath(item)], are_several=True)
        elif is_table(item):
            yield TablePart(f"frame {number}", item)
        else:
            raise _unreadable(item)


def _file_parts(sources: list[str], *, are_several: bool) -> list[SourcePart]:
    """The files of paths and addresses, in natural order."""
    found = [part for source in sources for part in _found(source)]
    paths = [part.path for part in found if isinstance(part, FilePart) and part.path]
    if len(sources) > 1:
        found.sort(key=lambda part: natural_key(part.name))
        others = [part.name for part in found if not (isinstance(part, FilePart) and part.path)]
        for place, times in Counter([*real_paths(paths, os.path.islink), *others]).most_common(1):
            if times > 1:
                raise InputError(f"{place} is named twice, which would count its rows twice")
    # A single file of a table that is named in full is what the user wants to see.
    if are_several or [PurePath(part.name) for part in found[:2]] != [PurePath(*sources[:1])]:
        refuse_local_tables(paths)
        if objects := [part for part in found if not isinstance(part, FilePart)]:
            from streampr.sources.remote import refuse_remote_tables

            refuse_remote_tables(objects)
    found = list(filterfalse(_is_rightly_empty, found)) or found
    if len(found) <= SIZES.many_files:
        return list(found)
    from streampr.sources.small_files import with_small_files_joined

    # The first file settles the columns, on its own.
    return [found[0], *with_small_files_joined(found[1:])]


def _found(source: str) -> Sequence["FilePart | RemoteObject"]:
    found: Sequence[FilePart | RemoteObject]
    if source == "-":
        return [FilePart("standard input")]
    if _ADDRESS.match(source):
        from streampr.sources.remote import list_objects

        found = list_objects(source)
    else:
        found = list(map(FilePart.at, file_names(source))) if source else []
    if not found:
        problem = "holds no data files" if source and Path(source).is_dir() else "matches no file"
        raise InputError(f"{shown_name(source)!r} {problem}")
    refuse_copies(part.name for part in found)
    return found


def _is_rightly_empty(part: "FilePart | RemoteObject") -> bool:
    """A log or a Spark partition without rows has no bytes. Another such file is a failed one."""
    is_tiny = part.size is not None and part.size <= _EMPTY_ARCHIVE_BYTES
    if not (is_tiny and _MAY_BE_EMPTY.search(PurePath(part.name).name)):
        return False
    if isinstance(part, FilePart):
        with suppress(Exception), Path(part.name).open("rb") as file:  # damage is named later
            return not unpacked(file).read(1)
    return not part.size


def _unreadable(source: object) -> InputError:
    return InputError(
        f"cannot read a {type(source).__name__}: pass a path, a glob, a folder, an address, "
        "a frame, a dict of columns, an Arrow stream, or an iterable of those"
    )
