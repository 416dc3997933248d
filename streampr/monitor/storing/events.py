"""The predictions and labels that a monitor keeps, joined as they come, in any order."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.joining.matching import NO_TIME
from streampr.monitor.clock import BEFORE_ALL, NEVER
from streampr.monitor.options import Settings
from streampr.monitor.storing.columns import (
    DUPLICATE,
    IGNORED,
    LABELS,
    UNLABELLED,
    WITHDRAWN,
    Shape,
)
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.storing.joiner import Arrivals, Horizons, Joiner
from streampr.monitor.storing.table import SortedTable
from streampr.monitor.tuning import LIMITS
from streampr.values.rows import NO_SCORES

# Ids are sorted and found by the first 39 bits of their hash. The join compares all 128.
_IGNORED_BITS = 25


class EventStore:
    """The events on disk: `rows` by time, and for a join the predictions and the labels by id.

    A row whose label changes is written again, and its last version stands.
    Periods lie along the `axis`: the column `time`, or `position` if they go by rows.
    """

    def __init__(
        self, folder: StoreFolder, shape: Shape, settings: Settings, saved: dict[str, Any]
    ) -> None:
        self.folder, self.periods, self.wait = folder, settings.periods, settings.wait
        self.axis = axis = "time" if settings.periods.timed else "position"
        #: Unless the models are named, the first line names them.
        self.shape = replace(shape, models=tuple(saved.get("models", shape.models)))
        #: The width of the floats in which each model's scores came.
        self.score_bits: list[int] = saved.get("score_bits", [NO_SCORES] * len(shape.models))
        #: The periods whose rows have changed, until the caller clears it.
        self.changed_periods: set[int] = set()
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
            self.wait,
            self.horizons,
        )
        self._tables = {"rows": self._rows, "ids": joiner.predictions, "labels": joiner.labels}

    def saved(self) -> dict[str, Any]:
        return {
            "models": self.shape.models,
            "score_bits": self.score_bits,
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
        """Store events, all or none. Returns the times of labels that have found a prediction."""
        new, join_times, versions = arrivals.predictions, [np.empty(0, np.int64)], []
        new = new.with_columns(row=pl.int_range(self.next_row, self.next_row + new.height))
        label, label_time = new["label"].to_numpy(writable=True), np.full(new.height, NO_TIME)
        asking = label == UNLABELLED  # the others have brought their labels, and have no id
        with self._transaction() as counts:
            to_join = arrivals._replace(predictions=new.filter(asking))
            for changes in self._joiner.changes(to_join) if self.shape.joined else ():
                indexes = changes.rows - self.next_row
                label[indexes], label_time[indexes] = changes.label, changes.label_time
                counts.update(changes.counts)
                versions.append(self._new_versions(changes.before, changes.after, counts))
                join_times.append(changes.join_times)
            new, counted = new.with_columns(label=label, label_time=label_time), label != DUPLICATE
            if self.axis not in new:
                new = new.with_columns(position=(self.next_position + counted.cumsum() - 1).clip(0))
            rows = self._unfrozen(new)
            counts["late_predictions"] += new.height - rows.height
            counts.update(self._prediction_counts(rows))
            self._write_rows(pl.concat([*versions, rows]))
            if self.shape.joined:
                self._joiner.predictions.add(new.filter(asking))
                self._joiner.labels.add(arrivals.labels)
        self.next_row += new.height
        self.next_position += int(counted.sum())
        for table in self._tables.values():
            with suppress(OSError):  # merging only saves time, so it can wait for room
                table.merge()
        return np.concatenate(join_times)

    def withdraw_negatives(self) -> None:
        """Take back every negative label so far, and without a join its row."""
        with self._transaction() as counts:
            if self.shape.joined:
                strays = self._joiner.labels.between("label", 0, 1)
                self._joiner.labels.drop_before("label", 1, share=0)
                none = self._joiner.predictions.schema.to_frame()
                for undone in self._joiner.changes(Arrivals(none, strays)):
                    counts.subtract(undone.counts)
                    self._write_rows(self._new_versions(undone.after, undone.before, counts))
            else:
                pieces = self.pieces("time", BEFORE_ALL, NEVER)
                strays = self._unfrozen(*(rows.filter(label=0) for rows in pieces))
                counts.subtract(self._prediction_counts(strays))
                self._write_rows(strays.with_columns(label=pl.lit(IGNORED, pl.Int8)))
            counts["withdrawn_labels"] += strays.height

    def correct(self, corrections: pl.DataFrame) -> None:
        """Without a join: give each of these labels to a row that differs from it only in that."""
        keys, flipped = corrections.columns, (1 - pl.col("label")).alias("label")
        wanted, nth = corrections.with_columns(flipped), pl.int_range(pl.len()).over(keys)
        times = wanted["time"].to_list() if "time" in keys else [BEFORE_ALL, NEVER]
        pieces = self.pieces("time", min(times), max(times) + 1)
        alike = self._unfrozen(*(rows.join(wanted, keys, "semi") for rows in pieces))
        rows = alike.with_columns(n=nth).join(wanted.with_columns(n=nth), [*keys, "n"], "semi")
        with self._transaction() as counts:
            self._write_rows(self._unfrozen(rows.with_columns(flipped)))
            counts.update(corrected_labels=rows.height, too_late_labels=wanted.height - rows.height)

    def read(self, column: str, start: int, stop: int, *, labelled: bool = False) -> pl.DataFrame:
        """The predictions that count, or those of them with a label, in no order."""
        rows = self._rows.between(column, start, stop, ("label", UNLABELLED) if labelled else None)
        if self.shape.joined or self.counts["corrected_labels"] or self.counts["withdrawn_labels"]:
            label = pl.col("label")
            rows = _last_versions(rows)
            if (rows["label"].to_numpy().view(np.uint8) > 1).any():
                rows = rows.filter(label.is_between(0 if labelled else WITHDRAWN, 1))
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

    def start_of_last(self, column: str, share: float) -> int:
        """Where the last share of the rows starts."""
        extent = self.extent(column)

        def rows_from(start: int) -> int:
            return int(self.sizes(column, np.array([start, extent.stop]))[0])

        most = share * rows_from(extent.start)
        return extent.start + bisect_left(extent, True, key=lambda at: rows_from(at) <= most) - 1

    def first_unlabelled(self, start: int) -> int | None:
        """The time of the first prediction without a label, of the first few million from one."""
        for span in islice(self.spans("time", start, NEVER, first_rows=1000, backwards=False), 12):
            if len(times := self.read("time", *span).filter(label=UNLABELLED)["time"]):
                return int(times.to_numpy().min())
        return None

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
        horizons.ids = max(horizons.ids, time - self.wait)
        if time > undated_until:
            horizons.labels = max(horizons.labels, time)
        self._rows.drop_before(self.axis, horizons.rows, waste)
        self._joiner.predictions.drop_before("time", horizons.ids, waste)
        self._joiner.labels.drop_before("time", horizons.labels, waste)

    def _unlabelled(self, start: int, stop: int) -> int:
        pieces = self.pieces("time", start, stop)
        return sum(int((rows["label"] == UNLABELLED).sum()) for rows in pieces)

    @contextmanager
    def _transaction(self) -> Iterator[Counter[str]]:
        """Yields the changes to the counts. If the block fails, the store stays as it was."""
        runs, counts = [table.runs for table in self._tables.values()], Counter[str]()
        try:
            yield counts
        except BaseException:
            for table, before in zip(self._tables.values(), runs, strict=True):
                table.runs = before
            raise
        self.counts.update(counts)

    def _new_versions(
        self, before: pl.DataFrame, after: pl.DataFrame, counts: Counter[str]
    ) -> pl.DataFrame:
        """The rows to write for predictions whose labels have changed."""
        before, after = self._unfrozen(before), self._unfrozen(after)
        counts.update(self._prediction_counts(after))
        counts.subtract(self._prediction_counts(before))
        return after.with_columns(pl.col("label").replace(UNLABELLED, WITHDRAWN))

    def _write_rows(self, rows: pl.DataFrame) -> None:
        self._rows.add(rows)
        self._note_changes(rows)

    def _note_changes(self, rows: pl.DataFrame) -> None:
        numbers = self.periods.numbers(rows[self.axis].to_numpy())
        self.changed_periods.update(pl.Series(numbers).unique())

    def _unfrozen(self, *pieces: pl.DataFrame) -> pl.DataFrame:
        """The rows that may still change, in the columns of the table `rows`."""
        empty = self._rows.schema.to_frame()
        rows = pl.concat([empty, *(each.select(empty.columns) for each in pieces)])
        return rows.filter(pl.col(self.axis) >= self.horizons.frozen)

    def _prediction_counts(self, rows: pl.DataFrame) -> dict[str, int]:
        label, waiting = pl.col("label"), pl.col("time") > self.horizons.waited
        came = pl.col("label_time" if self.shape.joined else "time")
        return rows.select(
            slow_labels=((label <= 1) & (came > pl.col("time") + self.wait)).sum(),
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
