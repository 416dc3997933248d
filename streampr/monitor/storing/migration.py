"""The conversion of a version 1 checkpoint, which held its rows itself, to a store."""

from typing import Any

import numpy as np
import polars as pl

from streampr.evaluation.segments import segment_name
from streampr.joining.ids import hash_ids
from streampr.joining.matching import NO_TIME
from streampr.monitor.alerting.alerter import upgrade_saved
from streampr.monitor.clock import BEFORE_ALL, NEVER, SourceClock, wall_clock
from streampr.monitor.options import Settings
from streampr.monitor.storing.columns import LABELS, UNLABELLED, Shape
from streampr.monitor.storing.events import EventStore
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.storing.history import History
from streampr.monitor.storing.joiner import Arrivals
from streampr.values.columns.categories import read_ids
from streampr.values.spelling import spell_segment

_COUNTS = ("duplicate_predictions", "repeated_labels", "corrected_labels", "too_late_labels")

Tables = dict[str, pl.DataFrame]


def migrated(
    state: dict[str, Any], tables: Tables, folder: StoreFolder, settings: Settings, shape: Shape
) -> dict[str, Any]:
    """Write the checkpoint's rows and history to the store, and return the state that names them.

    Periods that had closed are frozen, as only some of their rows were held.
    """
    settled = state["inputs"].get("predictions", {}).get("settled")
    store = EventStore(folder, shape, settings, {"models": settled["scores"]} if settled else {})
    _add_held_rows(store, state, tables)
    if (first_open := state["periods"]["first_open"]) > BEFORE_ALL:
        store.horizons.frozen = settings.periods.start(first_open)
    unapplied = _hashed(tables["read_predictions"], shape.schema)
    labels = _hashed(tables["read_labels"], LABELS)
    store.add(Arrivals(unapplied, labels))
    stale = [number for number in store.changed_periods if number >= first_open]

    clock = SourceClock()
    clock.observe(np.append(tables["rows"]["time"], unapplied["time"]), wall_clock())
    # Without times of their own, labels are given the benefit of the doubt.
    labelled_to = state["merge"]["labels"]["clock"]
    last_label = [labelled_to] if labelled_to > BEFORE_ALL else clock.latest[-1:].tolist()
    kept = ("inputs", "losses", "undelivered", "alerts_file", "rejected_file")
    history = "history" if len(settings.timelines) == 1 else "trailing"
    return {name: state[name] for name in kept} | {
        "store": store.saved(),
        "periods": {
            history: _history(state, tables, folder).save(),
            "stale": stale,
            "urgent": stale,
        },
        "clock": {
            "predictions": clock.latest.tolist(),
            "labels": last_label,
            "heard": state["merge"]["predictions"]["heard"],
            "first_caught_up": clock.credible,
            "has_undated_labels": True,
        },
        "alerts": upgrade_saved(state),
    }


def _add_held_rows(store: EventStore, state: dict[str, Any], tables: Tables) -> None:
    """Store the rows and the waiting labels, and count those that were no longer held too."""
    rows, counts, shape, wait = tables["rows"], state["counts"], store.shape, store.wait
    deadline, label = pl.col("deadline"), pl.col("label")
    early = tables["early_labels"]
    labels = [
        _hashed(early.with_columns(time=pl.when(deadline < NEVER).then(deadline - wait)), LABELS)
    ]
    if shape.joined:  # a label is given its prediction's time, so that any correction is later
        has_id = pl.col("id").is_not_null()
        labels.insert(0, _hashed(rows.filter(has_id, label != UNLABELLED), LABELS))
        rows = rows.with_columns(label=pl.when(has_id).then(UNLABELLED).otherwise(label))
    predictions = _hashed(rows, shape.schema).with_columns(position=rows["row"])
    store.add(Arrivals(predictions, pl.concat(labels), by_arrival=True))

    gone = counts["predictions"] - rows.height
    store.counts.update({name: counts[name] for name in _COUNTS})
    store.counts.update(
        predictions=gone,
        labelled_predictions=gone - counts["forgotten_unlabelled"],
        late_predictions=state["periods"]["late"],
    )
    store.next_position, store.migrated_rows = counts["predictions"], store.next_row


def _hashed(events: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Events in today's columns, and with today's spelling of ids and segments."""
    if "id" in events:
        low, high = hash_ids(read_ids(events["id"])[0].fill_null("")).view(np.int64).T
        events = events.with_columns(id_high=high, id_low=low)
    for name in (name for name, dtype in schema.items() if dtype == pl.String):
        spellings = {value: spell_segment(value) for value in events[name].unique()}
        events = events.with_columns(pl.col(name).replace(spellings))
    return (
        events.with_columns(pl.col("time").fill_null(NO_TIME)).select(schema.names()).cast(schema)
    )


def _history(state: dict[str, Any], tables: Tables, folder: StoreFolder) -> History:
    segments = {
        name: {column: spell_segment(value) for column, value in segment.items()}
        for name, segment in state["segments"].items()
    }
    names = {name: segment_name(segment) for name, segment in segments.items()}
    rows = tables["history"].with_columns(pl.col("segment").replace(names))
    history = History(folder, rows, ())
    if rows.height:
        rows = rows.unique(["period", "model", "segment"], keep="first", maintain_order=True)
        history.record(rows, {names[name]: segment for name, segment in segments.items()})
    return history
