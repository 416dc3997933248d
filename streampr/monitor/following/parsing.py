"""A feed's blocks as checked batches, read by the code that `eval` reads with."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.joining.ids import hashed
from streampr.monitor.bad_input import BadInput
from streampr.monitor.following.classes import ClassVote
from streampr.monitor.following.decoding import Decoder, Rejected, check_table
from streampr.monitor.following.feed import Block, Feed, LogBlock, Place, TableBlock
from streampr.monitor.following.rejected import KeptLines, RejectedLines
from streampr.monitor.following.replacements import Replacements
from streampr.sources import Batch, Columns
from streampr.sources.blocks import LONGEST_LINE, head_of
from streampr.sources.options import ReadingOptions
from streampr.sources.rows import RawRows
from streampr.values.labels import Labels

# So many first lines without a column show a mistyped name, rather than bad lines.
PROOF_LINES = 100
# A source that has given rows before has failed if it gives so many lines and no row.
FAILURE_LINES = 20
# More rows of a label were no strays, but a class that has since been renamed.
MOST_STRAYS = 1000
_SHOWN_BYTES = 2000
_NO_ROWS = Batch(0, np.zeros(0, np.bool_), {})

log = logging.getLogger(__name__)


class Supervisor(Protocol):
    """The owner of all of a monitor's sources, which alone can have them read again."""

    def review(self) -> None: ...
    def start_over_if_intact(self, sentence: str) -> None: ...


class ParsedFeed:
    """One followed source, as batches.

    Rejected lines are kept, and tried again when the reading options or the classes change. With
    `once`, the source has `ended` when its end is first reached. Its files go in the folder `out`,
    under the name of its `side`.
    """

    def __init__(
        self,
        open_feed: Callable[[dict[str, Any], Decoder], Feed],
        columns: Columns,
        options: ReadingOptions,
        saved: dict[str, Any],
        bad_input: BadInput,
        supervisor: Supervisor,
        *,
        out: Path,
        side: str,
        once: bool,
    ) -> None:
        self._supervisor = supervisor
        self._options, self._bad_input, self._once = options, bad_input, once
        self.behind, self.ended = True, False
        #: Rows that were counted with the other label, until the caller takes them.
        self.corrections: list[Batch] = []
        #: The lines and rows of this run, and those of them that were rejected.
        self.lines = self.rejected = 0
        self._last_reason: str | None = saved.get("last_reason")
        settled = saved.get("settled") or {}
        self._decoder = Decoder(columns, options, settled)
        classes = frozenset(settled.get("classes", ()))
        # Version 1 counted no votes.
        votes = saved.get("votes", dict.fromkeys(classes, PROOF_LINES))
        self._vote = ClassVote(options, votes, classes)
        if self.columns.labelled:
            self._vote.refuse_swap(Labels(settled.get("pos_label"), classes))
        self.replacements = Replacements(
            out / "row-hashes" / f"{side}.sqlite",
            saved.get("replacements", {}),
            self._decoder,
            bad_input,
        )
        self._kept = RejectedLines(out / "rejected-lines" / f"{side}.sqlite", saved.get("kept", {}))
        if saved.get("reading") != repr(vars(self._options)):
            self._kept.retry_all()
        self._open_feed = open_feed
        self.feed = open_feed(saved.get("position", {}), self._decoder)

    @property
    def columns(self) -> Columns:
        return self._decoder.columns

    @property
    def timed(self) -> bool:
        return self.columns.time is not None

    @property
    def lag(self) -> int | None:
        return self.feed.lag

    @property
    def trouble(self) -> str | None:
        return self.feed.trouble

    @property
    def is_waiting(self) -> bool:
        """Whether it is too early to say what became of the rows of files that have gone."""
        return self.behind or self.replacements.is_waiting(self.feed, once=self._once)

    def read(self) -> Batch | None:
        """The next rows, if there are any now."""
        batch = None
        if self._kept.is_retrying:
            batch = self._retried(lines) if (lines := self._kept.take()) else None
        elif not self._is_drained:
            if self.feed.is_of_another_kind:
                self.feed = self._open_feed({}, self._decoder)
            block = self.feed.read()
            while self.feed.gone:
                self.replacements.note_gone(self.feed.gone.pop(0))
            batch = self._batch(block) if block else None
            while self.feed.gaps:
                self._bad_input.gap(self.feed.gaps.pop(0))
            if self._is_drained and self.feed.unfinished:
                log.info("what is half written in %s waits for the next run", self.feed.name)
        self.behind = self.feed.behind or self._kept.is_retrying
        self.ended = self._is_drained and not self._kept.is_retrying
        self._supervisor.review()
        if batch and not (self.columns.scored or self.columns.labelled):  # a list of the positives
            return replace(batch, positive=np.ones(len(batch), np.bool_), labelled=None)
        return batch

    def failure(self) -> str | None:
        """Why this run got nothing from the source, or not all of it."""
        is_hopeless = self.rejected >= FAILURE_LINES or not self._decoder.is_settled
        if self._last_reason and self.rejected == self.lines and is_hopeless:
            return f"every line of {self.feed.name} was rejected. The last: {self._last_reason}"
        return self.trouble

    def saved(self) -> dict[str, Any]:
        labels = self._vote.labels
        classes = {"pos_label": labels.pos_label, "classes": sorted(labels.seen)}
        return {
            "position": self.feed.position(),
            "settled": self._decoder.saved() | classes if self._decoder.is_settled else None,
            "votes": dict(self._vote.votes),
            "reading": repr(vars(self._options)),
            "kept": self._kept.saved(),
            "replacements": self.replacements.saved(self.feed),
            "last_reason": None if self._decoder.is_settled else self._last_reason,
        }

    def close(self) -> None:
        self.feed.close()

    @property
    def _is_drained(self) -> bool:
        return self.feed.ended or (self._once and not self.feed.behind)

    def _batch(self, block: Block) -> Batch:
        head: bytes | None = b""
        if isinstance(block, TableBlock):
            batch, rejected = self._from_table(block)
        elif block.torn:  # no option can mend it, so it is not kept
            reason = "the file was rotated in the middle of this line"
            batch, rejected, head = _NO_ROWS, _every_line(block.data, reason), None
        else:
            batch, rejected, head = self._from_lines(block, is_new=True)
        self.lines += len(rejected) + _rows_behind(batch)
        self.rejected += len(rejected)
        if batch.ids is not None:  # once, for the hashes of rows and for the join
            batch = replace(batch, ids=hashed(batch.ids))
        if block.file:
            batch, rejected, corrections = self.replacements.new_rows(block.file, batch, rejected)
            self.corrections += [corrections] if corrections else []
        if head is not None:
            self._keep(block.path, head, rejected)
        for each in rejected:
            start = each.record[:_SHOWN_BYTES].partition(b"\n")[0].removesuffix(b"\r")
            text = start.decode(self._options.encoding, "backslashreplace")
            self._bad_input.reject(_place(block, each.place), each.reason, text)
            self._last_reason = each.reason
        return batch

    def _retried(self, lines: KeptLines) -> Batch:
        head = head_of(lines.head + lines.data)
        block = LogBlock(lines.data, lines.path, head, len(lines.head), lambda index: {})
        batch, rejected, head = self._from_lines(block, is_new=False)
        self._keep(lines.path, head, rejected)
        self._bad_input.recover(max(lines.count - len(rejected), 0))
        self.lines += _rows_behind(batch)
        if file := self.feed.files.get(lines.path):
            self.replacements.note_recovered(file.key, batch)
        return batch

    def _from_lines(self, block: LogBlock, *, is_new: bool) -> tuple[Batch, list[Rejected], bytes]:
        """The usable rows, the other lines, and the `KeptLines.head` that those need."""
        try:
            parser = self._decoder.parser_for(block)
        except InputError as error:
            if is_new and not self._decoder.is_settled:
                raise
            head = _first_lines(block, 0) if block.offset else b""
            return _NO_ROWS, _every_line(block.data, str(error)), head
        header = block.data[: max(parser.header_bytes - block.offset, 0)]
        if not (body := block.data[len(header) :]):
            return _NO_ROWS, [], b""
        if is_new:
            self._decoder.refuse_misleading_names(block)
        rows = parser.rows(body)
        batch, rejected = parser.check(body, rows, self._classes(rows, is_new=is_new))
        self._settle(rows, batch, rejected if is_new else [])
        rejected = [replace(each, place=each.place + header.count(b"\n")) for each in rejected]
        return batch, rejected, _first_lines(block, parser.header_bytes)

    def _from_table(self, block: TableBlock) -> tuple[Batch, list[Rejected]]:
        if isinstance(rows := block.rows, str):
            if not self._decoder.is_settled:
                raise InputError(rows)
            self._bad_input.gap(f"none of {block.file.name} could be used: {rows}")
            return _NO_ROWS, [Rejected(1, rows, b"")]
        batch, rejected = check_table(rows, self._options, self._classes(rows, is_new=True))
        self._settle(rows, batch, rejected)
        return batch, rejected

    def _classes(self, rows: RawRows, *, is_new: bool) -> Labels:
        """The two classes, once new rows have had their vote."""
        before, votes = self._vote.labels, self._vote.votes.copy()
        if is_new:
            self._vote.count(rows)
        if (now := self._vote.labels.seen) != before.seen:
            self._kept.retry_all()
            outvoted = sorted(before.seen - now) if self._decoder.is_settled else ()
            for name in filter(votes.get, outvoted):
                sentence = (
                    f"the classes of {self.feed.name} have turned out to be "
                    f"{' and '.join(map(quoted, sorted(now)))}, but up to {votes[name]:,} rows "
                    f"with the label {quoted(name)} have been counted"
                )
                # Other pairs, such as yes and no, meant what they were taken for.
                are_strays = "-1" in before.seen | now and votes[name] <= MOST_STRAYS
                if are_strays:
                    self._supervisor.start_over_if_intact(sentence)
                if are_strays and not before.is_positive(name):
                    self._bad_input.withdraw_negatives(sentence)
                else:
                    self._bad_input.gap(sentence)
        return self._vote.labels

    def _settle(self, rows: RawRows, batch: Batch, rejected: list[Rejected]) -> None:
        if self._decoder.is_settled:
            return
        if _rows_behind(batch) > batch.dropped:
            self._decoder.settle(rows)
            if not (self.columns.scored or self.columns.labelled):
                log.info("%s has no label column, so it lists the positives", self.feed.name)
        elif rejected and rows.match.names and (self._once or len(rejected) >= PROOF_LINES):
            for problem in rows.match.awaited.values():
                raise InputError(f"{rows.match.where}: {problem}")

    def _keep(self, path: str, head: bytes, rejected: list[Rejected]) -> None:
        records = [each.record for each in rejected if 0 < len(each.record) <= LONGEST_LINE]
        if records:
            data = b"".join(record.removesuffix(b"\n") + b"\n" for record in records)
            self._kept.add(KeptLines(path, len(records), head, data))


def _rows_behind(batch: Batch) -> int:
    """The sound lines that gave a batch."""
    return len(batch) + batch.dropped + batch.ignored


def _first_lines(block: LogBlock, header_bytes: int) -> bytes:
    """The header, and a few lines that show the layout."""
    lines = head_of(block.head[: header_bytes + 8 * _SHOWN_BYTES], header_bytes + _SHOWN_BYTES)
    return lines[: lines.rfind(b"\n") + 1]


def _every_line(data: bytes, reason: str) -> list[Rejected]:
    lines = enumerate(data.split(b"\n"))
    return [Rejected(index, reason, line) for index, line in lines if line.strip()]


def _place(block: Block, index: int) -> Place:
    if isinstance(block, TableBlock):
        return {"source": block.file.name, "row": index}
    return block.place(index)
