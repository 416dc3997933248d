"""Scores that stay on a cluster's workers, and answer as those of this process do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from operator import add, attrgetter
from typing import TypeVar

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.evaluation.dask.cluster import Cluster
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.rowwise.shuffle import Handle
from streampr.scores.groups import GroupBlock, GroupStore, Layer, Unions, plan_blocks
from streampr.scores.ranges import ClassRange, Ranked, ScoreRange, SortedRuns, Total, score_bounds
from streampr.scores.run import Run, join
from streampr.stream.row_store import Contents
from streampr.values.rows import widest

T = TypeVar("T")


class ClusterGroupedScores(GroupedScores):
    """Grouped scores whose keys and counts are here, and whose scores stay with the workers."""

    def attach(
        self, cluster: Cluster, parts: Sequence[Handle], codes: Sequence[tuple[Ints, Ints]]
    ) -> None:
        """Take the futures of some `GroupedScores`, and what `absorb_keys` gave for each."""
        self._scores, self._bits = {}, {}
        for model in self.plan.models:
            contents = [cluster.run(GroupedScores.contents, part, model) for part in parts]
            scores, bits = (
                [cluster.run(attrgetter(name), each) for each in contents]
                for name in ("scores", "score_bits")
            )
            self._scores[model] = ClusterScores(cluster, scores)
            self._bits[model] = reduce(widest, cluster.fetch(bits))
        for number, breakdown in enumerate((self.segments, self.timeline)):
            own_codes = [_inverse(each[number], len(breakdown.index)) for each in codes]
            stores = dict(breakdown.stores)
            for model in stores if len(breakdown.index) else ():
                theirs = (cluster.run(_store, part, number, model) for part in parts)
                stores[model] = ClusterGroups(cluster, list(map(GroupsPart, theirs, own_codes)))
            breakdown.stores = stores

    @property
    def rows(self) -> int:
        scores = self._scores[self.plan.models[0]]
        return scores.positives.rows + scores.negatives.rows

    def contents(self, model: str) -> Contents:
        return Contents(self.labels, self._scores[model], None, self._bits[model])


class ClusterScores:
    """The `ExactScores` of several `SortedRuns`, each the future of what one task read.

    At the first question the parts are cut at common scores, and the slices between two cuts
    meet in one shard. From then on a fold is a task for each shard.
    """

    def __init__(self, cluster: Cluster, parts: Sequence[Handle]) -> None:
        self.cluster, self.parts = cluster, parts
        outlines = cluster.fetch([cluster.run(_outline, part) for part in parts])
        positives, negatives, fences = zip(*outlines, strict=True)
        self.positives: Total = reduce(add, positives)
        self.negatives: Total = reduce(add, negatives)
        self._bounds = score_bounds(np.concatenate(fences), cluster.table_rows)

    def pooled(self, every: Iterable[Ranked]) -> "ClusterScores":
        """The rows of several as one, on this cluster. Some may be local, having few scores."""
        parts = (s.parts if isinstance(s, ClusterScores) else [s] for s in every)
        return ClusterScores(self.cluster, list(chain.from_iterable(parts)))

    def map(self, function: Callable[[ScoreRange], T]) -> Iterator[T]:
        totals = [self.positives, self.negatives]
        folds = (
            self.cluster.run(_fold, shard, function, above, totals) for shard, above in self._shards
        )
        for results in self.cluster.fetch_each(folds):
            yield from results

    def pieces(self, *, positive: bool) -> Iterator[Run]:
        """The rows of one class as they were read, a bounded number at a time."""
        for part in self.parts:
            slices = (self.cluster.run(_pieces, part, positive, *ends) for ends in self._bounds)
            for pieces in self.cluster.fetch_each(slices):
                yield from pieces

    @cached_property
    def _shards(self) -> list[tuple[Handle, Floats]]:
        """Each shard, highest first, with the weight of each class above it."""
        run = self.cluster.run
        shards = [
            run(_shard, [run(SortedRuns.slice, part, bounds) for part in self.parts])
            for bounds in self._bounds
        ]
        weigh = attrgetter("positives.weight", "negatives.weight")
        weights = self.cluster.fetch([run(weigh, shard) for shard in shards])
        return list(zip(shards, np.cumsum([(0.0, 0.0), *weights[:-1]], axis=0), strict=True))


@dataclass(frozen=True)
class GroupsPart:
    """The future of one task's `GroupStore`, and the code that it has for each of ours."""

    store: Handle
    codes: Ints


class ClusterGroups:
    """The `SortedGroups` of several stores. Small groups meet by the block, large ones by range."""

    def __init__(self, cluster: Cluster, parts: Sequence[GroupsPart]) -> None:
        self._cluster, self._parts = cluster, parts
        costs = cluster.fetch_each(cluster.run(_costs, part.store, part.codes) for part in parts)
        self._costs: Ints = reduce(add, costs)
        self._each = Unions.of_each(len(self._costs))
        self._fetched = range(0), GroupStore()

    def plan(self, unions: Unions) -> list[slice | int]:
        return plan_blocks(unions.sums(self._costs), self._cluster.table_rows)

    def map_blocks(self, function: Callable[[GroupBlock], T], sets: list[Unions]) -> Iterator[T]:
        run = self._cluster.run
        return self._cluster.fetch_each(run(function, self._block(unions)) for unions in sets)

    def freeze(self, codes: Iterable[int]) -> SortedRuns | ClusterScores:
        """A small group comes home with its neighbours, which are likely to be asked for next."""
        wanted = np.fromiter(codes, np.int64)
        if len(wanted) > 1:
            return self._scores(wanted)
        [code] = wanted.tolist()
        if code not in self._fetched[0]:
            block = next(block for block in self.plan(self._each) if code < _stop(block))
            if isinstance(block, int):
                return self._scores(wanted)
            self._fetched = range(block.start, block.stop), self._fetch(block)
        held, store = self._fetched
        return store.freeze([code - held.start])

    def shrink(self) -> None:
        """The parts were sorted as they were read."""

    def entries(self) -> Iterator[tuple[bool, Run, Ints]]:
        for block in self.plan(self._each):
            if isinstance(block, slice):
                for positive, entries, codes in self._fetch(block).entries():
                    yield positive, entries, codes + block.start
                continue
            scores = self._scores(np.array([block]))
            for positive in (True, False):
                for entries in scores.pieces(positive=positive):
                    yield positive, entries, np.full(len(entries), block)

    def _scores(self, codes: Ints) -> ClusterScores:
        run = self._cluster.run
        parts = [run(GroupStore.freeze, part.store, part.codes[codes]) for part in self._parts]
        return ClusterScores(self._cluster, parts)

    def _block(self, unions: Unions) -> Handle:
        run, members, sizes = self._cluster.run, unions.members(), unions.stops - unions.starts
        stops = sizes.cumsum()
        blocks = [
            run(GroupStore.block, part.store, Unions(part.codes[members], stops - sizes, stops))
            for part in self._parts
        ]
        return run(GroupStore.block, run(_store_of, blocks), Unions.of_each(len(unions)))

    def _fetch(self, codes: slice) -> GroupStore:
        return _store_of([self._cluster.fetch(self._block(self._each[codes]))])


def _inverse(codes: Ints, groups: int) -> Ints:
    """A part's code for each of our groups. One that it lacks gets a code without rows."""
    inverse = np.full(groups, len(codes))
    inverse[codes] = np.arange(len(codes))
    return inverse


def _store(part: GroupedScores, breakdown: int, model: str) -> object:
    return (part.segments, part.timeline)[breakdown].stores[model]


def _stop(block: slice | int) -> int:
    return block + 1 if isinstance(block, int) else int(block.stop)


def _costs(store: GroupStore, codes: Ints) -> Ints:
    return store.costs(int(codes.max()) + 1)[codes]


def _outline(part: SortedRuns) -> tuple[Total, Total, Floats]:
    return part.positives, part.negatives, part.fences()


def _shard(slices: Sequence[tuple[Run, Run]]) -> SortedRuns:
    return SortedRuns(*([join(runs)] for runs in zip(*slices, strict=True)))


def _fold(
    shard: SortedRuns, function: Callable[[ScoreRange], T], above: Floats, totals: Sequence[Total]
) -> list[T]:
    """The local fold, with each range placed among all rows and not only the shard's."""

    def placed(scores: ScoreRange) -> T:
        sides = zip((scores.positives, scores.negatives), above.tolist(), totals, strict=True)
        return function(
            ScoreRange(*(ClassRange(p.run, p.above + up, total) for p, up, total in sides))
        )

    return list(shard.map(placed))


def _pieces(part: SortedRuns, positive: bool, low: float, high: float) -> list[Run]:
    return list(part.pieces(low, high, positive=positive))


def _store_of(blocks: Sequence[GroupBlock]) -> GroupStore:
    store = GroupStore()
    for block in blocks:
        for layers, side in zip(store.layers, (block.positives, block.negatives), strict=True):
            layers.append(Layer(side.run, side.bounds))
    return store
