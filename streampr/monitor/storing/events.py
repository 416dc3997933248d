"""The predictions and labels that a monitor keeps, joined as they come, in any order."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.joining.matching import NO_TIME
from streampr.monitor.records import BEFORE_ALL, IGNORED, LABELS, NEVER, UNLABELLED, Shape
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.storing.joiner import DUPLICATE, Arrivals, Horizons, Joiner
from streampr.monitor.storing.table import SortedTable
from streampr.monitor.tuning import LIMITS

# In the column `label` of a row's later version: it has lost the label that it had.
_WITHDRAWN = -2
# Ids are sorted and found by the first 39 bits of their hash. The join compares all 128.
_IGNORED_BITS = 25


class EventStore:
    """Three tables: `rows` by time, and for a join the predictions and the labels by id.

    A row whose label changes is written again, and its last version stands.
    Periods lie along the `axis`: the column `time`, or `position` if they go by rows.
    """

    def __init__(
        self, folder: StoreFolder, shape: Shape, axis: str, wait: int, saved: dict[str, Any]
    ) -> None:
        self.axis, self._shape = axis, shape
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
        self._joiner = joiner = Joiner(
            table("ids", ids | places | shape.contents, _IGNORED_BITS),
            table("labels", LABELS, _IGNORED_BITS),
            list(shape.contents),
            axis,
            wait,
            self.horizons,
        )
        self._tables = {"rows": self._rows, "ids": joiner.predictions, "labels": joiner.labels}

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

    def pieces(
        self, column: str, start: int, stop: int, *, labelled: bool = False
    ) -> Iterator[pl.DataFrame]:
        """As `read`, but a piece at a time."""
        for span in self.spans(column, start, stop):
            yield self.read(column, *span, labelled=labelled)

    def last(
        self, column: str, stop: int, count: int, *, labelled: bool = False
    ) -> Iterator[pl.DataFrame]:
        """So many rows before a point, from the newest piece to the oldest."""
        for span in self.spans(column, BEFORE_ALL, stop, first_rows=max(count, 1000)):
            rows = self.read(column, *span, labelled=labelled)
            if rows.height > count:
                rows = rows.top_k(count, by=[column, "row"])
            if rows.height:
                yield rows
            if not (count := count - rows.height):
                return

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
        horizons.ids = max(horizons.ids, time - self._joiner.wait)
        if time > undated_until:
            horizons.labels = max(horizons.labels, time)
        self._rows.drop_before(self.axis, horizons.rows, waste)
        self._joiner.predictions.drop_before("time", horizons.ids, waste)
        self._joiner.labels.drop_before("time", horizons.labels, waste)

    def _unlabelled(self, start: int, stop: int) -> int:
        pieces = self.pieces("time", start, stop)
        return sum(int((rows["label"] == UNLABELLED).sum()) for rows in pieces)

    def _store(self, arrivals: Arrivals) -> tuple[pl.DataFrame, Counter[str], int]:
        """Write the events. Returns the rows written, the changes in counts, and new positions."""
        new, names = arrivals.predictions, self._rows.schema.names()
        new = new.with_columns(row=pl.int_range(self.next_row, self.next_row + new.height))
        label, label_time = new["label"].to_numpy(writable=True), np.full(new.height, NO_TIME)
        asking = label == UNLABELLED  # the others have brought their labels, and have no id
        counts, versions = Counter[str](), []
        if self._shape.joined:
            for changes in self._joiner.changes(arrivals._replace(predictions=new.filter(asking))):
                indexes, revised = changes.rows - self.next_row, self._unfrozen(changes.revised)
                label[indexes], label_time[indexes] = changes.label, changes.label_time
                counts.update(changes.counts)
                counts.update(self._prediction_counts(revised))
                counts.subtract(self._prediction_counts(revised.with_columns(label="was")))
                revised = revised.with_columns(pl.col("label").replace(UNLABELLED, _WITHDRAWN))
                versions.append(revised.select(names))
        new, counted = new.with_columns(label=label, label_time=label_time), label != DUPLICATE
        if self.axis not in new:
            new = new.with_columns(position=(self.next_position + counted.cumsum() - 1).clip(0))
        rows = self._unfrozen(new).select(names)
        counts["late_predictions"] += new.height - rows.height
        counts.update(self._prediction_counts(rows))
        self._rows.add(rows := pl.concat([*versions, rows]))
        if self._shape.joined:
            self._joiner.predictions.add(new.filter(asking))
            self._joiner.labels.add(arrivals.labels)
        return rows, counts, int(counted.sum())

    def _unfrozen(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(pl.col(self.axis) >= self.horizons.frozen)

    def _prediction_counts(self, rows: pl.DataFrame) -> dict[str, int]:
        label, waiting = pl.col("label"), pl.col("time") > self.horizons.waited
        return rows.select(
            predictions=(label <= 1).sum(),
            labelled_predictions=label.is_between(0, 1).sum(),
            waiting_predictions=((label == UNLABELLED) & waiting).sum(),
            duplicate_predictions=(label == DUPLICATE).sum(),
            ignored_rows=(label == IGNORED).sum(),
        ).row(0, named=True)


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
