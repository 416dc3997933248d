"""The files of the store. Each is written once, and counts only when a checkpoint names it."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from streampr.common.errors import StateError, StorageError
from streampr.monitor.tuning import LIMITS

_SUFFIXES = (".run", ".history")


class StoreFolder:
    """A folder of immutable files. A kill leaves at most some that no checkpoint names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unsynced: set[str] = set()
        path.mkdir(exist_ok=True)

    @contextmanager
    def create(self, suffix: str) -> Iterator[tuple[str, BinaryIO]]:
        """A new file and its name. It vanishes if the block fails."""
        path = self.path / f"{os.urandom(8).hex()}{suffix}"
        try:
            with path.open("xb") as file:
                yield path.name, file
        except OSError as error:
            path.unlink(missing_ok=True)
            raise StorageError(f"cannot write in {self.path}: {error.strerror}") from error
        self._unsynced.add(path.name)

    def room(self) -> int:
        """The bytes that may still be written. Some are always left for the checkpoint."""
        return shutil.disk_usage(self.path).free - LIMITS.free_bytes

    def check(self, name: str, size: int) -> None:
        """Refuse to go on without a file that the checkpoint names."""
        path = self.path / name
        if path.name != name or not path.is_file() or path.stat().st_size != size:
            raise StateError(
                f"{path} is missing or damaged: restore the whole of {self.path.parent}, or name "
                "another folder to read the sources again"
            )

    def sync(self, names: Collection[str]) -> None:
        """Make these files survive a power cut, as they must before a checkpoint names them."""
        if new := self._unsynced.intersection(names):
            for name in (*new, "."):
                descriptor = os.open(self.path / name, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
            self._unsynced -= new

    def keep_only(self, names: Collection[str]) -> None:
        """Delete the files that the checkpoint no longer names."""
        for path in self.path.iterdir():
            if path.suffix in _SUFFIXES and path.name not in names:
                path.unlink()
                self._unsynced.discard(path.name)
