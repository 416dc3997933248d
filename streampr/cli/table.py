"""Lay out columns of text for a terminal of any width."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from streampr.charts.formatting import shorten
from streampr.common.text import terminal_text

_GAP = "  "
_NARROWEST_KEY = 12


@dataclass(frozen=True)
class Column:
    """A key column says what a row is about. It holds users' text, and is aligned left."""

    heading: str
    cells: Sequence[str]
    key: bool = False


def lay_out(columns: Sequence[Column], width: int) -> str:
    """A table. Columns that do not fit go on below it, each time beside the keys again."""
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
            lines = [shorten(line, width) for line in lines]
        lines.insert(1, "-" * width)
        keys.append([line + " " * (width - cell_len(line)) for line in lines])
    return keys
