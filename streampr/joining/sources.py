"""The two sources of `eval --labels`, read to their end into partitions."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.common.errors import InputError
from streampr.common.threads import threaded_map
from streampr.joining.ids import IdHashes, hash_ids
from streampr.joining.matching import NO_TIME, Events
from streampr.joining.partitions import (
    ID,
    PartitionedRows,
    SortedChunk,
)
from streampr.joining.tuning import JOIN_TUNING
from streampr.scores.kept_arrays import Array, ArrayKeeper, KeptArray
from streampr.sources import Batch, Columns, Reader
from streampr.values.rows import widest

TIME, LABEL = "time", "label"
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # multiples of the golden ratio fill partitions evenly


class PartitionedSource:
    """A source of labels in partitions, and what was seen on the way."""

    def __init__(self, reader: Reader, keeper: ArrayKeeper) -> None:
        self.reader, self.rows = reader, PartitionedRows(keeper)
        #: The ids of the predictions that the reader has left out.
        self.left_out = PartitionedRows(keeper)
        #: The rows of the source, those that were left out included.
        self.length = 0
        self.dropped = 0
        self.newest = NO_TIME
        self.first_id = ""

    def read(self, progress: Callable[[float | None], None]) -> None:
        # Ids are hashed batch by batch, while their text is still in the cache.
        pieces = threaded_map(lambda rows: {ID: _hashes(rows[0]), **rows[1]}, self._with_ids())
        for chunk in threaded_map(SortedChunk.of, self.rows.gathered(pieces)):
            self.rows.keep(chunk)
            if self.rows.sizes.max() > JOIN_TUNING.most_rows_of_one_id:
                raise InputError(
                    f"{self.reader.name}: about {JOIN_TUNING.most_rows_of_one_id:,} rows or more "
                    "have one id, which is the limit: does --id name the right column?"
                )
            progress(self.reader.progress)
        self._keep_left_out([], is_last=True)

    def events(self, partitions: range) -> Events:
        times = self.rows.column(TIME, partitions) if self.reader.columns.time else None
        return Events(self.rows.column(ID, partitions), times)

    def _columns(self, batch: Batch) -> dict[str, Array]:
        """What the join and the evaluation need of a batch, beside its ids and times."""
        if self.reader.columns.label is None:  # a list of the positives
            return {LABEL: np.ones(len(batch), np.int8)}
        codes = batch.class_codes
        values = batch.positive.astype(np.int8) if codes is None else codes.astype(np.int32)
        if batch.labelled is not None:
            values[~batch.labelled] = ignored_value(self.reader.columns)
        return {LABEL: values}

    def _with_ids(self) -> Iterator[tuple[pl.Series, dict[str, Array]]]:
        """Rows that pair by position get their position as an id."""
        for batch in self.reader:
            start, kept = self.length, batch.kept
            self.length += len(batch if kept is None else kept)
            self.dropped += batch.dropped
            ids, left_out = batch.ids, batch.left_out_ids
            if ids is None:
                ids = pl.int_range(start, self.length, dtype=pl.UInt64, eager=True)
                ids, left_out = (ids, None) if kept is None else map(ids.filter, (kept, ~kept))
            if left_out is not None and self.reader.columns.scored:
                self._keep_left_out([{ID: _hashes(left_out)}], is_last=False)
            if not len(batch):
                continue
            self.first_id = self.first_id or str(ids[0])
            columns = self._columns(batch)
            if batch.times is not None:
                columns[TIME] = batch.times
                self.newest = max(self.newest, int(batch.times.max()))
            yield ids, columns

    def _keep_left_out(self, pieces: list[dict[str, Array]], *, is_last: bool) -> None:
        for chunk in self.left_out.gathered(pieces, is_last=is_last):
            self.left_out.keep(SortedChunk.of(chunk))


class PartitionedPredictions(PartitionedSource):
    """The source of predictions, whose batches can be put together again."""

    def __init__(self, reader: Reader, keeper: ArrayKeeper) -> None:
        super().__init__(reader, keeper)
        self._keeper = keeper
        self._score_bits = dict.fromkeys(reader.columns.scores, 0)
        # The distinct values of each segment column, in order of their codes.
        self._segments: dict[str, pl.Series] = {}
        # Groups may be text, so they stay in the order of the source, as Arrow.
        self._groups: list[KeptArray] = []

    def contents(self, partitions: range, rows: Ints) -> pl.DataFrame:
        """The scores, weights, segments and counts of some of the rows in some partitions."""
        names = [name for name in self.rows.chunks[0].columns if name not in (ID, TIME)]
        columns = {name: self.rows.column(name, partitions)[rows] for name in names}
        segments = self._segment_values(columns).cast(pl.String)
        return pl.DataFrame(columns | {f"by{n}": each for n, each in enumerate(segments)})

    def batches(self, chunks: Iterable[dict[str, Array]]) -> Iterator[tuple[Batch, Array]]:
        """The batches that chunks in source order stand for, each with its column of labels."""
        unread = (pl.read_ipc(np.asarray(kept).tobytes()).to_series() for kept in self._groups)
        groups: pl.Series | None = None
        for columns in chunks:
            size, models = len(columns[LABEL]), self.reader.columns.scores
            batch = Batch(
                rows=size,
                positive=np.zeros(0, np.bool_),
                scores={model: columns[f"score{n}"] for n, model in enumerate(models)},
                weights=columns.get("weight"),
                counts=columns.get("count"),
                times=columns.get(TIME),
                by=self._segment_values(columns) if self._segments else None,
                score_bits={model: bits for model, bits in self._score_bits.items() if bits < 64},
            )
            while self._groups and (groups is None or len(groups) < size):
                groups = _followed_by(groups, next(unread))
            if groups is not None:
                batch, groups = replace(batch, groups=groups[:size]), groups[size:]
            yield batch, columns[LABEL]

    def _columns(self, batch: Batch) -> dict[str, Array]:
        for model, bits in self._score_bits.items():
            self._score_bits[model] = widest(bits, batch.score_bits.get(model, 64))
        columns: dict[str, Array | None] = {
            f"score{n}": scores for n, scores in enumerate(batch.scores.values())
        }
        columns["weight"] = batch.weights
        for number, values in enumerate(() if batch.by is None else batch.by):
            known = pl.concat([self._segments.get(values.name, values.clear()), values]).unique()
            self._segments[values.name] = known.gather(known.to_physical().arg_sort())
            columns[f"by{number}"] = values.to_physical().to_numpy()
        columns["count"] = batch.counts
        if batch.groups is not None:
            batch.groups.to_frame().write_ipc(arrow := io.BytesIO(), compression="lz4")
            self._groups.append(self._keeper.keep(np.frombuffer(arrow.getvalue(), np.uint8)))
        return {name: column for name, column in columns.items() if column is not None}

    def _segment_values(self, columns: dict[str, Array]) -> pl.DataFrame:
        return pl.DataFrame(
            {
                name: known.gather(known.to_physical().to_numpy().searchsorted(columns[f"by{n}"]))
                for n, (name, known) in enumerate(self._segments.items())
            }
        )


def ignored_value(columns: Columns) -> int:
    """The value of a label that `--ignore-label` names: the one after the last class."""
    return len(columns.scores) if columns.classes else 2


def _hashes(ids: pl.Series) -> IdHashes:
    if ids.dtype == pl.String:
        return hash_ids(ids)
    return np.stack([ids.to_numpy(), ids.to_numpy() * _SPREAD], axis=1)


def _followed_by(groups: pl.Series | None, more: pl.Series) -> pl.Series:
    if groups is None or groups.is_empty():
        return more
    return pl.concat([groups.to_frame(), more.to_frame()], how="vertical_relaxed").to_series()
