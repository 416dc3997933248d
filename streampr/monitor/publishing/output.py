"""The output folder, which one monitor at a time may use."""

import re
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
_REPORT = re.compile(r"(\d{4}-\d\d-\d\dT[\d.]+Z|row-\d+)\.html")


def is_output(path: Path, out: Path) -> bool:
    """Whether the monitor that publishes in `out` writes this file."""
    if _REPORT.fullmatch(path.name):
        return path.parent.resolve() == out.resolve() / "reports"
    return bool(_OURS.fullmatch(path.name)) and path.parent.resolve() == out.resolve()


class OutputFolder:
    """The system frees the lock when its process ends, however it ends."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self.checkpoint = self.path / "checkpoint.state"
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

    def write(self, name: str, text: str) -> None:
        with atomic_write(self.path / name) as file:
            file.write(text.encode())

    def write_history(self, timeline: pl.DataFrame) -> None:
        safe = [
            pl.col(name).replace({text: csv_text(text) for text in timeline[name].unique()})
            for name in ("model", "segment")
        ]
        table = timeline.with_columns(*safe, pl.col(pl.Float64).fill_nan(None))
        self.write("history.csv", table.write_csv(datetime_format="%Y-%m-%dT%H:%M:%S%.f%:z"))

    def write_report(self, name: str, page: str) -> None:
        self._reports.mkdir(exist_ok=True)
        self.write(f"reports/{name}.html", page)

    def prune_reports(self, keep: int) -> None:
        """Files that the monitor did not name are left alone."""
        ours = [path for path in self._reports.glob("*.html") if _REPORT.fullmatch(path.name)]
        for path in sorted(ours, reverse=True)[keep:]:
            path.unlink()

    def close(self) -> None:
        self._lock.release()
