"""Rows on their way to the checks: a source has parts, and a part gives chunks of raw rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.sources.names import ColumnMatch
from streampr.sources.options import Columns, ReadingOptions
from streampr.values.columns.lists import as_lists


@dataclass(frozen=True, eq=False)
class RawRows:
    """The wanted columns of one chunk, unchecked, and where each row stood in its source."""

    match: ColumnMatch
    frame: pl.DataFrame
    first: int
    # Each row's distance from `first`, unless they follow one another. It is seldom needed.
    offsets: Callable[[], Ints] | None = None
    unit: str = "line"
    broken: Mapping[int, str] = field(default_factory=dict)  # lines that gave no row, and why
    decimal: str | None = None
    #: The width of narrow floats that the frame has no type for.
    score_bits: Mapping[str, int] = field(default_factory=dict)
    #: Where several files were joined: the file and the line that a place stands for.
    locate: Callable[[int], tuple[str, int]] | None = None

    def column(self, name: str) -> pl.Series:
        if name in self.match.constants and name not in self.frame.columns:
            constant = pl.Series("value", [self.match.constants[name]], pl.String)
            return constant.new_from_index(0, self.frame.height)
        return self.frame[name].alias("value")  # Polars would take a name such as "*" as a pattern

    def lacks(self, name: str | None) -> bool:
        """Whether a JSON key stands neither in the first lines of the file nor in these rows."""
        return name in self.match.awaited and self.column(name).is_null().all()

    def with_elements(self, name: str, elements: Sequence[str]) -> "RawRows":
        """The same rows with a name for each element of a column of lists, which is parsed once."""
        lists = as_lists(self.column(name), wanted=True)
        column = self.column(name) if lists is None else lists
        frame = self.frame.hstack([column.alias(each) for each in elements])
        indexes = {each: index for index, each in enumerate(elements)}
        return replace(self, frame=frame, match=replace(self.match, elements=indexes))

    def places(self) -> Ints:
        """The line or row number of each row."""
        return self.first + (
            np.arange(self.frame.height) if self.offsets is None else self.offsets()
        )


@dataclass(frozen=True, eq=False)
class UnparsedChunk:
    """A chunk that has been fetched. Any thread may parse it, by calling `load`."""

    match: ColumnMatch
    load: Callable[[], RawRows]
    progress: float | None = None  # the share of its part that is fetched, if known

    @classmethod
    def of(cls, rows: RawRows, progress: float | None = None) -> "UnparsedChunk":
        """A chunk whose rows are parsed already."""
        return cls(rows.match, lambda: rows, progress)

    @classmethod
    def opening(cls, match: ColumnMatch) -> "UnparsedChunk":
        """The chunk without rows that starts each part, and tells its columns at little cost."""
        empty = pl.DataFrame(schema=dict.fromkeys(match.columns.names, pl.String))
        return cls.of(RawRows(match, empty, 1))


class SourcePart(ABC):
    """A file, a stretch of small files, a remote object or a table."""

    #: The part's share of the progress, or None if it can be read only once.
    size: int | None

    @property
    def files(self) -> Sequence[str | int]:
        """The local files that it reads, with 0 for standard input."""
        return ()

    @abstractmethod
    def chunks(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        """Its chunks, in order."""

    def split(self) -> Sequence["SourcePart"]:
        """Consecutive parts that can be read in other processes."""
        return [self]
