"""Predictions joined with the labels of a second source, as batches, in bounded memory."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Ints
from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.common.threads import threaded_map
from streampr.common.units import MICROSECOND, format_span
from streampr.joining.ids import hash_ids, number_ids
from streampr.joining.label_delays import count_by_hours, refuse_short_wait
from streampr.joining.matching import UNMATCHED, Events, Matches, match
from streampr.joining.options import JoinOptions
from streampr.joining.partitions import ID, InSourceOrder, ranges_of
from streampr.joining.sources import LABEL, PartitionedPredictions, PartitionedSource, ignored_value
from streampr.joining.tuning import JOIN_TUNING
from streampr.scores.budget import Budget
from streampr.scores.kept_arrays import Array, ArrayKeeper
from streampr.sources import Batch, Columns, Reader, Source
from streampr.sources.options import ReadingOptions
from streampr.values.labels import Labels

# What becomes of a prediction, in place of the value of its label.
_UNLABELLED, _LEFT_OUT = -1, -2
# The rest of the memory is for the scores that the batches bring.
_SHARE_OF_MEMORY = 8
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|key))|.*[a-z](Id|ID)")


class _Matched(NamedTuple):
    """The join of some partitions."""

    #: For each prediction, the value of its label or what else becomes of it.
    values: Array
    counts: dict[str, int]
    #: What `refuse_short_wait` needs, if the wait is to be checked.
    hours: tuple[Ints, Ints] | None


class JoinedReader:
    """The predictions of a source, in their order, each with its label from a second source.

    It stands in for a `Reader`. The first iteration reads both sources and joins them, and later
    ones read only what that left in memory or in a temporary file. `left_out` then counts what is
    in no batch. `progress` is told the task and its share until the first batch is ready.
    """

    rereadable = True

    def __init__(
        self,
        source: Source,
        columns: Columns,
        reading: ReadingOptions,
        options: JoinOptions,
        budget: Budget,
        progress: Callable[[str, float | None], None] = lambda task, share: None,
    ) -> None:
        ids, label_ids = options.id_columns()
        self._options, self._wait, self._report = options, options.wait(), progress
        _refuse_unfit(source, columns, options)
        predictions = Reader(source, columns.for_predictions(id=ids), reading)
        columns = replace(columns, scores=predictions.columns.scores)
        try:
            labels = Reader(
                options.labels, options.label_columns(columns), options.label_reading(reading)
            )
        except InputError as error:
            if options.label_id or not any(f"no column {quoted(n)}" in str(error) for n in ids):
                raise
            raise InputError(f"{error} Name the labels' key with --label-id.") from None
        _refuse_shared_files(predictions, labels)
        if not ids:
            _refuse_other_order((source, predictions), (options.labels, labels))
        self._keeper = ArrayKeeper(budget.limit // _SHARE_OF_MEMORY, budget.folder)
        self._predictions = PartitionedPredictions(predictions, self._keeper)
        self._labels = PartitionedSource(labels, self._keeper)
        self._joined: InSourceOrder | None = None
        self._by_position = not label_ids
        self.name, self.options = predictions.name, predictions.options
        self.columns = replace(predictions.columns, label=labels.columns.label, labelled=True)
        self.progress: float | None = None
        self.left_out = Counter[str]()

    @property
    def labels(self) -> Labels:
        return self._labels.reader.labels

    @property
    def files(self) -> list[StrPath | int]:
        return [*self._predictions.reader.files, *self._labels.reader.files]

    def __iter__(self) -> Iterator[Batch]:
        joined = self._joined = self._joined or self._join()
        chunks = threaded_map(joined.__getitem__, range(len(joined)))
        for number, (batch, values) in enumerate(self._predictions.batches(chunks), 1):
            if (values == _LEFT_OUT).any():
                [kept] = (values != _LEFT_OUT).nonzero()
                batch, values = batch[kept], values[kept]
            labelled = values != _UNLABELLED
            batch = replace(batch, labelled=None if labelled.all() else labelled)
            self.progress = number / len(joined)
            if self.columns.classes:
                yield replace(batch, class_codes=values.astype(np.int64))
            else:
                yield replace(batch, positive=values == 1)

    def _join(self) -> InSourceOrder:
        predictions, labels = self._predictions, self._labels
        predictions.read(partial(self._report, "Reading predictions"))
        labels.read(partial(self._report, "Reading labels"))
        if self._by_position and predictions.length != labels.length:
            raise InputError(
                f"{self.name} has {predictions.length:,} rows and {labels.reader.name} has "
                f"{labels.length:,}, so they cannot pair by position: name their key with --id"
            )
        newest, now = max(predictions.newest, labels.newest), time.time_ns() // 1000
        through = self._options.waited_through(newest, now)
        sizes = predictions.rows.sizes + labels.rows.sizes
        # Each range costs a read of every chunk, so with many chunks the ranges grow.
        growth = min(len(predictions.rows.chunks) // 50 + 1, 8)
        ranges = list(ranges_of(sizes, JOIN_TUNING.matched_rows * growth))
        pieces, hours, counts = [], [], Counter(dropped=predictions.dropped + labels.dropped)
        for matched in threaded_map(partial(self._match, through, min(newest, now)), ranges):
            pieces.append(self._keeper.keep(matched.values))
            hours += [matched.hours] if matched.hours else []
            counts.update(matched.counts)
            self._report("Joining", len(pieces) / len(ranges))
        self._refuse_nothing_left(counts)
        if hours:
            refuse_short_wait(labels.reader.name, hours)
        self.left_out = counts
        return InSourceOrder(predictions.rows, LABEL, ranges, pieces)

    def _match(self, through: int, newest: int, partitions: range) -> _Matched:
        """Join some partitions. The wait is over `through` a time; the data ends at `newest`."""
        predictions, labels = self._predictions.events(partitions), self._labels.events(partitions)
        given = self._labels.rows.column(LABEL, partitions)
        contents = partial(self._predictions.contents, partitions)
        found = match(predictions, labels, given, self._wait // MICROSECOND, contents)
        if predictions.times is None and found.duplicate.any():
            self._refuse_other_scores(predictions, found.duplicate.nonzero()[0], contents)

        is_negative = self._options.unlabelled == "negative"
        silence = np.array([0 if is_negative else _UNLABELLED], given.dtype)
        values = np.concatenate([given, silence]).take(found.label)
        ignored = values == ignored_value(self.columns)
        left_out = {"duplicate_predictions": found.duplicate, "ignored": ignored}
        if is_negative and predictions.times is not None:
            young = predictions.times > through
            left_out["too_young_predictions"] = young & ~found.duplicate & ~ignored
        elif is_negative:
            left_out["too_young_predictions"] = np.zeros_like(ignored)
        in_range, hours = self._in_range(predictions), None
        sizes = in_range
        if self.columns.count is not None:
            sizes = in_range * self._predictions.rows.column("count", partitions)
        counts = {}
        for name, chosen in left_out.items():
            values[chosen], counts[name] = _LEFT_OUT, int(sizes[chosen].sum())
        counts |= self._label_counts(partitions, labels, found, in_range)
        counts["usable"] = int(np.count_nonzero(values >= 0))
        is_guessed = is_negative and self._options.label_wait is None
        if is_guessed and predictions.times is not None and labels.times is not None:
            delays = labels.times[found.label[values == 1]] - predictions.times[values == 1]
            ages = newest - predictions.times[in_range & (values >= 0)]
            hours = count_by_hours(delays), count_by_hours(ages)
        return _Matched(values, counts, hours)

    def _label_counts(
        self, partitions: range, labels: Events, found: Matches, in_range: Bools
    ) -> dict[str, int]:
        """A label counts with its prediction if that is `in_range`, and else by its own time."""
        [strays] = (found.prediction == UNMATCHED).nonzero()
        if len(strays) and self._predictions.left_out.chunks:  # which have been counted as such
            left_out = self._predictions.left_out.column(ID, partitions)
            numbers = number_ids(np.concatenate([labels.ids[strays], left_out]))
            strays = strays[~np.isin(numbers[: len(strays)], numbers[len(strays) :])]
        return {
            "strays": len(strays),
            "unmatched_labels": int(np.count_nonzero(self._in_range(labels)[strays])),
            "repeated_labels": int(np.count_nonzero(in_range[found.prediction[found.repeated]])),
            "corrected_labels": int(np.count_nonzero(in_range[found.prediction[found.corrected]])),
        }

    def _in_range(self, events: Events) -> Bools:
        """Which rows `--since` and `--until` let through."""
        wanted, times = self.columns.time_range, events.times
        if wanted is None or times is None:
            return np.ones(len(events), np.bool_)
        return (times >= wanted.start) & (times < wanted.stop)

    def _refuse_other_scores(
        self, predictions: Events, duplicates: Ints, contents: Callable[[Ints], pl.DataFrame]
    ) -> None:
        """Without times, nothing says which of an id's scores its label is for."""
        numbers = number_ids(predictions.ids)
        [shared] = np.isin(numbers, numbers[duplicates], kind="table").nonzero()
        scores = contents(shared)[:, : len(self.columns.scores)].to_numpy()
        [differing] = (scores != scores[shared.searchsorted(numbers[shared])]).any(1).nonzero()
        if len(differing):
            raise InputError(
                f"{self.name}: {self._name_of(predictions.ids[shared[differing[0]]])} has several "
                "predictions with different scores: name their time with --time, or repeat --id "
                "for a key of several columns"
            )

    def _name_of(self, wanted: Array) -> str:
        """Only the hash of an id is kept, so its text is looked for in the source."""
        reader = self._predictions.reader
        for batch in reader if reader.rereadable else ():
            assert batch.ids is not None
            for index in (hash_ids(batch.ids) == wanted).all(axis=1).nonzero()[0].tolist():
                return f"the id {_shown(batch.ids[index])}"
        return "one id"

    def _refuse_nothing_left(self, counts: Counter[str]) -> None:
        predictions, labels = self._predictions, self._labels
        if counts.pop("strays") == labels.rows.sizes.sum() and not self._by_position:
            raise InputError(
                f"no label of {labels.reader.name} has the id of a prediction in {self.name}: the "
                f"first ids are {_shown(labels.first_id)} and {_shown(predictions.first_id)}. "
                "Check --id and --label-id"
            )
        if counts.pop("usable") or self.columns.time_range:  # `evaluate` reports an empty range
            return
        if young := counts["too_young_predictions"]:
            raise InputError(
                f"{self.name}: all {young:,} predictions are younger than --label-wait "
                f"{format_span(self._wait)}, so one without a label is no negative yet: "
                "name a shorter wait if the labels are complete"
            )
        raise InputError(
            f"{self.name}: no prediction with a label is left: --ignore-label skipped "
            f"{counts['ignored']:,} and --missing drop {counts['dropped']:,}"
        )


def _refuse_unfit(source: Source, columns: Columns, options: JoinOptions) -> None:
    if isinstance(source, str) and isinstance(options.labels, str) and source == options.labels:
        raise InputError("--labels must be another source than the predictions")
    if columns.positives is not None:
        raise InputError("--positives takes the place of labels: drop it, or --labels")
    if options.unlabelled == "negative" and columns.classes:
        raise InputError("--unlabelled negative needs two classes: drop it, or --classes")
    if options.unlabelled == "negative" and not options.id:
        raise InputError("--unlabelled negative needs --id, the column that joins the two sources")


def _refuse_shared_files(predictions: Reader, labels: Reader) -> None:
    for file in set(predictions.files) & set(labels.files):
        raise InputError(
            f"{file or 'standard input'} is among both the predictions and the labels: "
            "name each source with a pattern that leaves out the other"
        )


def _refuse_other_order(*sides: tuple[Source, Reader]) -> None:
    """Rows that are to pair by position must begin with the same ids, if both sources have any."""
    (_, predictions), (_, labels) = sides
    shared = [name for name in predictions.names if name in labels.names]
    if not (predictions.rereadable and labels.rereadable):
        return
    for name in filter(_ID_NAME.fullmatch, shared):
        ours, theirs = (_first_values(name, *side) for side in sides)
        pairs = ours.join(theirs, on="row").filter(pl.col("id") != pl.col("id_right"))
        for row, our, their in pairs.sort("row").head(1).rows():
            raise InputError(
                f"without --id, rows pair by position, but in row {row + 1} the column "
                f"{quoted(name)} is {quoted(our)} in {predictions.name} and "
                f"{quoted(their)} in {labels.name}: pass --id {name} to join by it"
            )


def _first_values(name: str, source: Source, reader: Reader) -> pl.DataFrame:
    """The `row` and the `id` of a first batch. The column is read as groups, which may be blank."""
    batch = next(iter(Reader(source, replace(reader.columns, group=name), reader.options)))
    rows = np.arange(len(batch)) if batch.kept is None else np.flatnonzero(batch.kept)
    return pl.DataFrame({"row": rows, "id": batch.groups}).cast({"id": pl.String})


def _shown(key: str) -> str:
    return quoted(key.replace("\x1f", ", "))
