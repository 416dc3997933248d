"""Turn a feed's lines into events, with the readers of `sources`."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streampr.common.errors import InputError
from streampr.monitor.following.feed import Feed, LogBlock, Whole
from streampr.monitor.following.inputs import Losses
from streampr.monitor.records import FURTHEST_AHEAD, UNLABELLED, wall_clock
from streampr.sources import Batch, BlockParser, Columns, ReadOptions, Rejected
from streampr.sources.names import name_key
from streampr.values.labels import Labels

# So many first lines without a column show a mistyped name, rather than bad lines.
PROOF_LINES = 100

log = logging.getLogger(__name__)


class ParsedFeed:
    """`columns` is `settled` by the first good row, and then holds for every later file.

    If the source has a column `optional_time`, that becomes its time.
    """

    def __init__(
        self,
        open_feed: Callable[[dict[str, Any], Whole], Feed],
        columns: Columns,
        options: ReadOptions,
        saved: dict[str, Any],
        losses: Losses,
        *,
        optional_time: str | None = None,
        once: bool = False,
    ) -> None:
        self.columns, self._options, self._losses = columns, options, losses
        self._optional_time, self._once = optional_time, once
        self._classes: Labels | None = None
        if settled := saved.get("settled"):
            names = {"label": settled["label"], "time": settled["time"]}
            self.columns = replace(columns, scores=tuple(settled["scores"]), **names)
            self._classes = Labels(settled["pos_label"], frozenset(settled["classes"]))
        self._parser: tuple[bytes, BlockParser] | None = None
        self._new_parser(b"{}\n", "")  # which refuses options that do not suit a live log
        self._open_feed = open_feed
        self.feed = open_feed(saved.get("position", {}), self._whole)
        self.behind, self.ended = True, False

    @property
    def timed(self) -> bool:
        return self.columns.time is not None

    def read(self) -> pl.DataFrame | None:
        if self.feed.mistaken:
            self.feed = self._open_feed({}, self._whole)
        block = self.feed.read()
        self.behind, self.ended = self.feed.behind, self.feed.ended
        while self.feed.gaps:
            self._losses.gap(self.feed.gaps.pop(0))
        if self._once and self.feed.unfinished and not self.behind:
            log.info("%s ends in an unfinished line, which waits for the next run", self.feed.name)
        return self._events(block) if block else None

    def saved(self) -> dict[str, Any]:
        columns, classes = self.columns, self._classes
        settled = classes and {
            "label": columns.label,
            "scores": columns.scores,
            "time": columns.time,
            "pos_label": classes.pos_label,
            "classes": sorted(classes.seen),
        }
        return {"position": self.feed.position(), "settled": settled}

    def close(self) -> None:
        self.feed.close()

    def _whole(self, block: LogBlock) -> int:
        """A header is left unread until a row follows, as it may be all that tells files apart."""
        try:
            parser = self._parser_for(block)
        except InputError:
            return len(block.data) if block.head.count(b"\n") > 1 else 0
        if not block.offset and len(block.data) <= parser.header_bytes:
            return 0
        return parser.whole_bytes(block.data, more=block.more)

    def _events(self, block: LogBlock) -> pl.DataFrame | None:
        if block.torn:
            self._reject_all(block, "the file was rotated in the middle of this line")
            return None
        try:
            parser = self._parser_for(block)
        except InputError as error:
            if self._classes is None:
                raise
            self._reject_all(block, str(error))
            return None
        header = block.data[: max(parser.header_bytes - block.offset, 0)]
        if not (body := block.data[len(header) :]):
            return None
        batch, rejected = parser.parse(
            body, header.count(b"\n"), latest=wall_clock() + FURTHEST_AHEAD
        )
        if len(batch):
            self.columns, self._classes = parser.columns, parser.labels
        elif self._classes is None and (self._once or len(rejected) >= PROOF_LINES):
            _refuse_absent_column(parser, rejected, block.name)
        for line in rejected:
            self._losses.reject(block.place(line.line), line.reason, line.text)
        self._losses.dropped += batch.dropped
        return _frame(batch, labelled=self.columns.labelled, scored=self.columns.scored)

    def _reject_all(self, block: LogBlock, reason: str) -> None:
        for index, line in enumerate(block.data.split(b"\n")):
            if line.strip():
                text = line.decode(self._options.encoding, "backslashreplace")
                self._losses.reject(block.place(index), reason, text)

    def _parser_for(self, block: LogBlock) -> BlockParser:
        if self._parser is None or self._parser[0] != block.head:
            self._parser = block.head, self._new_parser(block.head, block.name)
        return self._parser[1]

    def _new_parser(self, head: bytes, name: str) -> BlockParser:
        if self._classes is None and self._optional_time is not None:
            with suppress(InputError):
                timed = replace(self.columns, time=self._optional_time)
                parser = BlockParser(head, timed, self._options, name=name)
                if name_key(self._optional_time) in map(name_key, parser.names):
                    return parser
        return BlockParser(head, self.columns, self._options, name=name, labels=self._classes)


def _refuse_absent_column(parser: BlockParser, rejected: list[Rejected], name: str) -> None:
    present = set(map(name_key, parser.names))
    if present and rejected and not present >= set(map(name_key, parser.columns.names)):
        raise InputError(f"{name}: {rejected[-1].reason}")


def _frame(batch: Batch, *, labelled: bool, scored: bool) -> pl.DataFrame:
    """The columns of `records`, in their order."""
    rows = len(batch)
    columns: dict[str, Any] = {} if batch.ids is None else {"id": batch.ids}
    columns["label"] = (
        batch.positive.view(np.int8) if labelled else np.full(rows, UNLABELLED, np.int8)
    )
    arrival = pl.repeat(wall_clock() if scored else None, rows, dtype=pl.Int64, eager=True)
    columns["time"] = arrival if batch.times is None else batch.times
    columns |= {} if batch.weights is None else {"weight": batch.weights}
    columns |= {f"score{index}": scores for index, scores in enumerate(batch.scores.values())}
    for index, values in enumerate(() if batch.by is None else batch.by):
        columns[f"by{index}"] = values.cast(pl.String)
    return pl.DataFrame(columns)
