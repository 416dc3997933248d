"""What every followed source provides: blocks of lines or rows, and a position to go on from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streampr.sources.rows import RawRows

#: Where a line or row stands, such as {"source": "log.csv", "line": 7}.
Place = dict[str, str | int]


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
    #: Further lines follow at once.
    more: bool = False
    #: It is a line that its writer never finished.
    torn: bool = False


@dataclass(frozen=True)
class TableBlock:
    """Rows of a Parquet or Arrow file or a workbook, or why the file has none that can be used."""

    name: str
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
        #: All that has been read is still there, so a new feed would give it again.
        self.is_intact = False
        #: A half-written line or file is held back.
        self.unfinished = False
        #: The messages that wait, if the source tells.
        self.lag: int | None = None
        #: Why a part of the source cannot be read now. That part does not count as `behind`.
        self.trouble: str | None = None
        #: A sentence for each stretch of input that was lost, until the caller takes it.
        self.gaps: list[str] = []
        #: The files in which rows that were read have changed, until the caller takes them.
        self.revised: list[str] = []

    @property
    def mistaken(self) -> bool:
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
