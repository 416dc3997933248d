"""Expand globs and folders to data files, in natural order."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError

# Everything else in a folder is read: refusing a stray file is safer than skipping a part.
_NOT_DATA = re.compile(
    r"[._].*|~\$.*|.*~|(readme|licen[sc]e)(\.\w+)?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|rst|html|pdf|png|svg|jpe?g|py|ipynb|sh|ya?ml|toml|crc|md5|sha256)"
    r"|.*\.(tmp|bak|orig|state)",
    re.IGNORECASE | re.DOTALL,
)
_FORMATS = re.compile(r"(\.(csv|tsv|(nd)?jsonl?|parquet|arrow|feather|xlsx|gz|zst|bz2|xz))+$")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def list_files(source: StrPath) -> list[Path]:
    """The files that a path, a folder or a glob stands for. There may be none."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - leaves "~$book.xlsx" alone
    if os.path.isdir(path):  # noqa: PTH112 - no error for a name that is too long
        return _in_order(_data_files(path))
    if os.path.lexists(path):
        return [path]
    found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    kept = [each for each in found if not _is_stray(each, path)]
    return _in_order(file for each in kept for file in list_files(each))


def refuse_copies(paths: Iterable[Path]) -> None:
    """Unpacking or converting a file leaves both, and reading both would count each row twice."""
    seen: dict[str, Path] = {}
    for path in paths:
        if (other := seen.setdefault(_FORMATS.sub("", str(path)), path)) != path:
            raise InputError(
                f"{other} and {path} look like the same rows in two formats: choose one with a "
                f"pattern such as '*{other.suffix}', or name each file to read both"
            )


def _in_order(files: Iterable[Path]) -> list[Path]:
    """Each file once: a link such as `latest.csv` is left out if its target is there too."""
    paths = set(files)
    if links := set(filter(os.path.islink, paths)):
        targets = set(map(os.path.realpath, paths - links))
        paths -= {link for link in links if os.path.realpath(link) in targets}
    return sorted(paths, key=natural_key)


def _is_stray(found: Path, pattern: Path) -> bool:
    """Whether a wildcard caught what a folder's listing leaves out, such as `_temporary`."""
    folders = set(found.parent.parts) - set(pattern.parts)
    if any(name.startswith("_") and "=" not in name for name in folders):
        return True
    return pattern.name.endswith("*") and not _is_data(found)


def _is_data(path: Path) -> bool:
    return not _NOT_DATA.fullmatch(path.name) or ("=" in path.name and path.is_dir())


def _data_files(folder: Path) -> Iterator[Path]:
    if (folder / "_delta_log").exists():
        raise InputError(
            f"{folder} is a Delta table, whose files include deleted rows: "
            "pass polars.scan_delta(...) to streampr.evaluate"
        )
    try:
        for path in folder.iterdir():
            if _is_data(path):
                yield from _data_files(path) if path.is_dir() else [path]
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None


def natural_key(path: StrPath) -> tuple[list[str | int], str]:
    """Sort "part-2" before "part-10"."""
    runs = re.split(r"([0-9]+)", str(path))
    return [int(run) if index % 2 else run for index, run in enumerate(runs)], str(path)


def partitions_of(path: Path) -> dict[str, str | None]:
    """The columns that Spark and Hive write as `key=value` folders."""
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}
