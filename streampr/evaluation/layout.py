"""Tables of text, laid out for a terminal of any width or for a notebook."""

import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from streampr.charts.names import distinct_labels
from streampr.common.text import terminal_text

_GAP = "  "
_NARROWEST_KEY = 12


@dataclass(frozen=True)
class Column:
    """A heading and its cells. A key column names the rows in users' text, and is aligned left."""

    heading: str
    cells: Sequence[str]
    key: bool = False


@dataclass(frozen=True)
class Table:
    """A title, the columns under it, and how many rows are left out of their middle."""

    title: str
    columns: Sequence[Column]
    skipped: int = 0

    @property
    def caption(self) -> str:
        more = f"(without {self.skipped:,} rows in the middle)" if self.skipped else ""
        return f"{self.title} {more}".strip()


def as_text(tables: Iterable[Table], notes: Iterable[str], width: int | None) -> str:
    width = width or sys.maxsize
    parts = [
        "\n".join([*textwrap.wrap(table.caption, width), _lay_out(table.columns, width)])
        for table in tables
    ]
    lines = "\n".join(textwrap.fill(terminal_text(note), width) for note in notes)
    return "\n\n".join(filter(None, [*parts, lines]))


def as_html(tables: Iterable[Table], notes: Iterable[str]) -> str:
    from html import escape

    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    parts = [
        f"<table><caption>{escape(table.caption)}</caption>"
        + line("th", (column.heading for column in table.columns))
        + "".join(line("td", row) for row in zip(*(c.cells for c in table.columns), strict=True))
        + "</table>"
        for table in tables
    ]
    return "".join([*parts, *(f"<p>{escape(note)}</p>" for note in notes)])


def _lay_out(columns: Sequence[Column], width: int) -> str:
    """Columns that do not fit go on below it, each time beside the keys again."""
    values = [_right_aligned(column) for column in columns if not column.key]
    keys = _keys([c for c in columns if c.key], width - max(len(lines[0]) for lines in values))
    room = width - sum(cell_len(lines[0]) + len(_GAP) for lines in keys)
    blocks: list[list[list[str]]] = [[]]
    used = 0
    for lines in values:
        if blocks[-1] and used + len(lines[0]) > room:
            blocks.append([])
            used = 0
        blocks[-1].append(lines)
        used += len(lines[0]) + len(_GAP)
    return "\n\n".join(
        "\n".join(_GAP.join(cells).rstrip() for cells in zip(*keys, *block, strict=True))
        for block in blocks
    )


def _right_aligned(column: Column) -> list[str]:
    """The heading, a rule and the cells, all of one width."""
    width = max(map(len, (column.heading, *column.cells)))
    return [line.rjust(width) for line in (column.heading, "-" * width, *column.cells)]


def _keys(columns: Sequence[Column], room: int) -> list[list[str]]:
    """The lines of the key columns. The longest names are shortened until they fit together."""
    texts = [[column.heading, *map(terminal_text, column.cells)] for column in columns]
    widths = [max(map(cell_len, lines)) for lines in texts]
    room -= len(_GAP) * len(columns)
    limit = max(widths)
    while limit > _NARROWEST_KEY and sum(min(width, limit) for width in widths) > room:
        limit = min(limit - 1, room)
    keys = []
    for lines, needed in zip(texts, widths, strict=True):
        width = min(needed, max(limit, _NARROWEST_KEY))
        if width < needed:
            lines = list(map(distinct_labels(lines, width).__getitem__, lines))
        lines.insert(1, "-" * width)
        keys.append([line + " " * (width - cell_len(line)) for line in lines])
    return keys
