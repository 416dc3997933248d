"""Have a cluster's workers read the parts of a source, and join what they read in one tally."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, chain, pairwise
from typing import Any, cast

import numpy as np
import polars as pl

from streampr.common.arrays import Floats, Ints
from streampr.common.errors import InputError
from streampr.evaluation.comparison.second_pass import tables_of
from streampr.evaluation.comparison.sweep import Handle
from streampr.evaluation.dask.cluster import Cluster
from streampr.evaluation.dask.scores import ClusterGroups, ClusterScores, GroupsPart
from streampr.evaluation.grouped_scores import GroupedScores, Plan
from streampr.evaluation.options import MemoryOptions, ScaleOptions
from streampr.evaluation.outputs import budget_of
from streampr.evaluation.running import Progress, read_scores
from streampr.evaluation.segments import GroupIndex, display_order
from streampr.metrics.placements import FIRST_MODEL
from streampr.scores.budget import Budget
from streampr.sources import Batch, Reader
from streampr.values.labels import Labels

# Each task sends a slice to each shard, so thousands of small files must share a few tasks.
FEWEST_TASKS = 32
TASKS_PER_THREAD = 4


@dataclass(frozen=True)
class Share:
    """Neighbouring parts of a source, which one task reads in turn."""

    parts: Sequence[Reader]
    labels: Labels

    def readers(self) -> Iterator[Reader]:
        """Each part, knowing the labels of those before it."""
        labels = self.labels
        for reader in map(copy, self.parts):
            reader.labels = labels
            yield reader
            labels = reader.labels

    def batches(self) -> Iterator[Batch]:
        return chain.from_iterable(self.readers())


class ClusterSource:
    """A source that is read on a cluster. One that cannot be is refused before any is started."""

    def __init__(self, reader: Reader, plan: Plan, options: ScaleOptions) -> None:
        if not reader.rereadable:
            raise InputError(
                f"dask (--dask) needs files that its workers can open, and {reader.name} can be "
                "read only once"
            )
        self._whole, self._plan, self._labels = reader, plan, reader.labels
        self._memory = MemoryOptions(memory=options.memory, spill_dir=options.spill_dir)
        parts = reader.split()
        self.cluster = Cluster(options.dask)
        tasks = min(len(parts), max(FEWEST_TASKS, TASKS_PER_THREAD * self.cluster.threads))
        cuts = np.arange(tasks + 1) * len(parts) // tasks
        self._shares = [parts[start:stop] for start, stop in pairwise(cuts.tolist())]

    def read(self, budget: Budget, progress: Progress) -> GroupedScores:
        """All scores, which stay on the workers unless there are few enough to bring home."""
        cluster, plan = self.cluster, self._plan
        shares = zip(self._shares, self._first_rows(), strict=True)
        parts = [
            cluster.run(_read, Share(readers, self._labels), plan, first, self._memory)
            for readers, first in shares
        ]
        with self._cancelled_on_error(parts):
            outlines = self._outlines(parts, progress)
        parts = [cluster.run(_as_before, p, o.rows) for p, o in zip(parts, outlines, strict=True)]
        grouped, rows = GroupedScores(plan), sum(outline.rows for outline in outlines)
        if not rows or _has_blank_segment_column(outlines):
            # Only a reader of the whole can tell that a source is empty, or a JSON key never comes.
            cluster.fetch(cluster.run(_count, Share([self._whole], self._labels)))
        if plan.max_scores is None and rows > cluster.table_rows:
            self._leave_on_workers(grouped, parts, outlines)
        else:
            for part in parts:
                grouped.merge(cluster.fetch(part), budget)
        return grouped

    def second_pass(self, grouped: GroupedScores) -> tuple[list[Handle], Cluster]:
        """As `compare.local_pass`, with a table for each share."""
        segments, width = grouped.segments.index, FIRST_MODEL + len(self._plan.models)
        shares = (Share(readers, self._labels) for readers in self._shares)
        return [self.cluster.run(_table, share, segments, width) for share in shares], self.cluster

    def _first_rows(self) -> Sequence[int]:
        """Only periods by rows need to know where each share starts, which costs a pass."""
        if self._plan.periods is None or self._plan.periods.timed:
            return [0] * len(self._shares)
        counts = [
            self.cluster.run(_count, Share(readers, self._labels)) for readers in self._shares
        ]
        with self._cancelled_on_error(counts):
            return list(accumulate(map(self.cluster.fetch, counts), initial=0))[:-1]

    def _outlines(self, parts: list[Handle], progress: Progress) -> list[GroupedScores]:
        """Taken in order, so that the error is the one that a single reader would meet first."""
        cluster, outlines = self.cluster, []
        futures = [cluster.run(_outline, part) for part in parts]
        for readers, future in zip(self._shares, futures, strict=True):
            try:
                outline: GroupedScores = cluster.fetch(future)
                self._labels = self._labels.merged(outline.labels)
            except InputError:
                # Reading again, with the labels of the earlier shares, finds the file and line.
                cluster.fetch(cluster.run(_count, Share(readers, self._labels)))
                raise
            outlines.append(outline)
            progress("Reading", len(outlines) / len(parts))
        return outlines

    def _leave_on_workers(
        self, grouped: GroupedScores, parts: list[Handle], outlines: list[GroupedScores]
    ) -> None:
        cluster, segments = self.cluster, grouped.segments.index
        if self._plan.by:  # codes in the order in which segments are shown, and so asked for
            for outline in outlines:
                segments.absorb(outline.segments.index)
            segments.keys = segments.keys[display_order(segments.keys)]
        codes = zip(*map(grouped.absorb_keys, outlines), strict=True)
        for name, theirs in zip(("segments", "timeline"), codes, strict=True):
            breakdown = getattr(grouped, name)
            own_codes = [_inverse(mapping, len(breakdown.index)) for mapping in theirs]
            for model in self._plan.models if len(breakdown.index) else ():
                stores = [cluster.run(_groups, part, name, model) for part in parts]
                breakdown.stores[model] = ClusterGroups(
                    cluster, list(map(GroupsPart, stores, own_codes))
                )
        for model, held in grouped.totals.items():
            scores = ClusterScores(cluster, [cluster.run(_total, part, model) for part in parts])
            held.store, held.rows = cast(Any, scores), sum(outline.rows for outline in outlines)
        grouped.dropped = sum(outline.dropped for outline in outlines)
        grouped.name_labels(reduce(Labels.merged, (outline.labels for outline in outlines)))

    @contextmanager
    def _cancelled_on_error(self, futures: list[Handle]) -> Iterator[None]:
        """A traceback would keep the futures alive, and the workers busy with them."""
        try:
            yield
        except BaseException:
            self.cluster.cancel(futures)
            raise


def _has_blank_segment_column(outlines: Sequence[GroupedScores]) -> bool:
    keys = pl.concat(outline.segments.index.keys for outline in outlines)
    return any((column == "").all() for column in keys)


def _inverse(codes: Ints, groups: int) -> Ints:
    """A part's code for each of our groups. One that it lacks gets a code without rows."""
    inverse = np.full(groups, len(codes))
    inverse[codes] = np.arange(len(codes))
    return inverse


def _read(share: Share, plan: Plan, first_row: int, memory: MemoryOptions) -> GroupedScores:
    grouped, budget = GroupedScores(plan, first_row=first_row), budget_of(memory)
    for reader in share.readers():
        read_scores(reader, grouped, budget)
    for store in grouped.stores():
        store.shrink()  # later tasks share the tally, and must find nothing left to sort
    return grouped


def _count(share: Share) -> int:
    return sum(map(len, share.batches()))


def _outline(part: GroupedScores) -> GroupedScores:
    """grouped scores's keys, labels and counts, without its scores."""
    outline = GroupedScores(part.plan)
    outline.segments.index, outline.timeline.index = part.segments.index, part.timeline.index
    outline.dropped = part.dropped
    outline.name_labels(part.labels)
    for held in outline.totals.values():
        held.rows = part.rows
    return outline


def _as_before(part: GroupedScores, rows: int) -> GroupedScores:
    """When a worker dies, Dask reads its files again."""
    if part.rows != rows:
        raise InputError("the source changed while the cluster was evaluating it")
    return part


def _total(part: GroupedScores, model: str) -> object:
    return part.totals[model].store.freeze()


def _groups(part: GroupedScores, breakdown: str, model: str) -> object:
    return getattr(part, breakdown).stores[model]


def _table(share: Share, segments: GroupIndex, width: int) -> Floats:
    return next(tables_of(share.batches(), segments, math.inf), np.empty((0, width)))
