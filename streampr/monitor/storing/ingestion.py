"""The reading of events from their sources, and their way into the store."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.common.threads import Workers
from streampr.joining.ids import hash_ids
from streampr.joining.matching import NO_TIME
from streampr.monitor.bad_input import BadInput
from streampr.monitor.clock import BEFORE_ALL, HOUR, NEVER, EventClock, known, wall_clock
from streampr.monitor.observation import Intake
from streampr.monitor.storing.columns import IGNORED, LABELS, UNLABELLED
from streampr.monitor.storing.events import EventStore
from streampr.monitor.storing.joiner import Arrivals
from streampr.monitor.tuning import LIMITS
from streampr.values.batch import Batch
from streampr.values.rows import widest

if TYPE_CHECKING:
    from concurrent.futures import Future

# The store takes a few times the bytes that events have in memory, as it files them twice.
_DISK_PER_BYTE = 4
_NEWEST_ROWS = 5000


class Side(Protocol):
    """A source of predictions or of labels. It is `behind` while more may be there already."""

    behind: bool
    ended: bool
    #: Rows that were read before with the other label, until the caller takes them.
    corrections: list[Batch]

    @property
    def timed(self) -> bool: ...
    @property
    def lag(self) -> int | None: ...
    @property
    def trouble(self) -> str | None: ...

    def read(self) -> Batch | None: ...


class Inputs(Protocol):
    """All that a monitor reads. `saved` is where it stands after the last read."""

    @property
    def name(self) -> str: ...
    @property
    def predictions(self) -> Side: ...
    @property
    def labels(self) -> Side | None: ...

    def saved(self) -> dict[str, Any]: ...
    def close(self) -> None: ...


class Ingestion:
    """The way of events from the sources into the store, which pauses when the disk runs short.

    Events are held until there are many. A worker then joins and writes them while the next are
    read, so the store may be read only after `flush`.
    """

    def __init__(
        self,
        inputs: Inputs,
        store: EventStore,
        bad_input: BadInput,
        worker: Workers,
        saved: Mapping[str, Any],
    ) -> None:
        self._store, self._bad_input, self._worker = store, bad_input, worker
        sides = {"predictions": inputs.predictions, "labels": inputs.labels}
        self.sides = {name: side for name, side in sides.items() if side is not None}
        self.clock = EventClock(max((store.periods.typical_micros or HOUR) // 4, 1), saved)
        self.caught_up = False
        #: Why events or the checkpoint could not be written, until a refresh has succeeded.
        self.failure: str | None = None
        self._started = wall_clock()
        self._lines: list[tuple[str, int, int]] = []
        self._held: dict[str, list[pl.DataFrame]] = {name: [] for name in sides}
        self._writes: list[Callable[[], None]] = []
        self._writing: Future[None] | None = None

    @property
    def ended(self) -> bool:
        return all(side.ended for side in self.sides.values())

    def trouble(self) -> str | None:
        """Why intake has paused, if it has."""
        if self.failure is None and self._store.folder.room() < 0:
            return f"the disk of {self._store.folder.path.parent} is nearly full"
        return self.failure

    def step(self) -> bool:
        """Read on, unless intake has paused. Returns whether there may be more at once."""
        if self.trouble():
            self.caught_up = False
            return False
        self.read()
        size = sum(frame.estimated_size() for frames in self._held.values() for frame in frames)
        is_short = size * _DISK_PER_BYTE > self._store.folder.room()
        if max(map(self._rows, self._held)) >= LIMITS.bulk_rows or is_short:
            try:
                self._start_writing()
            except OSError as error:
                self.failure = str(error)
        return not self.caught_up

    def read(self) -> None:
        """Read a little of each side."""
        labels = self._read("labels") if self._labels_are_due() else None
        predictions, now, clock = self._read("predictions"), wall_clock(), self.clock
        if predictions:
            self._hold_predictions(predictions, now)
        if labels:
            self._hold_labels(labels, now)
        self.caught_up = not any(side.behind and not side.ended for side in self.sides.values())
        if self.caught_up and clock.first_caught_up is None:
            clock.first_caught_up = clock.predictions.credible
            if clock.has_undated_labels:
                clock.note_untimed_labels(clock.first_caught_up)

    def flush(self) -> None:
        """Store every event that has been read. After an error they are all still held."""
        self._start_writing()
        self._finish_writing()

    def data_time(self, now: int, *, with_labels: bool = False) -> int:
        """How far time has come, by the bulk of the predictions and perhaps of the labels."""
        if not self.sides["predictions"].timed:
            return now
        labels = self.clock.labels.confirmed if with_labels else BEFORE_ALL
        return min(now, max(self.clock.predictions.confirmed, labels))

    def health(self, silence: int) -> Intake:
        """The state of the sources, for the alerts. It has each line that was read only once."""
        store, clock, now = self._store, self.clock, wall_clock()
        label_times, labels_through = self._joins(now)
        lacks_labels = store.counts["labelled_predictions"] < store.counts["predictions"]
        expects_labels = store.shape.joined and (lacks_labels or len(label_times))
        troubles = [self.trouble(), *(side.trouble for side in self.sides.values())]
        may_have_news = not self.caught_up and clock.heard < self._started > now - silence
        newest = list(store.last(store.axis, NEVER, _NEWEST_ROWS))
        lines, self._lines = self._lines, []
        return Intake(
            now=now,
            caught_up=self.caught_up and not self._writes and not any(self._held.values()),
            data_through=known(clock.predictions.credible),
            heard=None if may_have_news else clock.heard,
            lines=lines,
            trouble=next(filter(None, troubles), None),
            newest=pl.concat(newest).sort(store.axis, "row") if newest else pl.DataFrame(),
            label_times=label_times if expects_labels else None,
            label_clock=known(self.data_time(now)),
            labels_through=known(labels_through),
            unmatched_through=known(min(clock.labels.credible, now)),
            waiting_since=store.first_unlabelled(labels_through + 1) if lacks_labels else None,
        )

    def _joins(self, now: int) -> tuple[Ints, int]:
        """As `EventClock.joins`. Undated labels are taken to have come at the end of their wait."""
        store, clock = self._store, self.clock
        is_unknown = clock.has_undated_labels and not len(clock.joins(now)[0])
        if is_unknown and store.counts["labelled_predictions"]:
            for last in store.last("time", NEVER, 1, labelled=True):
                clock.note_joins(last["time"].to_numpy() + store.wait, clock.labels.credible)
        return clock.joins(now)

    def _rows(self, side: str) -> int:
        return sum(frame.height for frame in self._held[side])

    def _labels_are_due(self) -> bool:
        if "labels" not in self.sides:
            return False
        if not self.sides["predictions"].behind or self.sides["predictions"].ended:
            return True
        # A label without a time goes to the latest prediction that has been read with its id.
        if self.clock.first_caught_up is not None and not self.sides["labels"].timed:
            return self.caught_up
        # A prediction that is stored together with its label is written only once.
        return self._rows("labels") <= self._rows("predictions")

    def _read(self, side: str) -> Batch | None:
        source, bad_input = self.sides[side], self._bad_input
        if source.ended:
            return None
        rejected, recovered = bad_input.rejected, bad_input.recovered
        batch = source.read()
        lines = bad = bad_input.rejected - rejected
        if batch is not None:
            bad_input.dropped += batch.dropped
            bad_input.ignored += batch.ignored
            lines += len(batch) + batch.dropped + batch.ignored
            bad += batch.unscored if bad_input.recovered == recovered else 0  # or they count twice
        if lines:
            self._lines.append((side, lines, bad))
        if bad_input.has_stray_negatives:
            bad_input.has_stray_negatives = False
            self._queue_revision(self._store.withdraw_negatives)
        while source.corrections:
            flipped = source.corrections.pop(0)
            self._queue_revision(partial(self._store.correct, self._frame(flipped, flipped.times)))
        return batch

    def _hold_predictions(self, batch: Batch, now: int) -> None:
        store = self._store
        store.shape = replace(store.shape, models=tuple(batch.scores))
        widths = (batch.score_bits.get(model, 64) for model in batch.scores)
        store.score_bits = list(map(widest, store.score_bits, widths))
        times = np.full(len(batch), now) if batch.times is None else batch.times
        self.clock.heard = now
        self.clock.predictions.observe(times, now)
        self._held["predictions"].append(self._frame(batch, times))

    def _frame(self, batch: Batch, times: Ints | None) -> pl.DataFrame:
        """Predictions in the store's columns."""
        shape, columns = self._store.shape, _event_columns(batch, times, UNLABELLED)
        columns |= dict(zip(shape.score_columns, batch.scores.values(), strict=True))
        if shape.weighted:
            columns["weight"] = batch.weights
        if batch.by is not None:
            columns |= dict(zip(shape.by_columns, batch.by.cast(pl.String), strict=True))
        return pl.DataFrame(columns)

    def _hold_labels(self, batch: Batch, now: int) -> None:
        times, clock, by_arrival = batch.times, self.clock, not self.sides["predictions"].timed
        if times is not None and self.sides["labels"].timed:
            clock.labels.observe(times.compress(times > NO_TIME), now)
        elif clock.first_caught_up is None:
            clock.has_undated_labels = True
        else:
            clock.note_untimed_labels(now if by_arrival else clock.predictions.credible)
        if times is None:
            stamp = now if by_arrival else clock.predictions.newest
            times = np.full(len(batch), NO_TIME if clock.first_caught_up is None else stamp)
        self._held["labels"].append(pl.DataFrame(_event_columns(batch, times, IGNORED)))

    def _queue_held(self) -> None:
        if not any(self._held.values()):
            return
        predictions, labels = (
            pl.concat([schema.to_frame(), *self._held[side]], rechunk=True)
            for side, schema in (("predictions", self._store.shape.schema), ("labels", LABELS))
        )
        self._held = {side: [] for side in self._held}
        events = Arrivals(predictions, labels, not self.sides["predictions"].timed)
        # A label without a time bears that of the newest prediction, which may be a stray.
        is_untimed = "labels" in self.sides and not self.sides["labels"].timed
        latest = self.clock.labels.credible if is_untimed else wall_clock()
        self._writes.append(lambda: self.clock.note_joins(self._store.add(events), latest))

    def _queue_revision(self, revise: Callable[[], None]) -> None:
        """Change the store once it has all events that were read before."""
        self._queue_held()
        self._writes.append(revise)

    def _start_writing(self) -> None:
        self._finish_writing()
        self._queue_held()
        if self._writes:
            self._writing = self._worker.submit(self._write_all)

    def _write_all(self) -> None:
        while self._writes:
            self._writes[0]()
            del self._writes[0]  # one that fails stays, and is tried again

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()


def _event_columns(batch: Batch, times: Ints | None, no_label: int) -> dict[str, Any]:
    """The columns of `LABELS`, with which those of a prediction begin too."""
    columns: dict[str, Any] = {}
    if batch.ids is not None:
        hashes = hash_ids(batch.ids).view(np.int64)
        columns = {"id_high": hashes[:, 1], "id_low": hashes[:, 0]}
    label = batch.positive.view(np.int8) if len(batch.positive) else np.zeros(len(batch), np.int8)
    if batch.labelled is not None:
        label = np.where(batch.labelled, label, np.int8(no_label))
    return columns | ({} if times is None else {"time": times}) | {"label": label}
