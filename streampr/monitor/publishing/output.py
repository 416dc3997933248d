"""The monitor's output folder, and the files in it."""

import json
import os
import re
import shutil
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from streampr.common.atomic import StrPath, atomic_write
from streampr.common.errors import InputError, StorageError
from streampr.common.text import csv_text
from streampr.monitor.tuning import LIMITS

_DRAFT = re.compile(r"\..+\.[0-9a-f]{8}\.tmp")
_OURS = re.compile(
    r"index\.html|latest\.json|history\.csv|checkpoint\.state|(alerts|rejected)(\.1)?\.jsonl"
)
_FOLDERS = re.compile(r"store|rejected-lines|row-hashes|before-\d{8}T\d{6}Z")
_REPORT = re.compile(r"(\d{4}-\d\d-\d\dT[\d.]+Z|row-\d+)\.html")


def is_output(path: Path, out: Path) -> bool:
    """Whether the monitor that publishes in `out` writes this file."""
    folder, out = path.parent.resolve(), out.resolve()
    if folder == out or not folder.is_relative_to(out):
        return folder == out and bool(_OURS.fullmatch(path.name))
    first = folder.relative_to(out).parts[0]
    return bool(_REPORT.fullmatch(path.name) if first == "reports" else _FOLDERS.fullmatch(first))


class OutputFolder:
    """The folder `--out`, locked for one monitor. The system frees the lock when a process ends."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self.checkpoint = self.path / "checkpoint.state"
        self.store = self.path / "store"
        self._reports = self.path / "reports"
        self._lock = FileLock(self.path / ".lock", thread_local=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"another monitor is already running in {path}") from None
        except OSError as error:
            raise StorageError(f"cannot write in {path}: {error.strerror}") from error
        for draft in (*self.path.glob(".*"), *self._reports.glob(".*")):
            if _DRAFT.fullmatch(draft.name):  # left by a kill
                draft.unlink()

    def write(self, name: str, text: str) -> int:
        """Replace a file. Returns its size."""
        with atomic_write(self.path / name) as file:
            return file.write(text.encode())

    def write_history(self, timeline: pl.DataFrame) -> int:
        safe = [
            pl.col(name).replace({text: csv_text(text) for text in timeline[name].unique()})
            for name in ("model", "segment")
        ]
        table = timeline.with_columns(*safe, pl.col(pl.Float64).fill_nan(None))
        return self.write("history.csv", table.write_csv(datetime_format="%Y-%m-%dT%H:%M:%S%.f%:z"))

    def write_report(self, name: str, page: str) -> None:
        self._reports.mkdir(exist_ok=True)
        self.write(f"reports/{name}.html", page)

    def prune_reports(self, keep: int) -> list[str]:
        """Returns the reports that stay, newest first. Files of other names are left alone."""
        ours = [path for path in self._reports.glob("*.html") if _REPORT.fullmatch(path.name)]
        ours.sort(reverse=True)
        for path in ours[keep:]:
            path.unlink()
        return [f"reports/{path.name}" for path in ours[:keep]]

    def set_aside(self) -> Path:
        """Move the rows and figures so far to a new folder, from which a monitor could resume."""
        aside = self.path / f"before-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        aside.mkdir(exist_ok=True)
        # The checkpoint stays until it is replaced, so that a kill only makes this happen again.
        shutil.copy(self.checkpoint, aside)
        for path in (self.store, self._reports, self.path / "history.csv"):
            if path.exists() and not (aside / path.name).exists():
                path.rename(aside / path.name)
        self.store.mkdir(exist_ok=True)
        return aside

    def close(self) -> None:
        self._lock.release()


@dataclass
class Journal:
    """A JSON Lines file that gains each line once, however the process dies, and stays bounded.

    Lines go into the checkpoint first and into the file after, at a place fixed beforehand.
    A restart writes the checkpoint's lines to the same place again, so none is lost or doubled.
    """

    path: Path
    offset: int = 0
    lines: list[str] = field(default_factory=list)
    pending_bytes: int = 0

    def add(self, record: dict[str, Any]) -> None:
        self.lines.append(json.dumps(record, allow_nan=False) + "\n")
        self.pending_bytes += len(self.lines[-1])

    def prepare(self) -> dict[str, Any]:
        """Fix the place of the pending lines, and return what the checkpoint must hold."""
        # With an offset of 0 in the last checkpoint, `write` could not tell that the file moved.
        if self.offset and self._size() > LIMITS.journal_bytes:
            self.path.replace(self.path.with_suffix(".1.jsonl"))
        self.offset = self._size()
        return {"offset": self.offset, "lines": self.lines}

    def write(self) -> None:
        """Write the lines that the checkpoint holds, unless they have been rotated away."""
        self.path.touch()
        if self.lines and self._size() >= self.offset:
            with self.path.open("r+b") as file:
                file.seek(self.offset)
                file.write("".join(self.lines).encode())
                file.flush()
                os.fsync(file.fileno())
        self.lines, self.pending_bytes = [], 0

    def _size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0
