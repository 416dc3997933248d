"""The SQLite files in which a followed source keeps what is too large for the checkpoint.

Each has one table of numbered blocks. The checkpoint names the last number, so a restart forgets
the blocks that were written after it.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from streampr.common.errors import StorageError

if TYPE_CHECKING:
    import sqlite3


@contextmanager
def transaction(path: Path, schema: str) -> Iterator["sqlite3.Connection"]:
    """One transaction in a file, which is made with the `schema` if it is not there."""
    import sqlite3

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(schema)
            yield database
    except sqlite3.Error as error:
        raise StorageError(f"cannot use {path}: {error}") from error
