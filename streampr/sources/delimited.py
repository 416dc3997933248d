"""Parse blocks of CSV with Polars, and catch the rows that it would pad or shift."""

import re
from contextlib import suppress

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Ints
from streampr.sources.blocks import NEWLINE, QUOTE, Block, count, not_text, octets, undecodable
from streampr.sources.header import find_header
from streampr.sources.names import Request
from streampr.sources.numbers import are_plain, decimal_mark, holds_huge
from streampr.sources.quoting import whole_records
from streampr.sources.rows import Rows

_CUT_NUMBER = re.compile(rb"[0-9][.,]\n")


class Delimited:
    """The layout of one CSV file, settled from its head."""

    def __init__(self, head: bytes, request: Request) -> None:
        header = find_header(head, request)
        self.match = match = header.match
        self.header_lines = header.lines
        self._separator = header.separator
        self._width = len(match.names)
        self._encoding = request.options.encoding
        samples = {
            name: [fields[match.positions[name]] for fields in header.sample]
            for name in request.numbers(match.columns)
            if name in match.positions
        }
        self._decimal = request.options.decimal or decimal_mark(
            value for name in samples if name != match.columns.time for value in samples[name]
        )
        plain = [name for name in samples if self._decimal != "," and are_plain(samples[name])]
        self._floats = {match.positions[name] for name in plain}
        self._ends_in_number = any(match.positions[name] == self._width - 1 for name in samples)

    def take(self, data: bytes, final: bool) -> Block:
        return whole_records(self._separator.encode(), data, final)

    def parse(self, block: Block) -> Rows:
        data, offsets = block.data, None
        broken = dict.fromkeys(undecodable(data), not_text(self._encoding))
        if broken:
            data = data.decode(errors="replace").encode()
        frame = self._read(data)
        if broken or not self._is_regular(data, frame):
            whole, offsets = self._whole_rows(data, broken)
            frame, offsets = frame.filter(whole), offsets[whole]
        if block.unterminated and self._ends_in_number and _CUT_NUMBER.fullmatch(data[-3:]):
            broken[count(data, NEWLINE) - 1] = (
                "the last number looks cut off. If the file is complete, end it with a line break"
            )
        positions = self.match.positions
        frame = pl.DataFrame({name: frame[str(index)] for name, index in positions.items()})
        if (repeats := self._repeated_headers(frame)).any():
            offsets = (np.arange(frame.height) if offsets is None else offsets)[~repeats]
            frame = frame.filter(~repeats)
        broken = {block.first_line + line: reason for line, reason in broken.items()}
        return Rows(self.match, frame, block.first_line, offsets, "line", broken, self._decimal)

    def _read(self, data: bytes) -> pl.DataFrame:
        """One row for each record: the wanted fields and the last, as floats where they all are."""
        fields = range(self._width)
        selection = [str(index) for index in sorted({*self.match.positions.values(), fields[-1]})]
        # Polars takes a leading "x^" for a sign of compression, and the first row for the width.
        is_safe = data.count(self._separator.encode(), 0, data.find(b"\n")) == fields[-1] > 0
        is_safe = is_safe and data[:1] != b"x" and b'"' not in data
        header = "" if is_safe else self._separator.join(f'"{index}"' for index in fields) + "\n"
        source = header.encode() + data

        def read(floats: set[int]) -> pl.DataFrame:
            schema = {str(index): pl.Float64 if index in floats else pl.String for index in fields}
            scan = pl.scan_csv(
                source,
                has_header=not is_safe,
                separator=self._separator,
                schema=schema,
                null_values=[""] if b'"' in data else None,
                truncate_ragged_lines=True,
            )
            return scan.select(selection).collect()

        with suppress(pl.exceptions.ComputeError):
            if self._floats and not holds_huge(frame := read(self._floats)):
                return frame
        return read(set())

    def _is_regular(self, data: bytes, frame: pl.DataFrame) -> bool:
        """A quick proof that each line is one whole row."""
        # A short row leaves its last field null. Without one, a long row adds to the separators.
        return (
            not frame.to_series(-1).has_nulls()
            and count(data, ord(self._separator)) == (self._width - 1) * frame.height
            and (b'"' not in data or count(data, NEWLINE) == frame.height)
        )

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
        for record in np.flatnonzero(ragged & ((widths > 1) | (view[starts] != ord("#")))):
            broken[int(lines[record])] = self._ragged(int(widths[record]))
        return whole & ~ragged, lines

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
                column, spelling = frame[name].alias("value"), self.match.names[index]
                same = column.eq_missing(spelling) | column.eq_missing("\ufeff" + spelling)
                repeats &= same.to_numpy()
        return repeats
