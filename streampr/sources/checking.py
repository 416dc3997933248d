"""Turn unchecked rows into a batch: strictly for a file, leniently for a live log."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Floats, Ints
from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.sources.categories import SegmentCoder, as_text, class_columns, encode, label_name
from streampr.sources.numbers import read_numbers
from streampr.sources.options import Columns, ReadOptions
from streampr.sources.rows import MISSING, Flaw, RawRows
from streampr.sources.times import TimeStyle, read_times
from streampr.values.batch import Batch
from streampr.values.labels import KNOWN_PAIRS, LabelError, Labels

Flaws = list[tuple[str, Flaw]]
_DROP_HINT = ". To skip such rows, pass --missing drop"
_UNKNOWN_LABEL = "the label {value} is neither of the two classes (see --pos-label, --neg-label)"
_TOO_LATE = "the time {value} is more than an hour ahead of the clock"


@dataclass(frozen=True)
class Fault:
    """Why one line or row cannot be used."""

    place: int
    reason: str
    column: str | None = None


class Checker:
    """Checks the chunks of one source in order, learning its two classes as it goes."""

    def __init__(
        self,
        columns: Columns,
        options: ReadOptions,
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
        self, rows: RawRows, segments: pl.DataFrame | None = None, latest: int | None = None
    ) -> tuple[Batch, list[Fault]]:
        """The usable rows and the faults of the others. Unless lenient, a fault is raised."""
        columns, size = self._columns, rows.frame.height
        flaws: Flaws = []
        scores = {name: self._numbers(rows, name, flaws) for name in columns.scores}
        weights = None if columns.weight is None else self._weights(rows, columns.weight, flaws)
        times = None if columns.time is None else self._times(rows, columns.time, latest, flaws)
        ids = None if columns.id is None else _ids(rows, columns.id, flaws)
        classes = None if columns.label is None else self._classes(rows, columns.label, flaws)

        dropping = self._options.missing == "drop"
        errors = [each for each in flaws if not (dropping and each[1].reason == MISSING)]
        faults = [Fault(*line) for line in rows.broken.items()] + list(self._faults(rows, errors))
        if faults and not self._lenient:
            raise _error(rows, min(faults, key=lambda fault: fault.place))

        unusable = _union(flaws, size)
        kept = np.flatnonzero(~unusable) if unusable.any() else slice(None)
        multiclass = self._options.classes
        batch = Batch(
            rows=size - int(np.count_nonzero(unusable)),
            positive=np.zeros(0, bool) if classes is None or multiclass else classes[kept],
            class_codes=classes[kept] if classes is not None and multiclass else None,
            scores={name: values[kept] for name, values in scores.items()},
            weights=None if weights is None else weights[kept],
            times=None if times is None else times[kept],
            by=None if segments is None else segments[kept],
            ids=None if ids is None else ids[kept],
            lines=rows.places()[kept] if self._lenient else None,
            dropped=int(np.count_nonzero(unusable & ~_union(errors, size))),
        )
        return batch, faults

    def _numbers(self, rows: RawRows, name: str, flaws: Flaws) -> Floats:
        values, found = read_numbers(rows.column(name), self._options.decimal or rows.decimal)
        flaws += ((name, flaw) for flaw in found)
        return values

    def _weights(self, rows: RawRows, name: str, flaws: Flaws) -> Floats:
        weights = self._numbers(rows, name, flaws)
        wrong = (weights < 0) | (weights == np.inf)
        flaws.append((name, Flaw(wrong, "a weight must be finite and 0 or more, not {value}")))
        return weights

    def _times(self, rows: RawRows, name: str, latest: int | None, flaws: Flaws) -> Ints:
        times, found = read_times(rows.column(name), self._time_style)
        flaws += ((name, flaw) for flaw in found)
        if latest is not None:
            flaws.append((name, Flaw(times > latest, _TOO_LATE)))
        return times

    def _classes(self, rows: RawRows, name: str, flaws: Flaws) -> np.ndarray:
        """Whether each row is positive or, with classes, the index of its class."""
        values, codes = encode(rows.column(name))
        names = [label_name(value) for value in values]
        if absent := [code for code, each in enumerate(names) if each is None]:
            flaws.append((name, Flaw(np.isin(codes, absent), MISSING)))
        if self._options.classes:
            known = class_columns(self._columns.scores)
            indexes: Ints = np.array([known.get(each, -1) for each in names], np.int64)[codes]
            unknown = (indexes < 0) & ~np.isin(codes, absent)
            reason = "no score column is named after the class {value}: name one for each class"
            flaws.append((name, Flaw(unknown, reason + " with --score")))
            return indexes

        self._learn(name, names, codes, flaws)
        positive = np.zeros(len(codes), bool)
        for code, each in enumerate(names):
            if each in self.labels.seen and self.labels.is_positive(each):
                positive |= codes == code
        return positive

    def _learn(self, column: str, names: list[str | None], codes: np.ndarray, flaws: Flaws) -> None:
        """Admit new labels in order of appearance, and flag the rows of those that do not fit."""
        new = [code for code, name in enumerate(names) if name and name not in self.labels.seen]
        if new and self._lenient:  # a row that is bad in another way teaches nothing
            new = pl.Series(codes[~_union(flaws, len(codes))]).unique(maintain_order=True).to_list()
        refused = []
        for code in new:
            try:
                self.admit(names[code])
            except LabelError as error:
                if not self._lenient:
                    flaws.append((column, Flaw(codes == code, str(error))))
                    return
                refused.append(code)
        if refused:
            flaws.append((column, Flaw(np.isin(codes, refused), _UNKNOWN_LABEL)))

    def admit(self, name: str | None) -> None:
        """Learn a class. In a live log, only the known partner of the positive label can be."""
        labels = self.labels.admit(name)
        classes = labels.seen | {labels.pos_label} - {None}
        is_paired = any(classes == set(pair) for pair in KNOWN_PAIRS)
        is_new = name not in (*self.labels.seen, labels.pos_label)
        if self._lenient and is_new and len(classes) > 1 and not is_paired:
            raise LabelError(_UNKNOWN_LABEL)
        self.labels = labels

    def _faults(self, rows: RawRows, errors: Flaws) -> Iterator[Fault]:
        """The first fault of each bad row. A strict check needs only the first row of each flaw."""
        errors = [each for each in errors if each[1].rows.any()]
        if not errors:
            return
        places, reported = rows.places(), np.zeros(rows.frame.height, bool)
        for name, flaw in errors:
            found = np.flatnonzero(flaw.rows & ~reported)[: None if self._lenient else 1]
            reported |= flaw.rows
            column = rows.column(name)
            is_absent = name in rows.match.awaited and column.is_null().all()
            for row, value in zip(found, as_text(column[found]), strict=True):
                reason = flaw.reason.replace("{value}", quoted(value))
                if reason == MISSING and is_absent:
                    reason = rows.match.awaited[name]
                elif reason == MISSING:
                    reason += f" ({quoted(value)}){_DROP_HINT}" if value else _DROP_HINT
                yield Fault(int(places[row]), reason, name)


def _ids(rows: RawRows, name: str, flaws: Flaws) -> pl.Series:
    ids = as_text(rows.column(name)).str.strip_chars()
    flaws.append((name, Flaw((ids.fill_null("") == "").to_numpy(), MISSING)))
    return ids


def _union(flaws: Flaws, size: int) -> Bools:
    rows = np.zeros(size, bool)
    for _, flaw in flaws:
        rows |= flaw.rows
    return rows


def _error(rows: RawRows, fault: Fault) -> InputError:
    column = "" if fault.column is None else f", column {quoted(fault.column)}"
    return InputError(f"{rows.match.where}, {rows.unit} {fault.place}{column}: {fault.reason}")
