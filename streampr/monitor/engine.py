"""Events in; window, history and alerts out. Nothing here reads a source or writes a file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from streampr.monitor.alerting.alerts import Alerts, Record
from streampr.monitor.alerting.rules import Rule
from streampr.monitor.checkpoint import Checkpoint
from streampr.monitor.history import History
from streampr.monitor.judge import Judge, kinds
from streampr.monitor.ledger import Ledger
from streampr.monitor.measuring import Measurement, measure
from streampr.monitor.merge import Step
from streampr.monitor.options import Settings
from streampr.monitor.records import BEFORE_ALL, NEVER, Shape, wall_clock
from streampr.monitor.timeline import Timeline

# The ledger is swept whenever it has grown by a quarter, and by this many rows.
SWEEP_ROWS = 100_000


class Engine:
    """Whatever hangs on the moment, such as an alert, is decided where a period ends.

    So the outcome depends on the order of the events, and not on how they are cut into steps.
    """

    def __init__(
        self,
        settings: Settings,
        shape: Shape,
        rules: Sequence[Rule],
        announce: Callable[[Record], None],
    ) -> None:
        self.settings, self.shape = settings, shape
        negative = settings.options.unlabelled == "negative"
        self.ledger = Ledger(shape.schema, settings.wait, unlabelled_negative=negative)
        self.timeline = Timeline(settings.periods, self.ledger)
        self.history = History(settings.periods, measure(self.ledger.view(), shape))
        self.alerts = Alerts(rules, settings.options.false_alarms, announce)
        self.judge = Judge(self.alerts, self.timeline, self._measure_period)
        #: Closed periods whose dated report is still to be written.
        self.unreported: dict[int, Measurement] = {}
        self._swept_to = 0
        self._refreshed_at = BEFORE_ALL

    def apply(self, step: Step) -> None:
        while step:
            events, step = self._split(step)
            period = self.timeline.current()
            if events:
                self._add(events)
            if step and self.timeline.periods.timed:
                self.ledger.advance(step.first_clock())
            if self.timeline.current() != period:
                self._settle(period_ended=True)
        if self.ledger.rows.height > 1.25 * self._swept_to + SWEEP_ROWS:
            self._sweep()

    def advance(self, clock: int) -> None:
        """Let time pass without an event."""
        period = self.timeline.current()
        self.ledger.advance(clock)
        if self.timeline.current() != period:
            self._settle(period_ended=True)

    def refresh(self, *, caught_up: bool) -> Measurement:
        """Bring the history up to date, and measure the current window."""
        if caught_up:
            self._settle(period_ended=False)
        if self.ledger.unlabelled_negative:
            self._changed(self.ledger.periods_expired_since(self._refreshed_at))
        self._refreshed_at = self.ledger.clock
        self._sweep()
        for number in self.timeline.open:
            if number not in self.history.open:
                self.history.record(number, measure(self.timeline.point_rows(number), self.shape))
        self.history.trim()
        # Unlabelled rows are not kept for the window, so its shares are those of its periods.
        rows = self.ledger.window(self.settings.window)
        periods = rows["period"].to_numpy()
        first = periods.min(initial=self.timeline.current(), where=periods != BEFORE_ALL)
        counts = self.history.counts(first if rows.height else BEFORE_ALL)
        return replace(measure(rows, self.shape), counts=counts)

    def provisional(self) -> list[int]:
        """The periods that have not ended, or that still await labels."""
        timeline, current = self.timeline, self.timeline.current()
        return [n for n in timeline.open if n >= current or timeline.awaits_labels(n)]

    def reports(self, provisional: Sequence[int]) -> Iterator[tuple[int, Measurement]]:
        """The dated reports to write: when a period ends, and again once its labels are in."""
        keep = self.settings.options.keep_reports if self.settings.by_period else 0
        ended = list(self.timeline.open.irange(maximum=self.timeline.current() - 1))
        for number in sorted([*self.unreported, *ended], reverse=True)[:keep]:
            period = self.timeline.open.get(number)
            if period is None:
                yield number, self.unreported[number]
            elif period.report != (state := "provisional" if number in provisional else "final"):
                yield number, self._measure_period(number)
                period.report = state
        self.unreported.clear()

    def counts(self) -> dict[str, int]:
        counts, (waiting, expired) = self.ledger.counts, self.ledger.waiting_and_expired()
        early, too_late = self.ledger.waiting_and_too_late()
        return {
            "predictions": counts.predictions,
            "labelled_predictions": counts.predictions - waiting - expired,
            "waiting_predictions": waiting,
            "expired_predictions": expired,
            "duplicate_predictions": counts.duplicate_predictions,
            "late_predictions": self.timeline.late,
            "waiting_labels": early,
            "repeated_labels": counts.repeated_labels,
            "corrected_labels": counts.corrected_labels,
            "too_late_labels": too_late,
        }

    def statuses(self) -> Iterator[Record]:
        ended = self.timeline.current() > min(self.timeline.open, default=NEVER)
        return self.alerts.statuses(
            self.shape.models, "too few labels" if ended else "no period yet"
        )

    def name_models(self, shape: Shape, rules: Sequence[Rule]) -> None:
        """Take the score column's name, which may be unknown until the first prediction."""
        self.shape = shape
        self.alerts.rules = {rule.name: rule for rule in rules}

    def save(self, checkpoint: Checkpoint) -> None:
        self.ledger.save(checkpoint)
        checkpoint.tables["history"] = self.history.closed
        checkpoint.state.update(
            segments=self.history.segments,
            periods=self.timeline.saved(),
            checks=self.judge.saved(),
            alerts=self.alerts.saved(),
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        self.ledger.restore(checkpoint)
        self.history.restore(checkpoint.tables["history"], checkpoint.state["segments"])
        self.timeline.restore(checkpoint.state["periods"])
        self.judge.restore(checkpoint.state["checks"])
        self.alerts.restore(checkpoint.state["alerts"], wall_clock())

    def _split(self, step: Step) -> tuple[Step, Step]:
        """Each piece costs a pass over the held ids, so only cut where a decision may be due."""
        if self.alerts.rules or "id" not in step.predictions or step.predictions["id"].has_nulls():
            return self.timeline.split(step)
        return step.split_at_clock(NEVER)

    def _add(self, events: Step) -> None:
        new, relabelled = self.ledger.add(events)
        new, changed = self.timeline.assign(new)
        self.ledger.append(new)
        self._changed(changed + self.ledger.rows["period"].gather(relabelled).unique().to_list())

    def _changed(self, periods: list[int]) -> None:
        changed = [number for number in periods if number in self.timeline.open]
        self.judge.forget(changed)
        for number in changed:
            if self.timeline.open[number].report == "final":
                self.timeline.open[number].report = "outdated"
        if changed and self.timeline.trailing:
            changed = list(self.timeline.open.irange(min(changed)))
        for number in changed:
            self.history.open.pop(number, None)

    def _settle(self, *, period_ended: bool) -> None:
        closing = list(self.timeline.due(crowded=period_ended))
        if self.settings.by_period:
            self.judge.check(closing, early=period_ended and not self.ledger.unlabelled_negative)
        else:
            self._check_window()
        for number in closing:
            point = measure(self.timeline.point_rows(number), self.shape)
            self.history.record(number, point)
            self.history.close(number)
            if self.settings.by_period and self.timeline.open[number].report != "final":
                own = self._measure_period(number) if self.timeline.trailing else point
                self.unreported[number] = own
                if len(self.unreported) > self.settings.options.keep_reports:
                    del self.unreported[min(self.unreported)]
            self.timeline.close(number)

    def _sweep(self) -> None:
        if self.ledger.rows.height:
            self.ledger.forget(self.timeline.needed(), self.settings.window)
        self._swept_to = self.ledger.rows.height

    def _measure_period(self, number: int) -> Measurement:
        return measure(self.timeline.rows(number), self.shape)

    def _check_window(self) -> None:
        for patient, rules in kinds(self.alerts.rules.values()):
            window = measure(self.ledger.window(self.settings.window, settled=patient), self.shape)
            predictions = self.ledger.counts.predictions
            labelled = predictions - sum(self.ledger.waiting_and_expired())
            window = replace(window, counts={"": (labelled, predictions)})
            self.alerts.check(rules, [window.evidence(rules)], wall_clock(), {})
