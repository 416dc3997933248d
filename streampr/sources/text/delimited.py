"""The CSV parser: Polars' reader, with checks for the rows that it would pad or shift."""

import re
from contextlib import suppress

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Ints
from streampr.sources.blocks import (
    NEWLINE,
    QUOTE,
    RETURN,
    TextBlock,
    count,
    line_bounds,
    not_text,
    octets,
    undecodable,
)
from streampr.sources.names import ReadRequest
from streampr.sources.rows import RawRows
from streampr.sources.text.header import find_header, splitter_for
from streampr.values.columns.numbers import (
    are_plain,
    decimal_mark,
    holds_huge,
    refuse_grouping_points,
)

_CUT_NUMBER = re.compile(rb"[0-9][.,]\n")
_CUT_OFF = "the last number looks cut off. If the file is complete, end it with a line break"

_SWALLOWED = (
    "a quote opens on this line and closes on a later one, around lines that look like rows. "
    'If the quotes are part of the text, write each as "" inside a quoted field'
)


class Delimited:
    """The layout of one CSV file, settled from its head."""

    def __init__(self, head: bytes, request: ReadRequest) -> None:
        header = find_header(head, request)
        self.match = match = header.match
        self.header_lines = header.lines
        self._separator = header.separator
        self.take = splitter_for(head, header.separator)
        self._width = len(match.names)
        self._encoding = request.options.encoding
        numbers = [name for name in request.numbers(match.columns) if name in match.positions]
        samples = {name: header.values(name) for name in numbers}
        self._decimal = request.options.decimal or decimal_mark(
            value for name in samples if name != match.columns.time for value in samples[name]
        )
        if self._decimal is None and self._separator == ";":  # the mark of a decimal-comma locale
            refuse_grouping_points(samples, match.where)
        self._patterns = header.field_patterns()
        self._has_comments = not any(fields[0].startswith("#") for fields in header.sample)
        plain = [name for name in samples if self._decimal != "," and are_plain(samples[name])]
        self._floats = {str(match.positions[name]) for name in plain}
        self._ends_in_number = any(match.positions[name] == self._width - 1 for name in samples)

    def parse(self, block: TextBlock) -> RawRows:
        data = block.data
        broken = dict.fromkeys(undecodable(data), not_text(self._encoding))
        if broken:
            data = data.decode(errors="replace").encode()
        table, has_long_rows = self._read(data)
        lines = None
        whole = None if broken or has_long_rows else _whole_at_a_glance(data, table.to_series(-1))
        if whole is None:
            whole, lines = self._whole_rows(data, broken)
        if b'"' in data and (records := self._swallowing(table, data)).size:
            lines = self._whole_rows(data, {})[1] if lines is None else lines
            broken |= dict.fromkeys(lines[records].tolist(), _SWALLOWED)
            whole[records] = False
        if block.unterminated and self._ends_in_number and _CUT_NUMBER.fullmatch(data[-3:]):
            broken[count(data, NEWLINE) - 1] = _CUT_OFF
        frame = pl.DataFrame({name: table[str(at)] for name, at in self.match.positions.items()})
        whole &= ~self._repeated_headers(frame)

        def offsets() -> Ints:
            if lines is None and count(data, NEWLINE) == len(whole):
                return np.flatnonzero(whole)
            return (self._whole_rows(data, {})[1] if lines is None else lines)[whole]

        frame = frame if whole.all() else frame.filter(whole)
        broken = {block.first_line + line: reason for line, reason in broken.items()}
        return RawRows(self.match, frame, block.first_line, offsets, "line", broken, self._decimal)

    def _read(self, data: bytes) -> tuple[pl.DataFrame, bool]:
        """The wanted fields and the last of each record, and whether some may be too long."""
        wanted = sorted({*self.match.positions.values(), self._width - 1})
        # Polars notices a long row only when it reads every field.
        if b'"' in data or len(wanted) == self._width:
            with suppress(pl.exceptions.PolarsError):
                return self._fields(data, None), False
            return self._fields(data, wanted), True
        table = self._fields(data, wanted)
        reaching_the_end = table.to_series(-1).count()
        return table, count(data, ord(self._separator)) != (self._width - 1) * reaching_the_end

    def _fields(self, data: bytes, wanted: list[int] | None) -> pl.DataFrame:
        """Some fields or all, with the numbers as floats if they all are."""
        names = [str(index) for index in range(self._width)]
        # Polars takes a leading "x^" for a sign of compression, and the first row for the width.
        first = data[: data.find(b"\n")]
        is_safe = first.count(self._separator.encode()) == self._width - 1 > 0
        is_safe = is_safe and not first.startswith(b"x") and b'"' not in first
        header = "" if is_safe else self._separator.join(f'"{name}"' for name in names) + "\n"

        def read(floats: set[str]) -> pl.DataFrame:
            return pl.read_csv(
                header.encode() + data,
                columns=wanted,
                has_header=not is_safe,
                separator=self._separator,
                schema={name: pl.Float64 if name in floats else pl.String for name in names},
                null_values=[""] if b'"' in data else None,
                truncate_ragged_lines=wanted is not None,
            )

        with suppress(pl.exceptions.ComputeError):
            if self._floats and not holds_huge(table := read(self._floats)):
                return table
        return read(set())

    def _whole_rows(self, data: bytes, broken: dict[int, str]) -> tuple[Bools, Ints]:
        """Which records are rows, and the line of each. Ragged records are added to `broken`."""
        view, separator = octets(data), ord(self._separator)
        is_quote, is_separator = view == QUOTE, view == separator
        marks = np.flatnonzero(is_quote | is_separator | (view == NEWLINE))
        kinds = view[marks]
        breaks = np.flatnonzero(kinds == NEWLINE)
        last_lines = np.arange(len(breaks))
        if b'"' in data:
            outside = ~np.logical_xor.accumulate(kinds == QUOTE) & (kinds != QUOTE)
            last_lines = np.flatnonzero(outside[breaks])
            ends = marks[breaks[last_lines]]
            breaks = np.flatnonzero(kinds.compress(outside) == NEWLINE)
        else:
            ends = marks[breaks]
        widths = np.diff(breaks, prepend=-1)
        starts, lines = np.append(0, ends[:-1] + 1), np.append(0, last_lines[:-1] + 1)
        # A record of nothing but spaces, quotes and separators is blank. Two bytes mostly tell.
        is_content = ((view > ord(" ")) | (view == 0)) & ~is_quote & ~is_separator
        whole = is_content[starts] | is_content[np.minimum(starts + 1, ends)]
        if (~whole & (ends - starts > 2)).any():
            whole = np.logical_or.reduceat(is_content, starts)
        whole[np.searchsorted(last_lines, list(broken))] = False
        ragged = whole & (widths != self._width)
        is_comment = (widths == 1) & (view[starts] == ord("#")) & self._has_comments
        for record in np.flatnonzero(ragged & ~is_comment):
            broken[int(lines[record])] = self._ragged(int(widths[record]))
        return whole & ~ragged, lines

    def _swallowing(self, table: pl.DataFrame, data: bytes) -> Ints:
        """Records whose quoted field holds the end of one row and the start of a later one."""
        found = np.zeros(table.height, bool)
        if count(data, NEWLINE) > table.height:
            join = f"\\x{ord(self._separator):02x}".join
            for column in table.select(pl.col(pl.String)):
                at = int(column.name)
                end, start = join(self._patterns[at:]), join(self._patterns[: at + 1])
                pattern = rf"^{end}\r?\n(?s:.*\n)?{start}$"
                found |= column.str.contains(pattern).fill_null(False).to_numpy()
        return np.flatnonzero(found)

    def _ragged(self, width: int) -> str:
        amount = "many" if width > self._width else "few"
        reason = f"too {amount} fields: the row has {width} and the header has {self._width}"
        if width > self._width and self._separator == ",":
            reason += ". A decimal comma, or a comma in text, needs quotes around its field"
        return reason

    def _repeated_headers(self, frame: pl.DataFrame) -> Bools:
        """Files that were joined with `cat` repeat their header."""
        repeats = np.full(frame.height, frame.width > 1 and set(frame.dtypes) == {pl.String})
        for name, index in reversed(self.match.positions.items()):
            if repeats.any():
                column, own = frame[name].alias("value"), self.match.names[index]
                spellings = [own] if index else [own, f"#{own}", f"\ufeff{own}", f'\ufeff"{own}"']
                repeats &= np.any([column.eq_missing(each).to_numpy() for each in spellings], 0)
        return repeats


def _whole_at_a_glance(data: bytes, last_field: pl.Series) -> Bools | None:
    """Which records are rows, if the others are empty lines. A short row has no last field."""
    if not last_field.has_nulls():
        return np.ones(len(last_field), bool)
    whole, starts = last_field.is_not_null().to_numpy(writable=True), line_bounds(data)[:-1]
    if len(starts) != len(whole):
        return None
    openers = octets(data)[starts.compress(~whole)]
    return whole if ((openers == NEWLINE) | (openers == RETURN)).all() else None
