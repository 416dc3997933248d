"""The predictions and labels that a monitor keeps, joined as they come, in any order."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.common.arrays import Ints
from streampr.joining.matching import NO_TIME, UNMATCHED, Events, match
from streampr.monitor.records import BEFORE_ALL, IGNORED, LABELS, NEVER, UNLABELLED, Shape
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.storing.table import SortedTable
from streampr.monitor.tuning import LIMITS

# Further states of a stored row: it does not count, or it has lost the label that it had.
_DUPLICATE, _WITHDRAWN = 3, -2
# Ids are sorted and found by the first 39 bits of their hash. The join compares all 128.
_IGNORED_BITS = 25


class Arrivals(NamedTuple):
    """Events in the columns of `records`, and whether each side's times are those of arrival."""

    predictions: pl.DataFrame
    labels: pl.DataFrame
    by_arrival: tuple[bool, bool]


@dataclass
class Horizons:
    """The points that divide the stored rows. They are times, or else places on the axis."""

    #: On the axis: earlier rows can no longer change.
    frozen: int = BEFORE_ALL
    #: On the axis: earlier rows are gone.
    rows: int = BEFORE_ALL
    #: Earlier ids of predictions, and earlier labels, are gone.
    ids: int = BEFORE_ALL
    labels: int = BEFORE_ALL
    #: The wait is over for predictions up to this time.
    waited: int = BEFORE_ALL


class _Outcome(NamedTuple):
    """What a join gives each prediction, and each label's prediction or UNMATCHED."""

    label: NDArray[np.int8]
    label_time: Ints
    owner: Ints
    repeated: NDArray[np.bool_]
    corrected: NDArray[np.bool_]


class EventStore:
    """Three tables: `rows` by time, and for a join the predictions and the labels by id.

    New events are joined with all stored ones that share their ids, and those are also joined
    without them. The difference is what has changed, whatever the order in which they came. A row
    whose label changes is written again, and its last version stands.

    Periods lie along the `axis`: the column `time`, or `position` if they go by rows.
    """

    def __init__(
        self, folder: StoreFolder, shape: Shape, axis: str, wait: int, saved: dict[str, Any]
    ) -> None:
        self.axis, self._shape, self._wait = axis, shape, wait
        self.counts = Counter[str](saved.get("counts", {}))
        self.horizons = Horizons(**saved.get("horizons", {}))
        #: The next `row` and the next `position`, which duplicates do not use up.
        self.next_row, self.next_position = saved.get("next", (0, 0))
        #: The rows that a version 1 checkpoint held, which did not say when their labels came.
        self.migrated_rows: int = saved.get("migrated_rows", 0)
        places = dict.fromkeys(("time", axis, "row"), pl.Int64)
        label = {"label": pl.Int8} | ({"label_time": pl.Int64} if shape.joined else {})
        ids = {"id_high": pl.Int64, "id_low": pl.Int64}

        def table(name: str, columns: Any, ignored_bits: int = 0) -> SortedTable:
            return SortedTable(folder, pl.Schema(columns), saved.get(name, ()), ignored_bits)

        self._rows = table("rows", places | shape.contents | label)
        self._ids = table("ids", ids | places | shape.contents, _IGNORED_BITS)
        self._labels = table("labels", LABELS, _IGNORED_BITS)
        self._tables = {"rows": self._rows, "ids": self._ids, "labels": self._labels}

    def saved(self) -> dict[str, Any]:
        return {
            "counts": dict(self.counts),
            "horizons": asdict(self.horizons),
            "migrated_rows": self.migrated_rows,
            "next": [self.next_row, self.next_position],
            **{name: table.runs for name, table in self._tables.items()},
        }

    def files(self) -> dict[str, int]:
        """The size of each file."""
        return {run.name: run.size for table in self._tables.values() for run in table.runs}

    def add(self, arrivals: Arrivals) -> Ints:
        """Store events, all or none. Returns the places on the axis of the rows that changed."""
        runs = [table.runs for table in self._tables.values()]
        try:
            rows, counts, positions = self._store(arrivals)
        except BaseException:
            for table, before in zip(self._tables.values(), runs, strict=True):
                table.runs = before
            raise
        self.counts.update(counts)
        self.next_row += arrivals.predictions.height
        self.next_position += positions
        for table in self._tables.values():
            with suppress(OSError):  # merging only saves time, so it can wait for room
                table.merge()
        return rows[self.axis].to_numpy()

    def read(self, column: str, start: int, stop: int, *, labelled: bool = False) -> pl.DataFrame:
        """The predictions that count, or those of them with a label, in no order."""
        rows = self._rows.between(column, start, stop, ("label", UNLABELLED) if labelled else None)
        if self._shape.joined:
            label = pl.col("label")
            rows = _last_versions(rows)
            if (rows["label"].to_numpy().view(np.uint8) > 1).any():
                rows = rows.filter(label.is_between(0 if labelled else _WITHDRAWN, 1))
                rows = rows.with_columns(label.clip(UNLABELLED))
        if self._rows.extent(self.axis).start < self.horizons.rows:
            rows = rows.filter(pl.col(self.axis) >= self.horizons.rows)
        return rows

    def spans(
        self, column: str, start: int, stop: int, *, first_rows: int = NEVER, backwards: bool = True
    ) -> Iterator[tuple[int, int]]:
        """Cut a range into spans that are small enough to read. They grow from `first_rows`."""
        extent = self._rows.extent(column)
        todo = [(max(start, extent.start), min(stop, extent.stop))]
        while todo:
            start, stop = todo.pop()
            rows = self.sizes(column, np.array([start, stop]))[0]
            if rows > min(first_rows, LIMITS.piece_rows) and stop - start > 1:
                middle = (start + stop) // 2
                todo += [(start, middle), (middle, stop)][:: 1 if backwards else -1]
            elif rows > 0:
                yield start, stop
                first_rows *= 2

    def sizes(self, column: str, edges: Ints) -> Ints:
        """About how many rows lie between each edge and the next. Old versions may count too."""
        return np.diff(self._rows.ranks(edges) if column == "time" else edges)

    def extent(self, column: str) -> range:
        """The range of a column in which there are rows."""
        extent = self._rows.extent(column)
        return (
            range(max(extent.start, self.horizons.rows), extent.stop)
            if column == self.axis
            else extent
        )

    def place_of(self, time: int) -> int:
        """The place on the axis of the first rows from a time on."""
        if self.axis == "time":
            return time
        span = next(self.spans("time", time, NEVER, first_rows=1000, backwards=False), (0, 0))
        return int(self.read("time", *span)[self.axis].to_numpy().min(initial=self.next_position))

    def end_waits(self, through: int) -> None:
        """The wait is now over for the predictions up to this time."""
        before, self.horizons.waited = self.horizons.waited, through
        if self.counts["predictions"] == self.counts["labelled_predictions"]:
            return
        start, stop = sorted((before + 1, through + 1))
        between, later = self.sizes("time", np.array([start, stop, NEVER]))
        if between < later or through < before:
            change = self._unlabelled(start, stop)
            self.counts["waiting_predictions"] += change if through < before else -change
        else:
            self.counts["waiting_predictions"] = self._unlabelled(stop, NEVER)

    def freeze(self, frozen: int, needed: int, undated_until: int, waste: float) -> None:
        """Let no row before `frozen` change again, and forget those before `needed`.

        Labels that have no time stay as long as the predictions `undated_until` some time do.
        A file is written anew once the share `waste` of it is forgotten.
        """
        horizons, time = self.horizons, frozen
        if self.axis != "time":
            times = self.read(self.axis, frozen, frozen + 1000)["time"].to_numpy()
            time = int(times.min(initial=horizons.waited))
        horizons.frozen, horizons.rows = max(horizons.frozen, frozen), max(horizons.rows, needed)
        # A label that outlived its prediction would go to the next one with that id.
        horizons.ids = max(horizons.ids, time - self._wait)
        if time > undated_until:
            horizons.labels = max(horizons.labels, time)
        self._rows.drop_before(self.axis, horizons.rows, waste)
        self._ids.drop_before("time", horizons.ids, waste)
        self._labels.drop_before("time", horizons.labels, waste)

    def _unlabelled(self, start: int, stop: int) -> int:
        pieces = (self.read("time", *span) for span in self.spans("time", start, stop))
        return sum(int((rows["label"] == UNLABELLED).sum()) for rows in pieces)

    def _store(self, arrivals: Arrivals) -> tuple[pl.DataFrame, Counter[str], int]:
        """Write the events. Returns the rows written, the changes in counts, and new positions."""
        new, labels, by_arrival = arrivals
        new = new.with_columns(row=pl.int_range(self.next_row, self.next_row + new.height))
        label, label_time = new["label"].to_numpy(writable=True), np.full(new.height, NO_TIME)
        counts, revised = Counter[str](), self._rows.schema.to_frame()
        if self._shape.joined:
            asking = label == UNLABELLED  # the others have brought their labels, and have no id
            hashes = np.concatenate((new["id_high"].to_numpy()[asking], labels["id_high"]))
            keys = self._ids.distinct_keys(hashes)
            old = self._ids.matching(keys).filter(pl.col("time") >= self.horizons.ids)
            old_labels = self._labels.matching(keys).filter(pl.col("time") >= self.horizons.labels)
            everyone = pl.concat([old, new.filter(asking)], how="diagonal")
            all_labels = pl.concat([old_labels, labels])
            before = self._join(old, old_labels, by_arrival)
            after = self._join(everyone, all_labels, by_arrival)
            label[asking] = after.label[old.height :]
            label_time[asking] = after.label_time[old.height :]
            counts.update(self._label_counts(everyone, all_labels, after))
            counts.subtract(self._label_counts(old, old_labels, before))
            revised = self._revised(old, before, after, counts)
        new = new.with_columns(label=label, label_time=label_time)
        counted = label != _DUPLICATE
        if self.axis not in new:
            positions = self.next_position + counted.cumsum() - 1
            new = new.with_columns(position=positions.clip(0))
        rows = self._unfrozen(new).select(self._rows.schema.names())
        counts["late_predictions"] += new.height - rows.height
        counts.update(self._prediction_counts(rows))
        rows = pl.concat([revised, rows])
        self._rows.add(rows)
        if self._shape.joined:
            self._ids.add(new.filter(asking))
            self._labels.add(labels)
        return rows, counts, int(counted.sum())

    def _join(
        self, predictions: pl.DataFrame, labels: pl.DataFrame, by_arrival: tuple[bool, bool]
    ) -> _Outcome:
        def events(side: pl.DataFrame, untimed: bool) -> Events:
            hashes = np.column_stack((side["id_low"], side["id_high"])).view(np.uint64)
            return Events(hashes, side["time"].to_numpy(), untimed)

        asking, given = map(events, (predictions, labels), by_arrival)
        values, contents = (
            labels["label"].to_numpy(),
            predictions.select(list(self._shape.contents)),
        )
        found = match(asking, given, values, self._wait, contents.__getitem__)
        label = np.append(values, np.int8(UNLABELLED)).take(found.label)
        label[found.duplicate] = _DUPLICATE
        label_time = np.append(labels["time"].to_numpy(), NO_TIME).take(found.label)
        return _Outcome(label, label_time, found.prediction, found.repeated, found.corrected)

    def _revised(
        self, old: pl.DataFrame, before: _Outcome, after: _Outcome, counts: Counter[str]
    ) -> pl.DataFrame:
        """The new versions of stored rows, whose changes are added to `counts`."""
        label, label_time = after.label[: old.height], after.label_time[: old.height]
        changed = (label != before.label) | (label_time != before.label_time)
        rows = old.with_columns(label=label, label_time=label_time, was=before.label)
        rows = self._unfrozen(rows.filter(changed))
        counts.update(self._prediction_counts(rows))
        counts.subtract(self._prediction_counts(rows.with_columns(label="was")))
        rows = rows.with_columns(pl.col("label").replace(UNLABELLED, _WITHDRAWN))
        return rows.select(self._rows.schema.names())

    def _unfrozen(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(pl.col(self.axis) >= self.horizons.frozen)

    def _prediction_counts(self, rows: pl.DataFrame) -> dict[str, int]:
        label, waiting = pl.col("label"), pl.col("time") > self.horizons.waited
        return rows.select(
            predictions=(label <= 1).sum(),
            labelled_predictions=label.is_between(0, 1).sum(),
            waiting_predictions=((label == UNLABELLED) & waiting).sum(),
            duplicate_predictions=(label == _DUPLICATE).sum(),
            ignored_rows=(label == IGNORED).sum(),
        ).row(0, named=True)

    def _label_counts(
        self, predictions: pl.DataFrame, labels: pl.DataFrame, outcome: _Outcome
    ) -> dict[str, int]:
        frozen = (predictions[self.axis] < self.horizons.frozen).fill_null(False).to_numpy()
        unmatched = outcome.owner == UNMATCHED
        too_late = unmatched & (labels["time"].to_numpy() < self.horizons.labels)
        if frozen.any():
            too_late |= np.append(frozen, False).take(outcome.owner)
        kinds = {
            "waiting_labels": unmatched,
            "repeated_labels": outcome.repeated,
            "corrected_labels": outcome.corrected,
        }
        counts = {name: int(np.count_nonzero(kind & ~too_late)) for name, kind in kinds.items()}
        return counts | {"too_late_labels": int(np.count_nonzero(too_late))}


def _last_versions(rows: pl.DataFrame) -> pl.DataFrame:
    """Of the versions of each row, the one that was written last."""
    numbers = rows["row"].to_numpy()
    if (numbers[1:] > numbers[:-1]).all():
        return rows
    least = numbers.min()
    if (span := numbers.max() - least + 1) > 8 * len(numbers):
        return rows.filter(pl.col("row").is_last_distinct())
    last = np.full(span, -1)
    np.maximum.at(last, numbers - least, np.arange(len(numbers)))
    return rows[last.compress(last >= 0)]
