"""One source's events between being read and being applied."""

from typing import Any, Protocol

import polars as pl

from streampr.monitor.records import BEFORE_ALL, wall_clock


class Intake(Protocol):
    """Where checked events come from. `behind` and `ended` mean what they do for a feed."""

    behind: bool
    ended: bool

    @property
    def timed(self) -> bool: ...

    def read(self) -> pl.DataFrame | None: ...


class Lane:
    """Gives each event a `number` and a `clock`: the latest time in this source up to it.

    With `once`, it stops reading when it first reaches the end.
    """

    def __init__(self, intake: Intake, schema: pl.Schema, *, once: bool = False) -> None:
        self.intake = intake
        self.pending = pl.DataFrame(schema={**schema, "clock": pl.Int64, "number": pl.Int64})
        self.taken = 0
        self.clock = BEFORE_ALL
        self.heard = wall_clock()
        self.behind = True
        self.finished = False
        self._once = once

    @property
    def caught_up(self) -> bool:
        return not (self.behind or self.pending.height)

    def fill(self, blocks: int = 1) -> None:
        """Read up to so many blocks, once the last ones have been taken."""
        if self.finished:
            return
        if self.pending.height:
            self.behind = True  # more may have come while these waited
            return
        self._read()
        for _ in range(blocks - 1):
            if self.behind and not self.finished:
                self._read()

    def _read(self) -> None:
        events = self.intake.read()
        self.behind = self.intake.behind
        self.finished = self.intake.ended or (self._once and not self.behind)
        if events is not None and events.height:
            clock = events["time"].fill_null(BEFORE_ALL).cum_max().clip(self.clock)
            first = self.taken + self.pending.height
            events = events.with_columns(
                clock=clock, number=pl.int_range(first, first + len(events))
            )
            self.pending = self.pending.vstack(events) if self.pending.height else events
            self.clock, self.heard = clock[-1], wall_clock()

    def take(self, rows: int) -> pl.DataFrame:
        taken, self.pending = self.pending[:rows], self.pending[rows:]
        self.taken += taken.height
        return taken

    def saved(self) -> dict[str, Any]:
        return {"taken": self.taken, "clock": self.clock, "heard": self.heard}

    def restore(self, saved: dict[str, Any], pending: pl.DataFrame) -> None:
        self.taken, self.clock, self.heard = saved["taken"], saved["clock"], saved["heard"]
        self.pending = pending
