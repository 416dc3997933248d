"""What every followed source provides: blocks of lines or rows, and a position to go on from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from streampr.sources.rows import RawRows

#: Where a line or row stands, such as {"source": "log.csv", "line": 7}.
Place = dict[str, str | int]


class FileVersion(NamedTuple):
    """A file's name in its source, and a key that it keeps as long as it only grows or moves."""

    name: str
    key: int


class GoneFile(NamedTuple):
    """A file that has been overwritten, deleted or rotated away."""

    #: Empty if it was rotated, since the next file of that name is then no later version of it.
    name: str
    key: int
    #: The gap to report, unless its rows come again. Empty if it was read to its end.
    loss: str
    #: False if release 0.1.0 read some of it.
    is_hashed: bool


@dataclass(frozen=True)
class LogBlock:
    """Whole lines that stand `offset` bytes into something that begins with `head`."""

    data: bytes
    #: The file, or a name that tells the format.
    path: str
    head: bytes
    offset: int
    #: Gives the place of the line with an index.
    place: Callable[[int], Place]
    #: It is a line that its writer never finished.
    torn: bool = False
    #: None for a pipe or a topic.
    file: FileVersion | None = None


@dataclass(frozen=True)
class TableBlock:
    """Rows of a Parquet or Arrow file or a workbook, or why the file has none that can be used."""

    path: str
    file: FileVersion
    rows: RawRows | str


Block = LogBlock | TableBlock


class MiscountedError(Exception):
    """Rows were counted that should not have been, and the sources must be read from the start."""


class Feed(ABC):
    """A source that may go on growing."""

    def __init__(self, name: str) -> None:
        self.name = name
        #: More may be there already.
        self.behind = True
        #: No more can come.
        self.ended = False
        #: A new feed would give all that has been read again, except for the `gone` files.
        self.is_intact = False
        #: A half-written line or file is held back.
        self.unfinished = False
        #: The messages that wait, if the source tells.
        self.lag: int | None = None
        #: Why a part of the source cannot be read now. That part does not count as `behind`.
        self.trouble: str | None = None
        #: A sentence for each stretch of input that was lost, until the caller takes it.
        self.gaps: list[str] = []
        #: The files that have gone, until the caller takes them.
        self.gone: list[GoneFile] = []

    @property
    def files(self) -> dict[str, FileVersion]:
        """The files that are being followed, by the `path` of their blocks."""
        return {}

    @property
    def is_of_another_kind(self) -> bool:
        """Whether a source that was not there at first has turned out to be of another kind."""
        return False

    @abstractmethod
    def read(self) -> Block | None:
        """The next lines or rows, if there are any now."""

    @abstractmethod
    def position(self) -> dict[str, Any]:
        """JSON from which a new feed goes on after the last block."""

    @abstractmethod
    def close(self) -> None:
        """Let go of files and connections."""
