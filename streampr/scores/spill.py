"""Runs on disk. They answer the same questions as runs in memory, a piece at a time."""

import math
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Floats, Ints
from streampr.common.atomic import StrPath
from streampr.common.errors import StorageError
from streampr.common.tuning import TUNING
from streampr.scores.direct_io import LONG_BYTES, PAGE, DirectFile, bytes_before_page
from streampr.scores.run import Run

_VALUE_BYTES = 8


class SpillFile:
    """A temporary file without a name, which the system reclaims however the process ends.

    It is read by plain calls: pages of a mapped file would count as the process's memory. A forked
    process shares the file and its position, so only the process that made it appends, and reads
    name their own offset.
    """

    def __init__(self, folder: StrPath | None) -> None:
        import tempfile

        self._folder = folder or tempfile.gettempdir()
        try:
            self._file = tempfile.TemporaryFile(dir=folder, prefix="streampr-", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise self._refusal(error) from error
        weakref.finalize(self, self._file.close)
        self._direct = DirectFile(self._file.fileno())
        self._lock = threading.Lock()  # for the position
        self._end = 0
        self._process = os.getpid()

    @property
    def inherited(self) -> bool:
        """Whether the file came through a fork, so that this process may only read it."""
        return os.getpid() != self._process

    def append(self, column: NDArray[Any]) -> int:
        """Write an array and return its offset."""
        assert not self.inherited
        content = np.ascontiguousarray(column).reshape(-1).view(np.uint8)
        with self._lock:
            offset, written = self._end, 0
            try:
                if len(content) >= LONG_BYTES:
                    # A gap makes the array's pages in the file start where they do in memory.
                    written = bytes_before_page(content)
                    offset += -(offset + written) % PAGE
                    self._write(content[:written], offset)
                    written += self._direct.write(content[written:], offset + written)
                self._write(content[written:], offset + written)
            except OSError as error:
                self._file.truncate(self._end)
                raise self._refusal(error) from error
            self._end = offset + len(content)
        return offset

    def read(self, offset: int, size: int, dtype: type) -> NDArray[Any]:
        """So many values from an offset, in an array of their own."""
        content = self._direct.read(offset, size * np.dtype(dtype).itemsize)
        if content is not None:
            return content.view(dtype)
        column: NDArray[Any] = np.empty(size, dtype)
        if sys.platform == "win32":  # which has neither preadv nor fork
            with self._lock:
                self._file.seek(offset)
                got = self._file.readinto(column.data)
        else:
            got = os.preadv(self._file.fileno(), [column.data], offset)
        if got != column.nbytes:
            raise StorageError(f"a spill file in {self._folder} was cut short")
        return column

    def _write(self, content: NDArray[np.uint8], offset: int) -> None:
        self._file.seek(offset)
        while len(content):
            content = content[self._file.write(content.data) :]

    def _refusal(self, error: OSError) -> StorageError:
        return StorageError(
            f"cannot spill scores to {self._folder}: {error.strerror}. Free some space, choose "
            "another folder with spill_dir (--spill-dir), or raise memory (--memory)"
        )


@dataclass(frozen=True, eq=False)
class SpilledRun:
    """A run in a spill file. Memory holds only its fences, and the entries that lost a row."""

    file: SpillFile
    offsets: dict[str, int]
    size: int
    fences: Floats
    stored_rows: int
    holes: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    _sums: dict[str, float] = field(default_factory=dict)

    nbytes = 0

    @classmethod
    def write(cls, run: Run, file: SpillFile) -> "SpilledRun":
        offsets = {name: file.append(column) for name, column in run.columns.items()}
        sums = {"weight": run.weight(), "norm": run.norm()}
        return cls(file, offsets, len(run), run.fences.copy(), run.rows, _sums=sums)

    def __len__(self) -> int:
        return self.size

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle cannot carry the file, so it carries the entries."""
        run = self.read(0, self.size).occupied()
        return Run, (run.scores, run.counts, run.weights)

    @property
    def rows(self) -> int:
        return self.stored_rows - len(self.holes)

    @property
    def weighted(self) -> bool:
        return "weights" in self.offsets

    def weight(self) -> float:
        return self._sum("weight") if self.weighted else self.rows

    def norm(self) -> float:
        return self._sum("norm") if self.weighted else math.sqrt(self.rows)

    def read(self, start: int, stop: int) -> Run:
        """Entries start to stop, those emptied by removal included."""
        columns = {
            name: self.file.read(
                offset + start * _VALUE_BYTES,
                stop - start,
                np.int64 if name == "counts" else np.float64,
            )
            for name, offset in self.offsets.items()
        }
        if not self.holes.size:
            return Run(**columns)
        holes = self.holes[slice(*self.holes.searchsorted((start, stop)))]
        return Run(**columns).less(holes - start) if holes.size else Run(**columns)

    def section(self, start: int, stop: int) -> "SpilledRun":
        """Entries start to stop as a run of their own. They must be in order, and without holes."""
        piece = self.read(start, stop)
        offsets = {name: offset + start * _VALUE_BYTES for name, offset in self.offsets.items()}
        return SpilledRun(self.file, offsets, len(piece), piece.fences.copy(), piece.rows)

    def pieces(self, low: float = -math.inf, high: float = math.inf) -> Iterator[Run]:
        """The entries with low <= score <= high, a bounded number at a time."""
        for start, stop in self._extents(low, high):
            yield from self.read(start, stop).occupied().pieces(low, high)

    def without(self, wanted: Run) -> tuple["SpilledRun", Run]:
        """As `Run.without`. The file is left alone, for snapshots may be reading it."""
        if not len(wanted):
            return self, wanted
        holes = [self.holes]
        for start, stop in self._extents(wanted.scores[0], wanted.scores[-1]):
            entries, wanted = self.read(start, stop).find(wanted)
            holes.append(entries + start)
        all_holes = np.sort(np.concatenate(holes))
        if len(all_holes) == len(self.holes):
            return self, wanted
        return replace(self, holes=all_holes, _sums={}), wanted

    def _extents(self, low: float, high: float) -> Iterator[tuple[int, int]]:
        start = max(0, int(self.fences.searchsorted(low)) - 1) * TUNING.fence_stride
        stop = min(self.size, int(self.fences.searchsorted(high, "right")) * TUNING.fence_stride)
        for first in range(start, stop, TUNING.piece_entries):
            yield first, min(first + TUNING.piece_entries, stop)

    def _sum(self, name: str) -> float:
        if not self._sums:
            sums = [(piece.weight(), piece.norm()) for piece in self.pieces()]
            weight, norm = math.fsum(w for w, _ in sums), math.hypot(*(n for _, n in sums))
            self._sums.update(weight=weight, norm=norm)
        return self._sums[name]


AnyRun = Run | SpilledRun
