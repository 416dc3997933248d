"""The queue between the calls of a `Monitor` and its thread."""

import os
import threading
from typing import Any

import numpy as np
import polars as pl

from streampr.common.errors import StorageError, StreamprError
from streampr.joining.matching import NO_TIME
from streampr.monitor.bad_input import BadInput
from streampr.monitor.storing.columns import IGNORED, UNLABELLED, Shape
from streampr.monitor.tuning import LIMITS
from streampr.values.batch import Batch
from streampr.values.rows import NO_SCORES, widest

_FORKED = (
    "a Monitor's thread does not survive a fork: start workers with "
    "multiprocessing.get_context('spawn'), and give each a Monitor with its own folder"
)


class _Side:
    """One side's events, as a source. Their values lie in one flat list, which is quick to fill.

    An event is an id, a label and a time, and for a prediction a weight, scores and segment values.
    """

    behind = ended = False
    lag = trouble = None

    def __init__(self, queue: "CallQueue", shape: Shape | None, *, timed: bool) -> None:
        self._queue, self._shape, self.timed = queue, shape, timed
        self.values: list[Any] = []

    def read(self) -> Batch | None:
        values, shape = self._queue.take(self), self._shape
        if not values:
            return None
        width = 3 if shape is None else 4 + len(shape.models) + len(shape.by)
        ids, labels, times, *rest = (values[index::width] for index in range(width))
        label = np.array(labels, np.int8)
        columns: dict[str, Any] = {"scores": {}}
        if shape is not None:
            weights, *scores = (
                np.array(each, np.float64) for each in rest[: 1 + len(shape.models)]
            )
            by = [pl.Series(each, dtype=pl.String) for each in rest[1 + len(shape.models) :]]
            columns = {
                "scores": dict(zip(shape.models, scores, strict=True)),
                "score_bits": dict(zip(shape.models, self._queue.score_bits, strict=True)),
                "weights": weights,
                "by": pl.DataFrame(dict(zip(shape.by_columns, by, strict=True))) if by else None,
            }
        return Batch(
            rows=len(ids),
            positive=label == 1,
            labelled=(label != UNLABELLED) & (label != IGNORED),
            times=np.array(times, np.int64),
            ids=pl.Series(ids, dtype=pl.String).fill_null(""),
            **columns,
        )


class CallQueue:
    """The inputs of a `Monitor`. Callers wait while it is full, so that none is dropped."""

    name = ""

    def __init__(self, shape: Shape, saved: dict[str, Any], bad_input: BadInput) -> None:
        timed = not saved.get("by_arrival", False)
        self.predictions = _Side(self, shape, timed=timed)
        self.labels = _Side(self, None, timed=False)
        #: The latest time of a prediction.
        self.clock: int = NO_TIME if saved.get("clock") is None else saved["clock"]
        self.score_bits = [NO_SCORES] * len(shape.models)
        self.refusal: str | None = None
        self.process = os.getpid()
        self._bad_input = bad_input
        self._trouble: str | None = None
        self._events = self._held_labels = self._ignored = 0
        self._lock = threading.Lock()
        self._emptied = threading.Condition(self._lock)
        if not saved.get("closed", True):
            bad_input.gap(
                "the service ended without close(): events after its last refresh are lost"
            )

    @property
    def is_filling(self) -> bool:
        return self._events > LIMITS.queued_events // 10 and not self._trouble

    def check_process(self) -> None:
        if os.getpid() != self.process:
            raise StreamprError(_FORKED)

    def put_prediction(self, values: tuple[Any, ...], bits: list[int], *, timed: bool) -> None:
        if os.getpid() != self.process:
            raise StreamprError(_FORKED)
        with self._lock:
            if self._events >= LIMITS.queued_events or self.refusal:
                self._await_room()
            if values[1] == IGNORED:
                self._ignored += 1
                return
            self.predictions.values += values
            self.predictions.timed = timed
            self._events += 1
            if values[2] > self.clock:
                self.clock = values[2]
            if bits != self.score_bits:
                self.score_bits = list(map(widest, self.score_bits, bits))

    def put_label(self, values: tuple[Any, ...], *, timed: bool) -> None:
        if os.getpid() != self.process:
            raise StreamprError(_FORKED)
        with self._lock:
            if self._events >= LIMITS.queued_events or self.refusal:
                self._await_room()
            self.labels.values += values
            self.labels.timed = timed
            self._events += 1
            self._held_labels += 1

    def take(self, side: _Side) -> list[Any]:
        with self._lock:
            values, side.values = side.values, []
            if side is self.labels:
                self._events, self._held_labels = self._events - self._held_labels, 0
            else:
                self._events = self._held_labels
                self._bad_input.ignored, self._ignored = self._bad_input.ignored + self._ignored, 0
            self._emptied.notify_all()
        return values

    def pause(self, trouble: str | None) -> None:
        """While there is trouble nothing is taken, so callers must not wait for room."""
        with self._lock:
            self._trouble = trouble
            self._emptied.notify_all()

    def refuse(self, reason: str) -> None:
        with self._lock:
            self.refusal = self.refusal or reason
            self._emptied.notify_all()

    def saved(self) -> dict[str, Any]:
        closed = bool(self.refusal) and not self._events
        return {"by_arrival": not self.predictions.timed, "clock": self.clock, "closed": closed}

    def close(self) -> None:
        self.refuse("the monitor is closed")

    def _await_room(self) -> None:
        while self._events >= LIMITS.queued_events and not self.refusal:
            if self._trouble:
                raise StorageError(f"the monitor can hold no more events: {self._trouble}")
            self._emptied.wait()
        if self.refusal:
            raise StreamprError(self.refusal)
