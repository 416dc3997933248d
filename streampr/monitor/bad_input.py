"""The record of input that a monitor could not use."""

import logging
import re
import time
from dataclasses import dataclass, field
from typing import Any

from streampr.monitor.clock import iso, wall_clock
from streampr.monitor.publishing.output import Journal

_GAPS_KEPT = _REASONS_KEPT = 20
# The numbers and the values in a reason. The name of a column stays.
_PARTICULARS = re.compile(r"(?<![\w'])\d+(\.\d+)?|(?<!column )(?<= )'[^']*'(?= is)")
_LONGEST_TEXT = 1000
# After a warning about a bad line, the next ones are only written down for this long.
_QUIET_SECONDS = 600

log = logging.getLogger(__name__)


@dataclass
class BadInput:
    """The counts of lines that were rejected or skipped, and the latest `gaps` in the sources."""

    journal: Journal
    rejected: int = 0
    dropped: int = 0
    ignored: int = 0
    recovered: int = 0
    gap_count: int = 0
    gaps: list[str] = field(default_factory=list)
    #: How many lines were rejected for each kind of reason.
    reasons: dict[str, int] = field(default_factory=dict)
    #: Whether the negatives so far have turned out to be strays, until the store has been told.
    has_stray_negatives: bool = False
    _quiet_until: float = 0.0

    def reject(self, place: dict[str, Any], reason: str, text: str) -> None:
        reason = reason[:_LONGEST_TEXT]
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            where = ", ".join(f"{key} {value}" for key, value in place.items())
            where, path = where.removeprefix("source "), self.journal.path
            log.warning("%s: %s. All rejected lines go to %s", where, reason.rstrip("."), path)
        self.rejected += 1
        kind = _PARTICULARS.sub("…", reason[:160])
        if kind not in self.reasons and len(self.reasons) >= _REASONS_KEPT:
            kind = "other reasons"
        self.reasons[kind] = self.reasons.get(kind, 0) + 1
        self.journal.add({**place, "reason": reason, "text": text[:_LONGEST_TEXT]})

    def recover(self, lines: int) -> None:
        """So many lines that were rejected have now been used."""
        self.recovered += lines
        if self.recovered >= self.rejected:
            self.reasons = {}

    def gap(self, sentence: str) -> None:
        log.warning("gap: %s", sentence)
        self.gap_count += 1
        self.gaps = [*self.gaps, f"{iso(wall_clock())}: {sentence}"][-_GAPS_KEPT:]

    def withdraw_negatives(self, sentence: str) -> None:
        """The negatives of all earlier batches had a stray label, and must not count."""
        log.warning("%s. They are taken back", sentence)
        self.has_stray_negatives = True

    def saved(self) -> dict[str, Any]:
        names = ("rejected", "dropped", "ignored", "recovered", "gap_count", "gaps", "reasons")
        return {name: getattr(self, name) for name in names}
