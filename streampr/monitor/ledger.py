"""The rows that can still change or are still needed, in order of arrival, and their labels.

A label or a correction only writes into `labels`. Windows and periods are then read from here,
so the order in which labels came leaves no trace in them.
"""

from dataclasses import asdict, dataclass
from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Ints
from streampr.common.units import MICROSECOND
from streampr.monitor import join
from streampr.monitor.checkpoint import Checkpoint
from streampr.monitor.merge import Step
from streampr.monitor.records import BEFORE_ALL, NEVER, UNLABELLED

Classes = NDArray[np.int8]

MOST_CHUNKS = 200
# So many expired predictions are kept, so that their labels show as too late at once.
REMEMBERED = 100_000
_KEYS = ("key", "check")
EARLY = pl.Schema({"id": pl.String, "label": pl.Int8, "deadline": pl.Int64, "number": pl.Int64})


@dataclass
class Counts:
    """What has become of the events so far."""

    predictions: int = 0
    duplicate_predictions: int = 0
    repeated_labels: int = 0
    corrected_labels: int = 0
    too_late_labels: int = 0
    forgotten_unlabelled: int = 0
    labels_matched_up_to: int = 0


class Ledger:
    """`rows` has a prediction's columns, its `row` number and its `period`.

    `early` holds the labels that no prediction has claimed yet.
    """

    def __init__(self, schema: pl.Schema, wait: timedelta, *, unlabelled_negative: bool) -> None:
        self.wait = wait // MICROSECOND
        self.unlabelled_negative = unlabelled_negative
        self.clock = BEFORE_ALL
        self.counts = Counts()
        rows = pl.DataFrame(schema={**schema, "row": pl.Int64, "period": pl.Int64})
        self.rows, self.early = _keyed(rows.drop("label")), _keyed(pl.DataFrame(schema=EARLY))
        self.labels: Classes = np.empty(0, np.int8)

    def save(self, checkpoint: Checkpoint) -> None:
        """Keys are left out, as they differ between releases of Polars."""
        checkpoint.state.update(clock=self.clock, counts=asdict(self.counts))
        rows = self.rows.drop(*_KEYS, strict=False).with_columns(label=self.labels)
        checkpoint.tables.update(rows=rows, early_labels=self.early.drop(*_KEYS))

    def restore(self, checkpoint: Checkpoint) -> None:
        self.clock, self.counts = checkpoint.state["clock"], Counts(**checkpoint.state["counts"])
        rows, early = checkpoint.tables["rows"], checkpoint.tables["early_labels"]
        self.rows, self.early = _keyed(rows.drop("label")), _keyed(early)
        self.labels = rows["label"].to_numpy(writable=True)

    def add(self, step: Step) -> tuple[pl.DataFrame, Ints]:
        """Apply events. Returns the new rows, to be given periods, and the rows relabelled."""
        clocks = [side["clock"][-1] for side in (step.predictions, step.labels) if side.height]
        new = _keyed(step.predictions)
        targets, values = np.empty(0, np.int64), np.empty(0, np.int8)
        new = new.with_columns(pl.col("clock").clip(self.clock))
        if "id" in new:
            new, targets, values = self._join(new, _keyed(step.labels))
        self.labels = np.concatenate((self.labels, new["label"].to_numpy()))
        self.advance(max(clocks, default=BEFORE_ALL))
        first = self.counts.predictions
        self.counts.predictions += new.height
        numbered = new.with_columns(row=pl.int_range(first, first + new.height))
        return numbered, self._write(targets, values)

    def append(self, new: pl.DataFrame) -> None:
        self.rows = _stacked(self.rows, new)

    def advance(self, clock: int) -> None:
        self.clock = max(self.clock, clock)
        overdue = self.early["deadline"] < self.clock
        if overdue.any():
            self.counts.too_late_labels += int(overdue.sum())
            self.early = self.early.filter(~overdue)

    def start_waits(self) -> None:
        """Labels without a time begin their wait once the predictions have been caught up with."""
        if self.clock > BEFORE_ALL and self.early["deadline"].max() == NEVER:
            self.early = self.early.with_columns(
                pl.col("deadline").replace(NEVER, self.clock + self.wait)
            )

    def held(self, rows: pl.DataFrame) -> Bools:
        """Which of these rows a label can still reach."""
        if "id" not in rows:
            return np.zeros(rows.height, np.bool_)
        return ((rows["time"] >= self.clock - self.wait) & rows["id"].is_not_null()).to_numpy()

    def view(self, first_row: int = 0, end_row: int = NEVER) -> pl.DataFrame:
        """Rows with their labels as they count now."""
        start, stop = self.rows["row"].search_sorted(np.array([first_row, end_row]), "left")
        rows, labels = self.rows[start:stop], self.labels[start:stop].copy()
        if self.unlabelled_negative:
            labels[(labels == UNLABELLED) & ~self.held(rows)] = 0
        return rows.drop("id", *_KEYS, strict=False).with_columns(label=labels)

    def window(self, size: int | timedelta, *, settled: bool = False) -> pl.DataFrame:
        """The last labelled rows; if `settled`, from before the first that awaits its label."""
        held = self.held(self.rows)
        usable = ~held if self.unlabelled_negative else self.labels != UNLABELLED
        if settled and (waiting := held & (self.labels == UNLABELLED)).any():
            usable[waiting.argmax() :] = False
        return self.view().filter(self._last(usable, size))

    def waiting_and_expired(self) -> tuple[int, int]:
        """How many predictions have no label: those that may yet get one, and the others."""
        unlabelled = self.labels == UNLABELLED
        waiting = int(np.count_nonzero(unlabelled & self.held(self.rows)))
        return waiting, self.counts.forgotten_unlabelled + int(unlabelled.sum()) - waiting

    def waiting_and_too_late(self) -> tuple[int, int]:
        """How many labels have no prediction: those that may be early, and the others."""
        known = 0
        if self.early.height:
            expired = self.rows["key"].filter((self.labels == UNLABELLED) & ~self.held(self.rows))
            known = int(self.early["key"].is_in(expired.implode()).sum())
        return self.early.height - known, self.counts.too_late_labels + known

    def periods_expired_since(self, clock: int) -> list[int]:
        expired = (self.rows["time"] + self.wait).is_between(clock, self.clock, "left")
        return self.rows["period"].filter(expired).unique().to_list()

    def forget(self, needed: Bools, window: int | timedelta) -> None:
        """Drop the rows that are not `needed`, and that no label or window can reach again."""
        held, unlabelled = self.held(self.rows), self.labels == UNLABELLED
        final = ~held if self.unlabelled_negative else ~held & ~unlabelled
        keep = (
            needed | held | self._last(final, window) | self._last(~held & unlabelled, REMEMBERED)
        )
        self.counts.forgotten_unlabelled += int(np.count_nonzero(unlabelled & ~keep))
        if not keep.all():
            self.rows, self.labels = self.rows.filter(keep), self.labels[keep]

    def _last(self, usable: Bools, size: int | timedelta) -> Bools:
        if isinstance(size, int):
            last = usable.copy()
            last[usable.nonzero()[0][:-size]] = False
            return last
        times = self.rows["time"].to_numpy()
        latest = int(times.max(initial=BEFORE_ALL, where=usable))
        return usable & (times > latest - size // MICROSECOND)

    def _join(self, new: pl.DataFrame, labels: pl.DataFrame) -> tuple[pl.DataFrame, Ints, Classes]:
        """Drop repeated predictions, and find the row that each label goes to."""
        end = self.rows.height
        old = self._holders(pl.concat([new["key"].filter(new["id"].is_not_null()), labels["key"]]))
        labels = self._with_early(labels, new["key"])
        codes = join.codes(*(np.concatenate((old[n], new[n], labels[n])) for n in _KEYS))
        if new["id"].has_nulls():  # these bring their labels, and equal no other
            [alone] = new["id"].is_null().to_numpy().nonzero()
            codes[old.height + alone] = old.height + alone
        own, theirs = np.split(codes, [old.height + new.height])
        predictions = join.Events(
            own,
            np.concatenate((old["index"], np.arange(end, end + new.height))),
            np.concatenate((np.full(old.height, self.clock), new["clock"])),
            np.concatenate((old["time"], new["time"])) + self.wait,
        )
        rows, repeated = predictions.place, join.repeats(predictions)
        if repeated.any():
            self.counts.duplicate_predictions += int(repeated.sum())
            new, rows = new.filter(~repeated[old.height :]), (rows - repeated.cumsum())[~repeated]
            predictions = join.Events(*(column[~repeated] for column in predictions))
        after, clock, deadline = (labels[n].to_numpy() for n in ("after", "clock", "deadline"))
        found = join.match(
            predictions, join.Events(theirs, end + after, clock, deadline), self.wait
        )
        matched = found != join.UNMATCHED
        self.early = _stacked(self.early, labels.filter(~matched))
        last = int(labels["number"].to_numpy().max(initial=-1, where=matched))
        self.counts.labels_matched_up_to = max(self.counts.labels_matched_up_to, last + 1)
        return new, rows[found[matched]], labels["label"].to_numpy()[matched]

    def _holders(self, keys: pl.Series) -> pl.DataFrame:
        """The rows that hold one of these ids now, with their `index`."""
        index = self.rows["key"].is_in(keys.implode()).arg_true().cast(pl.Int64)
        rows = self.rows.select("time", *_KEYS)[index].with_columns(index=index)
        return rows.filter(pl.col("time") >= self.clock - self.wait)

    def _with_early(self, labels: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
        """New labels, after the early ones that have waited for these ids and now leave."""
        labels = labels.with_columns(
            pl.col("clock").clip(self.clock), deadline=(pl.col("time") + self.wait).fill_null(NEVER)
        ).select(*self.early.columns, "clock", "after")
        if self.early.is_empty():
            return labels
        awaited = self.early["key"].is_in(keys.implode())
        early, self.early = self.early.filter(awaited), self.early.filter(~awaited)
        now = {"clock": pl.lit(self.clock, pl.Int64), "after": pl.lit(0, pl.Int64)}
        return pl.concat([early.with_columns(**now), labels])

    def _write(self, rows: Ints, values: Classes) -> Ints:
        """Give rows their labels in turn, so that the last one stands."""
        order = rows.argsort(kind="stable")
        rows, values = rows[order], values[order]
        is_last = np.diff(rows, append=-1) != 0
        before = np.where(np.roll(is_last, 1), self.labels[rows], np.roll(values, 1))
        first, same = (int(np.count_nonzero(before == each)) for each in (UNLABELLED, values))
        self.counts.repeated_labels += same
        self.counts.corrected_labels += len(rows) - first - same
        self.labels[rows[is_last]] = values[is_last]
        changed: Ints = rows[before != values]
        return changed


def _keyed(frame: pl.DataFrame) -> pl.DataFrame:
    """Ids are compared by 128 bits of hash."""
    if "id" not in frame:
        return frame
    return frame.with_columns(**{name: frame["id"].hash(seed) for seed, name in enumerate(_KEYS)})


def _stacked(frame: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    frame = frame.vstack(new.select(frame.columns).rechunk()) if new.height else frame
    return frame.rechunk() if frame.n_chunks() > MOST_CHUNKS else frame
