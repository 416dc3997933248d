"""What every followed source provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Place = dict[str, str | int]


@dataclass(frozen=True)
class LogBlock:
    """Whole lines that stand `offset` bytes into something that begins with `head`.

    `place` says where the line of an index stands. With `more`, further lines follow at once.
    A `torn` block is a line that its writer never finished.
    """

    data: bytes
    name: str
    head: bytes
    offset: int
    place: Callable[[int], Place]
    more: bool = False
    torn: bool = False


# How many of a block's bytes make whole records, which may span lines.
Whole = Callable[[LogBlock], int]


class Feed(ABC):
    """`behind` is true while more may be there already, and `ended` once no more can come.

    `unfinished` is true while a half-written line is held back.
    `gaps` collects a sentence for each stretch of input that could not be read.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.behind = True
        self.ended = False
        self.unfinished = False
        self.gaps: list[str] = []

    @property
    def mistaken(self) -> bool:
        """Whether a source that was not there at first has turned out to be of another kind."""
        return False

    @abstractmethod
    def read(self) -> LogBlock | None:
        """The next lines, if there are any now."""

    @abstractmethod
    def position(self) -> dict[str, Any]:
        """JSON from which a new feed goes on after the last block."""

    @abstractmethod
    def close(self) -> None: ...


def by_line(name: str, lines_before: int) -> Callable[[int], Place]:
    return lambda index: {"source": name, "line": lines_before + index + 1}
