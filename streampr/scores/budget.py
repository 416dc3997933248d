"""The memory budget, which several stores of scores may share."""

import weakref
from collections.abc import Collection
from typing import Protocol

from streampr.common.atomic import StrPath
from streampr.common.tuning import TUNING
from streampr.scores.spill import SpillFile

DEFAULT_MEMORY = "1GB"


class Spillable(Protocol):
    """A store that a budget can shrink, or move to disk."""

    @property
    def nbytes(self) -> int:
        """The bytes of scores held in memory."""

    def shrink(self) -> None:
        """Sort what is unsorted, and store repeated scores as counts."""

    def spill(self, file: SpillFile) -> None:
        """Move scores to disk. If that fails, every row must still be held."""


class Budget:
    """A number of bytes, and the folder for what does not fit in them."""

    __slots__ = ("_file", "folder", "limit")

    def __init__(self, limit: int, folder: StrPath | None = None) -> None:
        self.limit = limit
        self.folder = folder
        # Weak, so that the file goes with the last run in it.
        self._file: weakref.ref[SpillFile] | None = None

    @property
    def room(self) -> int:
        """The bytes that stores may hold now: less than a large limit, once rows are on disk.

        Waiting for more would make no run longer, and memory that is reused soon is cheaper.
        """
        if self._file is None or self._file() is None:
            return self.limit
        return min(self.limit, max(self.limit // 2, 8 * TUNING.most_unsorted))

    def enforce(self, stores: Collection[Spillable]) -> None:
        """Bring `stores` back within the limit, or raise StorageError and lose nothing."""
        if sum(store.nbytes for store in stores) <= self.room:
            return
        for store in stores:
            store.shrink()
        # Freeing half the budget at least keeps these rounds rare and the runs on disk long.
        if sum(store.nbytes for store in stores) > self.limit // 2:
            file = self._file() if self._file else None
            if file is None or file.inherited:
                file = SpillFile(self.folder)
                self._file = weakref.ref(file)
            for store in stores:
                store.spill(file)
