"""The checkpoint: all that a restart needs beside the store's files. See docs/checkpoint.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from streampr.common.errors import InputError
from streampr.stream.archive import ArchiveKind, read_archive, write_archive

_KIND = ArchiveKind("monitor checkpoint", 2)


@dataclass(frozen=True)
class Checkpoint:
    """A saved state. Only one of version 1 has `tables`."""

    version: int
    state: dict[str, Any]
    tables: dict[str, pl.DataFrame]

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        with read_archive(path, _KIND) as archive:
            tables = {
                name: pl.concat(
                    pl.read_ipc(each["arrow"].tobytes()) for each in archive.pieces(name)
                )
                for name in archive.header["series"]
            }
            return cls(archive.version, archive.header["state"], tables)

    @property
    def predictions(self) -> int:
        counts = self.state["counts"] if self.version == 1 else self.state["store"]["counts"]
        return int(counts.get("predictions", 0))

    def changes(self, options: Mapping[str, Any]) -> dict[str, str]:
        """A phrase for each of these options that the saved rows were not taken in under."""
        saved = self.state["options"]
        if self.version == 1:
            saved = saved | {
                "every": saved["every"].partition(" (")[0],
                "id": [saved["id"]] if saved.get("id") else [],
                "timezone": saved.get("timezone", options["timezone"]),
            }
        return {
            name: f"{_named(name)} was {_shown(saved.get(name))} and is now {_shown(value)}"
            for name, value in options.items()
            if not _agrees(saved.get(name), value)
        }


def write_checkpoint(path: Path, state: Mapping[str, Any]) -> None:
    write_archive(path, _KIND, {"state": state}, ())


def refusal(folder: Path, changes: Mapping[str, str]) -> InputError:
    return InputError(
        f"{folder} holds a monitor with other options: {'; '.join(changes.values())}. "
        "Give the same options, or another folder"
    )


def _agrees(saved: Any, wanted: Any) -> bool:
    if isinstance(saved, dict) and isinstance(wanted, dict):
        # A path is kept whole and as seen from the folder, so either can move, or both together.
        return any(saved.get(key) == path for key, path in wanted.items())
    return bool(saved == wanted or not (saved or wanted))


def _named(option: str) -> str:
    return "the source" if option == "source" else f"--{option.replace('_', '-')}"


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        value = value["absolute"]
    if isinstance(value, list) and len(value) == 1:
        [value] = value
    return "not given" if value in (None, []) else repr(value)
