"""An export that was written anew under its old name, and may repeat rows that were read."""

import time
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from streampr.common.errors import StreamprError
from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.lines import (
    END_BYTES,
    OPENING_LINES,
    WHOLE_BYTES,
    Cursor,
    end_mark,
    opening_mark,
)
from streampr.monitor.following.logs import (
    SETTLED_SECONDS,
    UnreadableError,
    as_lines,
    is_table,
    stat_of,
    unpacked,
)


class Replacement(NamedTuple):
    """How a file stands to the one that it has replaced."""

    #: Where to go on, if it is a later version of that file.
    cursor: Cursor | None = None
    #: It begins as that file did, or has its last rows in their place: none has been dropped.
    is_cumulative: bool = False
    #: Rows with labels that have been counted are different in it.
    is_revised: bool = False


def replacement(path: Path, old: Cursor, decoder: Decoder) -> Replacement:
    """Look in a file for the first and the last rows that a cursor has read.

    A source of labels starts again, as any may be corrected and a repeated one changes nothing.
    Raises `UnreadableError` while the file seems to be half written.
    """
    if old.end is None or not (stat := stat_of(path)) or not path.is_file():
        return Replacement()
    is_fresh = time.time() - stat.st_mtime < SETTLED_SECONDS
    of_rows, head, tail, offset, whole = is_table(path), b"", b"", 0, 0
    start, found = Cursor(path.name, stat.st_ino), None
    try:
        for number, line in enumerate(_lines(path, decoder), 1):
            if number <= OPENING_LINES:
                head += line
            tail, whole = (tail + line)[-2 * END_BYTES :], zlib.crc32(line, whole)
            offset += 1 if of_rows else len(line)
            if end_mark(tail) == old.end:
                found = replace(start, offset=offset, lines=number, mark=None)
                break
    except UnreadableError:
        if is_fresh:
            raise
    is_cumulative = old.opening is not None and opening_mark(head) == old.opening
    is_cumulative |= found is not None and found.lines == old.lines
    if is_fresh and not found and (not offset or (is_cumulative and number < old.lines)):
        raise UnreadableError
    if not decoder.columns.scored:
        return Replacement(start if found or is_cumulative else None, is_cumulative)
    if not (is_cumulative and decoder.has_labels):
        return Replacement(found, is_cumulative)
    if found and old.whole is not None and (of_rows or offset <= WHOLE_BYTES):
        found.whole = whole
    is_same = found is not None and (found.lines, found.whole) == (old.lines, old.whole)
    return Replacement(found or start, True, not is_same)


def _lines(path: Path, decoder: Decoder) -> Iterator[bytes]:
    if is_table(path):
        try:
            for rows in decoder.table_rows(path):
                yield from () if isinstance(rows, str) else as_lines(rows).splitlines(keepends=True)
        except StreamprError as error:
            raise UnreadableError(error) from error
        return
    try:
        with path.open("rb") as file:
            yield from unpacked(file)
    except Exception as error:  # each compression library has its own
        raise UnreadableError(error) from error
