"""An export that was written anew under its old name, and may repeat rows that were read."""

import time
from collections.abc import Iterator
from pathlib import Path

from streampr.common.errors import StreamprError
from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.lines import END_BYTES, Cursor, end_mark, opening_mark
from streampr.monitor.following.logs import (
    SETTLED_SECONDS,
    UnreadableError,
    as_lines,
    first_bytes,
    is_table,
    stat_of,
    unpacked,
)


def continued(path: Path, old: Cursor, decoder: Decoder) -> Cursor | None:
    """Where to go on in a file that has replaced the cursor's, if it has the last rows read.

    Labels start again, as any may have been corrected and a repeated one changes nothing.
    Raises `UnreadableError` while the file seems to be half written.
    """
    if old.end is None or not (stat := stat_of(path)) or not path.is_file():
        return None
    is_fresh = time.time() - stat.st_mtime < SETTLED_SECONDS
    of_rows, end, offset = is_table(path), b"", 0
    try:
        for number, line in enumerate(_lines(path, decoder), 1):
            end, offset = (end + line)[-2 * END_BYTES :], offset + len(line)
            if end_mark(end) == old.end:
                if not decoder.columns.scored:
                    return Cursor(path.name, stat.st_ino)
                return Cursor(path.name, stat.st_ino, number if of_rows else offset, number, None)
    except UnreadableError:
        if is_fresh:
            raise
    is_shorter = offset < old.offset and opening_mark(first_bytes(path)) == old.opening
    if is_fresh and (is_shorter or not stat.st_size):
        raise UnreadableError
    return None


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
