"""The layout of tables as text, for a terminal of any width or for a notebook.

No table library continues columns below or shortens names so that they stay distinct. One would
replace only the padding, and tabulate, PrettyTable and Rich take over ten times as long for it.
"""

import sys
import textwrap
from collections.abc import Iterable
from typing import NamedTuple

from rich.cells import cell_len

from streampr.charts.names import distinct_labels
from streampr.common.text import terminal_text

# A heading, and the cells under it.
Column = list[str]

_GAP = "  "
_NARROWEST_KEY = 12


class TextTable(NamedTuple):
    """A title, the columns that name each row in users' text, and those of its values."""

    title: str
    keys: list[Column]
    values: list[Column]


def as_text(tables: Iterable[TextTable], notes: Iterable[str], width: int | None) -> str:
    width = width or sys.maxsize
    parts = ["\n".join([*textwrap.wrap(x.title, width), _lay_out(x, width)]) for x in tables]
    lines = "\n".join(textwrap.fill(terminal_text(note), width) for note in notes)
    return "\n\n".join(filter(None, [*parts, lines]))


def as_html(tables: Iterable[TextTable], notes: Iterable[str]) -> str:
    from html import escape

    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    parts = []
    for title, keys, values in tables:
        headings, *rows = zip(*keys, *values, strict=True)
        body = line("th", headings) + "".join(line("td", row) for row in rows)
        parts.append(f"<table><caption>{escape(title)}</caption>{body}</table>")
    return "".join([*parts, *(f"<p>{escape(note)}</p>" for note in notes)])


def _lay_out(table: TextTable, width: int) -> str:
    """Columns that do not fit go on below it, each time beside the keys again."""
    values = list(map(_right_aligned, table.values))
    keys = _left_aligned(table.keys, width - max(len(lines[0]) for lines in values))
    room = width - sum(cell_len(lines[0] + _GAP) for lines in keys)
    blocks = [values[:1]]
    for lines in values[1:]:
        if sum(len(other[0] + _GAP) for other in blocks[-1]) + len(lines[0]) > room:
            blocks.append([])
        blocks[-1].append(lines)
    return "\n\n".join(
        "\n".join(_GAP.join(cells).rstrip() for cells in zip(*keys, *block, strict=True))
        for block in blocks
    )


def _right_aligned(column: Column) -> list[str]:
    """The heading, a rule and the cells, all of one width."""
    width = max(map(len, column))
    return [line.rjust(width) for line in (column[0], "-" * width, *column[1:])]


def _left_aligned(columns: list[Column], room: int) -> list[list[str]]:
    """The same for the keys. The longest names are shortened until they fit together."""
    texts = [list(map(terminal_text, column)) for column in columns]
    widths = [max(map(cell_len, lines)) for lines in texts]
    room -= len(_GAP) * len(columns)
    limit = max(min(max(widths), room), _NARROWEST_KEY)
    while limit > _NARROWEST_KEY and sum(min(width, limit) for width in widths) > room:
        limit -= 1
    aligned = []
    for lines, needed in zip(texts, widths, strict=True):
        if (width := min(needed, limit)) < needed:
            lines = list(map(distinct_labels(lines, width).__getitem__, lines))
        lines.insert(1, "-" * width)
        aligned.append([line + " " * (width - cell_len(line)) for line in lines])
    return aligned
