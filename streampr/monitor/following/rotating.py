"""One growing file, followed through rotations by renaming or by copying and truncating."""

import logging
import math
import os
import re
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.feed import Block, Feed, FileVersion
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
from streampr.monitor.following.tuning import FOLLOWING
from streampr.sources.paths import natural_key

# A shorter start may be a banner that every log has, so it stands only for a file that ends there.
TELLING_BYTES = 256
_NUMBER = r"[._-]\d[\dT._:-]*"

log = logging.getLogger(__name__)


class RotatingFeed(Feed):
    """A log and its rotated files, which are found beside it by inode and then by content.

    A rotated file is unread unless it begins like one that has been seen, of which a length and a
    checksum are kept. Its time of change plays no part in that, as the clock may be set back.
    If the log is a link, it is looked for beside the link and beside its past and present target.
    """

    def __init__(
        self, path: Path, position: Mapping[str, Any], decoder: Decoder, *, once: bool
    ) -> None:
        super().__init__(str(path))
        self._path, self._decoder, self._once = path, decoder, once
        self._log: Log | None = None
        self._previous: Log | None = None
        self._previous_until = 0.0
        self._head = b""  # of the cursor's file, as far as it has been read
        self._cursor = Cursor(**position["cursor"]) if position.get("cursor") else None
        self._seen: list[list[int]] = position.get("starts", [])
        self._renames_by_infix: bool = position.get("renames_by_infix", False)
        self._target = Path(position.get("target") or path.resolve())
        self.is_intact = position.get("intact", not position)
        # The inode, size and time of change of files whose starts are known to have been seen.
        self._passed = set[tuple[int, int, int]]()
        if not position or "modified" in position:  # release 0.1.0 went by that time
            self._pass_over_earlier(position.get("modified", math.inf))
        if not position:
            self._open(path, Cursor(path.name))

    @property
    def files(self) -> dict[str, FileVersion]:
        return {str(self._path.absolute()): self._cursor.file} if self._cursor else {}

    @property
    def is_of_another_kind(self) -> bool:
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
            "starts": self._seen,
            "renames_by_infix": self._renames_by_infix,
            "intact": self.is_intact,
            "target": str(self._target) if self._path.is_symlink() else None,
        }

    def close(self) -> None:
        self._close_log()
        self._linger_on(None)

    def _pass_over_earlier(self, before: float) -> None:
        """What was rotated before the first start is not ours to read, however it is named."""
        if before == math.inf and (count := len(self._rotated())):
            files = f"{count} rotated files beside {self.name} are"
            files = files if count > 1 else f"a rotated file beside {self.name} is"
            log.warning("%s not read: to read such files too, name their folder", files)
        for path, stat in self._rotated(any_infix=True).items():
            if stat.st_mtime_ns < before and self._is_new(start := first_bytes(path)):
                self._note_seen(start)

    def _linger_on(self, opened: Log | None) -> None:
        if self._previous:
            self._previous.close()
        self._previous, self._previous_until = opened, time.monotonic() + FOLLOWING.linger_seconds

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

    def _read(self, opened: Log) -> Block | None:
        live = self._is_live()
        if live and not opened.cursor.offset and self._unread():
            self._move_on()  # it was filled, copied and emptied before any of it was read
            return None
        # Asked before reading: a writer that has begun the next file is done with this one.
        superseded = not live and (self._unread() or _size(self._path))
        block = opened.read()
        if not (opened.more or superseded):
            block = block or (opened.last_line(once=self._once) if live else None)
            self.behind, self.unfinished = bool(block) and opened.unfinished, opened.unfinished
        elif not (block or opened.more):
            if not (opened.stat().st_nlink or self._unread()):  # an export was renamed over it
                self._reopen(is_read=True)
                return None
            block = opened.torn_line()
            self._head, self._log = opened.head, None
            self._linger_on(opened)
            self._move_on()
        return block

    def _reopen(self, *, is_read: bool = False) -> None:
        """Find the cursor's file wherever it is now, or go on with the next."""
        self._close_log()
        if cursor := self._cursor:
            if any(self._open(path, cursor) for path in self._candidates(cursor)):
                return
            loss = (
                f"{self._place()} was deleted or truncated, and has no copy beside it: "
                "whatever was written after that is lost"
            )
            if cursor.offset:
                is_rotated = bool(self._unread())
                loss = "" if is_read or cursor.stamp else loss  # only a table read whole has one
                self.gone.append(cursor.gone(loss, is_rotated=is_rotated))
                self._cursor, self.is_intact = None, self.is_intact and not is_rotated
        self._move_on()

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
        if self._cursor and self._cursor.offset:
            self.gone.append(self._cursor.gone("", is_rotated=True))
            self.is_intact = False
        self._cursor = None
        if self._head:
            self._note_seen(self._head)
        self._forget_deleted()
        for path in self._unread():
            self._note_seen(first_bytes(path))
            self.is_intact = False
            if self._open(path, Cursor(path.name)):
                return
        if self._open(self._path, Cursor(self._path.name)):
            self._target = self._path.resolve()

    def _open(self, path: Path, cursor: Cursor) -> bool:
        cursor = replace(cursor, name=path.name, next_check=0)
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

    def _rotated(self, *, any_infix: bool = False) -> dict[Path, os.stat_result]:
        """The files that are named as rotations of the log, except the cursor's own."""
        files, own = self._neighbours(), self._cursor and self._cursor.inode
        forms = [re.escape(name.name) + _NUMBER + ARCHIVE_SUFFIX for name in self._names()]
        # "log-2.csv" may be another writer's, unless ours was seen to be renamed in that way.
        infix = "|".join(
            re.escape(name.stem) + _NUMBER + re.escape(name.suffix) + ARCHIVE_SUFFIX
            for name in self._names()
        )
        if any(re.fullmatch(infix, p.name) and stat.st_ino == own for p, stat in files.items()):
            self._renames_by_infix = True
        forms += [infix] if self._renames_by_infix or any_infix else []
        _, last, present = self._names()
        return {
            path: stat
            for path, stat in files.items()
            if stat.st_size and stat.st_ino != own
            if any(re.fullmatch(form, path.name) for form in forms)
            or _is_between(path.name, last.name, present.name)
        }

    def _unread(self) -> list[Path]:
        """Rotated files that are still to be read, oldest first."""
        files, unread = self._rotated(), []
        stamps = {path: (s.st_ino, s.st_size, s.st_mtime_ns) for path, s in files.items()}
        self._passed &= set(stamps.values())
        for path in (path for path in files if stamps[path] not in self._passed):
            if not self._is_new(start := first_bytes(path)):
                self._passed.add(stamps[path])
            # A copy counts only once its original has been emptied.
            elif not (start and first_bytes(self._path).startswith(start)):
                unread.append(path)
        unread.sort(key=natural_key, reverse=True)
        return sorted(unread, key=lambda path: files[path].st_mtime_ns)

    def _is_new(self, start: bytes) -> bool:
        """Whether no file that has been seen begins so. A copy may lack the last lines."""
        lengths = {length for length, _ in self._seen if length >= TELLING_BYTES}
        checksums = {zlib.crc32(start), *(zlib.crc32(start[:length]) for length in lengths)}
        if any(checksum in checksums for _, checksum in self._seen):
            return False
        if start and self._head.startswith(start):
            self._note_seen(start)
            return False
        return True

    def _note_seen(self, start: bytes) -> None:
        if (seen := [len(start), zlib.crc32(start)]) not in self._seen:
            self._seen.append(seen)

    def _forget_deleted(self) -> None:
        """Of the starts that have been seen, keep the latest and those of files that are there."""
        files = self._rotated(any_infix=True)
        if len(self._seen) > 2 * FOLLOWING.files_remembered + len(files):
            starts = [start for path in files if not self._is_new(start := first_bytes(path))]
            self._seen = self._seen[-FOLLOWING.files_remembered :]
            for start in starts:
                self._note_seen(start)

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
