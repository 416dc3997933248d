"""How far one Kafka partition has been read, and whether it still holds what was read."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Mark(NamedTuple):
    """A message that was read. A topic that is made anew, or cut short, uses its offset again."""

    offset: int
    timestamp: int
    checksum: int

    @classmethod
    def of(cls, message: Any) -> "Mark":
        return cls(message.offset(), message.timestamp()[1], zlib.crc32(message.value() or b""))


@dataclass
class PartitionPosition:
    """A partition's position. It is read on only after a search for the newest mark that holds.

    The search asks for one mark at a time through `seek`, and is told the answers. It ends at the
    first mark, unless the log has changed.
    """

    name: str
    #: None for the oldest message.
    next_offset: int | None = None
    #: The time of the last message that was read.
    timestamp: int = 0
    #: Newest first, ever further apart, and ending with the first message.
    marks: list[Mark] = field(default_factory=list)
    #: Messages before this offset, and no later than this time, have been counted.
    counted: Sequence[int] | None = None

    def __post_init__(self) -> None:
        self.marks = [Mark(*mark) for mark in self.marks]
        #: The broker has said that nothing follows.
        self.at_end = False
        #: The offset at which it counts as caught up, once the broker has told.
        self.end: int | None = None
        #: The seconds spent waiting for it since it last gave a message or was at its end.
        self.waited = 0.0
        #: The consumer must be moved to `wanted`, and what it has fetched is void.
        self.must_seek = True
        self.gaps: list[str] = []
        self._unchecked: list[Mark] = []
        self._lost: Mark | None = None
        self.check()

    @property
    def is_checking(self) -> bool:
        return bool(self._unchecked)

    @property
    def wanted(self) -> int | None:
        return self._unchecked[0].offset if self._unchecked else self.next_offset

    def saved(self) -> list[Any]:
        return [self.next_offset, self.timestamp, self.marks, self.counted]

    def check(self) -> None:
        """Begin the search."""
        self._unchecked, self._lost = list(self.marks), None
        self.must_seek, self.at_end = True, False

    def take(self, messages: list[Any]) -> list[Any]:
        """Of the messages that came next, those that are new."""
        self.at_end = False
        if self.is_checking:
            first, mark = Mark.of(messages[0]), self._unchecked[0]
            # A message that compaction has removed tells nothing.
            self._answer(first == mark if first.offset == mark.offset else None)
            messages = [] if self.must_seek else messages[1:]
        if not messages:
            return []
        self._mark(messages)
        self.waited = 0.0
        self.next_offset, self.timestamp = self.marks[0].offset + 1, self.marks[0].timestamp
        if self.counted:
            offset, time = self.counted
            messages = [m for m in messages if m.offset() >= offset or m.timestamp()[1] > time]
            self.counted = self.counted if self.next_offset < offset else None
        return messages

    def reached_end(self, offset: int) -> None:
        if self.is_checking:
            self._answer(False if offset <= self._unchecked[0].offset else None)
        else:
            self.at_end, self.counted = True, None

    def out_of_range(self, low: int, high: int) -> None:
        """The broker does not hold the `wanted` offset, but those from `low` to before `high`."""
        self.must_seek = True
        if self.is_checking:
            self._answer(False if self._unchecked[0].offset >= low else None)
        elif self.next_offset is not None and self.next_offset < low:
            self.gaps.append(
                f"{self.name} no longer holds offset {self.next_offset}: "
                "going on from its oldest message"
            )
            self.next_offset, self.marks = None, []
        elif self.next_offset is not None and self.next_offset > high:
            self.check()
            self._lost = Mark(self.next_offset - 1, self.timestamp, 0)
            if not self.marks:
                self._conclude(None)

    def _answer(self, holds: bool | None) -> None:
        mark = self._unchecked.pop(0)
        if holds is False:
            self._lost = mark
        if holds or not self._unchecked:
            self._conclude(mark if holds else None)
        self.must_seek = not holds or self.next_offset != mark.offset + 1

    def _conclude(self, held: Mark | None) -> None:
        self._unchecked = []
        if (lost := self._lost) is None:
            return
        if held is None and self.marks and lost == self.marks[-1]:
            self.counted, what = None, "has been made anew"
        else:
            self.counted, what = (lost.offset, lost.timestamp), "has been cut short"
        self.gaps.append(
            f"{self.name} {what} since it was read up to offset {self.next_offset}: "
            "whatever followed that is lost, and its new messages are read"
        )
        self.marks = self.marks[self.marks.index(held) :] if held else []
        self.next_offset, self.end = held and held.offset + 1, None

    def _mark(self, messages: list[Any]) -> None:
        """Keep the oldest mark for each power of four of the distance from the newest."""
        back = [4**power for power in range((len(messages).bit_length() + 1) // 2)]
        marks = [Mark.of(messages[-steps]) for steps in (*back, len(messages))] + self.marks
        newest = marks[0].offset
        self.marks = list({((newest - m.offset).bit_length() + 1) // 2: m for m in marks}.values())
