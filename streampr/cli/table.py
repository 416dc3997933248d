"""Lay out columns of text for a terminal of any width."""

from collections.abc import Sequence
from dataclasses import dataclass

from streampr.common.text import terminal_text

_GAP = "  "


@dataclass(frozen=True)
class Column:
    """A key column says what a row is about. It holds users' text, and is aligned left."""

    heading: str
    cells: Sequence[str]
    key: bool = False


def lay_out(columns: Sequence[Column], width: int) -> str:
    """A table. Columns that do not fit go on below it, each time beside the keys again."""
    keys = [_padded(column) for column in columns if column.key]
    room = width - sum(_width(lines[0]) + len(_GAP) for lines in keys)
    blocks: list[list[list[str]]] = [[]]
    used = 0
    for lines in (_padded(column) for column in columns if not column.key):
        if blocks[-1] and used + _width(lines[0]) > room:
            blocks.append([])
            used = 0
        blocks[-1].append(lines)
        used += _width(lines[0]) + len(_GAP)
    return "\n\n".join(
        "\n".join(_GAP.join(cells).rstrip() for cells in zip(*keys, *block, strict=True))
        for block in blocks
    )


def _padded(column: Column) -> list[str]:
    """The heading, a rule and the cells, all of one width."""
    heading, *cells = (column.heading, *column.cells)
    if not column.key:
        width = max(map(len, (heading, *cells)))
        return [line.rjust(width) for line in (heading, "-" * width, *cells)]
    cells = [terminal_text(cell) for cell in cells]
    width = max(map(_width, (heading, *cells)))
    return [line + " " * (width - _width(line)) for line in (heading, "-" * width, *cells)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
