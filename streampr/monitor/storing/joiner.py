"""The join of new events with stored ones, which may have come in any order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Ints
from streampr.joining.matching import NO_TIME, UNMATCHED, Events, match
from streampr.monitor.clock import BEFORE_ALL
from streampr.monitor.storing.columns import DUPLICATE, UNLABELLED
from streampr.monitor.storing.table import SortedTable
from streampr.monitor.tuning import LIMITS


class Arrivals(NamedTuple):
    """Events on their way into the store, and whether predictions bear the time of arrival."""

    predictions: pl.DataFrame
    labels: pl.DataFrame
    by_arrival: bool = False


@dataclass
class Horizons:
    """The points that divide what is stored. They are times, or else places on the store's axis."""

    #: On the axis: earlier rows can no longer change.
    frozen: int = BEFORE_ALL
    #: On the axis: earlier rows are gone.
    rows: int = BEFORE_ALL
    #: Earlier ids of predictions, and earlier labels, are gone.
    ids: int = BEFORE_ALL
    labels: int = BEFORE_ALL
    #: The wait is over for predictions up to this time.
    waited: int = BEFORE_ALL


class Changes(NamedTuple):
    """What some new events come to.

    `label` and `label_time` are those of the new predictions numbered `rows`. `before` and
    `after` have the stored predictions whose `label` or `label_time` has changed.
    `counts` has the changes in the counts of labels, and `join_times` the times of those that
    have now found a prediction.
    """

    rows: Ints
    label: NDArray[np.int8]
    label_time: Ints
    before: pl.DataFrame
    after: pl.DataFrame
    counts: Counter[str]
    join_times: Ints


class _Joined(NamedTuple):
    """Each prediction's label and the time of that, and what became of the labels."""

    label: NDArray[np.int8]
    label_time: Ints
    unmatched: Bools
    counts: Counter[str]


@dataclass(frozen=True)
class Joiner:
    """The stored predictions and labels by id. `contents` names a prediction's own columns.

    New events are joined with all stored ones that share their ids, and those are also joined
    without them. The difference is what has changed, whatever the order in which they came.
    """

    predictions: SortedTable
    labels: SortedTable
    contents: list[str]
    axis: str
    wait: int
    horizons: Horizons

    def changes(self, new: Arrivals) -> Iterator[Changes]:
        """Ids that are used again and again are joined a part at a time, to bound the memory."""
        keys = self.predictions.distinct_keys(
            np.concatenate((new.predictions["id_high"], new.labels["id_high"]))
        )
        most = None if len(keys) < 2 else 2 * LIMITS.piece_rows
        old = self.predictions.matching(keys, most)
        old_labels = None if old is None else self.labels.matching(keys, most)
        if old is None or old_labels is None:
            is_low = pl.col("id_high") < keys[len(keys) // 2]
            for half in (is_low, ~is_low):
                predictions, labels = new.predictions.filter(half), new.labels.filter(half)
                yield from self.changes(Arrivals(predictions, labels, new.by_arrival))
            return
        old = old.filter(pl.col("time") >= self.horizons.ids)
        old_labels = old_labels.filter(pl.col("time") >= self.horizons.labels)
        was = self._joined(Arrivals(old, old_labels, new.by_arrival))
        predictions = pl.concat([old, new.predictions], how="diagonal")
        labels = pl.concat([old_labels, new.labels])
        label, at, unmatched, counts = self._joined(Arrivals(predictions, labels, new.by_arrival))
        counts.subtract(was.counts)
        has_joined = ~unmatched
        has_joined[: old_labels.height] &= was.unmatched
        stored = old.height
        [revised] = ((label[:stored] != was.label) | (at[:stored] != was.label_time)).nonzero()
        before = old[revised].with_columns(
            label=was.label[revised], label_time=was.label_time[revised]
        )
        after = before.with_columns(label=label[revised], label_time=at[revised])
        rows = new.predictions["row"].to_numpy()
        join_times = labels["time"].to_numpy().compress(has_joined)
        yield Changes(rows, label[stored:], at[stored:], before, after, counts, join_times)

    def _joined(self, events: Arrivals) -> _Joined:
        predictions, labels, by_arrival = events
        asking, given = _as_events(predictions, by_arrival), _as_events(labels)
        values, times = labels["label"].to_numpy(), labels["time"].to_numpy()
        contents = predictions.select(self.contents)
        found = match(asking, given, values, self.wait, contents.__getitem__)
        label = np.append(values, np.int8(UNLABELLED)).take(found.label)
        label[found.duplicate] = DUPLICATE

        unmatched = found.prediction == UNMATCHED
        too_late: Bools = unmatched & (times < self.horizons.labels)
        if (frozen := (predictions[self.axis] < self.horizons.frozen).fill_null(False)).any():
            too_late |= np.append(frozen, False).take(found.prediction)
        kinds = {
            "waiting_labels": unmatched & ~too_late,
            "repeated_labels": found.repeated & ~too_late,
            "corrected_labels": found.corrected & ~too_late,
            "too_late_labels": too_late,
        }
        counts = Counter({name: int(np.count_nonzero(kind)) for name, kind in kinds.items()})
        return _Joined(label, np.append(times, NO_TIME).take(found.label), unmatched, counts)


def _as_events(side: pl.DataFrame, by_arrival: bool = False) -> Events:
    hashes = np.column_stack((side["id_low"], side["id_high"])).view(np.uint64)
    return Events(hashes, side["time"].to_numpy(), by_arrival)
