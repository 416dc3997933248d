"""Reading for a live log: block by block, setting bad rows aside instead of stopping at them."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.sources.blocks import LONGEST_LINE, TOO_LONG, after_lines, as_utf8, line_bounds
from streampr.sources.checking import Checker, Fault
from streampr.sources.names import ReadRequest
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.paths import partitions_of
from streampr.sources.rows import RawRows
from streampr.sources.text.layout import layout_of
from streampr.values.batch import Batch
from streampr.values.columns.categories import as_text, encode, label_name
from streampr.values.columns.times import TimeStyle, settle_times
from streampr.values.labels import KNOWN_PAIRS, LabelError, Labels

# A monitor adds weights up for ever, and multiplies the sums.
HEAVIEST = 1e100
# Beside 0, the label -1 mostly means "unknown", so it takes this many to outweigh one 0.
_MINUS_ONES_PER_VOTE = 20
_KNOWN = frozenset(name for pair in KNOWN_PAIRS for name in pair)


@dataclass(frozen=True)
class Rejected:
    """A line or row that was not used, why, and all its bytes."""

    place: int
    reason: str
    record: bytes


class ClassVote:
    """The two classes of a log: of the usual pairs that the options allow, the commonest so far.

    A file's first labels settle its classes, and a third is an error. A log must go on, so a stray
    first label holds its place only until it is outvoted.
    """

    def __init__(
        self, options: ReadingOptions, votes: Mapping[str, int], classes: frozenset[str]
    ) -> None:
        self.votes = Counter(votes)
        named, self._choices = options.class_labels(), []
        for pair in KNOWN_PAIRS:
            with suppress(LabelError):
                if not any(map(named.is_ignored, pair)):
                    self._choices.append(named.admit(pair[0]).admit(pair[1]))
        if not self._choices and named.pos_label is not None and not named.seen:
            raise InputError(
                f"name the other class than {quoted(options.pos_label)} with --neg-label, "
                "so that a bad line cannot be taken for it"
            )
        self._choices = self._choices or [named.admit(named.pos_label or "1")]
        self.labels = max(self._choices, key=lambda labels: labels.seen == classes)

    def count(self, rows: RawRows) -> None:
        if (name := rows.match.columns.label) is None:
            return
        values, codes = encode(rows.column(name))
        for value, times in zip(values, np.bincount(codes).tolist(), strict=True):
            if (label := label_name(value)) in _KNOWN:
                self.votes[label] += times
        best, held = max(self._choices, key=lambda each: self._weight(each.seen)), self.labels.seen
        if self._weight(best.seen - held) > 2 * self._weight(held - best.seen):
            self.labels = best

    def _weight(self, names: frozenset[str]) -> float:
        minus_ones = max(self.votes["-1"] - 1, 0) * ("-1" in names)
        return sum(self.votes[name] for name in names - {"-1"}) + minus_ones / _MINUS_ONES_PER_VOTE


class BlockParser:
    """A parser of the whole lines of one CSV or JSON Lines log, whose first lines are `head`.

    The head alone settles the layout and the order of day and month, so a line is read the same
    way in any block. `path` may hold `key=value` folders, which are columns.
    """

    def __init__(
        self, head: bytes, columns: Columns, options: ReadingOptions, path: str = "the log"
    ) -> None:
        self._options = options = options.reading()
        if b"\n".decode(options.encoding, "replace") != "\n":
            raise InputError(
                f"a log in {options.encoding} cannot be followed line by line: use UTF-8"
            )
        if b"\n" not in head and b"\r" in head[:-1]:
            raise InputError(f"{path}: lines that end in a lone CR cannot be followed: use LF")
        request = ReadRequest(path, columns, options, partitions_of(Path(path)))
        self._layout = layout_of(self._utf8(head), request, by_line=True)
        body = after_lines(head, self._layout.header_lines)
        self.header_bytes = len(head) - len(body)
        self._time_style = _time_style(self.rows(body), options)

    def whole_bytes(self, data: bytes, *, more: bool = True) -> int:
        """How many leading bytes are whole records. Without `more`, an open quote is a stray."""
        return self._layout.take(data, not more or len(data) > LONGEST_LINE).used

    def rows(self, block: bytes) -> RawRows:
        """The wanted fields of some records. Their lines count from 0."""
        data = self._utf8(block if block.endswith(b"\n") else block + b"\n")
        too_long = {}
        if len(data) > LONGEST_LINE:
            lines = data.split(b"\n")
            too_long = {at: TOO_LONG for at, line in enumerate(lines) if len(line) > LONGEST_LINE}
            data = b"\n".join(line if len(line) <= LONGEST_LINE else b"" for line in lines)
        rows = self._layout.parse(replace(self._layout.take(data, True), first_line=0))
        return replace(rows, broken={**rows.broken, **too_long})

    def check(self, block: bytes, rows: RawRows, labels: Labels) -> tuple[Batch, list[Rejected]]:
        """The usable ones of a block's rows, and the other records."""
        batch, faults = _checked(rows, self._options, labels, self._time_style)
        if not faults:
            return batch, []
        bounds = np.append(line_bounds(block), len(block))
        # A record may span lines, and ends where the next one starts.
        starts = np.union1d(rows.places(), [*rows.broken, len(bounds) - 1])
        ends = starts[starts.searchsorted([fault.place for fault in faults], "right")]
        return batch, [
            Rejected(fault.place, _reason(fault), block[bounds[fault.place] : bounds[end]])
            for fault, end in zip(faults, ends.tolist(), strict=True)
        ]

    def _utf8(self, data: bytes) -> bytes:
        data = b"".join(as_utf8([data], self._options.encoding)).removeprefix(codecs.BOM_UTF8)
        # Only LF ends a line of a log, and Polars fails on a lone CR beside a quote.
        return re.sub(rb"\r(?!\n)", b" ", data) if b"\r" in data else data


def check_table(
    rows: RawRows, options: ReadingOptions, labels: Labels
) -> tuple[Batch, list[Rejected]]:
    """The usable rows of a table, and the others' wanted columns as JSON Lines."""
    batch, faults = _checked(rows, options, labels, _time_style(rows, options))
    if not faults:
        return batch, []
    match, indexes = rows.match, rows.places().searchsorted([fault.place for fault in faults])
    cells = {}
    for name in match.columns.names:
        column = rows.column(name)[indexes]
        if name in match.columns.scores and column.dtype.is_float():
            column = column.cast(pl.Float64)  # the text of a narrow float is another number
        key = match.names[match.positions[name]] if name in match.elements else name
        cells[key] = as_text(column)
    lines = (json.dumps(row).encode() + b"\n" for row in pl.DataFrame(cells).iter_rows(named=True))
    return batch, [
        Rejected(fault.place, _reason(fault), line)
        for fault, line in zip(faults, lines, strict=True)
    ]


def _checked(
    rows: RawRows, options: ReadingOptions, labels: Labels, time_style: TimeStyle
) -> tuple[Batch, list[Fault]]:
    columns = rows.match.columns
    checker = Checker(columns, options, labels, time_style, lenient=True)
    batch, faults = checker.check(rows, checker.segments(rows))
    if batch.weights is not None and (heavy := batch.weights > HEAVIEST).any():
        assert batch.lines is not None
        reason = f"a weight must be at most {HEAVIEST:g}"
        faults += [Fault(line, reason, columns.weight) for line in batch.lines[heavy].tolist()]
        batch = batch[np.flatnonzero(~heavy)]
    return batch, sorted(faults, key=lambda fault: fault.place)


def _time_style(rows: RawRows, options: ReadingOptions) -> TimeStyle:
    name = rows.match.columns.time
    return settle_times([rows.column(name)] if name else [], options.time_format, options.timezone)


def _reason(fault: Fault) -> str:
    return ("" if fault.column is None else f"column {quoted(fault.column)}: ") + fault.reason
