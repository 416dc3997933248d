"""JSON arrays and indented objects, rewritten as JSON Lines a buffer at a time."""

import re

import numpy as np

from streampr.sources.blocks import NEWLINE, QUOTE, TextBlock, octets

_OPEN, _CLOSE, _SPACE = b"{} "


def is_json(head: bytes) -> bool:
    """Whether a file opens with a JSON object, or mostly holds them after a line that is not."""
    lines = [line.strip() for line in head.split(b"\n", 20)[:20] if line.strip()]
    objects = sum(line.startswith(b'{"') and line.endswith(b"}") for line in lines)
    return 2 * objects >= len(lines) > 0 or bool(re.match(rb'\s*(\[\s*[{\]]|\{\s*["}])', head))


def is_document(head: bytes) -> bool:
    """Whether JSON objects may span lines or share one."""
    return bool(re.match(rb"\s*(\[\s*[{\]]|\{ *\r?\n)", head))


def whole_objects(data: bytes, final: bool) -> TextBlock:
    """The outermost objects that are complete, one on each line."""
    plain = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
    view = octets(plain)
    braces = np.flatnonzero((view == _OPEN) | (view == _CLOSE))
    braces = braces.compress(np.searchsorted(np.flatnonzero(view == QUOTE), braces) % 2 == 0)
    opens = view[braces] == _OPEN
    depths = np.cumsum(np.where(opens, 1, -1))
    ends = braces.compress(~opens & (depths == 0)) + 1
    starts = braces.compress(opens & (depths == 1))[: len(ends) + 1]
    # The last object is held back until what follows it shows that the file is not cut off.
    tail = data[ends[-1] :].strip() if len(ends) else b"?"
    if final and (
        tail.lstrip(b", \t\r\n") == b"]"
        or (not tail and not data.lstrip().startswith((b",", b"[")))
    ):
        used = len(data)
    else:
        ends = ends[:-1]
        used = int(ends[-1]) if len(ends) else 0
    if not len(ends):
        return TextBlock(b"", len(data) if final and data.split() in ([b"[]"], [b"[", b"]"]) else 0)

    starts = starts[: len(ends)]
    lines = octets(data)[: ends[-1]].copy()
    breaks = np.flatnonzero(lines == NEWLINE)
    lines[breaks] = _SPACE
    # Blank the brackets and commas between objects. Anything else there spoils the next line.
    gap_starts = np.append(0, ends[:-1])
    sizes = starts - gap_starts
    gaps = np.repeat(gap_starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
    lines[gaps.compress(np.isin(lines[gaps], octets(b"[],\r")))] = _SPACE
    joined = np.insert(lines, ends, NEWLINE).tobytes()
    return TextBlock(joined, used, offsets=np.searchsorted(breaks, starts))
