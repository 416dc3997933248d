"""Arrays that are put aside for later: in memory while they fit, and then in a spill file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.atomic import StrPath
from streampr.scores.spill import SpillFile

Array = NDArray[Any]


@dataclass(frozen=True, slots=True, eq=False)
class SpilledArray:
    """An array in a spill file. Slicing is free, and NumPy reads it when it needs the values."""

    file: SpillFile
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def write(cls, array: Array, file: SpillFile) -> "SpilledArray":
        return cls(file, file.append(array), array.shape, array.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "SpilledArray":
        (start, stop, _), row = rows.indices(len(self)), self.shape[1:]
        offset = self.offset + start * prod(row) * self.dtype.itemsize
        return SpilledArray(self.file, offset, (stop - start, *row), self.dtype)

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self.file.read(self.offset, prod(self.shape), self.dtype.type).reshape(self.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle cannot carry the file, so it carries the values."""
        return np.asarray, (np.asarray(self),)


KeptArray = Array | SpilledArray


class ArrayKeeper:
    """A place for arrays, with `room` bytes of memory. Several threads may use it."""

    def __init__(self, room: float, folder: StrPath | None) -> None:
        self._room, self._folder, self._lock = room, folder, Lock()
        self._file: SpillFile | None = None

    def keep(self, array: Array) -> KeptArray:
        with self._lock:
            if array.nbytes <= self._room:
                self._room -= array.nbytes
                return array
            file = self._file = self._file or SpillFile(self._folder)
        return SpilledArray.write(array, file)

    def keep_all(self, arrays: Mapping[str, KeptArray]) -> dict[str, KeptArray]:
        return {name: self.keep(np.asarray(array)) for name, array in arrays.items()}


def joined(parts: Iterable[KeptArray]) -> Array:
    """Some arrays end to end, in memory."""
    return np.concatenate([np.asarray(part) for part in parts])
