"""The state of a monitor's intake: as the alerts are told it, and as latest.json has it."""

from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from streampr.common.units import MICROS_PER_SECOND
from streampr.monitor.alerting.alerter import Alerter
from streampr.monitor.losses import Losses
from streampr.monitor.observation import Intake
from streampr.monitor.records import BEFORE_ALL, NEVER, UNLABELLED, iso
from streampr.monitor.storing.arrivals import ArrivalBuffer
from streampr.monitor.storing.events import EventStore
from streampr.monitor.window import Window

# Clocks differ, so a time is in the future only if it is further ahead than this.
_CLOCK_SKEW = 3600 * MICROS_PER_SECOND
_NEWEST_ROWS = 5000
_COUNTS = (
    "predictions",
    "labelled_predictions",
    "waiting_predictions",
    "expired_predictions",
    "duplicate_predictions",
    "late_predictions",
    "waiting_labels",
    "repeated_labels",
    "corrected_labels",
    "too_late_labels",
    "ignored_rows",
)


def intake_of(
    arrivals: ArrivalBuffer, store: EventStore, trouble: str | None, silence: int, now: int
) -> Intake:
    """The health of the sources. `trouble` is why intake has paused, if it has."""
    label_times, labels_through = arrivals.label_arrivals(now)
    lacks_labels = store.counts["labelled_predictions"] < store.counts["predictions"]
    expects_labels = arrivals.shape.joined and (lacks_labels or len(label_times))
    troubles = [trouble, *(side.trouble for side in arrivals.sides.values())]
    may_have_news = not arrivals.caught_up and arrivals.heard < arrivals.started > now - silence
    newest = list(store.last(store.axis, NEVER, _NEWEST_ROWS))
    return Intake(
        now=now,
        caught_up=arrivals.caught_up and not arrivals.rows,
        data_through=_known(arrivals.clocks["predictions"].credible),
        heard=None if may_have_news else arrivals.heard,
        lines=arrivals.take_lines(),
        trouble=next(filter(None, troubles), None),
        newest=pl.concat(newest).sort(store.axis, "row") if newest else pl.DataFrame(),
        label_times=label_times if expects_labels else None,
        label_clock=_known(arrivals.data_time(now, "predictions")),
        labels_through=_known(labels_through),
        waiting_since=_first_unlabelled(store, labels_through) if lacks_labels else None,
    )


def status_of(
    arrivals: ArrivalBuffer,
    store: EventStore,
    losses: Losses,
    intake: Intake,
    window: Window,
    alerter: Alerter,
) -> dict[str, Any]:
    counts, future = store.counts.copy(), intake.now + _CLOCK_SKEW
    unlabelled = counts["predictions"] - counts["labelled_predictions"]
    counts["expired_predictions"] = unlabelled - counts["waiting_predictions"]
    counts["ignored_rows"] += losses.ignored
    last = next(store.last("time", future, 1), None)
    credible = {name: clock.credible for name, clock in arrivals.clocks.items()}
    times = {
        "updated": intake.now,
        "event_time": _known(max(credible.values())),
        "data_through": None if last is None else last["time"][0],
        "window_start": None,
        "window_end": None,
    }
    if window.times:  # a stray row must not make the window look fresh
        end = max(window.times[0], min(window.times[-1], credible["predictions"]))
        times |= {"window_start": window.times[0], "window_end": end}
    return {name: None if at is None else iso(at) for name, at in times.items()} | {
        "caught_up": intake.caught_up,
        "trouble": intake.trouble,
        "future_rows": int(store.sizes("time", np.array([future, NEVER]))[0]),
        "lag": {name: side.lag for name, side in arrivals.sides.items() if side.lag is not None},
        "counts": {name: max(counts[name], 0) for name in _COUNTS} | losses.counts(),
        "alerts": alerter.alerts,
        "past_alerts": alerter.past,
        "rejected_reasons": dict(losses.reasons),
        "gaps": losses.gaps,
    }


def _first_unlabelled(store: EventStore, after: int) -> int | None:
    """The time of the first prediction without a label, among the first few million after one."""
    spans = store.spans("time", after + 1, NEVER, first_rows=1000, backwards=False)
    for span in islice(spans, 12):
        if len(times := store.read("time", *span).filter(label=UNLABELLED)["time"]):
            return int(times.to_numpy().min())
    return None


def _known(time: int) -> int | None:
    return time if time > BEFORE_ALL else None
