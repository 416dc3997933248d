"""The parsers of a followed source, which set bad rows aside instead of stopping at them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.monitor.following.feed import LogBlock
from streampr.monitor.storing.columns import HEAVIEST
from streampr.sources.blocks import (
    HEAD_BYTES,
    LONGEST_LINE,
    TOO_LONG,
    after_lines,
    as_utf8,
    line_bounds,
)
from streampr.sources.checking import Checker, Fault
from streampr.sources.files import FilePart
from streampr.sources.misleading import refuse_doubtful
from streampr.sources.names import ReadRequest
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.paths import partitions_of
from streampr.sources.rows import RawRows
from streampr.sources.text.layout import layout_of
from streampr.values.batch import Batch
from streampr.values.columns.categories import as_text
from streampr.values.columns.times import TimeStyle, settle_times
from streampr.values.labels import Labels

_PARSERS_KEPT = 200


@dataclass(frozen=True)
class Rejected:
    """A line or row that was not used, why, and all its bytes."""

    place: int
    reason: str
    record: bytes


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
        self.layout = layout_of(self._utf8(head), request, by_line=True)
        body = after_lines(head, self.layout.header_lines)
        self.header_bytes = len(head) - len(body)
        self._time_style = _time_style(self.rows(body), options)

    def rows(self, block: bytes) -> RawRows:
        """The wanted fields of some records. Their lines count from 0."""
        data = self._utf8(block if block.endswith(b"\n") else block + b"\n")
        too_long = {}
        if len(data) > LONGEST_LINE:
            lines = data.split(b"\n")
            too_long = {at: TOO_LONG for at, line in enumerate(lines) if len(line) > LONGEST_LINE}
            data = b"\n".join(line if len(line) <= LONGEST_LINE else b"" for line in lines)
        rows = self.layout.parse(replace(self.layout.take(data, True), first_line=0))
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
        data = b"".join(as_utf8([data], self._options.encoding))
        # Only LF ends a line of a log, and Polars fails on a lone CR beside a quote.
        return re.sub(rb"\r(?!\n)", b" ", data) if b"\r" in data else data


class Decoder:
    """The parsers of a source's files. Its first good row settles `columns` for all later ones."""

    def __init__(self, columns: Columns, options: ReadingOptions, saved: dict[str, Any]) -> None:
        BlockParser(b"{}\n", columns, options)  # which refuses options that do not suit a live log
        self.columns, self._options = columns, options
        self.is_settled = bool(saved)
        self._doubted = replace(columns, witnesses=None)
        self._in_doubt: bool = saved.get("in_doubt", not saved)
        self._parsers: dict[str, tuple[bytes, BlockParser]] = {}
        if saved:
            found = {"label": saved["label"], "time": saved["time"], "optional": ()}
            labelled = saved["label"] is not None
            self.columns = replace(
                columns, scores=tuple(saved["scores"]), labelled=labelled, **found
            )

    def settle(self, rows: RawRows) -> None:
        """Take the columns of some good rows for those of the source."""
        self.columns, self.is_settled = rows.match.columns, True
        self._parsers = {p: each for p, each in self._parsers.items() if p == rows.match.where}

    def saved(self) -> dict[str, Any]:
        found = {name: getattr(self.columns, name) for name in ("label", "scores", "time")}
        return found | {"in_doubt": self._in_doubt}

    def parser_for(self, block: LogBlock) -> BlockParser:
        """Making one costs as much as parsing 50,000 lines, so those of recent files are kept."""
        known = self._parsers.pop(block.path, None)
        if known is None or known[0] != block.head:
            known = block.head, BlockParser(block.head, self.columns, self._options, block.path)
        self._parsers[block.path] = known
        if len(self._parsers) > _PARSERS_KEPT:
            del self._parsers[next(iter(self._parsers))]
        return known[1]

    def whole_bytes(self, block: LogBlock, *, final: bool) -> int:
        """How many of a block's bytes make whole records, which may span lines.

        If `final`, an open quote is a stray. A header is left unread until a row follows, as it
        may be all that tells files apart.
        """
        try:
            parser = self.parser_for(block)
        except InputError:
            return len(block.data) if block.head.count(b"\n") > 1 else 0
        if not block.offset and len(block.data) <= parser.header_bytes:
            return 0
        return parser.layout.take(block.data, final).used

    def refuse_misleading_names(self, block: LogBlock) -> None:
        """Look for a predicted label in a log's first rows, and again once there are many."""
        is_ample = len(block.head) > HEAD_BYTES
        if self._in_doubt and (is_ample or not self.is_settled):
            parser = BlockParser(block.head, self._doubted, self._options, block.path)
            lines = block.head if block.offset else block.data
            self._refuse_doubtful([parser.rows(lines[parser.header_bytes :])])
            self._in_doubt = not is_ample

    def table_rows(self, path: Path) -> Iterator[RawRows | str]:
        """The wanted columns of a table, or why it cannot give them. An error means damage."""
        part = FilePart.at(str(path))
        chunks = part.chunks(self.columns, self._options)
        try:
            next(chunks)
        except InputError as error:
            next(part.chunks(Columns(labelled=False, scored=False), self._options))  # damaged?
            yield str(error)
            return
        if not self.is_settled:
            first = [each.load() for each in islice(part.chunks(self._doubted, self._options), 2)]
            try:
                self._refuse_doubtful(first)
            except InputError as error:
                yield str(error)
        yield from (chunk.load() for chunk in chunks)

    def _refuse_doubtful(self, chunks: list[RawRows]) -> None:
        if (columns := chunks[0].match.columns).witnesses:
            refuse_doubtful(columns, chunks, self._options.class_labels().pos_label)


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
