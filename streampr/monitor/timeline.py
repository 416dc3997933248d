"""The periods whose figures can still change, and which rows belong to them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl
from sortedcontainers import SortedDict

from streampr.common.arrays import Bools, Ints
from streampr.evaluation.periods import Periods
from streampr.monitor.ledger import Ledger
from streampr.monitor.merge import Step
from streampr.monitor.records import BEFORE_ALL, NEVER, UNLABELLED

# A period that awaits no label stays open for stragglers, unless these limits are passed.
STRAGGLER_ROWS = 1_000_000
STRAGGLER_PERIODS = 1000


@dataclass
class OpenPeriod:
    """Its rows lie from `first_row` to `end_row`, and labels can reach them until `deadline`."""

    first_row: int = NEVER
    end_row: int = 0
    deadline: int = BEFORE_ALL
    report: str = "none"  # how its dated report stands: or provisional, final or outdated


class Timeline:
    """A row is `late` if its period has closed. It then counts in the window only."""

    def __init__(self, periods: Periods, ledger: Ledger) -> None:
        self.periods, self._ledger = periods, ledger
        self.open: SortedDict[int, OpenPeriod] = SortedDict()
        self.first_open = BEFORE_ALL
        self.late = 0

    def current(self) -> int:
        """The period in progress. All earlier ones have ended."""
        ledger = self._ledger
        return self._number(ledger.clock if self.periods.timed else ledger.counts.predictions)

    def split(self, step: Step) -> tuple[Step, Step]:
        """The events until the current period ends, and the others."""
        end = self._start(self.current() + 1)
        if self.periods.timed:
            return step.split_at_clock(end)
        return step.split_at_row(end - self._ledger.counts.predictions)

    def assign(self, new: pl.DataFrame) -> tuple[pl.DataFrame, list[int]]:
        """The new rows with their `period`, and the periods that have gained rows."""
        if self.periods.timed:
            numbers = self.periods.numbers(new["time"].to_numpy())
            closed = self.periods.numbers(new["clock"].to_numpy() - self._ledger.wait)
            late = numbers < closed.clip(self.first_open)
            self.late += int(np.count_nonzero(late))
            numbers = np.where(late, BEFORE_ALL, numbers)
        else:
            numbers = self.periods.numbers(new["row"].to_numpy())
        new = new.with_columns(period=numbers)
        awaiting = (
            pl.col("time").filter(pl.col("id").is_not_null()) if "id" in new else pl.lit(None)
        )
        extents = (
            new.group_by("period")
            .agg(first=pl.col("row").min(), last=pl.col("row").max(), latest=awaiting.max())
            .filter(pl.col("period") != BEFORE_ALL)
        )
        for number, first, last, latest in extents.iter_rows():
            period = self.open.setdefault(number, OpenPeriod())
            period.first_row, period.end_row = min(period.first_row, first), last + 1
            if latest is not None:
                period.deadline = max(period.deadline, latest + self._ledger.wait)
        return new, extents["period"].to_list()

    def due(self, *, crowded: bool) -> Iterator[int]:
        """The oldest periods, as far as nothing can change them or, if `crowded`, need to."""
        ledger, current = self._ledger, self.current()
        for count, (number, period) in enumerate(self.open.items()):
            if number >= current or ledger.clock <= period.deadline:
                return
            pushed_out = (
                crowded
                and period.deadline == BEFORE_ALL
                and (
                    ledger.counts.predictions - period.end_row > STRAGGLER_ROWS
                    or len(self.open) - count > STRAGGLER_PERIODS
                )
            )
            if (
                self.periods.timed
                and not pushed_out
                and ledger.clock < self._start(number + 1) + ledger.wait
            ):
                return
            yield number

    def close(self, number: int) -> None:
        del self.open[number]
        self.first_open = number + 1

    def rows(self, number: int) -> pl.DataFrame:
        period = self.open[number]
        rows = self._ledger.view(period.first_row, period.end_row)
        return rows.filter(rows["period"] == number)

    @property
    def trailing(self) -> bool:
        """Whether a point of the timeline covers something other than its own period."""
        return self.periods.window != self.periods.every

    def point_rows(self, number: int) -> pl.DataFrame:
        """The rows that a period's point on the timeline covers."""
        if not self.trailing:
            return self.rows(number)
        rows = self._ledger.view()
        slots, (first, end) = self._slots(rows), self.periods.windows(np.array([number]))
        return rows.filter((slots >= first) & (slots < end)).filter(pl.col("period") != BEFORE_ALL)

    def awaits_labels(self, number: int) -> bool:
        reachable = self._ledger.clock <= self.open[number].deadline
        return reachable and (self.rows(number)["label"] == UNLABELLED).any()

    def needed(self) -> Bools:
        """Which of the ledger's rows some period that is open, or may yet open, covers."""
        rows, ledger = self._ledger.rows, self._ledger
        first = self._number(ledger.clock - ledger.wait) if self.periods.timed else self.current()
        first = min(max(first, self.first_open), *self.open.keys()[:1], NEVER)
        if not self.trailing:
            return (rows["period"] >= first).to_numpy()
        first_slot = min(2 * first, self.periods.windows(np.array([first]))[0][0])
        needed: Bools = self._slots(rows) >= first_slot
        return needed

    def saved(self) -> dict[str, Any]:
        periods = [[number, asdict(period)] for number, period in self.open.items()]
        return {"open": periods, "first_open": self.first_open, "late": self.late}

    def restore(self, saved: dict[str, Any]) -> None:
        self.open.update({number: OpenPeriod(**period) for number, period in saved["open"]})
        self.first_open, self.late = saved["first_open"], saved["late"]

    def _slots(self, rows: pl.DataFrame) -> Ints:
        return self.periods.slots(rows["time" if self.periods.timed else "row"].to_numpy())

    def _number(self, position: int) -> int:
        return int(self.periods.numbers(np.array([position]))[0])

    def _start(self, number: int) -> int:
        return int(self.periods.starts(np.array([number]))[0])
