"""A source whose parts are read by a cluster's workers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.common.errors import InputError
from streampr.evaluation.dask.cluster import CLUSTER_TUNING, Cluster
from streampr.evaluation.dask.scores import ClusterGroupedScores
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.options import MemoryOptions, ScaleOptions
from streampr.evaluation.plan import Plan
from streampr.evaluation.reading import Progress, read_source
from streampr.evaluation.rowwise.analysis import KeptTables
from streampr.evaluation.rowwise.kept_rows import RowTable, concatenate
from streampr.evaluation.rowwise.shuffle import Handle
from streampr.evaluation.segments import display_order
from streampr.scores.budget import Budget
from streampr.sources import Reader
from streampr.values.labels import Labels


@dataclass(frozen=True)
class TaskParts:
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


@dataclass(frozen=True)
class TaskSummary:
    """The keys and counts that one task has read, without its scores."""

    keys: GroupedScores
    predictions: int
    unlabelled: bool
    #: The columns of the rows that it has kept for a comparison. Empty if it has kept none.
    kept_columns: set[str]

    @classmethod
    def of(cls, part: GroupedScores) -> "TaskSummary":
        keys = GroupedScores(part.plan)
        keys.absorb_keys(part)
        keys.name_labels(part.labels)
        columns = part.kept.columns if part.kept else set()
        return cls(keys, part.predictions, part.unlabelled is not None, columns)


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
        self._cluster = Cluster(options.dask)
        busy = CLUSTER_TUNING.tasks_per_thread * self._cluster.threads
        tasks = min(len(parts), max(CLUSTER_TUNING.fewest_tasks, busy))
        cuts = np.arange(tasks + 1) * len(parts) // tasks
        self._shares = [parts[start:stop] for start, stop in pairwise(cuts.tolist())]

    def read(self, budget: Budget, progress: Progress) -> tuple[GroupedScores, KeptTables | None]:
        """All scores, and the rows kept for a comparison, which stay on the workers.

        So do the scores, unless there are few enough to bring home.
        """
        cluster, plan = self._cluster, self._plan
        parts = [
            cluster.run(_read, TaskParts(readers, self._labels), plan, first, self._memory)
            for readers, first in zip(self._shares, self._first_rows(), strict=True)
        ]
        with self._cancelled_on_error(parts):
            summaries = self._summaries(parts, progress)
        both = zip(parts, summaries, strict=True)
        parts = [cluster.run(_as_before, part, summary.predictions) for part, summary in both]
        rows = sum(summary.predictions for summary in summaries)
        if not rows or _has_blank_segment_column(summaries):
            # Only a reader of the whole can tell that a source is empty, or a JSON key never comes.
            cluster.fetch(cluster.run(_count, TaskParts([self._whole], self._labels), plan))
        if plan.max_scores is None and rows > cluster.table_rows:
            grouped = self._left_on_workers(parts, summaries)
        else:
            grouped = GroupedScores(plan)
            for part in parts:
                grouped.merge(cluster.fetch(cluster.run(_without_kept_rows, part)), budget)
        return grouped, self._kept_tables(grouped, parts, summaries) if plan.compare else None

    def _first_rows(self) -> Sequence[int]:
        """Only periods by rows need to know where each share starts, which costs a pass."""
        if self._plan.periods is None or self._plan.periods.timed:
            return [0] * len(self._shares)
        shares = (TaskParts(readers, self._labels) for readers in self._shares)
        counts = [self._cluster.run(_count, share, self._plan) for share in shares]
        with self._cancelled_on_error(counts):
            return list(accumulate(map(self._cluster.fetch, counts), initial=0))[:-1]

    def _summaries(self, parts: list[Handle], progress: Progress) -> list[TaskSummary]:
        """Taken in order, so that the error is the one that a single reader would meet first."""
        cluster, summaries = self._cluster, []
        futures = [cluster.run(TaskSummary.of, part) for part in parts]
        with self._cancelled_on_error(futures):
            for readers, future in zip(self._shares, futures, strict=True):
                try:
                    summary: TaskSummary = cluster.fetch(future)
                    self._labels = self._labels.merged(summary.keys.labels)
                except InputError:
                    # Reading again, with the labels of the earlier shares, finds the file and line.
                    cluster.fetch(cluster.run(_count, TaskParts(readers, self._labels), self._plan))
                    raise
                summaries.append(summary)
                progress("Reading", len(summaries) / len(parts))
        return summaries

    def _left_on_workers(self, parts: list[Handle], summaries: list[TaskSummary]) -> GroupedScores:
        grouped = ClusterGroupedScores(self._plan)
        if self._plan.by:  # codes in the order in which segments are shown, and so asked for
            segments = grouped.segments.index
            for summary in summaries:
                segments.absorb(summary.keys.segments.index)
            segments.keys = segments.keys[display_order(segments.keys)]
        codes = [grouped.absorb_keys(summary.keys) for summary in summaries]
        grouped.attach(self._cluster, parts, codes)
        grouped.name_labels(reduce(Labels.merged, (summary.keys.labels for summary in summaries)))
        if having := [index for index, summary in enumerate(summaries) if summary.unlabelled]:
            grouped.unlabelled = unlabelled = ClusterGroupedScores(self._plan)
            unlabelled.segments.index = grouped.segments.index
            unlabelled.timeline.index = grouped.timeline.index
            theirs = [self._cluster.run(getattr, parts[index], "unlabelled") for index in having]
            unlabelled.attach(self._cluster, theirs, [codes[index] for index in having])
        return grouped

    def _kept_tables(
        self, grouped: GroupedScores, parts: list[Handle], summaries: list[TaskSummary]
    ) -> KeptTables:
        absorb = grouped.segments.index.absorb
        tables = [
            self._cluster.run(_kept_table, part, absorb(summary.keys.segments.index))
            for part, summary in zip(parts, summaries, strict=True)
            if summary.kept_columns
        ]
        columns = {name for summary in summaries for name in summary.kept_columns}
        return KeptTables(self._cluster, tables, columns)

    @contextmanager
    def _cancelled_on_error(self, futures: list[Handle]) -> Iterator[None]:
        """A traceback would keep the futures alive, and the workers busy with them."""
        try:
            yield
        except BaseException:
            self._cluster.cancel(futures)
            raise


def _has_blank_segment_column(summaries: Sequence[TaskSummary]) -> bool:
    keys = pl.concat(summary.keys.segments.index.keys for summary in summaries)
    return any((column == "").all() for column in keys)


def _read(share: TaskParts, plan: Plan, first_row: int, memory: MemoryOptions) -> GroupedScores:
    grouped, budget = GroupedScores(plan, first_row=first_row), memory.budget()
    for reader in share.readers():
        read_source(reader, grouped, budget)
    for store in grouped.stores():
        store.shrink()  # later tasks share the scores, and must find nothing left to sort
    return grouped


def _count(share: TaskParts, plan: Plan) -> int:
    return sum(plan.within(batch).total for reader in share.readers() for batch in reader)


def _as_before(part: GroupedScores, predictions: int) -> GroupedScores:
    """When a worker dies, Dask reads its files again."""
    if part.predictions != predictions:
        raise InputError("the source changed while the cluster was evaluating it")
    return part


def _without_kept_rows(part: GroupedScores) -> GroupedScores:
    part = copy(part)
    part.kept = None
    return part


def _kept_table(part: GroupedScores, codes: Ints) -> list[RowTable]:
    """A part's kept rows, under the segments' codes of the whole evaluation."""
    assert part.kept is not None
    table = concatenate(part.kept.tables)
    recoded = {name: codes.take(table[name]) for name in table if name.startswith("segment")}
    return [table | recoded]
