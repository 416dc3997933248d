"""A JSON Lines file that gains each line once, however the process dies, and stays bounded."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streampr.monitor.tuning import LIMITS


@dataclass
class Journal:
    """Lines go into the checkpoint first and into the file after, at a place fixed beforehand.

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
