"""The queue between the calls of a `Monitor` and its thread."""

import os
import threading
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streampr.common.errors import StorageError, StreamprError
from streampr.joining.matching import NO_TIME
from streampr.monitor.storing.columns import IGNORED, UNLABELLED, Shape
from streampr.monitor.tuning import LIMITS
from streampr.values.batch import Batch
from streampr.values.rows import NO_SCORES, widest

_FORKED = (
    "a Monitor's thread does not survive a fork: start workers with "
    "multiprocessing.get_context('spawn'), and give each a Monitor with its own folder"
)


class _Side:
    """The queued predictions or labels, as a source. They lie in one list, which is quick to fill.

    An event is an id, a label and a time, and for a prediction a weight, scores and segment values.
    """

    behind = ended = False
    lag = trouble = None

    def __init__(self, queue: "CallQueue", shape: Shape | None, *, timed: bool) -> None:
        self._queue, self._shape, self.timed = queue, shape, timed
        self.width = 3 + (len(shape.contents) if shape else 0)
        self.values: list[Any] = []
        self.corrections: list[Batch] = []

    def read(self) -> Batch | None:
        if not (values := self._queue.take(self)):
            return None
        ids, labels, times, *rest = (values[index :: self.width] for index in range(self.width))
        label, shape = np.array(labels, np.int8), self._shape
        batch = Batch(
            rows=len(ids),
            positive=label == 1,
            scores={},
            labelled=(label != UNLABELLED) & (label != IGNORED),
            times=np.array(times, np.int64),
            ids=pl.Series(ids, dtype=pl.String).fill_null(""),
        )
        if shape is None:
            return batch
        weights, *scores = (np.array(each, np.float64) for each in rest[: 1 + len(shape.models)])
        by = [pl.Series(each, dtype=pl.String) for each in rest[1 + len(scores) :]]
        batch = replace(
            batch,
            scores=dict(zip(shape.models, scores, strict=True)),
            score_bits=dict(zip(shape.models, self._queue.score_bits, strict=True)),
            weights=weights,
            by=pl.DataFrame(dict(zip(shape.by_columns, by, strict=True))) if by else None,
            ignored=labels.count(IGNORED),
        )
        return batch[(label != IGNORED).nonzero()[0]] if batch.ignored else batch


class CallQueue:
    """The inputs of a `Monitor`. Callers wait while it is full, so that no event is dropped."""

    name = ""

    def __init__(self, shape: Shape, saved: dict[str, Any]) -> None:
        self.predictions = _Side(self, shape, timed=not saved.get("by_arrival", False))
        self.labels = _Side(self, None, timed=False)
        #: The latest time of a prediction.
        self.clock: int = NO_TIME if saved.get("clock") is None else saved["clock"]
        self.score_bits = [NO_SCORES] * len(shape.models)
        #: Why no more events are taken.
        self.refusal: str | None = None
        self.process = os.getpid()
        self._trouble: str | None = None
        self._events = 0
        self._lock = threading.Lock()
        self._emptied = threading.Condition(self._lock)

    @property
    def is_filling(self) -> bool:
        return self._events > LIMITS.queued_events // 10 and not self._trouble

    def check_process(self) -> None:
        if os.getpid() != self.process:
            raise StreamprError(_FORKED)

    def put(self, values: list[Any], timed: bool, bits: list[int] | None = None) -> None:
        """Queue a label or, with the widths of its scores in `bits`, a prediction."""
        self.check_process()
        with self._lock:
            if self._events >= LIMITS.queued_events or self.refusal:
                self._await_room()
            side = self.predictions if bits else self.labels
            side.values += values
            side.timed = timed
            self._events += 1
            if bits and values[2] > self.clock:
                self.clock = values[2]
            if bits and bits != self.score_bits:
                self.score_bits = list(map(widest, self.score_bits, bits))

    def take(self, side: _Side) -> list[Any]:
        with self._lock:
            values, side.values = side.values, []
            self._events -= len(values) // side.width
            self._emptied.notify_all()
        return values

    def pause(self, trouble: str | None) -> None:
        """While there is trouble nothing is taken, so callers must not wait for room."""
        with self._lock:
            self._trouble = trouble
            self._emptied.notify_all()

    def saved(self) -> dict[str, Any]:
        closed = bool(self.refusal) and not self._events
        return {"by_arrival": not self.predictions.timed, "clock": self.clock, "closed": closed}

    def close(self, reason: str = "the monitor is closed") -> None:
        with self._lock:
            self.refusal = self.refusal or reason
            self._emptied.notify_all()

    def _await_room(self) -> None:
        while self._events >= LIMITS.queued_events and not self.refusal:
            if self._trouble:
                raise StorageError(f"the monitor can hold no more events: {self._trouble}")
            self._emptied.wait()
        if self.refusal:
            raise StreamprError(self.refusal)
