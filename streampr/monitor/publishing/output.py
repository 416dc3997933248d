"""The output folder, which one monitor at a time may use."""

import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from streampr.common.atomic import StrPath, atomic_write
from streampr.common.errors import InputError, StorageError
from streampr.common.text import csv_text

_DRAFT = re.compile(r"\..+\.[0-9a-f]{8}\.tmp")
_OURS = re.compile(
    r"index\.html|latest\.json|history\.csv|checkpoint\.state|(alerts|rejected)(\.1)?\.jsonl"
)
_FOLDERS = re.compile(r"store|rejected-lines|before-\d{8}T\d{6}Z")
_REPORT = re.compile(r"(\d{4}-\d\d-\d\dT[\d.]+Z|row-\d+)\.html")


def is_output(path: Path, out: Path) -> bool:
    """Whether the monitor that publishes in `out` writes this file."""
    folder, out = path.parent.resolve(), out.resolve()
    if folder == out or not folder.is_relative_to(out):
        return folder == out and bool(_OURS.fullmatch(path.name))
    first = folder.relative_to(out).parts[0]
    return bool(_REPORT.fullmatch(path.name) if first == "reports" else _FOLDERS.fullmatch(first))


class OutputFolder:
    """The system frees the lock when its process ends, however it ends."""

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
        for path in filter(Path.exists, (self.store, self._reports, self.path / "history.csv")):
            path.rename(aside / path.name)
        return aside

    def close(self) -> None:
        self._lock.release()
