"""The separator, the header and the columns of a CSV file, found from its first lines."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

import polars as pl

from streampr.common.errors import InputError
from streampr.sources.blocks import RecordSplitter
from streampr.sources.names import ColumnMatch, ReadRequest
from streampr.sources.text.quoting import aligned_records, whole_records
from streampr.values.labels import KNOWN_PAIRS

# In order of preference: a comma beside another separator is more likely a decimal comma.
_SEPARATORS = "\t;|, "
_SAMPLE_ROWS = 200
_MOST_TITLES = 30
_NUMBER = re.compile(r"\s*-?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+|\s*%)?\s*")
_ID = re.compile(r"(.*[\W_])?(id|idx|index|row|key)", re.IGNORECASE)
_FRACTION = re.compile(r"\s*-?[0-9]*\.[0-9]+([eE].*)?\s*")


@dataclass(frozen=True)
class Header:
    """What the first lines of a CSV file show: its separator, and where the wanted columns are."""

    match: ColumnMatch
    separator: str
    lines: int  # up to the first row of data
    sample: list[list[str]]  # the first rows that are as wide as the header

    def values(self, name: str) -> list[str]:
        """The sample of one column, which is empty if a folder's name gives that column."""
        position = self.match.positions.get(name)
        return [] if position is None else [fields[position] for fields in self.sample]

    def field_patterns(self) -> list[str]:
        """What each field of a row looks like, to tell rows from titles and from quoted text."""
        columns, positions = self.match.columns, self.match.positions
        patterns = [rf"[^\x{ord(self.separator):02x}\n]*"] * len(self.match.names)
        for name in positions.keys() & columns.scores:
            patterns[positions[name]] = _NUMBER.pattern
        if columns.label in positions:
            labels = sorted({"true", "false", *chain(*KNOWN_PAIRS), *self.values(columns.label)})
            patterns[positions[columns.label]] = f"(?i:{'|'.join(map(pl.escape_regex, labels))})"
        return patterns


@dataclass(frozen=True)
class _Record:
    """The fields of one record, and the line on which it ends."""

    last_line: int
    fields: list[str]

    @property
    def is_comment(self) -> bool:
        return self.fields[0].startswith("#")

    def is_row(self, width: int) -> bool:
        return len(self.fields) == width and any(map(_NUMBER.fullmatch, self.fields))


def find_header(head: bytes, request: ReadRequest) -> Header:
    """The first record, under the likeliest separator, that has the wanted columns."""
    given = request.options.separator
    separators = [given] if given else [s for s in _SEPARATORS if s.encode() in head] or [","]
    readings = {each: _records(head, each, splitter_for(head, each)) for each in separators}
    separators = [separator for separator in separators if readings[separator]]
    if not separators:
        raise InputError(f"{request.where}: the file is empty, or is not a table")
    separators.sort(key=lambda separator: (separator == " ", -_evenness(readings[separator])))
    if request.options.header:
        for separator in separators:
            records = readings[separator]
            for index in _candidates(records):
                try:
                    header = _header(records, index, separator, request)
                except InputError:
                    continue
                _refuse_rows_above(header, records[:index])
                return header
    # Nothing fits, or there is no header: go by shape, so that an error lists the right names.
    separator = separators[0]
    records = readings[separator]
    width = _usual_width(records)
    if request.options.header:
        rows = (i for i, record in enumerate(records) if record.is_row(width))
        return _header(records, max(0, next(rows, 0) - 1), separator, request)
    rows = (i for i, record in enumerate(records) if record.is_row(width) or not record.is_comment)
    start = next(rows, 0)
    lines = records[start - 1].last_line if start else 0
    names = _Record(lines, [f"column_{number + 1}" for number in range(width)])
    return _header([names, *records[start:]], 0, separator, request)


def splitter_for(head: bytes, separator: str) -> RecordSplitter:
    """How to cut records. In columns that are aligned, a run of spaces is one separator."""
    plain = partial(whole_records, separator.encode())
    if separator != " ":
        return plain
    # Two spaces in a row may also enclose an empty field, but then dropping one leaves a gap.
    spaced, aligned = _records(head, " ", plain), _records(head, " ", aligned_records)
    is_evener = aligned and (not spaced or _evenness(aligned) >= _evenness(spaced))
    return aligned_records if is_evener and aligned != spaced else plain


def _records(head: bytes, separator: str, take: RecordSplitter) -> list[_Record]:
    text = take(head + b"\n", True).data.decode(errors="replace")
    reader = csv.reader(io.StringIO(text), delimiter=separator)
    records: list[_Record] = []
    rows = 0
    with suppress(csv.Error):  # a field too long for the csv module ends the sample
        for fields in reader:
            if "".join(fields).strip():
                records.append(_Record(reader.line_num, fields))
                if (rows := rows + (not records[-1].is_comment)) == _SAMPLE_ROWS:
                    break
    return records


def _usual_width(records: list[_Record]) -> int:
    rows = [record for record in records if not record.is_comment] or records
    return Counter(len(record.fields) for record in reversed(rows)).most_common(1)[0][0]


def _evenness(records: list[_Record]) -> float:
    width = _usual_width(records)
    return (width > 1) * sum(len(record.fields) == width for record in records) / len(records)


def _candidates(records: list[_Record]) -> list[int]:
    """Records that could be the header. A comment can be, as NumPy writes it, but comes last."""
    plain = [index for index, record in enumerate(records) if not record.is_comment]
    if not plain:
        return [0]
    return plain[:_MOST_TITLES] + ([plain[0] - 1] if plain[0] else []) + [0]


def _header(records: list[_Record], index: int, separator: str, request: ReadRequest) -> Header:
    names, rows = list(records[index].fields), records[index + 1 :]
    width = _usual_width(rows) if rows else len(names)
    if separator == " " and names[0] == "#" and len(names) == width + 1:
        del names[0]
    names[0] = names[0].removeprefix("#") or names[0]
    sample = [row.fields for row in rows if len(row.fields) == width]
    if width < len(names) and not any(names[width:]):
        names = names[:width]
    elif width > len(names) and len(sample) == sum(not row.is_comment for row in rows):
        if not any("".join(fields[len(names) :]).strip() for fields in sample):
            names += [""] * (width - len(names))
        elif width == len(names) + 1 and _has_row_names(names[0], sample, separator):
            names.insert(0, "")
    sample = [row.fields for row in rows if len(row.fields) == len(names)]
    return Header(request.match(names), separator, records[index].last_line, sample)


def _refuse_rows_above(header: Header, titles: list[_Record]) -> None:
    """Sorting or joining files can move the header down. What stands above it is then no title."""
    patterns = header.field_patterns()
    for title in titles:
        if title.is_row(len(patterns)) and all(map(re.fullmatch, patterns, title.fields)):
            raise InputError(
                f"{header.match.where}, line {title.last_line}: a row of data stands above the "
                f"header, which is on line {header.lines}: move the header to the top"
            )


def _has_row_names(first_name: str, rows: list[list[str]], separator: str) -> bool:
    """R leaves its row names out of the header. An unquoted decimal comma adds a field too."""
    names = [fields[0] for fields in rows]
    if len(set(names)) < max(2, len(names)) or any(map(_FRACTION.fullmatch, names)):
        return False
    # An id column that would hold scores or labels shows that the unnamed field is another one.
    shifted = {fields[1] for fields in rows}
    if _ID.fullmatch(first_name) and (shifted <= {"0", "1"} or any(map(_FRACTION.match, shifted))):
        return False
    has_points = any(_FRACTION.fullmatch(field) for fields in rows for field in fields)
    may_be_split = any(re.search(r"[0-9],[0-9]", ",".join(fields)) for fields in rows)
    return separator != "," or has_points or not may_be_split
