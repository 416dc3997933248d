"""Follow a folder or a glob that gains files, each of which may also grow."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from streampr.monitor.following.feed import Feed, LogBlock, Whole
from streampr.monitor.following.lines import Cursor
from streampr.monitor.following.logs import (
    COMPRESSED,
    Log,
    ReplacedError,
    UnreadableError,
    resumed,
    stat_of,
)
from streampr.sources import list_files

# A file that has not changed for this long is taken as it is, even without a last line break.
SETTLED_SECONDS = 600
_BEING_WRITTEN = (".part", ".partial", ".crdownload", ".swp")
# A large folder is listed less often, so that listing takes a tenth of the time at most.
_LISTING_SHARE = 0.1


class FolderFeed(Feed):
    """Files are read in natural order. One that is renamed or compressed is not read again.

    `is_foreign` tells the files that lie here but are no part of this source.
    """

    def __init__(
        self,
        source: str,
        position: Mapping[str, Any],
        whole: Whole,
        is_foreign: Callable[[Path], bool],
    ) -> None:
        super().__init__(source)
        self._whole, self._is_foreign = whole, is_foreign
        self._root = Path(Path.cwd().anchor) if is_glob(source) else Path(source).absolute()
        self._cursors = {
            name: Cursor(**cursor) for name, cursor in position.get("files", {}).items()
        }
        self._queue: list[str] = []
        self._log: Log | None = None
        self._next_listing = 0.0

    def read(self) -> LogBlock | None:
        if not self._queue and time.monotonic() >= self._next_listing:
            started = time.monotonic()
            self._list()
            self._next_listing = started + (time.monotonic() - started) / _LISTING_SHARE
        block = self._read(self._queue[-1]) if self._queue else None
        self.behind = bool(self._queue)
        return block

    def position(self) -> dict[str, Any]:
        return {"files": {name: asdict(cursor) for name, cursor in self._cursors.items()}}

    def close(self) -> None:
        if self._log:
            self._log.close()
        self._log = None

    def _read(self, name: str) -> LogBlock | None:
        """A file that has been replaced since the listing is left to the next listing."""
        log = self._log = self._log or self._resumed(name, self._cursors[name])
        block = None
        if log:
            cursor, stat = log.cursor, log.stat()
            self._cursors[name], cursor.stamp = cursor, None
            settled = time.time() - stat.st_mtime > SETTLED_SECONDS
            try:
                block = log.read()
                if log.more or (block and log.unfinished and settled):
                    return block
                block = block or (log.finish(torn=False) if settled else None)
                self.unfinished |= log.unfinished
                cursor.stamp = None if log.unfinished else _stamp(stat)
            except ReplacedError:
                pass
            except UnreadableError as error:
                if settled:
                    self.gaps.append(f"{name} is damaged ({error}): the rest of it is lost")
                    cursor.stamp = _stamp(stat)
        self.close()
        self._queue.pop()
        return block

    def _list(self) -> None:
        if not (files := self._files()):
            return  # a share that is not mounted would be read all over again on its return
        changed = [
            name
            for name, stat in files.items()
            if not (
                (known := self._cursors.get(name))
                and known.stamp == _stamp(stat)
                and known.inode == stat.st_ino
            )
        ]
        astray = [self._cursors.pop(name) for name in self._cursors.keys() - files.keys()]
        for name in changed:
            cursor = self._cursors.get(name)
            if cursor and not (cursor.offset and self._continues(name, cursor)):
                astray.append(self._cursors.pop(name))
        for cursor in sorted(astray, key=lambda cursor: -cursor.offset):  # the surest first
            self._rehome(
                cursor, {name: files[name] for name in changed if name not in self._cursors}
            )
        for name in changed:
            self._cursors.setdefault(name, Cursor(name, files[name].st_ino))
        self._queue, self.unfinished = changed[::-1], False

    def _rehome(self, cursor: Cursor, new_files: Mapping[str, os.stat_result]) -> None:
        """Give the cursor of a file that is gone to the new file that has its content."""
        stem = Path(cursor.name).name.partition(".")[0]
        renamed = [name for name, stat in new_files.items() if stat.st_ino == cursor.inode]
        copied = [name for name in new_files if Path(name).name.startswith(stem)]
        for name in renamed + copied:
            moved = replace(cursor, inode=new_files[name].st_ino)
            if self._continues(name, moved):
                self._cursors[name] = moved
                return
        if cursor.stamp is None:
            self.gaps.append(
                f"{cursor.name} was deleted or rewritten when it had been read up to line "
                f"{cursor.lines:,}: the rest of it is lost"
            )

    def _continues(self, name: str, cursor: Cursor) -> bool:
        log = self._resumed(name, cursor)
        if log:
            log.close()
        return log is not None

    def _resumed(self, name: str, cursor: Cursor) -> Log | None:
        """A cursor that has read nothing fits any content, so it needs the same inode."""
        log = resumed(self._root / name, cursor, self._whole)
        if log and not cursor.offset and log.cursor.inode != cursor.inode:
            log.close()
            return None
        return log

    def _files(self) -> dict[str, os.stat_result]:
        listed = dict.fromkeys(path.absolute() for path in list_files(self.name))
        return {
            str(path.relative_to(self._root)): stat
            for path in listed
            if path.suffix not in _BEING_WRITTEN and not self._is_foreign(path)
            # An archive beside its original is still being made from it.
            if not (path.suffix in COMPRESSED and path.with_suffix("") in listed)
            if (stat := stat_of(path))
        }


def is_glob(source: str) -> bool:
    return not Path(source).exists() and any(sign in source for sign in "*?[")


def _stamp(stat: os.stat_result) -> list[int]:
    return [stat.st_size, stat.st_mtime_ns]
