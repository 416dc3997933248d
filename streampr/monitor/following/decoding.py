"""The columns of one followed source, and where they stand in each of its files."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from streampr.common.errors import InputError
from streampr.monitor.following.feed import LogBlock
from streampr.sources.blocks import HEAD_BYTES
from streampr.sources.files import FilePart
from streampr.sources.lenient import BlockParser
from streampr.sources.misleading import refuse_doubtful
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.rows import RawRows

_PARSERS_KEPT = 200


class Decoder:
    """The parsers of a source's files. Its first good row settles `columns` for all later ones."""

    def __init__(self, columns: Columns, options: ReadingOptions, saved: dict[str, Any]) -> None:
        BlockParser(b"{}\n", columns, options)  # which refuses options that do not suit a live log
        self.columns, self._options = columns, options
        self.is_settled = bool(saved)
        self._doubted = replace(columns, witnesses=None)
        self._in_doubt: bool = saved.get("in_doubt", not saved)
        self._parsers: dict[str, tuple[bytes, BlockParser]] = {}
        if saved:
            found = {"label": saved["label"], "time": saved["time"], "optional": ()}
            labelled = saved["label"] is not None
            self.columns = replace(
                columns, scores=tuple(saved["scores"]), labelled=labelled, **found
            )

    @property
    def has_labels(self) -> bool:
        """Whether its rows have labels, which an export may correct, or list the positives."""
        return self.columns.labelled or not self.columns.scored

    def settle(self, rows: RawRows) -> None:
        """Take the columns of some good rows for those of the source."""
        self.columns, self.is_settled = rows.match.columns, True
        self._parsers = {p: each for p, each in self._parsers.items() if p == rows.match.where}

    def saved(self) -> dict[str, Any]:
        found = {name: getattr(self.columns, name) for name in ("label", "scores", "time")}
        return found | {"in_doubt": self._in_doubt}

    def parser_for(self, block: LogBlock) -> BlockParser:
        """Making one costs as much as parsing 50,000 lines, so those of recent files are kept."""
        known = self._parsers.pop(block.path, None)
        if known is None or known[0] != block.head:
            known = block.head, BlockParser(block.head, self.columns, self._options, block.path)
        self._parsers[block.path] = known
        if len(self._parsers) > _PARSERS_KEPT:
            del self._parsers[next(iter(self._parsers))]
        return known[1]

    def whole_bytes(self, block: LogBlock) -> int:
        """How many of a block's bytes make whole records, which may span lines.

        A header is left unread until a row follows, as it may be all that tells files apart.
        """
        try:
            parser = self.parser_for(block)
        except InputError:
            return len(block.data) if block.head.count(b"\n") > 1 else 0
        if not block.offset and len(block.data) <= parser.header_bytes:
            return 0
        return parser.whole_bytes(block.data, more=block.more)

    def refuse_misleading_names(self, block: LogBlock) -> None:
        """Look for a predicted label in a log's first rows, and again once there are many."""
        is_ample = len(block.head) > HEAD_BYTES
        if self._in_doubt and (is_ample or not self.is_settled):
            parser = BlockParser(block.head, self._doubted, self._options, block.path)
            lines = block.head if block.offset else block.data
            self._refuse_doubtful([parser.rows(lines[parser.header_bytes :])])
            self._in_doubt = not is_ample

    def table_rows(self, path: Path) -> Iterator[RawRows | str]:
        """The wanted columns of a table, or why it cannot give them. An error means damage."""
        part = FilePart.at(str(path))
        chunks = part.chunks(self.columns, self._options)
        try:
            next(chunks)
        except InputError as error:
            next(part.chunks(Columns(labelled=False, scored=False), self._options))  # damaged?
            yield str(error)
            return
        if not self.is_settled:
            first = [each.load() for each in islice(part.chunks(self._doubted, self._options), 2)]
            try:
                self._refuse_doubtful(first)
            except InputError as error:
                yield str(error)
        yield from (chunk.load() for chunk in chunks)

    def _refuse_doubtful(self, chunks: list[RawRows]) -> None:
        if (columns := chunks[0].match.columns).witnesses:
            refuse_doubtful(columns, chunks, self._options.class_labels().pos_label)
