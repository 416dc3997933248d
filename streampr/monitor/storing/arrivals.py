"""Events between their source and the store, and what their arrival says about time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.joining.ids import hash_ids
from streampr.joining.matching import NO_TIME
from streampr.monitor.losses import Losses
from streampr.monitor.records import BEFORE_ALL, IGNORED, LABELS, UNLABELLED, Shape, wall_clock
from streampr.monitor.storing.clock import DataClock, LabelTimes
from streampr.monitor.storing.joiner import Arrivals
from streampr.values.batch import Batch
from streampr.values.rows import NO_SCORES, widest


class Side(Protocol):
    """A source of predictions or of labels. It is `behind` while more may be there already."""

    @property
    def behind(self) -> bool: ...
    @property
    def ended(self) -> bool: ...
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
    def refuse_if_failed(self) -> None: ...
    def close(self) -> None: ...


class ArrivalBuffer:
    """Reads the sources in turn, and holds their events until the store takes them in bulk."""

    def __init__(
        self, inputs: Inputs, shape: Shape, losses: Losses, step: int, saved: Mapping[str, Any]
    ) -> None:
        self._losses = losses
        sides = {"predictions": inputs.predictions, "labels": inputs.labels}
        self.sides = {name: side for name, side in sides.items() if side is not None}
        self.shape = replace(shape, models=tuple(saved.get("models", shape.models)))
        self.score_bits: list[int] = saved.get("score_bits", [NO_SCORES] * len(shape.models))
        self.clocks = {name: DataClock(saved.get("clocks", {}).get(name, ())) for name in sides}
        self._label_times = LabelTimes(step, saved.get("label_times", ()))
        #: When a prediction last came, by the wall clock.
        self.heard: int = saved.get("heard") or wall_clock()
        #: The data's time when the sources were first read to their end.
        self.first_caught_up: int | None = saved.get("first_caught_up")
        #: Whether labels without a time came before that.
        self.has_undated_labels: bool = saved.get("has_undated_labels", False)
        self.started = wall_clock()
        self._lines: list[tuple[str, int, int]] = []
        self.caught_up = False
        self._frames: dict[str, list[pl.DataFrame]] = {name: [] for name in sides}

    @property
    def ended(self) -> bool:
        return all(side.ended for side in self.sides.values())

    @property
    def rows(self) -> int:
        """The events held for the side that has more."""
        return max(map(self._rows, self._frames))

    @property
    def bytes(self) -> int:
        return sum(int(f.estimated_size()) for frames in self._frames.values() for f in frames)

    def saved(self) -> dict[str, Any]:
        names = ("score_bits", "heard", "first_caught_up", "has_undated_labels")
        return {
            "models": self.shape.models,
            "clocks": {name: clock.latest.tolist() for name, clock in self.clocks.items()},
            "label_times": self._label_times.saved(),
            **{name: getattr(self, name) for name in names},
        }

    def read(self) -> bool:
        """Read a little of each side. Returns whether there may be more at once."""
        labels = self._read("labels") if self._labels_are_due() else None
        predictions, now = self._read("predictions"), wall_clock()
        if predictions:
            self._add_predictions(predictions, now)
        if labels:
            self._add_labels(labels, now)
        self.caught_up = not any(side.behind and not side.ended for side in self.sides.values())
        if self.caught_up and self.first_caught_up is None:
            self.first_caught_up = self.clocks["predictions"].credible
            if self.has_undated_labels:
                self._note_untimed_labels(self.first_caught_up, now)
        return not self.caught_up

    def data_time(self, now: int, *sides: str) -> int:
        """How far time has come on some sides, by the bulk of their events."""
        if not self.sides["predictions"].timed:
            return now
        return min(now, max(self.clocks[side].time for side in sides))

    def label_arrivals(self, now: int) -> tuple[Ints, int]:
        """The rounded times at which labels came, and the exact last one. Strays are left out."""
        times, last = self._label_times.times, min(self.clocks["labels"].credible, now)
        return times[times <= last], last

    def take_lines(self) -> list[tuple[str, int, int]]:
        """For each read since the last call: its source, its lines and the bad ones among them."""
        lines, self._lines = self._lines, []
        return lines

    def take(self) -> Arrivals:
        predictions, labels = (
            pl.concat([schema.to_frame(), *self._frames[name]], rechunk=True)
            for name, schema in (("predictions", self.shape.schema), ("labels", LABELS))
        )
        self._frames = {name: [] for name in self._frames}
        untimed = [name in self.sides and not self.sides[name].timed for name in self._frames]
        return Arrivals(predictions, labels, (untimed[0], untimed[1]))

    def put_back(self, arrivals: Arrivals) -> None:
        """Hold again what could not be stored."""
        self._frames["predictions"].insert(0, arrivals.predictions)
        self._frames["labels"].insert(0, arrivals.labels)

    def _rows(self, name: str) -> int:
        return sum(frame.height for frame in self._frames[name])

    def _labels_are_due(self) -> bool:
        if "labels" not in self.sides:
            return False
        if not self.sides["predictions"].behind or self.sides["predictions"].ended:
            return True
        # A label without a time goes to the latest prediction that has been read with its id.
        if self.first_caught_up is not None and not self.sides["labels"].timed:
            return self.caught_up
        # A prediction that is stored together with its label is written only once.
        return self._rows("labels") <= self._rows("predictions")

    def _read(self, name: str) -> Batch | None:
        if self.sides[name].ended:
            return None
        losses, before = self._losses, self._losses.rejected
        batch = self.sides[name].read()
        lines = bad = losses.rejected - before
        if batch is not None:
            losses.dropped += batch.dropped
            losses.ignored += batch.ignored
            lines, bad = lines + len(batch) + batch.dropped + batch.ignored, bad + batch.unscored
        if lines:
            self._lines.append((name, lines, bad))
        return batch

    def _add_predictions(self, batch: Batch, now: int) -> None:
        self.shape, self.heard = replace(self.shape, models=tuple(batch.scores)), now
        widths = (batch.score_bits.get(model, 64) for model in batch.scores)
        self.score_bits = list(map(widest, self.score_bits, widths))
        times = np.full(len(batch), now) if batch.times is None else batch.times
        self.clocks["predictions"].observe(times, now)
        columns = _event_columns(batch, times, UNLABELLED)
        columns |= dict(zip(self.shape.score_columns, batch.scores.values(), strict=True))
        if self.shape.weighted:
            columns["weight"] = batch.weights
        for name, values in zip(
            self.shape.by_columns, () if batch.by is None else batch.by, strict=True
        ):
            columns[name] = values.cast(pl.String)
        self._frames["predictions"].append(pl.DataFrame(columns))

    def _add_labels(self, batch: Batch, now: int) -> None:
        times, predicted = batch.times, self.clocks["predictions"]
        by_arrival = not self.sides["predictions"].timed
        if times is not None and self.sides["labels"].timed:
            self._note_labels(times.compress(times > NO_TIME), now)
        elif self.first_caught_up is None:  # nothing says when those of a backlog came
            self.has_undated_labels = True
        else:
            self._note_untimed_labels(now if by_arrival else predicted.credible, now)
        if times is None:
            stamp = now if by_arrival else predicted.newest
            times = np.full(len(batch), NO_TIME if self.first_caught_up is None else stamp)
        self._frames["labels"].append(pl.DataFrame(_event_columns(batch, times, IGNORED)))

    def _note_labels(self, times: Ints, now: int) -> None:
        self.clocks["labels"].observe(times, now)
        self._label_times.observe(times.clip(max=now))

    def _note_untimed_labels(self, time: int, now: int) -> None:
        """Their time is taken from the predictions, so it is known to be no stray."""
        if time > BEFORE_ALL:
            self.clocks["labels"] = DataClock()
            self._note_labels(np.array([time]), now)


def _event_columns(batch: Batch, times: Ints, no_label: int) -> dict[str, Any]:
    """The columns of `LABELS`, with which those of a prediction begin too."""
    columns: dict[str, Any] = {}
    if batch.ids is not None:
        hashes = hash_ids(batch.ids).view(np.int64)
        columns = {"id_high": hashes[:, 1], "id_low": hashes[:, 0]}
    label = batch.positive.view(np.int8) if len(batch.positive) else np.zeros(len(batch), np.int8)
    if batch.labelled is not None:
        label = np.where(batch.labelled, label, np.int8(no_label))
    return columns | {"time": times, "label": label}
