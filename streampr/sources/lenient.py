"""Parse a live log block by block, setting bad lines aside instead of stopping at them."""

import codecs
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.sources.blocks import (
    LONGEST_LINE,
    TOO_LONG,
    after_lines,
    as_utf8,
    line_bounds,
)
from streampr.sources.checking import Checker
from streampr.sources.names import Request
from streampr.sources.options import Columns, ReadOptions
from streampr.sources.rows import RawRows
from streampr.sources.text import layout_of
from streampr.values.batch import Batch
from streampr.values.columns.categories import label_name
from streampr.values.columns.times import settle_times
from streampr.values.labels import KNOWN_PAIRS, LabelError, Labels

_KEPT_BYTES = 2000


@dataclass(frozen=True)
class Rejected:
    """A line that was not used, why, and the start of its text."""

    line: int
    reason: str
    text: str


class BlockParser:
    """Parses whole lines of one CSV or JSON Lines log, whose first lines are `head`.

    The head alone settles the layout and the order of day and month, so a line is read the same
    way in any block. Pass `labels` to go on with the classes that an earlier parser learned.
    """

    def __init__(
        self,
        head: bytes,
        columns: Columns,
        options: ReadOptions,
        *,
        name: str = "the log",
        labels: Labels | None = None,
    ) -> None:
        options = options.reading()
        _refuse_unfit(columns, options)
        self._encoding = options.encoding
        request = Request(name, columns, options)
        self._layout = layout_of(self._utf8(head), request, by_line=True)
        self.columns = columns = self._layout.match.columns
        self.names = list(self._layout.match.names)
        self.header_lines = self._layout.header_lines
        body = after_lines(head, self.header_lines)
        self.header_bytes = len(head) - len(body)

        sample = self._rows(body, 1)
        style = settle_times(
            [sample.column(columns.time)] if columns.time else [],
            options.time_format,
            options.timezone,
        )
        labels = labels or options.class_labels()
        self._checker = Checker(columns, options, labels, style, lenient=True)
        if columns.label is not None and not columns.classes:
            # Start from the commonest labels, so that an odd first line cannot take their place.
            unlabelled = Checker(replace(columns, label=None), options, labels, style, lenient=True)
            sound = unlabelled.check(sample)[0].lines
            assert sound is not None
            values = sample.column(columns.label)[np.searchsorted(sample.places(), sound)]
            for label, _ in Counter(map(label_name, values)).most_common():
                with suppress(LabelError):
                    if not labels.is_ignored(label):
                        self._checker.admit(label)

    @property
    def labels(self) -> Labels:
        return self._checker.labels

    def whole_bytes(self, data: bytes, *, more: bool = True) -> int:
        """How many leading bytes are whole records. Without `more`, an open quote is a stray."""
        return self._layout.take(data, not more or len(data) > LONGEST_LINE).used

    def parse(
        self, block: bytes, first_line: int = 1, *, latest: int | None = None
    ) -> tuple[Batch, list[Rejected]]:
        """The usable rows and the other lines. A time after `latest` microseconds is refused."""
        rows = self._rows(block, first_line)
        batch, faults = self._checker.check(rows, self._checker.segments(rows), latest)
        if not faults:
            return batch, []
        starts = line_bounds(block)
        rejected = []
        for fault in sorted(faults, key=lambda fault: fault.place):
            start = starts[fault.place - first_line]
            line = block[start : start + _KEPT_BYTES].partition(b"\n")[0].removesuffix(b"\r")
            column = "" if fault.column is None else f"column {quoted(fault.column)}: "
            text = line.decode(self._encoding, "backslashreplace")
            rejected.append(Rejected(fault.place, column + fault.reason, text))
        return batch, rejected

    def _utf8(self, data: bytes) -> bytes:
        data = b"".join(as_utf8([data], self._encoding)).removeprefix(codecs.BOM_UTF8)
        # Only LF ends a line of a log, and Polars fails on a lone CR beside a quote.
        return re.sub(rb"\r(?!\n)", b" ", data) if b"\r" in data else data

    def _rows(self, block: bytes, first_line: int) -> RawRows:
        data = self._utf8(block if block.endswith(b"\n") else block + b"\n")
        too_long = {}
        if len(data) > LONGEST_LINE:
            lines = data.split(b"\n")
            long = [index for index, line in enumerate(lines) if len(line) > LONGEST_LINE]
            too_long = {first_line + index: TOO_LONG for index in long}
            data = b"\n".join(line if len(line) <= LONGEST_LINE else b"" for line in lines)
        rows = self._layout.parse(replace(self._layout.take(data, True), first_line=first_line))
        return replace(rows, broken={**rows.broken, **too_long})


def _refuse_unfit(columns: Columns, options: ReadOptions) -> None:
    if b"\n".decode(options.encoding, "replace") != "\n":
        raise InputError(f"a log in {options.encoding} cannot be followed line by line: use UTF-8")
    if columns.classes and columns.scored and not columns.scores:
        raise InputError("a live log does not show all its classes: name each with --score")
    positive = Labels.named(options.pos_label).pos_label
    unpaired = positive is not None and not any(positive in pair for pair in KNOWN_PAIRS)
    if columns.labelled and unpaired and options.neg_label is None:
        raise InputError(
            f"name the other class than {quoted(options.pos_label)} with --neg-label, "
            "so that a bad line cannot be taken for it"
        )
