"""Events that a service hands over one at a time, until the monitor's thread takes them."""

import os
import threading
from dataclasses import dataclass
from typing import Any

import polars as pl

from streampr.common.errors import StreamprError
from streampr.monitor.following.inputs import Losses
from streampr.monitor.records import LABELS, Shape

# Callers wait beyond this many events, so that memory stays bounded and none is dropped.
CAPACITY = 200_000
_FORKED = "a Monitor's thread does not survive a fork: make one, with its own folder, afterwards"


@dataclass
class _Tray:
    """One side's events, as a lane reads them."""

    inbox: "Inbox"
    schema: pl.Schema
    values: list[Any]
    behind = ended = False
    timed = True

    def read(self) -> pl.DataFrame | None:
        if self is self.inbox.predictions:
            self.inbox.empty_into_trays()
        values, self.values, width = self.values, [], len(self.schema)
        columns = {name: values[index::width] for index, name in enumerate(self.schema)}
        return pl.DataFrame(columns, self.schema) if values else None


class Inbox:
    """Both sides are taken in one move, so that no label overtakes an earlier prediction."""

    name = ""

    def __init__(self, shape: Shape, saved: dict[str, Any], losses: Losses) -> None:
        self.shape = shape
        self.predictions, self.labels = _Tray(self, shape.schema, []), _Tray(self, LABELS, [])
        self.by_arrival: bool = saved.get("by_arrival", False)
        #: The latest time of a prediction.
        self.clock: int | None = saved.get("clock")
        self.refusal: str | None = None
        self._predictions: list[Any] = []
        self._labels: list[Any] = []
        self.process = os.getpid()
        self._events = 0
        self._lock = threading.Lock()
        self._emptied = threading.Condition(self._lock)
        if not saved.get("closed", True):
            losses.gap("the service ended without close(): events after its last refresh are lost")

    @property
    def is_filling(self) -> bool:
        return self._events > CAPACITY // 10

    def put_prediction(self, values: tuple[Any, ...], time: int, *, by_arrival: bool) -> None:
        if os.getpid() != self.process:
            raise StreamprError(_FORKED)
        with self._lock:
            if self._events >= CAPACITY or self.refusal:
                self._await_room()
            self._predictions += values
            self._events += 1
            self.by_arrival = by_arrival
            if self.clock is None or time > self.clock:
                self.clock = time

    def put_label(self, values: tuple[Any, ...]) -> None:
        if os.getpid() != self.process:
            raise StreamprError(_FORKED)
        with self._lock:
            if self._events >= CAPACITY or self.refusal:
                self._await_room()
            self._labels += values
            self._events += 1

    def empty_into_trays(self) -> None:
        with self._lock:
            self.predictions.values, self._predictions = self._predictions, []
            self.labels.values, self._labels = self._labels, []
            self._events = 0
            self._emptied.notify_all()

    def refuse(self, reason: str) -> None:
        with self._lock:
            self.refusal = self.refusal or reason
            self._emptied.notify_all()

    def saved(self) -> dict[str, Any]:
        closed = bool(self.refusal) and not self._events
        return {"by_arrival": self.by_arrival, "clock": self.clock, "closed": closed}

    def close(self) -> None:
        self.refuse("the monitor is closed")

    def _await_room(self) -> None:
        self._emptied.wait_for(lambda: self._events < CAPACITY or self.refusal)
        if self.refusal:
            raise StreamprError(self.refusal)
