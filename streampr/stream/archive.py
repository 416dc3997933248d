"""The container of saved states and checkpoints: a ZIP file of one JSON header and NumPy arrays.

ZIP gives each member a checksum, and lets a state larger than memory be read a piece at a time.
"""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.atomic import StrPath, atomic_write
from streampr.common.errors import InputError, StateError, StreamprError

_HEADER = "header.json"
_HEADER_READERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}

# The name of a series of pieces, and the columns of its next piece.
ArchivePiece = tuple[str, Mapping[str, NDArray[Any]]]


@dataclass(frozen=True)
class ArchiveKind:
    """A kind of file, and the version of its format that is written. Older versions are read."""

    name: str
    version: int


@dataclass(frozen=True)
class Archive:
    """An open file: its header, and its series of pieces."""

    header: dict[str, Any]
    _series: dict[str, list[list[str]]]
    _file: zipfile.ZipFile

    @property
    def version(self) -> int:
        """The format version that the file was written in."""
        return int(self.header["version"])

    def pieces(self, series: str) -> Iterator[dict[str, NDArray[Any]]]:
        """The pieces of a series in the order in which they were written, if there are any."""
        for index, columns in enumerate(self._series.get(series, ())):
            yield {name: self._array(_member(series, index, name)) for name in columns}

    def _array(self, member: str) -> NDArray[Any]:
        # Reading the member whole checks its sum. NumPy would allocate whatever size it states.
        content = self._file.read(member)
        stream = io.BytesIO(content)
        major, _ = np.lib.format.read_magic(stream)
        shape, _, dtype = _HEADER_READERS[major](stream)
        if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
            raise ValueError(f"{member} does not hold the {math.prod(shape):,} values it declares")
        stream.seek(0)
        array: NDArray[Any] = np.load(stream, allow_pickle=False)
        return array.astype(array.dtype.newbyteorder("="), copy=False)


def write_archive(
    path: StrPath,
    kind: ArchiveKind,
    header: Mapping[str, Any],
    pieces: Iterable[ArchivePiece],
) -> None:
    """Write a file atomically. Only one piece is in memory at a time."""
    series: dict[str, list[list[str]]] = {}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, columns in pieces:
            written = series.setdefault(name, [])
            for column, array in columns.items():
                with archive.open(
                    _member(name, len(written), column), "w", force_zip64=True
                ) as out:
                    np.lib.format.write_array(out, array, allow_pickle=False)
            written.append(list(columns))
        envelope = {"format": f"streampr {kind.name}", "version": kind.version, "series": series}
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps({**envelope, **header}))


@contextmanager
def read_archive(path: StrPath, kind: ArchiveKind) -> Iterator[Archive]:
    """Open a file. Whatever a damaged one makes the block raise becomes a StateError."""
    try:
        with zipfile.ZipFile(path) as file:
            header = json.loads(file.read(_HEADER))
            if header["format"] != f"streampr {kind.name}":
                raise StateError(f"{path} is a {header['format']}, not a streampr {kind.name}")
            if header["version"] > kind.version:
                raise StateError(
                    f"{path} has format version {header['version']}, and this streampr reads up "
                    f"to {kind.version}: upgrade streampr"
                )
            yield Archive(header, header["series"], file)
    except StreamprError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except _SIGNS_OF_DAMAGE as error:
        raise StateError(f"{path} is damaged or is not a streampr {kind.name} ({error})") from error


_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    OverflowError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _member(series: str, index: int, column: str) -> str:
    return f"{series}/{index}/{column}.npy"
