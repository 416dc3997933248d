"""The step from unchecked rows to a batch: strictly for a file, leniently for a live log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Floats, Ints
from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.rows import RawRows
from streampr.values.batch import Batch
from streampr.values.columns.categories import (
    SegmentCoder,
    as_text,
    joined_ids,
    read_groups,
    read_ids,
)
from streampr.values.columns.classes import LabelColumn, read_predicted
from streampr.values.columns.flaws import MISSING, Flaw
from streampr.values.columns.lists import read_scores
from streampr.values.columns.numbers import float_bits, read_counts, read_weights
from streampr.values.columns.times import TimeStyle, read_times
from streampr.values.labels import Labels

T = TypeVar("T")
Flaws = list[tuple[str, Flaw]]
_DROP_HINT = ". To skip such rows, pass --missing drop"
_NOT_A_CONFIDENCE = "with --predicted, a score must be from 0 to 1, not {value}"
_TOO_MANY = "{value} positives are more than the row's count"


@dataclass(frozen=True)
class Fault:
    """Why one line or row cannot be used."""

    place: int
    reason: str
    column: str | None = None


@dataclass
class _Chunk:
    """Unchecked rows, and the flaws that reading their columns has found."""

    rows: RawRows
    decimal: str | None
    flaws: Flaws = field(default_factory=list)

    def read(self, reader: Callable[..., tuple[T, list[Flaw]]], name: str, *settings: Any) -> T:
        values, found = reader(self.rows.column(name), *settings)
        self.flaws += ((name, flaw) for flaw in found)
        return values

    def flawed(self, *names: str | None) -> Bools:
        """The rows with a flaw in any of these columns."""
        return _union([each for each in self.flaws if each[0] in names], self.rows.frame.height)

    def score_bits(self, name: str) -> int:
        return min(float_bits(self.rows.column(name)), self.rows.score_bits.get(name, 64))


class Checker:
    """The check of one source's chunks, in order.

    A strict one learns the two classes as it goes. A lenient one is given both in `labels`.
    """

    def __init__(
        self,
        columns: Columns,
        options: ReadingOptions,
        labels: Labels,
        time_style: TimeStyle,
        *,
        lenient: bool = False,
    ) -> None:
        self.labels = labels
        self._columns, self._options, self._time_style = columns, options, time_style
        self._lenient = lenient
        self._segments = {name: SegmentCoder() for name in columns.by}

    def segments(self, rows: RawRows) -> pl.DataFrame | None:
        """The `by` columns of all rows. This step alone may run on any thread, in any order."""
        by = {name: coder.encode(rows.column(name)) for name, coder in self._segments.items()}
        return pl.DataFrame(by) if by else None

    def check(
        self, rows: RawRows, segments: pl.DataFrame | None = None
    ) -> tuple[Batch, list[Fault]]:
        """The usable rows and the faults of the others. Unless lenient, a fault is raised."""
        columns, size = self._columns, rows.frame.height
        chunk = _Chunk(rows, self._options.decimal or rows.decimal)
        counts = chunk.read(read_counts, columns.count, chunk.decimal) if columns.count else None
        void = np.zeros(size, bool) if counts is None else counts == 0
        batch, ignored = self._labelled(chunk, void)
        batch, positives = self._with_values(chunk, replace(batch, by=segments, counts=counts))
        void |= self._undecided(rows, chunk.flaws)
        if positives is not None:
            void &= positives == 0
        # A row that stands for none, or that says nothing yet, is passed over unchecked.
        flaws = _sparing(chunk.flaws, void) if void.any() else chunk.flaws
        flaws.sort(key=lambda each: each[0] == columns.label)
        if ignored.any() and columns.scored:  # nothing else in such a row matters
            flaws = _sparing(flaws, ignored)
        elif ignored.any():
            batch, ignored = replace(batch, labelled=~ignored), np.zeros(size, bool)

        dropping = self._options.missing == "drop"
        errors = [each for each in flaws if not (dropping and each[1].reason == MISSING)]
        if (untimely := batch.outside(columns.time_range)) is not None:
            untimely &= ~chunk.flawed(columns.time)
            errors = _sparing(errors, untimely)
        faults = [Fault(*line) for line in rows.broken.items()] + list(self._faults(rows, errors))
        if faults and not self._lenient:
            raise _error(rows, min(faults, key=lambda fault: fault.place))

        ids, unusable = batch.ids, _union(flaws, size)
        kept = ~(unusable | ignored | void)
        if positives is not None and counts is not None:  # a row's positives, then its negatives
            halves = np.stack([positives, counts - positives], axis=1) * kept[:, None]
            row, half = halves.nonzero()
            batch = replace(batch[row], positive=half == 0, counts=halves[row, half])
        elif not kept.all():
            batch = batch[np.flatnonzero(kept)]
        if kept.all():
            return batch, faults

        def total(chosen: Bools) -> int:
            chosen = chosen if untimely is None else chosen & ~untimely
            return int(np.count_nonzero(chosen) if counts is None else counts[chosen].sum())

        dropped = unusable & ~_union(errors, size)
        unscored = dropped & chunk.flawed(*batch.scores)
        batch = replace(batch, kept=kept, dropped=total(dropped), unscored=total(unscored))
        left_out = None if ids is None else ids.filter(~kept).drop_nulls()
        return replace(batch, ignored=total(ignored), left_out_ids=left_out), faults

    def _undecided(self, rows: RawRows, flaws: Flaws) -> Bools:
        """The rows without a label in a source of labels with ids. They say nothing yet."""
        columns = self._columns
        if columns.scored or not columns.ids or rows.lacks(columns.label):
            flaws = []
        blank = [each for each in flaws if (each[0], each[1].reason) == (columns.label, MISSING)]
        return _union(blank, rows.frame.height)

    def _labelled(self, chunk: _Chunk, void: Bools) -> tuple[Batch, Bools]:
        """A batch of all rows with their labels, and which of them are ignored."""
        columns, size = self._columns, chunk.rows.frame.height
        lines = chunk.rows.places() if self._lenient else None
        batch = Batch(size, np.zeros(0, bool), {}, lines=lines)
        if columns.label is None:
            none = np.zeros(size, bool)
            return batch if columns.positives else replace(batch, labelled=none), none
        values = chunk.rows.column(columns.label)
        if void.any():  # no class is learned from these
            values = values.zip_with(pl.Series(~void), values.clear(size))
        column = LabelColumn(values, self.labels)
        if columns.classes:
            batch = replace(batch, class_codes=column.class_codes(columns.scores))
        else:
            positive, self.labels = column.positives(learn=not self._lenient)
            batch = replace(batch, positive=positive)
        chunk.flaws += ((columns.label, flaw) for flaw in column.flaws)
        return batch, column.ignored

    def _with_values(self, chunk: _Chunk, batch: Batch) -> tuple[Batch, Ints | None]:
        """The batch with its other columns, and how many of each row's count are positive."""
        columns, read, decimal = self._columns, chunk.read, chunk.decimal
        models = columns.scores if columns.scored else ()
        bits = {name: chunk.score_bits(name) for name in models}
        ids = [read(read_ids, name) for name in columns.ids]
        batch = replace(
            batch,
            scores={name: self._scores(chunk, name) for name in models},
            score_bits={name: width for name, width in bits.items() if width < 64},
            weights=read(read_weights, columns.weight, decimal) if columns.weight else None,
            times=read(read_times, columns.time, self._time_style) if columns.time else None,
            ids=joined_ids(ids) if ids else None,
            groups=read_groups(chunk.rows.column(columns.group)) if columns.group else None,
        )
        if columns.positives is None or batch.counts is None:
            return batch, None
        positives = read(read_counts, columns.positives, decimal)
        unread = chunk.flawed(columns.count, columns.positives)
        chunk.flaws.append(
            (columns.positives, Flaw((positives > batch.counts) & ~unread, _TOO_MANY))
        )
        return batch, np.where(unread, 0, positives)

    def _scores(self, chunk: _Chunk, name: str) -> Floats:
        labels, index = self.labels, chunk.rows.match.elements.get(name)
        classes = {*labels.seen, labels.pos_label}
        is_0_or_1 = not self._columns.classes and classes <= {"0", "1", None}
        of_pair = int(labels.pos_label or 1) if is_0_or_1 else None
        scores = chunk.read(read_scores, name, chunk.decimal, index, of_pair)
        if (predicted := self._columns.predicted_column) is None:
            return scores
        chunk.flaws.append((name, Flaw((scores < 0) | (scores > 1), _NOT_A_CONFIDENCE)))
        return np.where(chunk.read(read_predicted, predicted, labels), scores, 1 - scores)

    def _faults(self, rows: RawRows, errors: Flaws) -> Iterator[Fault]:
        """The first fault of each bad row. A strict check needs only the first row of each flaw."""
        errors = [each for each in errors if each[1].rows.any()]
        if not errors:
            return
        places, reported = rows.places(), np.zeros(rows.frame.height, bool)
        for name, flaw in errors:
            found = np.flatnonzero(flaw.rows & ~reported)[: None if self._lenient else 1]
            reported |= flaw.rows
            is_absent = rows.lacks(name)
            for row, value in zip(found, as_text(rows.column(name)[found]), strict=True):
                reason = flaw.reason.replace("{value}", quoted(value))
                if reason == MISSING and is_absent:
                    reason = rows.match.awaited[name]
                elif reason == MISSING:
                    reason += f" ({quoted(value)}){_DROP_HINT}" if value else _DROP_HINT
                yield Fault(int(places[row]), reason, name)


def _sparing(flaws: Flaws, spared: Bools) -> Flaws:
    return [(name, Flaw(flaw.rows & ~spared, flaw.reason)) for name, flaw in flaws]


def _union(flaws: Flaws, size: int) -> Bools:
    rows = np.zeros(size, bool)
    for _, flaw in flaws:
        rows |= flaw.rows
    return rows


def _error(rows: RawRows, fault: Fault) -> InputError:
    column = "" if fault.column is None else f", column {quoted(fault.column)}"
    where, place = rows.locate(fault.place) if rows.locate else (rows.match.where, fault.place)
    return InputError(f"{where}, {rows.unit} {place}{column}: {fault.reason}")
