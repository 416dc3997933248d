"""One growing file, followed through rotations by renaming or by copying and truncating."""

import math
import os
import re
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.feed import Block, Feed
from streampr.monitor.following.lines import Cursor
from streampr.monitor.following.logs import (
    ARCHIVE_SUFFIX,
    Log,
    ReplacedError,
    UnreadableError,
    first_bytes,
    resumed,
    stat_of,
)
from streampr.monitor.following.rewritten import replacement
from streampr.sources.paths import natural_key

FILES_REMEMBERED = 200
# A shorter start may be a banner that every log has, so it stands only for a file that ends there.
TELLING_BYTES = 256
# Of several writers, some may add to a renamed file when others have begun the next.
LINGER_SECONDS = 60
_NUMBER = r"[._-]\d[\dT._:-]*"


class RotatingFeed(Feed):
    """A log and its rotated files, which are found beside it by inode and then by content.

    One counts as unread if it changed no earlier than `modified`, the time of what was read last,
    and does not begin like any of those `seen`, each of which is a length and a checksum.
    If the log is a link, it is looked for beside the link and beside its past and present target.
    """

    def __init__(self, path: Path, position: Mapping[str, Any], decoder: Decoder) -> None:
        super().__init__(str(path))
        self._path, self._decoder = path, decoder
        self._log: Log | None = None
        self._previous: Log | None = None
        self._previous_until = 0.0
        self._head = b""  # of the cursor's file, as far as it has been read
        self._cursor = Cursor(**position["cursor"]) if position.get("cursor") else None
        self._modified: int = position.get("modified", 0)
        self._seen: list[list[int]] = position.get("starts", [])
        self._renames_by_infix: bool = position.get("renames_by_infix", False)
        self._target = Path(position.get("target") or path.resolve())
        self.is_intact = position.get("intact", not position)
        if not position:  # what was rotated before the first start is not ours to read
            for older in self._unread():
                self._note_seen(first_bytes(older))
                self._modified = older.stat().st_mtime_ns
            self._open(path, Cursor(path.name))

    @property
    def mistaken(self) -> bool:
        return self._cursor is None and (self._path.is_dir() or self._path.is_fifo())

    def read(self) -> Block | None:
        self.behind = True
        if block := self._stragglers():
            return block
        try:
            if self._log is None:
                self._reopen()
            if self._log is not None:
                return self._read(self._log)
            self.behind = False
        except ReplacedError:
            self._close_log()
        except UnreadableError as error:
            if self._is_live():
                self._close_log()
                self.behind = False
            else:
                self.gaps.append(f"{self._place()} is damaged ({error}): the rest of it is lost")
                self._move_on()
        return None

    def position(self) -> dict[str, Any]:
        cursor = self._cursor and self._cursor.saved()
        return {
            "cursor": cursor,
            "modified": self._modified,
            "starts": self._seen,
            "renames_by_infix": self._renames_by_infix,
            "intact": self.is_intact,
            "target": str(self._target) if self._path.is_symlink() else None,
        }

    def close(self) -> None:
        self._close_log()
        self._linger_on(None)

    def _linger_on(self, log: Log | None) -> None:
        if self._previous:
            self._previous.close()
        self._previous, self._previous_until = log, time.monotonic() + LINGER_SECONDS

    def _stragglers(self) -> Block | None:
        with suppress(ReplacedError, UnreadableError):
            if self._previous and (block := self._previous.read()):
                self._note_seen(self._previous.head)
                return block
        if time.monotonic() > self._previous_until:
            self._linger_on(None)
        return None

    def _close_log(self) -> None:
        if self._log:
            self._head = self._log.head
            self._log.close()
        self._log = None

    def _read(self, log: Log) -> Block | None:
        live = self._is_live()
        if live and not log.cursor.offset and self._unread():
            self._move_on()  # it was filled, copied and emptied before any of it was read
            return None
        # Asked before reading: a writer that has begun the next file is done with this one.
        superseded = not live and (self._unread() or _size(self._path))
        modified = log.stat().st_mtime_ns
        block = log.read()
        self._modified = modified  # even if it is earlier: the clock may have been set back
        if not (log.more or superseded):
            self.behind, self.unfinished = False, log.unfinished
        elif not (block or log.more):
            if not log.stat().st_nlink and self._take_over(log.cursor):
                return None
            block = log.finish(torn=True)
            self._head, self._log = log.head, None
            self._linger_on(log)
            self._move_on()
        return block

    def _reopen(self) -> None:
        """Find the cursor's file wherever it is now, or go on with the next."""
        cursor = self._cursor
        if cursor is not None:
            if any(self._open(path, cursor) for path in self._candidates(cursor)):
                return
            if self._take_over(cursor):
                return
            if cursor.offset and not cursor.stamp:  # a table with a stamp was read whole
                self.gaps.append(
                    f"{self._place()} was deleted or truncated, and has no copy beside it: "
                    "whatever was written after that is lost"
                )
        self._move_on()

    def _take_over(self, old: Cursor) -> bool:
        """Go on in an export that has replaced the cursor's file, or wait until it is whole."""
        if self._unread():
            return False
        if old.offset and (longer := resumed(self._path, old, self._decoder)):
            self._close_log()
            self._log, self._cursor = longer, longer.cursor
            return True
        try:
            new = replacement(self._path, old, self._decoder)
        except UnreadableError:
            self.behind, self.unfinished = False, True
            return True
        if new.cursor:
            self._close_log()
            self.is_intact &= new.is_cumulative
            self.revised += [self.name] * new.is_revised
            self._open(self._path, new.cursor)
        return new.cursor is not None

    def _candidates(self, cursor: Cursor) -> list[Path]:
        files = self._neighbours()
        same = [path for path, stat in files.items() if stat.st_ino == cursor.inode]
        stems = tuple(name.stem for name in self._names())
        related = [path for path in files if path.name.startswith(stems)]
        related.sort(key=lambda path: (path != self._path, -files[path].st_mtime_ns))
        if cursor.offset:
            return same + related
        # With no content to go by, the inode may be a later file's, if ours was compressed.
        oldest = min((files[p].st_mtime_ns for p in self._unread() if p in files), default=math.inf)
        return [path for path in same if path in related and files[path].st_mtime_ns <= oldest]

    def _move_on(self) -> None:
        self._close_log()
        self.is_intact &= self._cursor is None
        self._cursor = None
        if self._head:
            self._note_seen(self._head)
        for path in self._unread():
            self._note_seen(first_bytes(path))
            if self._open(path, Cursor(path.name)):
                return
        if self._open(self._path, Cursor(self._path.name)):
            self._target = self._path.resolve()

    def _open(self, path: Path, cursor: Cursor) -> bool:
        self._log = resumed(path, cursor, self._decoder) if path.is_file() else None
        if self._log:
            self._cursor = self._log.cursor
        return self._log is not None

    def _is_live(self) -> bool:
        stat = stat_of(self._path)
        return bool(stat and self._cursor and stat.st_ino == self._cursor.inode)

    def _names(self) -> list[Path]:
        return [self._path, self._target, self._path.resolve()]

    def _neighbours(self) -> dict[Path, os.stat_result]:
        folders = {name.parent.resolve(): name.parent for name in self._names()[::-1]}
        paths = (path for folder in folders.values() for path in folder.glob("*"))
        return {path: stat for path in paths if path.is_file() and (stat := stat_of(path))}

    def _unread(self) -> list[Path]:
        """Rotated files that are still to be read, oldest first."""
        files, own = self._neighbours(), self._cursor and self._cursor.inode
        forms = [re.escape(name.name) + _NUMBER + ARCHIVE_SUFFIX for name in self._names()]
        # "log-2.csv" may be another writer's, unless ours was seen to be renamed in that way.
        infix = "|".join(
            re.escape(name.stem) + _NUMBER + re.escape(name.suffix) + ARCHIVE_SUFFIX
            for name in self._names()
        )
        if any(re.fullmatch(infix, p.name) and stat.st_ino == own for p, stat in files.items()):
            self._renames_by_infix = True
        forms += [infix] if self._renames_by_infix else []
        _, last, present = self._names()
        since = self._modified if self._modified <= time.time_ns() else 0  # the clock was set back
        rotated = [
            path
            for path, stat in files.items()
            if stat.st_size and stat.st_ino != own and stat.st_mtime_ns >= since
            if any(re.fullmatch(form, path.name) for form in forms)
            or _is_between(path.name, last.name, present.name)
        ]
        unread = [path for path in rotated if self._is_new(first_bytes(path))]
        unread.sort(key=natural_key, reverse=True)
        return sorted(unread, key=lambda path: files[path].st_mtime_ns)

    def _is_new(self, start: bytes) -> bool:
        """A copy may lack the last lines of its original, and counts only once that is emptied."""
        for length, checksum in self._seen:
            if zlib.crc32(start if length < TELLING_BYTES else start[:length]) == checksum:
                return False
        if start and self._head.startswith(start):
            self._note_seen(start)
            return False
        return not (start and first_bytes(self._path).startswith(start))

    def _note_seen(self, start: bytes) -> None:
        if (seen := [len(start), zlib.crc32(start)]) not in self._seen:
            self._seen = [*self._seen, seen][-FILES_REMEMBERED:]

    def _place(self) -> str:
        assert self._cursor is not None
        return f"{self._cursor.name}, read up to line {self._cursor.lines:,},"


def _is_between(name: str, first: str, last: str) -> bool:
    """Whether a link that has moved from one numbered or dated name to another passed this one."""
    shapes = {re.sub(rf"\d+|{ARCHIVE_SUFFIX}$", "", each) for each in (name, first, last)}
    return len(shapes) == 1 and natural_key(first) < natural_key(name) < natural_key(last)


def _size(path: Path) -> int:
    stat = stat_of(path)
    return stat.st_size if stat else 0
