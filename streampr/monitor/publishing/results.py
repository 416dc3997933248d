"""The results of one refresh, and the monitor's own state as latest.json has it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from streampr.evaluation.segments import Segment
from streampr.monitor.bad_input import BadInput
from streampr.monitor.clock import HOUR, NEVER, iso, known
from streampr.monitor.measuring.window import CurrentWindow
from streampr.monitor.observation import Intake
from streampr.monitor.storing.events import EventStore
from streampr.monitor.storing.ingestion import Ingestion

# The share of labels that may come after the wait without remark.
_MOST_SLOW = 0.1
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
    "slow_labels",
    "too_late_labels",
    "ignored_rows",
    "rejected_lines",
    "dropped_rows",
    "gaps",
)


@dataclass(frozen=True)
class Results:
    """What a refresh has found. The tables have estimates, and no figure that would mislead.

    `summary` is the window's. `own` has each period's own rows, and `history` its point on the
    timeline, which may cover a longer window. `status` is `monitor` in latest.json.
    """

    window: CurrentWindow
    summary: pl.DataFrame
    own: pl.DataFrame
    history: pl.DataFrame
    segments: Mapping[str, Segment]
    status: dict[str, Any]


def status_of(
    store: EventStore,
    ingestion: Ingestion,
    bad_input: BadInput,
    intake: Intake,
    window: CurrentWindow,
) -> dict[str, Any]:
    """The times, the counts and the health of the sources."""
    counts, clock = store.counts.copy(), ingestion.clock
    unlabelled = counts["predictions"] - counts["labelled_predictions"]
    counts.update(
        expired_predictions=unlabelled - counts["waiting_predictions"],
        ignored_rows=bad_input.ignored,
        rejected_lines=bad_input.rejected - bad_input.recovered + counts["withdrawn_labels"],
        dropped_rows=bad_input.dropped,
        gaps=bad_input.gap_count,
    )
    future = intake.now + HOUR  # clocks differ a little
    last = next(store.last("time", future, 1), None)
    start = end = None
    if window.times:  # a stray row must not make the window look fresh
        start = window.times[0]
        end = max(start, min(window.times[-1], clock.predictions.credible))
    times = {
        "updated": intake.now,
        "event_time": known(max(clock.predictions.credible, clock.labels.credible)),
        "data_through": None if last is None else last["time"][0],
        "window_start": start,
        "window_end": end,
    }
    return {name: None if at is None else iso(at) for name, at in times.items()} | {
        "caught_up": intake.caught_up,
        "trouble": intake.trouble,
        "future_rows": int(store.sizes("time", np.array([future, NEVER]))[0]),
        "lag": {name: side.lag for name, side in ingestion.sides.items() if side.lag is not None},
        "counts": {name: max(counts[name], 0) for name in _COUNTS},
        "rejected_reasons": dict(bad_input.reasons),
        "gaps": bad_input.gaps,
    }


def advice(counts: Mapping[str, int]) -> list[str]:
    """A sentence for each sign that an option does not suit the data."""
    sentences = []
    if (slow := counts["slow_labels"] / max(counts["labelled_predictions"], 1)) > _MOST_SLOW:
        sentences.append(
            f"{slow:.0%} of the labels took longer than --label-wait, so recent periods are called "
            "final too early and may be biased: give a longer wait, with another --out."
        )
    if counts["late_predictions"] or counts["too_late_labels"]:
        sentences.append(
            "Late predictions and too late labels are for frozen periods: none counts."
        )
    return sentences
