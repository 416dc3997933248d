"""Turn unchecked rows into a batch: strictly for a file, leniently for a live log."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Ints
from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.rows import RawRows
from streampr.values.batch import Batch
from streampr.values.columns.categories import (
    SegmentCoder,
    as_text,
    class_columns,
    encode,
    joined_ids,
    label_name,
    read_groups,
    read_names,
)
from streampr.values.columns.flaws import MISSING, Flaw
from streampr.values.columns.lists import UNKNOWN_ORDER, read_scores
from streampr.values.columns.numbers import float_bits, read_counts, read_weights
from streampr.values.columns.times import TimeStyle, read_times
from streampr.values.labels import KNOWN_PAIRS, LabelError, Labels

T = TypeVar("T")
Flaws = list[tuple[str, Flaw]]
_DROP_HINT = ". To skip such rows, pass --missing drop"
_UNKNOWN_LABEL = "the label {value} is neither of the two classes (see --pos-label, --neg-label)"
_NOT_A_CONFIDENCE = "with --predicted, a score must be from 0 to 1, not {value}"
_UNNAMED_CLASS = re.compile("^label_(?=[01]$)")  # as Hugging Face calls the classes 0 and 1
_TOO_MANY = "{value} positives are more than the row's count"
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
        options: ReadingOptions,
        labels: Labels,
        time_style: TimeStyle,
        *,
        lenient: bool = False,
    ) -> None:
        self.labels = labels
        self._columns, self._options, self._time_style = columns, options, time_style
        self._lenient = lenient
        self._predictions = Labels(labels.pos_label)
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
        decimal = self._options.decimal or rows.decimal
        flaws: Flaws = []

        def read(reader: Callable[..., tuple[T, list[Flaw]]], name: str, *settings: Any) -> T:
            values, found = reader(rows.column(name), *settings)
            flaws.extend((name, flaw) for flaw in found)
            return values

        models = columns.scores if columns.scored else ()
        scores, pairs = {}, {}
        for name in models:
            index, side = rows.match.elements.get(name), int(self.labels.pos_label != "0")
            scores[name], pairs[name] = read(read_scores, name, decimal, index, side)
        if (predicted := columns.predicted_column) is not None:
            [(name, confidence)] = scores.items()
            flaws.append((name, Flaw((confidence < 0) | (confidence > 1), _NOT_A_CONFIDENCE)))
            scores[name] = np.where(read(self._predicted, predicted), confidence, 1 - confidence)
        found: dict[str, Any] = {"by": segments, "lines": rows.places() if self._lenient else None}
        for field, reader, column, *settings in (
            ("weights", read_weights, columns.weight, decimal),
            ("times", read_times, columns.time, self._time_style),
            ("groups", read_groups, columns.group),
            ("counts", read_counts, columns.count, decimal),
        ):
            found[field] = None if column is None else read(reader, column, *settings)
        if columns.time is not None and latest is not None:
            flaws.append((columns.time, Flaw(found["times"] > latest, _TOO_LATE)))
        if columns.ids:
            found["ids"] = joined_ids([read(read_names, name) for name in columns.ids])
        counts, positives, ignored = found["counts"], None, np.zeros(size, bool)
        if columns.positives is not None:
            positives = read(read_counts, columns.positives, decimal)
            flaws.append(
                (columns.positives, Flaw((positives > counts) & ~_union(flaws, size), _TOO_MANY))
            )
        if columns.label is not None:
            classes, ignored = self._classes(rows, columns.label, flaws)
            found["class_codes" if columns.classes else "positive"] = classes
        elif positives is None:
            found["labelled"] = np.zeros(size, bool)
        if columns.classes or not {*self.labels.seen, self.labels.pos_label} <= {"0", "1", None}:
            flaws += (
                (name, Flaw(each, UNKNOWN_ORDER))
                for name, each in pairs.items()
                if each is not None
            )
        if ignored.any() and columns.scored:  # nothing else in such a row matters
            flaws = [(name, Flaw(flaw.rows & ~ignored, flaw.reason)) for name, flaw in flaws]
        elif ignored.any():
            found["labelled"], ignored = ~ignored, np.zeros(size, bool)

        dropping = self._options.missing == "drop"
        errors = [each for each in flaws if not (dropping and each[1].reason == MISSING)]
        faults = [Fault(*line) for line in rows.broken.items()] + list(self._faults(rows, errors))
        if faults and not self._lenient:
            raise _error(rows, min(faults, key=lambda fault: fault.place))

        unusable = _union(flaws, size)
        skipped = unusable | ignored if counts is None else unusable | ignored | (counts == 0)
        kept = np.flatnonzero(~skipped) if skipped.any() else None
        if positives is not None:  # each row becomes its positives and its negatives
            halves = np.stack([positives, counts - positives], axis=1) * ~skipped[:, None]
            kept, half = halves.nonzero()

        def total(chosen: Bools) -> int:
            return int(np.count_nonzero(chosen) if counts is None else counts[chosen].sum())

        def taken(arrays: dict[str, Any]) -> dict[str, Any]:
            return {
                name: each if each is None or kept is None else each[kept]
                for name, each in arrays.items()
            }

        fields: dict[str, Any] = {"positive": np.zeros(0, bool), **taken(found)}
        bits = {
            name: min(float_bits(rows.column(name)), rows.score_bits.get(name, 64))
            for name in models
        }
        dropped = unusable & ~_union(errors, size)
        unscored = _union([each for each in flaws if each[0] in models], size)
        batch = Batch(
            **fields,
            rows=size if kept is None else len(kept),
            scores=taken(scores),
            kept=~skipped if skipped.any() else None,
            score_bits={name: width for name, width in bits.items() if width < 64},
            dropped=total(dropped),
            unscored=total(dropped & unscored),
            ignored=total(ignored),
        )
        if positives is not None:
            batch = replace(batch, positive=half == 0, counts=halves[kept, half])
        return batch, faults

    def _predicted(self, column: pl.Series) -> tuple[Bools, list[Flaw]]:
        """Which rows were predicted to be positive. The classes may be spelt another way."""
        values, codes = encode(column)
        positive, flaws = np.zeros(len(values), bool), []
        for code, value in enumerate(values):
            name = label_name(value)
            try:
                if not (self.labels.pos_label or "").startswith("label_"):
                    name = name and _UNNAMED_CLASS.sub("", name)
                self._predictions = self._predictions.admit(name)
                positive[code] = self._predictions.is_positive(name)
            except LabelError as error:
                rows = codes == code if name is None or self._lenient else codes >= code
                flaws.append(Flaw(rows, MISSING if name is None else f"as a prediction, {error}"))
                if name is not None and not self._lenient:
                    break
        return positive[codes], flaws

    def _classes(self, rows: RawRows, name: str, flaws: Flaws) -> tuple[np.ndarray, Bools]:
        """Whether each row is positive, or its class's index; and which rows are ignored."""
        values, codes = encode(rows.column(name))
        names = [label_name(value) for value in values]
        skipped = [code for code, each in enumerate(names) if self.labels.is_ignored(each)]
        ignored = np.isin(codes, skipped) if skipped else np.zeros(len(codes), bool)
        if absent := [code for code, each in enumerate(names) if not (each or code in skipped)]:
            flaws.append((name, Flaw(np.isin(codes, absent), MISSING)))
        names = [None if code in skipped else each for code, each in enumerate(names)]
        if self._columns.classes:
            known = class_columns(self._columns.scores)
            indexes: Ints = np.array([known.get(each, -1) for each in names], np.int64)[codes]
            unknown = (indexes < 0) & ~np.isin(codes, absent) & ~ignored
            reason = "no score column is named after the class {value}: name one for each class"
            flaws.append((name, Flaw(unknown, reason + " with --score")))
            return indexes, ignored

        self._learn(name, names, codes, flaws)
        positive = np.zeros(len(codes), bool)
        for code, each in enumerate(names):
            if each in self.labels.seen and self.labels.is_positive(each):
                positive |= codes == code
        return positive, ignored

    def _learn(self, column: str, names: list[str | None], codes: np.ndarray, flaws: Flaws) -> None:
        """Admit new labels in order of appearance, and flag the rows of those that do not fit."""
        new = [code for code, name in enumerate(names) if name and name not in self.labels.seen]
        if new and self._lenient:  # a row that is bad in another way teaches nothing
            new = pl.Series(codes[~_union(flaws, len(codes))]).unique(maintain_order=True).to_list()
        refused = []
        for code in (code for code in new if names[code]):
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


def _union(flaws: Flaws, size: int) -> Bools:
    rows = np.zeros(size, bool)
    for _, flaw in flaws:
        rows |= flaw.rows
    return rows


def _error(rows: RawRows, fault: Fault) -> InputError:
    column = "" if fault.column is None else f", column {quoted(fault.column)}"
    where, place = rows.locate(fault.place) if rows.locate else (rows.match.where, fault.place)
    return InputError(f"{where}, {rows.unit} {place}{column}: {fault.reason}")
