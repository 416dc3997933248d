"""A followed folder or glob, which gains files that may grow, move and go."""

import os
import re
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from streampr.common.errors import InputError
from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.feed import Block, Feed, FileVersion
from streampr.monitor.following.lines import Cursor
from streampr.monitor.following.logs import (
    ARCHIVE_SUFFIX,
    Log,
    ReplacedError,
    UnreadableError,
    first_bytes,
    is_settled,
    resumed,
    stamp_of,
    stat_of,
)
from streampr.monitor.following.tuning import FOLLOWING
from streampr.sources.files import ARCHIVES
from streampr.sources.paths import list_files, natural_key

_BEING_WRITTEN = (".part", ".partial", ".crdownload", ".swp")
# The name of a log, then what logrotate adds to it: "x.jsonl.2.gz" or "x.jsonl-20260131".
_ROTATED = re.compile(rf"(.+\.[A-Za-z]+)(?:\.(\d{{1,5}})|[._-]\d[\dT._:-]{{5,}}){ARCHIVE_SUFFIX}")

Stats = Mapping[str, os.stat_result]


class FolderFeed(Feed):
    """The files of a folder, in natural order and with rotated logs oldest first.

    A file that is renamed, compressed, or copied and truncated is not read again. `is_foreign`
    tells the files that lie here but are no part of this source.
    """

    def __init__(
        self,
        source: str,
        position: Mapping[str, Any],
        decoder: Decoder,
        is_foreign: Callable[[Path], bool],
        *,
        once: bool,
    ) -> None:
        super().__init__(source)
        self._decoder, self._is_foreign, self._once = decoder, is_foreign, once
        self._root = Path(Path.cwd().anchor) if is_glob(source) else Path(source).absolute()
        self._cursors = {
            name: Cursor(**fields | {"name": self._shown(name)})
            for name, fields in position.get("files", {}).items()
        }
        # Rotated files that are copies of a log which has not been truncated yet.
        self._copies = set[str](position.get("copies", ()))
        self.is_intact = position.get("intact", not position)
        self._queue: list[str] = []
        self._log: Log | None = None
        self._next_listing = 0.0
        self._is_stale = False  # a file has been replaced since the listing

    @property
    def files(self) -> dict[str, FileVersion]:
        return {str(self._root / name): cursor.file for name, cursor in self._cursors.items()}

    def read(self) -> Block | None:
        if not self._queue and (self._is_stale or time.monotonic() >= self._next_listing):
            started = time.monotonic()
            self._list()
            self._next_listing = started + (time.monotonic() - started) / FOLLOWING.listing_share
        block = self._read(self._queue[-1]) if self._queue else None
        self.behind = bool(self._queue) or self._is_stale
        return block

    def position(self) -> dict[str, Any]:
        files = {name: cursor.saved() for name, cursor in self._cursors.items()}
        for fields in files.values():
            del fields["name"]  # the key tells it
        return {"files": files, "copies": sorted(self._copies), "intact": self.is_intact}

    def close(self) -> None:
        if self._log:
            self._log.close()
        self._log = None

    def _read(self, name: str) -> Block | None:
        opened = self._log = self._log or self._resumed(name, self._cursors[name])
        block = None
        self._is_stale |= not opened
        if opened:
            cursor, stat = opened.cursor, opened.stat()
            self._cursors[name], cursor.stamp = cursor, None
            try:
                block = opened.read()
                if opened.more or (block and opened.unfinished):
                    return block
                block = block or opened.last_line(once=self._once)
                self.unfinished |= opened.unfinished
                cursor.stamp = None if opened.unfinished else stamp_of(stat)
            except ReplacedError:
                self._is_stale = True
            except UnreadableError as error:
                self.unfinished |= not is_settled(stat)
                if is_settled(stat):
                    self.gaps.append(f"{name} is damaged ({error}): the rest of it is lost")
                    cursor.stamp = stamp_of(stat)
        self.close()
        self._queue.pop()
        return block

    def _list(self) -> None:
        self._is_stale = False
        if not (files := self._files()):
            return  # a share that is not mounted would be read all over again on its return
        changed = [
            name
            for name, stat in files.items()
            if not (
                (known := self._cursors.get(name))
                and known.stamp == stamp_of(stat)
                and known.inode == stat.st_ino
                and not known.needs_check(stamp_of(stat))
            )
        ]
        if locked := [name for name in changed if not os.access(self._root / name, os.R_OK)]:
            self.trouble = f"cannot read {locked[0]} in {self.name}: permission denied"
            changed = sorted({*changed} - {*locked})
        astray = {name: self._cursors.pop(name) for name in self._cursors.keys() - files.keys()}
        for name in changed:
            cursor = self._cursors.get(name)
            if cursor and not (cursor.offset and self._continues(name, cursor)):
                astray[name] = self._cursors.pop(name)
        new = {name: files[name] for name in changed if name not in self._cursors}
        self._rehome(astray, new)
        self._copies = {
            name for name in new if name not in self._cursors and self._is_copy(name, files)
        }
        self._queue = _in_order(set(changed) - self._copies)[::-1]
        for name in self._queue:
            self._cursors.setdefault(name, Cursor(self._shown(name), files[name].st_ino))
        self.unfinished = False

    def _rehome(self, astray: Mapping[str, Cursor], new: Stats) -> None:
        """Give the cursor of each file that is gone to the new file that has its content."""
        if not astray:
            return
        rotated = {log for name in new if (log := _log_of(name)) != name}
        by_inode = {stat.st_ino: name for name, stat in new.items()}
        by_start = self._by_start(new, {cursor.start_length for cursor in astray.values()})
        for old, cursor in sorted(astray.items(), key=lambda each: -each[1].offset):  # surest first
            stem = Path(old).name.partition(".")[0]
            # The cursors of release 0.1.0 have no `start`.
            alike = by_start[cursor.start] if cursor.start else new if cursor.offset else ()
            copies = (name for name in alike if name.rpartition(os.sep)[2].startswith(stem))
            renamed = [by_inode[cursor.inode]] if cursor.inode in by_inode else []
            if self._moved(cursor, renamed, new) or self._moved(cursor, copies, new):
                continue
            # A copy that lacks the last lines that were read has nothing new.
            for name in (*self._copies, *(by_start[cursor.start] if cursor.start else ())):
                if name in new and name not in self._cursors and _log_of(name) == old != name:
                    self._pass_over(name, new[name])
            is_rotated = _log_of(old) in rotated
            loss = (
                f"{cursor.name} was deleted or rewritten when it had been read up to line "
                f"{cursor.lines:,}: the rest of it is lost"
            )
            if cursor.offset:
                self.gone.append(cursor.gone("" if cursor.stamp else loss, is_rotated=is_rotated))
            elif not (cursor.stamp or is_rotated or old in new):  # else it is among the new ones
                self.gaps.append(loss)

    def _by_start(self, names: Iterable[str], lengths: set[int]) -> dict[int, list[str]]:
        """Files by the checksums of their first bytes, at each of some lengths."""
        found = defaultdict(list)
        steps = list(pairwise(sorted(lengths | {0})))
        for name in names if steps else ():
            start, checksum = first_bytes(self._root / name, steps[-1][1]), 0
            for done, length in steps:
                if length > len(start):
                    break
                found[checksum := zlib.crc32(start[done:length], checksum)].append(name)
        return found

    def _moved(self, cursor: Cursor, names: Iterable[str], new: Stats) -> bool:
        for name in (name for name in names if name not in self._cursors):
            moved = replace(cursor, name=self._shown(name), inode=new[name].st_ino, next_check=0)
            if self._continues(name, moved):
                return True
        return False

    def _pass_over(self, name: str, stat: os.stat_result) -> None:
        if opened := self._resumed(name, Cursor(self._shown(name), stat.st_ino)):
            try:
                while opened.more:
                    opened.read()
                opened.torn_line()
                self._cursors[name] = opened.cursor
            except (ReplacedError, UnreadableError):
                self._is_stale = True
            finally:
                opened.close()

    def _is_copy(self, name: str, files: Stats) -> bool:
        """Whether a rotated file begins as its log still does, whose lines are read from there."""
        live = _log_of(name)
        start = first_bytes(self._root / name) if live != name and live in files else b""
        return bool(start) and first_bytes(self._root / live).startswith(start)

    def _continues(self, name: str, cursor: Cursor) -> bool:
        """Make a cursor this file's, if the file holds what it has read."""
        if opened := self._resumed(name, cursor):
            self._cursors[name] = opened.cursor
            opened.close()
        return opened is not None

    def _shown(self, name: str) -> str:
        """A file's path under the folder, or the whole path of one that a glob has found."""
        return name if self._root.name else str(self._root / name)

    def _resumed(self, name: str, cursor: Cursor) -> Log | None:
        """A cursor that has read nothing fits any content, so it needs the same inode."""
        opened = resumed(self._root / name, cursor, self._decoder)
        if opened and not cursor.offset and opened.cursor.inode != cursor.inode:
            opened.close()
            return None
        return opened

    def _files(self) -> dict[str, os.stat_result]:
        try:
            listed = {str(path.absolute()): path.absolute() for path in list_files(self.name)}
        except InputError as error:  # such as a subfolder that was deleted meanwhile
            if not self._cursors:
                raise
            self.trouble = str(error)
            return {}
        self.trouble, root = None, str(self._root).rstrip(os.sep) + os.sep
        return {
            name.removeprefix(root): stat
            for name, path in listed.items()
            if not name.endswith(_BEING_WRITTEN) and not self._is_foreign(path)
            # An archive beside its original is still being made from it.
            if not (path.suffix[1:] in ARCHIVES and name.rpartition(".")[0] in listed)
            if (stat := stat_of(path))
        }


def is_glob(source: str) -> bool:
    return not Path(source).exists() and any(sign in source for sign in "*?[")


def _log_of(name: str) -> str:
    """The log that a file was rotated from, or the file itself."""
    return rotated[1] if (rotated := _ROTATED.fullmatch(name)) else name


def _in_order(names: Iterable[str]) -> list[str]:
    def key(name: str) -> tuple[Any, ...]:
        rotated = _ROTATED.fullmatch(name)
        age = int(rotated[2] or 0) if rotated else -1
        return natural_key(_log_of(name)), -age, natural_key(name)

    return sorted(names, key=key)
