"""The reader of any source, which parses ahead of whoever consumes its checked batches."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import chain

import polars as pl

from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.common.threads import threaded_map
from streampr.sources.checking import Checker
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.parts import Source, parts_of
from streampr.sources.rows import RawRows, SourcePart, UnparsedChunk
from streampr.values.batch import Batch
from streampr.values.columns.categories import encode, label_name
from streampr.values.columns.classes import class_columns
from streampr.values.columns.lists import as_lists
from streampr.values.columns.times import TimeStyle, settle_times

# How far a source that can be read only once is searched for classes, late keys and date order.
LOOK_AHEAD_ROWS = 1_000_000


class Reader:
    """The rows of a source, in order and in bounded memory.

    Making one reads enough to settle `columns` and how times are written. `labels` and
    `progress` (from 0 to 1, or None if the size is unknown) follow the iteration.
    """

    def __init__(
        self, source: Source, columns: Columns | None = None, options: ReadingOptions | None = None
    ) -> None:
        columns = columns or (options or ReadingOptions()).columns()
        self.options = options = (options or ReadingOptions()).reading()
        if columns.classes and options.pos_label is not None:
            raise InputError("--classes takes each class in turn as positive: drop --pos-label")
        self.labels = options.class_labels()
        self.progress: float | None = None
        self.name, self._parts = parts_of(source)
        self._opened = list(self._parts) if isinstance(self._parts, list) else []
        self.rereadable = bool(self._opened) and None not in (part.size for part in self._opened)
        self._is_whole, self._is_settled = True, False
        self._listed: str | None = None  # the column whose lists hold the score of each class

        chunks = self._chunks(replace(columns, witnesses=None))
        first = next(chunks, None)
        if first is None:
            raise InputError("there is nothing to read: the source has no files or frames")
        self.columns = first.match.columns
        self.names = first.match.names  # of all the columns of the first part
        # What has been fetched from a pipe, and the rest of it.
        self._held: list[UnparsedChunk] = []
        self._unread = None if self.rereadable else chunks

        self._refuse_doubtful()
        for chunk in (first, *self._held):
            chunk.match.leave_out(chunk.match.columns.only_witnesses)
        self._is_settled = True
        for name, problem in first.match.awaited.items():
            # Where the first row must have a value, reading it finds the fault sooner.
            is_optional = options.missing == "drop" or name in self.columns.by
            if is_optional and all(chunk.is_null().all() for chunk in self._look_ahead(name)):
                raise InputError(f"{first.match.where}: {problem}")
        if columns.classes and not columns.scores:
            self.columns = replace(self.columns, scores=self._class_scores())
        elif columns.classes and len(columns.scores) == 1 and not first.match.elements:
            self._find_list_of_classes(*columns.scores)
        times = () if self.columns.time is None else self._look_ahead(self.columns.time)
        self._time_style: TimeStyle = settle_times(times, options.time_format, options.timezone)

    @property
    def files(self) -> list[str | int]:
        """The local files, with 0 for standard input. An iterator's are added as it names them."""
        return [file for part in self._opened for file in part.files]

    def __iter__(self) -> Iterator[Batch]:
        checker = Checker(self.columns, self.options, self.labels, self._time_style)

        def load(chunk: UnparsedChunk) -> tuple[RawRows, pl.DataFrame | None, float | None]:
            rows = chunk.load()
            if self._listed is not None:
                rows = rows.with_elements(self._listed, self.columns.scores)
            return rows, checker.segments(rows), chunk.progress

        rows_read = used = dropped = ignored = 0
        for rows, segments, progress in threaded_map(load, self._from_the_start()):
            if rows.frame.is_empty() and not rows.broken:
                continue
            batch, _ = checker.check(rows, segments)
            self.labels, self.progress = checker.labels, progress
            rows_read, used = rows_read + rows.frame.height, used + len(batch)
            dropped, ignored = dropped + batch.dropped, ignored + batch.ignored
            yield batch
        if self._is_whole and not rows_read:
            raise InputError(f"{self.name}: the input is empty: it has no rows")
        if self._is_whole and not used and (dropped or ignored or not self.columns.time_range):
            causes = [f"--missing drop skipped {dropped:,} with a missing value"] * bool(dropped)
            causes += [f"--ignore-label skipped {ignored:,}"] * bool(ignored)
            other = "every count is 0" if self.columns.count else "every label is blank"
            raise InputError(f"{self.name}: no row is left: {' and '.join(causes) or other}")

    def split(self) -> list["Reader"]:
        """Readers of consecutive parts, which can be pickled and read in other processes."""
        if not self.rereadable:
            raise InputError(f"{self.name} can be read only once, so it cannot be split")
        readers = []
        for part in (each for whole in self._parts for each in whole.split()):
            readers.append(reader := copy(self))
            reader._parts, reader._opened, reader._is_whole = [part], [part], False
        return readers

    def _from_the_start(self) -> Iterator[UnparsedChunk]:
        if self.rereadable:
            scores = self.columns.scores if self._listed is None else (self._listed,)
            return self._chunks(replace(self.columns, scores=scores))
        if self._unread is None:
            raise InputError(f"{self.name} can be read only once: save it to a file first")
        held, self._held, unread, self._unread = self._held, [], self._unread, None
        return chain((held.pop(0) for _ in range(len(held))), unread)

    def _chunks(self, columns: Columns) -> Iterator[UnparsedChunk]:
        """Every part's chunks. The first part settles the columns that were not named."""
        parts: list[SourcePart] | Iterator[SourcePart] = self._parts
        total = sum(part.size or 0 for part in parts) if self.rereadable else 0
        done = 0
        for part in parts:
            if not isinstance(parts, list) and part.files:  # and so no frame is kept alive
                self._opened.append(part)
            size = part.size or 0
            if self._is_settled:
                columns = replace(columns, witnesses=())
            for chunk in part.chunks(columns, self.options):
                columns = chunk.match.columns
                progress = (done + size * (chunk.progress or 0)) / total if total else None
                yield replace(chunk, progress=progress)
            done += size

    def _refuse_doubtful(self) -> None:
        """Read the witnesses only if the first rows leave a doubt, and only until none is left."""
        doubted, self.columns = self.columns, replace(self.columns, witnesses=())
        if doubted.witnesses:
            from streampr.sources.misleading import needed_witnesses, refuse_doubtful

            witnesses = needed_witnesses(doubted, self._rows_ahead(self.columns))
            if witnesses:
                doubted = replace(doubted, witnesses=witnesses)
                refuse_doubtful(doubted, self._rows_ahead(doubted), self.labels.pos_label)

    def _look_ahead(self, name: str) -> Iterator[pl.Series]:
        """One column, chunk by chunk, without using up the source."""
        scores = (name,) if name in self.columns.scores else self.columns.scores[:1]
        return (
            rows.column(name) for rows in self._rows_ahead(replace(self.columns, scores=scores))
        )

    def _rows_ahead(self, columns: Columns) -> Iterator[RawRows]:
        """The first chunks of a pipe, which has settled its columns, or all chunks of files."""
        if self._unread is None:
            yield from (chunk.load() for chunk in self._chunks(columns))
            return
        count = index = 0
        while count < LOOK_AHEAD_ROWS:
            if index == len(self._held):
                if (chunk := next(self._unread, None)) is None:
                    return
                self._held.append(chunk)
            rows = self._held[index].load()
            count, index = count + rows.frame.height, index + 1
            yield rows

    def _find_list_of_classes(self, name: str) -> None:
        """If the column holds lists, take `name[0]`, `name[1]` and so on for the scores."""
        first = next((each for each in self._look_ahead(name) if each.count()), None)
        lists = None if first is None else as_lists(first.drop_nulls().head(100), wanted=False)
        if lists is not None:
            classes = range(max(map(len, lists)))
            self._listed = name
            self.columns = replace(self.columns, scores=tuple(f"{name}[{at}]" for at in classes))

    def _class_scores(self) -> tuple[str, ...]:
        """The columns that are named after a class which some row has."""
        if self.columns.label is None:
            raise InputError("without labels beside the scores, name each class with --score")
        candidates = self.columns.scores
        known = class_columns(candidates)
        seen: set[str | None] = set()
        for labels in self._look_ahead(self.columns.label):
            seen |= {label_name(value) for value in encode(labels)[0]}
            seen -= {None, *self.labels.ignored}
            if not seen <= known.keys():
                raise InputError(
                    f"{self.name}: no score column is named after the class "
                    f"{quoted(min(map(str, seen - known.keys())))} of {quoted(self.columns.label)}"
                    ". If one column holds a list of all the scores, name it with --score"
                )
        return tuple(candidates[index] for index in sorted({known[name] for name in seen}))
