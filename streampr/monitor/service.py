"""The monitor for use inside a Python service."""

import atexit
import logging
import math
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import date, datetime
from time import monotonic
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError, StreamprError
from streampr.common.options import Names, as_tuple
from streampr.common.units import from_micros, to_micros
from streampr.monitor.following.inputs import Losses
from streampr.monitor.inbox import Inbox
from streampr.monitor.options import MonitorOptions, Settings
from streampr.monitor.records import FURTHEST_AHEAD, UNLABELLED, Shape, wall_clock
from streampr.monitor.session import POLL_SECONDS, Session
from streampr.sources import ReadOptions
from streampr.values.checking import Time, check_score, check_time, check_weight
from streampr.values.labels import Labels

Scores = float | Sequence[float] | Mapping[str, float]

log = logging.getLogger(__name__)


class Monitor:
    """What `streampr monitor` does, fed by calls instead of from a file.

    A call checks its event and queues it. A thread does the rest, and writes to `out` at every
    `refresh`. Any number of threads may call at once, and a call that raises changes nothing.

    Args:
        out: The folder for the page, the JSON and the checkpoint, from which it resumes.
        score: The name of each model.
        by: The names of the values that make up a segment.
        pos_label, neg_label: The two classes, unless they are a usual pair such as 0 and 1.
        timezone: The zone of days, and of times that name none.
        options: As the command's: window, every, label_wait, unlabelled, alert, baseline,
            false_alarms, silence, webhook, refresh, keep_reports, title, serve and host.
    """

    def __init__(
        self,
        out: StrPath,
        *,
        score: Names = "score",
        by: Names = (),
        pos_label: object = None,
        neg_label: object = None,
        timezone: str = "UTC",
        **options: Any,
    ) -> None:
        self._shape = shape = Shape(as_tuple(score), as_tuple(by), weighted=True, joined=True)
        if not shape.models:
            raise InputError("score must name one model or more")
        if (pos_label is None) != (neg_label is None):
            raise InputError("name both pos_label and neg_label, so that no stray label is learned")
        self._classes = Labels.named(pos_label, neg_label)
        self._known: dict[object, int] = {}
        self._zone = ZoneInfo(ReadOptions(timezone=timezone).timezone)  # which checks the name
        settings = Settings.of(MonitorOptions(**options), timezone, timed=True)
        identity = {
            "source": "a Monitor",
            "score": [*shape.models],
            "by": [*shape.by],
            "pos_label": self._classes.pos_label,
        }

        def open_inbox(saved: dict[str, Any], losses: Losses) -> Inbox:
            self._inbox = Inbox(shape, saved, losses)
            return self._inbox

        self._session = Session(out, settings, identity, open_inbox)
        try:
            self._session.publish()
        except BaseException:
            self._session.close()
            raise
        self._refresh_seconds = settings.refresh.total_seconds()
        self._working, self._stop = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="streampr-monitor", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    @property
    def url(self) -> str | None:
        """The address of the page, with `serve`."""
        return self._session.server.url if self._session.server else None

    def update(
        self,
        y_true: object,
        y_score: Scores,
        *,
        sample_weight: float = 1.0,
        time: Time | None = None,
        segment: object = None,
    ) -> None:
        """Add a prediction whose label is known. The rest is as for `predict`."""
        self._put(None, y_true, y_score, sample_weight, time, segment)

    def predict(
        self,
        id: object,
        y_score: Scores,
        *,
        sample_weight: float = 1.0,
        time: Time | None = None,
        segment: object = None,
    ) -> None:
        """Add a prediction that `label` will complete. Its time is now, unless it is given.

        For several models or `by` names, pass a value for each: in their order, or by name.
        """
        self._put(_id_text(id), None, y_score, sample_weight, time, segment)

    def label(self, id: object, y_true: object, *, time: Time | None = None) -> None:
        """Give or correct the label of a prediction, which may also come afterwards."""
        if time is not None:
            micros: int | None = _checked_time(time, self._zone)
        else:
            micros = wall_clock() if self._inbox.by_arrival else self._inbox.clock
        self._inbox.put_label((_id_text(id), self._class_of(y_true), micros))

    def refresh(self) -> dict[str, Any]:
        """Take in every event so far, publish now, and return the contents of latest.json."""
        with self._working:
            if self._inbox.refusal:
                raise StreamprError(self._inbox.refusal)
            self._session.step()
            self._session.publish()
            return self._session.latest

    def close(self) -> None:
        """Publish a last time and free the folder. This also happens when Python exits."""
        if self._stop.is_set() or os.getpid() != self._inbox.process:
            return
        self._stop.set()
        self._thread.join()
        atexit.unregister(self.close)
        with self._working, closing(self._session):
            if not self._inbox.refusal:
                self._inbox.close()
                self._session.step()
                self._session.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _put(
        self,
        id: str | None,
        y_true: object,
        scores: Any,
        weight: float,
        time: Time | None,
        segment: Any,
    ) -> None:
        models, by = self._shape.models, self._shape.by
        if type(weight) is not float or weight != 1.0:
            weight = check_weight(weight)
        micros = wall_clock() if time is None else _checked_time(time, self._zone)
        if type(scores) is float and len(models) == 1 and scores == scores:
            values: tuple[Any, ...] = (scores,)
        else:
            values = tuple(map(check_score, _each(scores, models, "y_score")))
        if by or segment is not None:
            values += tuple(
                _text("" if each is None else each) for each in _each(segment, by, "segment")
            )
        label = self._class_of(y_true) if id is None else UNLABELLED
        self._inbox.put_prediction(
            (id, label, micros, weight, *values), micros, by_arrival=time is None
        )

    def _class_of(self, label: object) -> int:
        try:
            return self._known[label]
        except (KeyError, TypeError):
            self._classes = self._classes.admit(label)
        positive = int(self._classes.is_positive(label))
        if isinstance(label, int | float | str) and len(self._known) < 64:
            self._known[label] = positive
        return positive

    def _work(self) -> None:
        due = monotonic() + self._refresh_seconds
        try:
            while not self._stop.wait(
                0 if self._inbox.is_filling else min(POLL_SECONDS, self._refresh_seconds)
            ):
                with self._working:
                    self._session.step()
                    if monotonic() >= due:
                        self._publish_if_possible()
                        due = monotonic() + self._refresh_seconds
        except Exception as error:
            log.exception("the monitor has stopped")
            self._inbox.refuse(f"the monitor has stopped: {error!r}")

    def _publish_if_possible(self) -> None:
        """A full disk should not take the service down with it."""
        try:
            self._session.publish()
        except OSError as error:
            log.error("%s: trying again at the next refresh", error)


def _each(values: Any, names: tuple[str, ...], what: str) -> Sequence[Any]:
    """One value for each name."""
    if isinstance(values, Mapping):
        if all(name in values for name in names):
            return [values[name] for name in names]
    elif isinstance(values, list | tuple) or getattr(values, "ndim", False):
        if len(values) == len(names):
            return list(values)
    elif len(names) == 1:
        return [values]
    raise InputError(f"{what} must have a value for each of {list(names)}, not {values!r}")


def _id_text(id: object) -> str:
    if id is None or id == "" or (isinstance(id, float) and math.isnan(id)):
        raise InputError(f"the id is missing ({id!r})")
    return _text(id)


def _text(value: object) -> str:
    text = str(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _checked_time(time: Time, zone: ZoneInfo) -> int:
    micros = check_time(time)
    if zone.key != "UTC" and _names_no_zone(time):
        micros = to_micros(from_micros(micros).replace(tzinfo=zone))
    if micros > wall_clock() + FURTHEST_AHEAD:
        raise InputError(f"the time {time} is more than an hour ahead of the clock")
    return micros


def _names_no_zone(time: Time) -> bool:
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    return isinstance(moment, date | np.datetime64) and getattr(moment, "tzinfo", None) is None
