"""What a monitor reads from, and the account of what it could not use."""

import logging
import time
from dataclasses import dataclass, field
from typing import Any, Protocol

import polars as pl

from streampr.monitor.alerting.alerts import iso
from streampr.monitor.lane import Intake
from streampr.monitor.publishing.journal import Journal
from streampr.monitor.records import Shape, wall_clock

GAPS_KEPT = 20
LONGEST_TEXT = 1000
# After a warning about a bad line, the next ones are only written down for this long.
QUIET_SECONDS = 600

log = logging.getLogger(__name__)


class Inputs(Protocol):
    """With `by_arrival`, predictions have no times of their own and the wall clock rules."""

    @property
    def name(self) -> str: ...
    @property
    def shape(self) -> Shape: ...
    @property
    def by_arrival(self) -> bool: ...
    @property
    def predictions(self) -> Intake: ...
    @property
    def labels(self) -> Intake: ...

    def saved(self) -> dict[str, Any]: ...
    def close(self) -> None: ...


class NoLabels:
    """The second source of predictions that bring their own labels."""

    behind, ended, timed = False, True, True

    def read(self) -> pl.DataFrame | None:
        return None


@dataclass
class Losses:
    """`gaps` has the latest few of `gap_count` stretches that could not be read."""

    journal: Journal
    rejected: int = 0
    dropped: int = 0
    gap_count: int = 0
    gaps: list[str] = field(default_factory=list)
    _quiet_until: float = 0.0

    def reject(self, place: dict[str, Any], reason: str, text: str) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + QUIET_SECONDS
            where = ", ".join(f"{key} {value}" for key, value in place.items())
            where, path = where.removeprefix("source "), self.journal.path
            log.warning(
                "%s: %s. All rejected lines go to %s",
                where,
                reason[:LONGEST_TEXT].rstrip("."),
                path,
            )
        self.rejected += 1
        self.journal.add({**place, "reason": reason[:LONGEST_TEXT], "text": text[:LONGEST_TEXT]})

    def gap(self, sentence: str) -> None:
        log.warning("gap: %s", sentence)
        self.gap_count += 1
        self.gaps = [*self.gaps, f"{iso(wall_clock())}: {sentence}"][-GAPS_KEPT:]

    def counts(self) -> dict[str, int]:
        return {
            "rejected_lines": self.rejected,
            "dropped_rows": self.dropped,
            "gaps": self.gap_count,
        }

    def saved(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("rejected", "dropped", "gap_count", "gaps")}
