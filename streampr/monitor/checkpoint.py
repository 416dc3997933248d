"""The checkpoint: JSON and tables in one archive. docs/checkpoint.md describes its contents."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streampr.common.errors import InputError
from streampr.stream.archive import ArchivePiece, read_archive, write_archive

KIND = "monitor checkpoint"
PIECE_ROWS = 50_000
# The entry of the options that says how lines are read. It alone may change, as a log's form may.
READING = "reading"


@dataclass(frozen=True)
class Checkpoint:
    state: dict[str, Any]
    tables: dict[str, pl.DataFrame]

    def write(self, path: Path) -> None:
        write_archive(path, KIND, {"state": self.state}, self._pieces())

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        with read_archive(path, KIND) as archive:
            tables = {
                name: pl.concat(
                    pl.read_ipc(each["arrow"].tobytes()) for each in archive.pieces(name)
                )
                for name in archive.header["series"]
            }
            return cls(archive.header["state"], tables)

    def _pieces(self) -> Iterator[ArchivePiece]:
        for name, table in self.tables.items():
            for start in range(0, max(table.height, 1), PIECE_ROWS):
                file = io.BytesIO()
                table.slice(start, PIECE_ROWS).write_ipc(file, compat_level=pl.CompatLevel.oldest())
                yield name, {"arrow": np.frombuffer(file.getbuffer(), np.uint8)}


def resumable(path: Path, options: Mapping[str, Any]) -> Checkpoint | None:
    """The checkpoint to go on from. Rows taken in under other options cannot be mixed with new."""
    if not path.exists():
        return None
    checkpoint = Checkpoint.read(path)
    saved = checkpoint.state["options"]
    changed = [name for name, value in options.items() if not _same(saved.get(name), value)]
    if changed and not checkpoint.state["counts"]["predictions"]:
        return None  # a first attempt with a wrong option has nothing to lose, and lines to regain
    changes = [
        f"{_named(name)} was {_shown(saved.get(name))} and is now {_shown(options[name])}"
        for name in changed
        if name != READING
    ]
    if not changes:
        return checkpoint
    raise InputError(
        f"{path.parent} holds a monitor with other options: {'; '.join(changes)}. "
        "Give the same options, or another folder"
    )


def _same(saved: Any, wanted: Any) -> bool:
    """A path is kept whole and as seen from the folder, so either can move, or both together."""
    if isinstance(saved, dict) and isinstance(wanted, dict):
        return any(saved.get(key) == path for key, path in wanted.items())
    return bool(saved == wanted)


def _named(option: str) -> str:
    return "the source" if option == "source" else f"--{option.replace('_', '-')}"


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        value = value["absolute"]
    return "not given" if value in (None, []) else repr(value)
