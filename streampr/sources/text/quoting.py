"""The ends of CSV records, and the escaping of the quotes that Polars would misread."""

import re
from dataclasses import replace

import numpy as np

from streampr.common.arrays import Ints
from streampr.sources.blocks import NEWLINE, QUOTE, RETURN, TextBlock, octets, whole_lines


def whole_records(separator: bytes, data: bytes, final: bool) -> TextBlock:
    """The records at the start of `data`, as strict CSV with the same line breaks.

    A quote opens a field only at the field's start, and only if the matching quote ends a field.
    Any other quote is part of the text, as in `5" screen`.
    """
    lines = whole_lines(data, final)
    if b'"' not in lines.data or _is_strict(lines.data, separator):
        return lines
    # Most often the buffer just ends inside a quoted field: try without the last record.
    used, quotes = lines.used, np.flatnonzero(octets(lines.data) == QUOTE)
    while not final and (before := int(np.searchsorted(quotes, used))) % 2:
        used = data.rfind(b"\n", 0, int(quotes[before - 1])) + 1
    if 0 < used < lines.used and _is_strict(data[:used], separator):
        rest = _escaped(lines.data[used:], separator, final)
        return TextBlock(data[:used] + rest.data, used + rest.used)
    return _all_stray(lines.data, separator, quotes) or _escaped(lines.data, separator, final)


def aligned_records(data: bytes, final: bool) -> TextBlock:
    """The same for columns that are aligned with spaces, with one space left between fields."""
    block = whole_records(b" ", data, final)
    view = octets(block.data)
    for step in (1, -1):  # a space goes if it follows a space or starts a line, or else ends one
        is_gap = view == ord(" ")
        if b'"' in block.data:
            is_gap &= ~np.logical_xor.accumulate(view == QUOTE)
        beside = np.roll(is_gap | (view == NEWLINE) | (view == RETURN), step)
        view = view.compress(~(is_gap & beside))
    return replace(block, data=view.tobytes())


def _is_strict(data: bytes, separator: bytes) -> bool:
    view = octets(data)
    quotes = np.flatnonzero(view == QUOTE)
    if len(quotes) % 2:
        return False
    outer = np.concatenate([view[quotes[::2] - 1], view[1:][quotes[1::2]]])
    is_edge = (outer == separator[0]) | (outer == NEWLINE) | (outer == QUOTE) | (outer == RETURN)
    if separator == b"\t" and (np.searchsorted(quotes, np.flatnonzero(view == 9)) % 2).any():
        return False
    return bool(is_edge.all())


def _all_stray(data: bytes, separator: bytes, quotes: Ints) -> TextBlock | None:
    """What `_escaped` gives, but all at once, if no quote may open a field."""
    view = octets(data)
    edges = np.flatnonzero((view == separator[0]) | (view == NEWLINE) | (view == RETURN))
    fields = np.searchsorted(edges, quotes)
    fields = fields.compress(np.diff(fields, prepend=-1) > 0)
    starts = np.append(0, edges + 1)[fields]
    if ((view[starts] == QUOTE) | (view[starts] <= ord(" "))).any():
        return None
    places = np.sort(np.concatenate([starts, quotes, edges[fields]]), kind="stable")
    return TextBlock(np.insert(view, places, QUOTE).tobytes(), len(data))


def _escaped(data: bytes, separator: bytes, final: bool) -> TextBlock:
    edge = rb"[\r\n%b]" % re.escape(separator)
    quoted_field = re.compile(rb'("(?:[^"]++|"")*+)(?:" *?(?=%b)|(\Z))' % edge)
    # Spark and R's write.table put a backslash before a quote instead of doubling it.
    backslashed = re.compile(rb'"((?:[^"\\\n]++|\\.)*+)"(?=%b)' % edge)
    field_end = re.compile(edge)
    records: list[bytes] = []
    record: list[bytes] = []
    used = done = 0
    while (quote := data.find(b'"', done)) >= 0:
        if line := data.rfind(b"\n", done, quote) + 1:
            records += (*record, data[done:line])
            record, used, done = [], line, line
        start = max(done, data.rfind(separator, done, quote) + 1)
        record.append(data[done:start])
        opens = not data[start:quote].strip()
        if opens and (field := backslashed.match(data, quote)) and b'"' in field[1]:
            record.append(b'"%b"' % field[1].replace(b'\\"', b'""'))
            done = field.end()
            continue
        field = quoted_field.match(data, quote) if opens else None
        if field and field[2] is not None and not final:
            return TextBlock(b"".join(records), used)
        if field and field[2] is None and not (separator == b"\t" and _spans_rows(field)):
            record.append(field[1] + b'"')
            done = field.end()
        else:
            done = next(field_end.finditer(data, quote)).start()
            record.append(b'"%b"' % data[start:done].replace(b'"', b'""'))
    return TextBlock(b"".join([*records, *record, data[done:]]), len(data))


def _spans_rows(field: re.Match[bytes]) -> bool:
    """Many TSV writers never quote, so two stray quotes can enclose lines that are whole rows."""
    data = field.string
    lines = data[data.rfind(b"\n", 0, field.start()) + 1 : data.index(b"\n", field.end())]
    widths = [line.count(b"\t") for line in lines.split(b"\n") if line.strip()]
    return b"\t" in field[0] and len(widths) > 1 and len(set(widths)) == 1
