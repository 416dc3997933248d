"""The checkpoint: all that a restart needs beside the store's files. See docs/checkpoint.md."""

import logging
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from streampr.common.errors import InputError
from streampr.monitor.options import DEFAULT_ROWS, Settings
from streampr.monitor.publishing.output import OutputFolder
from streampr.monitor.storing.columns import Shape
from streampr.monitor.storing.files import StoreFolder
from streampr.stream.archive import ArchiveKind, read_archive, write_archive

_KIND = ArchiveKind("monitor checkpoint", 2)

State = dict[str, Any]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """A saved state. Only one of version 1 has `tables`."""

    version: int
    state: State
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


def resume(
    out: OutputFolder,
    files: StoreFolder,
    settings: Settings,
    shape: Shape,
    identity: State,
    rewound: Callable[[State], State] | None,
) -> tuple[Settings, State]:
    """The settings and the state to go on from. Rows of other options cannot be mixed with new."""
    if not out.checkpoint.exists():
        return settings, {}
    checkpoint = Checkpoint.read(out.checkpoint)
    state, saved = checkpoint.state, checkpoint.state["options"]
    former = settings.with_default_rows(saved.get("every"))
    changes = checkpoint.changes(identity | former.identity())
    if changes and not checkpoint.predictions:
        return settings, {}  # a first attempt with a wrong option has lines to regain, none to lose
    # These say better when the same rows happened, so the sources are read again.
    clarifying = {
        "timezone": identity.get("time") and settings.timezone != "UTC",
        "label_time": not saved.get("label_time"),
    }
    if changes and not (rewound and all(map(clarifying.get, changes))):
        raise InputError(
            f"{out.path} holds a monitor with other options: {'; '.join(changes.values())}. "
            "Give the same options, or another folder"
        )
    if rewound and (reason := "; ".join(changes.values()) or state.get("start_over")):
        kept = ["alerts_file", "undelivered", *["alerts"] * (checkpoint.version > 1)]
        state = {name: state[name] for name in kept} | {"inputs": rewound(state["inputs"])}
        aside = out.set_aside()
        kept_in = f". What was measured before is now in {aside}" if changes else ""
        log.warning("%s, so the sources are read again%s", reason, kept_in)
        if not changes:  # the sources are intact, and this may happen every night
            shutil.rmtree(aside)
    elif checkpoint.version == 1:
        from streampr.monitor.storing.migration import migrated

        state = migrated(state, checkpoint.tables, files, former, shape)
    if not former.periods.every == DEFAULT_ROWS != settings.periods.every:
        return former, state
    # A rule has been added, and needs shorter periods. What goes by their numbers is void.
    periods, alerts = state.get("periods", {}), state.get("alerts", {})
    void = {"periods": periods | {"shorten": True}, "alerts": alerts | {"rules": {}}}
    return settings, state | void | {"estimates": {}}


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
