"""The monitor for use inside a Python service."""

import atexit
import logging
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import date, datetime, timedelta
from time import monotonic
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

import numpy as np

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError, StreamprError
from streampr.common.options import Names, explain_keywords, options_from
from streampr.common.polars_fork import require_polars
from streampr.common.units import from_micros, to_micros
from streampr.monitor.bad_input import BadInput
from streampr.monitor.call_queue import CallQueue
from streampr.monitor.clock import wall_clock
from streampr.monitor.options import MonitorOptions, Settings
from streampr.monitor.pipeline import POLL_SECONDS, Pipeline
from streampr.monitor.storing.columns import HEAVIEST, IGNORED, UNLABELLED, Shape
from streampr.sources.options import ReadingOptions, column_names
from streampr.values.checking import Time, check_score, check_time, check_weight, score_bits
from streampr.values.labels import Labels, single_label
from streampr.values.spelling import spell_id, spell_segment

Scores = float | Sequence[float] | Mapping[str, float]

_NOT_CLOSED = "the service ended without close(): events after its last refresh are lost"
# The usual types, which need no further look.
_FLOAT_BITS = {float: 64, np.float64: 64, np.float32: 32}
_PLAIN_LABELS = (int, float, str, np.bool_, np.integer)
_DOUBLE = [64]

log = logging.getLogger(__name__)


class Monitor:
    """A monitor inside a Python service: what `streampr monitor` does, fed by calls.

    A call checks its event and queues it. A thread does the rest, and writes to `out` at every
    `refresh`. Any number of threads may call at once, and a call that raises changes nothing.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as out, Monitor(out, label_wait="2d") as monitor:
    ...     monitor.predict("order-1", 0.9)
    ...     monitor.predict("order-2", 0.2)
    ...     monitor.label("order-1", True)
    ...     monitor.label("order-2", False)
    ...     monitor.refresh()["results"][0]["roc_auc"]
    1.0

    Args:
        out: The folder for the page, the JSON and the rows, from which it resumes.
        score: The name of each model.
        by: The names of the values that together make up a segment.
        by_each: The names of values that each get a breakdown of their own.
        pos_label, neg_label: The two classes, unless they are a usual pair such as 0 and 1.
        ignore_label: One label or several, whose rows are skipped and counted.
        timezone: The zone of days, and of times that name none.
    """

    def __init__(
        self,
        out: StrPath,
        *,
        score: Names = "score",
        by: Names = (),
        by_each: Names = (),
        pos_label: object = None,
        neg_label: object = None,
        ignore_label: object = None,
        timezone: str = "UTC",
        window: int | timedelta | str | None = None,
        every: int | timedelta | str | None = None,
        label_wait: timedelta | str | None = None,
        unlabelled: Literal["expire", "negative"] = "expire",
        threshold: float | None = None,
        metric: Names = (),
        partial_auc: float | None = None,
        prevalence: float | None = None,
        baseline: StrPath | None = None,
        alert: Names = (),
        false_alarms: float = 0.001,
        silence: timedelta | str | None = None,
        webhook: str | None = None,
        webhook_format: Literal["json", "pagerduty", "alertmanager"] = "json",
        refresh: timedelta | str = "10s",
        keep: timedelta | str | None = None,
        keep_reports: int = 100,
        title: str = "Model monitor",
        serve: int | None = None,
        host: str = "127.0.0.1",
    ) -> None:
        require_polars("Monitor")
        options = options_from(MonitorOptions, locals())
        models, by = column_names("score", score), column_names("by", by)
        column_names("by_each", by_each)
        shape = Shape(models, options.breakdowns(by), weighted=True, joined=True)
        if not models:
            raise InputError("score must name one model or more")
        if (pos_label is None) != (neg_label is None):
            raise InputError("name both pos_label and neg_label, so that no stray label is learned")
        self._models, self._by = models, shape.by
        self._classes = Labels.named(pos_label, neg_label, ignore_label)
        self._known: dict[object, int] = {}
        self._zone = ZoneInfo(ReadingOptions(timezone=timezone).reading().timezone)
        settings = Settings.of(options, timezone, timed=True, classes=self._classes)
        identity = {
            "source": "a Monitor",
            "score": [*models],
            "by": [*by],
            "pos_label": self._classes.pos_label,
        }

        def open_queue(saved: dict[str, Any], bad_input: BadInput) -> CallQueue:
            if not saved.get("closed", True):
                bad_input.gap(_NOT_CLOSED)
            self._queue = CallQueue(shape, saved)
            return self._queue

        self._pipeline = Pipeline(out, settings, shape, identity, open_queue)
        try:
            self._pipeline.ingestion.step()
            self._pipeline.publish()
        except BaseException:
            self._pipeline.close()
            raise
        self._working, self._stop = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="streampr-monitor", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    @property
    def url(self) -> str | None:
        """The address of the page, with `serve`."""
        return server.url if (server := self._pipeline.publisher.server) else None

    def update(
        self,
        y_true: object,
        y_score: Scores,
        *,
        sample_weight: float = 1.0,
        time: Time | None = None,
        segment: object = None,
    ) -> None:
        """Add a prediction whose label is known at once.

        >>> monitor.update(True, 0.9)  # doctest: +SKIP

        Args:
            y_true: The true class.
            y_score, sample_weight, time, segment: As for `predict`.
        """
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
        """Add a prediction that `label` will complete.

        >>> monitor.predict("order-1", {"old": 0.4, "new": 0.9}, segment="NO")  # doctest: +SKIP

        Args:
            id: What its label will name it by. A tuple is a key of several parts.
            y_score: The score. For several models, one of each: in their order, or by name.
            sample_weight: Its sampling weight.
            time: When it was made: a datetime, ISO 8601 text or epoch seconds. By default: now.
            segment: The value of each name in `by` and `by_each`: in their order, or by name.
        """
        self._put(spell_id(id), None, y_score, sample_weight, time, segment)

    def label(self, id: object, y_true: object, *, time: Time | None = None) -> None:
        """Give or correct the label of a prediction, which may also come afterwards.

        >>> monitor.label("order-1", True)  # doctest: +SKIP

        Args:
            id: The prediction's id.
            y_true: The true class.
            time: When it became known. By default: now, or if predictions bring their own times,
                the latest of those.
        """
        queue = self._queue
        if time is not None:
            micros = _checked_time(time, self._zone)
        else:
            micros = queue.clock if queue.predictions.timed else wall_clock()
        queue.put([spell_id(id), self._class_of(y_true), micros], time is not None)

    def refresh(self) -> dict[str, Any]:
        """Take in every event so far, and publish now.

        >>> monitor.refresh()["monitor"]["counts"]["waiting_predictions"]  # doctest: +SKIP

        Returns:
            The contents of latest.json: the window's `results`, the `timeline`, and under
            `monitor` the counts and the alerts.
        """
        self._queue.check_process()
        with self._working:
            if self._queue.refusal:
                raise StreamprError(self._queue.refusal)
            self._pipeline.ingestion.read()  # even if intake has paused: a failure is raised
            self._pipeline.publish(complete=True)
            return self._pipeline.publisher.latest

    def close(self) -> None:
        """Publish a last time and free the folder. This also happens when Python exits.

        >>> monitor.close()  # doctest: +SKIP
        """
        if self._stop.is_set() or os.getpid() != self._queue.process:
            return
        self._stop.set()
        self._thread.join()
        atexit.unregister(self.close)
        with self._working, closing(self._pipeline):
            if not self._queue.refusal:
                self._queue.close()
                self._pipeline.ingestion.read()
                self._pipeline.finish()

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
        models, by = self._models, self._by
        if type(weight) is not float or weight != 1:
            weight = _checked_weight(weight)
        micros = wall_clock() if time is None else _checked_time(time, self._zone)
        if type(scores) is float and len(models) == 1 and scores == scores:
            values, bits = [id, UNLABELLED, micros, weight, scores], _DOUBLE
        else:
            values, bits = [id, UNLABELLED, micros, weight], []
            for score in _each(scores, models, "y_score"):
                width = _FLOAT_BITS.get(type(score))
                values.append(score if width and score == score else check_score(score))
                bits.append(width or score_bits(score))
        if by or segment is not None:
            values += map(spell_segment, _each(segment, by, "segment"))
        if id is None:  # last, as it learns the classes, and a call that raises must not
            values[1] = self._class_of(y_true)
        self._queue.put(values, time is not None, bits)

    def _class_of(self, label: object) -> int:
        if (is_plain := isinstance(label, _PLAIN_LABELS)) and label in self._known:
            return self._known[label]
        value, code = single_label(label), IGNORED
        if not self._classes.is_ignored(value):
            self._classes = self._classes.admit(value)
            code = int(self._classes.is_positive(value))
        if is_plain and len(self._known) < 64:
            self._known[label] = code
        return code

    def _work(self) -> None:
        refresh = self._pipeline.settings.refresh_seconds
        due, pause = monotonic() + refresh, min(POLL_SECONDS, refresh)
        try:
            while not self._stop.wait(0 if self._queue.is_filling else pause):
                with self._working:
                    self._pipeline.ingestion.step()
                    if monotonic() >= due:
                        self._pipeline.publish_if_possible()
                        due = monotonic() + refresh
                    self._queue.pause(self._pipeline.ingestion.trouble())
        except Exception as error:
            log.exception("the monitor has stopped")
            self._queue.close(f"the monitor has stopped: {error!r}")


explain_keywords(Monitor, MonitorOptions)


def _each(values: Any, names: tuple[str, ...], what: str) -> Sequence[Any]:
    """One value for each name."""
    if isinstance(values, (list, tuple)) or getattr(values, "ndim", False):
        if len(values) == len(names):
            return list(values)
    elif type(values) is str or not isinstance(values, Mapping):
        if len(names) == 1:
            return [values]
    elif all(name in values for name in names):
        return [values[name] for name in names]
    raise InputError(f"{what} must have a value for each of {list(names)}, not {values!r}")


def _checked_weight(weight: float) -> float:
    if (weight := check_weight(weight)) > HEAVIEST:
        raise InputError(f"the weight must be at most {HEAVIEST:g}, not {weight:g}")
    return weight


def _checked_time(time: Time, zone: ZoneInfo) -> int:
    micros = check_time(time)
    if zone.key != "UTC" and _names_no_zone(time):
        micros = to_micros(from_micros(micros).replace(tzinfo=zone))
    return micros


def _names_no_zone(time: Time) -> bool:
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    return isinstance(moment, date | np.datetime64) and getattr(moment, "tzinfo", None) is None
