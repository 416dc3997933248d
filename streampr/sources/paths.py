"""The data files that a path, a folder or a glob stands for, and the rules for what is no data.

Paths are text here: making a `Path` costs more than reading a small file.
"""
# ruff: noqa: PTH109, PTH111, PTH112, PTH114, PTH117, PTH118, PTH120, PTH206, PTH207, PTH208

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path, PurePath
from urllib.parse import unquote

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError

# Everything else in a folder is read: refusing a stray file is safer than skipping a part.
_NOT_DATA = re.compile(
    r"[._].*|~\$.*|.*~|(readme|licen[sc]e)(\.\w+)?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|rst|html|pdf|png|svg|jpe?g|py|ipynb|sh|ya?ml|toml|crc|md5|sha256|tmp|bak|orig|state)",
    re.IGNORECASE | re.DOTALL,
)
_FORMATS = re.compile(
    r"(\.(csv|tsv|(nd)?jsonl?|parquet|arrow|feather|xlsx|np[yz]|gz|zst|bz2|xz))+$"
)
_DIGITS = re.compile(r"([0-9]+)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# For each kind of table: a folder at its root, how a file in that ends, and what reads it rightly.
_TABLES = {
    "a Delta": ("_delta_log", (".json", ".parquet"), "polars.scan_delta(...)"),
    "an Iceberg": ("metadata", (".metadata.json", ".metadata.json.gz"), "polars.scan_iceberg(...)"),
    "a Hudi": (".hoodie", ("hoodie.properties",), "the batches that the hudi package reads"),
}


def list_files(source: StrPath) -> list[Path]:
    """The files that a path, a folder or a glob stands for, in natural order. There may be none."""
    names = file_names(source)
    if names != [os.path.normpath(os.path.expanduser(source))]:
        refuse_local_tables(names)
    return list(map(Path, names))


def file_names(source: StrPath) -> list[str]:
    """The same as text, without looking whether the files belong to a table."""
    path = str(PurePath(os.path.expanduser(source)))  # which leaves "~$book.xlsx" alone
    if os.path.isdir(path):
        return _in_order(_data_files(path))
    if os.path.lexists(path):
        return [path]
    pattern, found = path.split(os.sep), list[tuple[str, bool]]()
    for name in glob.glob(path, recursive=True):
        is_folder = os.path.isdir(name := name.rstrip(os.sep))
        if not is_stray(name.split(os.sep), pattern, is_folder=is_folder):
            found += _data_files(name) if is_folder else [(name, os.path.islink(name))]
    return _in_order(found)


def is_data(name: str, *, is_folder: bool) -> bool:
    """Whether the listing of a folder takes an entry of this name."""
    return not _NOT_DATA.fullmatch(name) or (is_folder and "=" in name)


def is_stray(found: list[str], pattern: list[str], *, is_folder: bool) -> bool:
    """Whether a wildcard caught what a folder's listing leaves out, such as `_temporary`."""
    if any(name[:1] == "_" and "=" not in name and name not in pattern for name in found[:-1]):
        return True
    return pattern[-1].endswith("*") and not is_data(found[-1], is_folder=is_folder)


def refuse_copies(names: Iterable[str]) -> None:
    """Unpacking or converting a file leaves both, and reading both would count each row twice."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(_FORMATS.sub("", name), name)) != name:
            raise InputError(
                f"{other} and {name} look like the same rows in two formats: choose one with a "
                f"pattern such as '*{PurePath(other).suffix}', or name each file to read both"
            )


def refuse_table(folder: str, names_in: Callable[[str], Iterable[str]]) -> None:
    """Refuse the root of a table that keeps old files. `names_in` lists one of its subfolders."""
    for kind, (marker, endings, reader) in _TABLES.items():
        if any(name.endswith(endings) for name in names_in(marker)):
            raise InputError(
                f"{folder} is {kind} table, whose files also hold rows that were deleted or "
                f"replaced: pass {reader} to streampr.evaluate, or export the table first"
            )


def refuse_local_tables(names: Iterable[str]) -> None:
    """Refuse Parquet files that lie anywhere under the root of such a table."""
    seen = set()
    for parent in {name.rpartition(os.sep)[0] for name in names if name.endswith(".parquet")}:
        folder = os.path.realpath(parent)
        while folder not in seen:
            seen.add(folder)
            refuse_table(folder, lambda marker: _names_in(os.path.join(folder, marker)))  # noqa: B023
            folder = os.path.dirname(folder)


def absolute(name: str) -> str:
    """As `Path.absolute`, which leaves ".." for the system to resolve."""
    return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)


def natural_key(path: StrPath) -> tuple[list[str | int], str]:
    """Sort "part-2" before "part-10"."""
    runs: list[str | int] = _DIGITS.split(text := str(path))
    runs[1::2] = map(int, runs[1::2])
    return runs, text


def partitions_of(path: StrPath) -> dict[str, str | None]:
    """The columns that Spark and Hive write as `key=value` folders."""
    folders = os.fspath(path).replace(os.sep, "/").split("/")[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def real_paths(names: Iterable[str], is_link: Callable[[str], bool]) -> Iterator[str]:
    """As `os.path.realpath` gives them, but with one look at each folder."""
    real_folder = cache(lambda folder: os.path.join(os.path.realpath(folder), ""))
    for name in names:
        folder, slash, base = name.rpartition(os.sep)
        yield os.path.realpath(name) if is_link(name) else real_folder(folder + slash) + base


def _in_order(files: Iterable[tuple[str, bool]]) -> list[str]:
    """Each file once, though links such as `latest` or `latest.csv` may lead to it too."""
    is_link, names = dict(files), dict[str, str]()
    for name, real in zip(is_link, real_paths(is_link, is_link.__getitem__), strict=True):
        # The name that ends as the real one does has the right `key=value` folders.
        if (other := names.setdefault(real, name)) != name:
            names[real] = max((_shared_end(each, real), each) for each in (name, other))[1]
    return sorted(names.values(), key=natural_key)


def _shared_end(name: str, other: str) -> int:
    pairs = zip(reversed(name.split(os.sep)), reversed(other.split(os.sep)), strict=False)
    return sum(mine == theirs for mine, theirs in pairs)


def _data_files(folder: str) -> Iterator[tuple[str, bool]]:
    """Each file under a folder, and whether it is a link."""
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
        for entry in entries:
            if is_data(entry.name, is_folder=entry.is_dir()):
                path = entry.name if folder == "." else entry.path
                yield from _data_files(path) if entry.is_dir() else [(path, entry.is_symlink())]
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
