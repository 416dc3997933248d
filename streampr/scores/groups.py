"""The scores of thousands of groups, such as segments or periods, in a few shared arrays.

A store for each group would spend more on Python than on sorting.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Ints
from streampr.common.threads import threaded_map
from streampr.common.tuning import TUNING
from streampr.scores.ranges import Ranked, SortedRuns
from streampr.scores.run import EMPTY, Run, bounds_from, collapse, concatenate, sort_entries, spans
from streampr.scores.spill import AnyRun, SpilledRun, SpillFile

T = TypeVar("T")


@dataclass
class GroupTuning:
    """The sizes at which work on groups is cut up. They change speed and memory, never a result."""

    unsorted_entries: int = 1 << 24  # the most that are sorted at a time, which bounds the memory
    pooled_entries: int = 1 << 11  # what a group should gather before it is pooled into its grid
    sliding_entries: int = 1 << 22  # the most that windows share in one sort
    sliding_work: int = 1 << 18  # the fewest that they must add up to, for that to pay
    sliding_corners: int = 1 << 16  # about as many of their corners are measured at a time


GROUP_TUNING = GroupTuning()
# Grouping this many rows at a time stays in cache, and is twice as fast as grouping a million.
_CACHED_ROWS = 1 << 18


@dataclass(frozen=True, slots=True, eq=False)
class GroupedRun:
    """Groups end to end in memory: entries bounds[i] to bounds[i + 1] are the i-th group's."""

    run: Run
    bounds: Ints

    @classmethod
    def of(cls, entries: Run, codes: NDArray[Any], groups: int) -> "GroupedRun":
        """Bring each group's entries together, in no order. O(n)."""
        # NumPy sorts 16-bit keys by radix, and wider ones several times slower.
        order = codes.astype(np.uint16).argsort(kind="stable")
        if groups > 1 << 16:
            order = order[(codes[order] >> 16).astype(np.uint16).argsort(kind="stable")]
        sizes = np.bincount(codes, minlength=groups)
        return cls(entries[order], bounds_from(sizes))

    def rows(self) -> Ints:
        if self.run.counts is None:
            return np.diff(self.bounds)
        return np.diff(bounds_from(self.run.counts)[self.bounds])

    def with_weight(self) -> "GroupedRun":
        mass = self.run.mass()
        if mass is None or mass.all():
            return self
        [kept] = mass.nonzero()
        return GroupedRun(self.run[kept], kept.searchsorted(self.bounds))

    def sorted(self) -> "GroupedRun":
        """Each group in ascending order. It may reuse the arrays."""
        scores, stretches = self.run.scores, pairwise(self.bounds.tolist())
        if len(self.run.columns) == 1:
            for start, stop in stretches:
                group = scores[start:stop]
                if stop - start > 1 << 12:
                    sort_entries(Run(group))
                else:
                    group.sort()
            return self
        order = np.concatenate([scores[start:stop].argsort() + start for start, stop in stretches])
        return GroupedRun(self.run[order], self.bounds)

    def collapsed(self) -> "GroupedRun":
        """Sorted groups with repeated scores stored as counts, if that takes less room."""
        group = np.arange(len(self.bounds) - 1, dtype=np.int32).repeat(np.diff(self.bounds))
        run = collapse(self.run, apart=group)
        if run is self.run:
            return self
        row_bounds = bounds_from(self.rows())
        if run.counts is None:
            return GroupedRun(run, row_bounds)
        return GroupedRun(run, bounds_from(run.counts).searchsorted(row_bounds))


@dataclass(frozen=True, slots=True, eq=False)
class GroupBlock:
    """Both classes of neighbouring groups, each group sorted."""

    positives: GroupedRun
    negatives: GroupedRun


@dataclass(frozen=True, slots=True, eq=False)
class Unions:
    """Sets of groups, which may overlap. Set i is that of `codes[starts[i]:stops[i]]`."""

    codes: Ints
    starts: Ints
    stops: Ints

    @classmethod
    def of_each(cls, groups: int) -> "Unions":
        """A set for each of the groups 0 to `groups`."""
        codes = np.arange(groups)
        return cls(codes, codes, codes + 1)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, sets: slice | Ints) -> "Unions":
        return Unions(self.codes, self.starts[sets], self.stops[sets])

    def members(self) -> Ints:
        """The codes of one set after another."""
        return self.codes[spans(self.starts, self.stops)]

    def sums(self, values: Ints) -> Ints:
        """The sum over each set of a value that every group has."""
        running = bounds_from(values[self.codes])
        return running[self.stops] - running[self.starts]


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    """Some rows of each group, end to end, in memory or on disk."""

    entries: AnyRun
    bounds: Ints
    is_sorted: bool = True

    @property
    def nbytes(self) -> int:
        """The bounds of a spilled layer stay in memory, but no spilling would free them."""
        return self.entries.nbytes and self.entries.nbytes + self.bounds.nbytes

    def extents(self, codes: Ints) -> tuple[Ints, Ints]:
        """Where each group starts and stops. Those that came after this layer are empty in it."""
        return self.bounds.take(codes, mode="clip"), self.bounds.take(codes + 1, mode="clip")

    def read(self, codes: Ints) -> GroupedRun:
        """The entries of one group or more, whose codes ascend."""
        starts, stops = self.extents(codes)
        [gaps] = (starts[1:] != stops[:-1]).nonzero()
        stretches = zip(starts[np.append(0, gaps + 1)], stops[np.append(gaps, -1)], strict=True)
        if not len(gaps):
            run = self.entries.read(int(starts[0]), int(stops[-1]))
        elif isinstance(self.entries, Run):
            run = self.entries[spans(starts, stops)]
        else:
            run = concatenate([self.entries.read(int(a), int(b)) for a, b in stretches])
        return GroupedRun(run, bounds_from(stops - starts))

    def runs(self, codes: Ints) -> Iterator[AnyRun]:
        """A run for each of the groups that has entries here."""
        starts, stops = self.extents(codes)
        filled = starts < stops
        for start, stop in zip(starts[filled].tolist(), stops[filled].tolist(), strict=True):
            entries = self.entries
            yield entries[start:stop] if isinstance(entries, Run) else entries.section(start, stop)


class SortedGroups(Protocol):
    """The scores of numbered groups, here or on a cluster, as they are read."""

    def plan(self, unions: Unions) -> list[slice | int]: ...

    def map_blocks(
        self, function: Callable[[GroupBlock], T], sets: list[Unions]
    ) -> Iterator[T]: ...

    def freeze(self, codes: Iterable[int]) -> Ranked: ...

    def entries(self) -> Iterator[tuple[bool, Run, Ints]]: ...

    def shrink(self) -> None: ...


class GroupStore:
    """The scores of groups numbered from 0. Rows can be added, and not removed."""

    def __init__(self) -> None:
        self.groups = 0
        self.layers: tuple[list[Layer], list[Layer]] = ([], [])  # positives, negatives

    @classmethod
    def pooled(cls, stores: Iterable["GroupStore"]) -> "GroupStore":
        """A store to read, in which each group has its rows of all these. It shares the arrays."""
        pooled = cls()
        for store in stores:
            store.shrink()
            pooled.groups = max(pooled.groups, store.groups)
            for mine, theirs in zip(pooled.layers, store.layers, strict=True):
                mine.extend(theirs)
        return pooled

    @property
    def nbytes(self) -> int:
        return sum(layer.nbytes for layers in self.layers for layer in layers)

    def add(self, positive: bool, entries: Run, codes: NDArray[Any]) -> None:
        """Add unsorted entries of one class, with the number of each one's group."""
        if not len(entries):
            return
        self.groups = max(self.groups, int(codes.max()) + 1)
        layers, step = self.layers[not positive], max(_CACHED_ROWS, 16 * self.groups)
        for part in (slice(start, start + step) for start in range(0, len(entries), step)):
            grouped = GroupedRun.of(entries[part], codes[part], self.groups)
            layers.append(Layer(grouped.run, grouped.bounds, is_sorted=False))
        unsorted = [layer for layer in layers if not layer.is_sorted]
        if (
            sum(len(layer.entries) + len(layer.bounds) for layer in unsorted)
            >= GROUP_TUNING.unsorted_entries
        ):
            self._sort(layers)

    def entries(self) -> Iterator[tuple[bool, Run, Ints]]:
        """Everything held, in bounded pieces that `add` accepts: for saving and merging."""
        for positive, layers in zip((True, False), self.layers, strict=True):
            for layer in layers:
                for start in range(0, len(layer.entries), TUNING.range_entries):
                    stop = min(start + TUNING.range_entries, len(layer.entries))
                    sizes = np.diff(layer.bounds.clip(start, stop))
                    codes = np.arange(len(sizes)).repeat(sizes)
                    yield positive, layer.entries.read(start, stop), codes

    def freeze(self, codes: Iterable[int]) -> SortedRuns:
        """The rows of some groups taken together."""
        self.shrink()
        wanted = np.fromiter(codes, np.int64)
        return SortedRuns(
            *([run for layer in layers for run in layer.runs(wanted)] for layers in self.layers)
        )

    def plan(self, unions: Unions) -> list[slice | int]:
        """Cut the sets into blocks that fit in memory, and single large sets."""
        costs = self.costs(int(unions.codes.max(initial=0)) + 1)
        return plan_blocks(unions.sums(costs), TUNING.range_entries)

    def costs(self, groups: int) -> Ints:
        """Each group's entries, and one more for each layer: finding it there costs as much."""
        return self.sizes(groups) + sum(map(len, self.layers))

    def sizes(self, groups: int) -> Ints:
        """The entries of each of the groups 0 to `groups`."""
        return _sizes([*self.layers[0], *self.layers[1]], groups)

    def map_blocks(self, function: Callable[[GroupBlock], T], sets: list[Unions]) -> Iterator[T]:
        """The function's result for the block of each of `sets`."""
        return threaded_map(lambda unions: function(self.block(unions)), sets)

    def block(self, unions: Unions, *others: "GroupStore") -> GroupBlock:
        """The rows of each set as one sorted group, with those that other stores have of it."""
        sides = zip(*(store.layers for store in (self, *others)), strict=True)
        return GroupBlock(*(_joined(list(chain(*layers)), unions) for layers in sides))

    def shrink(self) -> None:
        for layers in self.layers:
            if not all(layer.is_sorted for layer in layers):
                self._sort(layers)

    def spill(self, file: SpillFile) -> None:
        self.shrink()
        for layers in self.layers:
            for index, layer in enumerate(layers):
                if isinstance(layer.entries, Run):
                    layers[index] = Layer(SpilledRun.write(layer.entries, file), layer.bounds)

    def _sort(self, layers: list[Layer]) -> None:
        """Join the unsorted layers, and those of counts, which may absorb them without growing."""
        joining = [
            layer
            for layer in layers
            if isinstance(layer.entries, Run)
            and (not layer.is_sorted or layer.entries.counts is not None)
        ]
        each = Unions.of_each(self.groups)
        blocks = list(
            threaded_map(
                lambda codes: _joined(joining, each[codes]).collapsed(),
                _blocks(_sizes(joining, self.groups), TUNING.range_entries),
            )
        )
        layers[:] = [layer for layer in layers if not any(layer is other for other in joining)]
        joining.clear()
        bounds = bounds_from(np.concatenate([np.diff(block.bounds) for block in blocks]))
        layers.append(Layer(concatenate([block.run for block in blocks]), bounds))


def plan_blocks(costs: Ints, limit: int) -> list[slice | int]:
    """Slices of sets that cost about `limit` together, and the number of each that costs more."""
    return [block.start if costs[block.start] > limit else block for block in _blocks(costs, limit)]


def _sizes(layers: list[Layer], groups: int) -> Ints:
    """The entries of each of the groups 0 to `groups`."""
    edges, sizes = np.arange(groups + 1), np.zeros(groups, np.int64)
    for layer in layers:
        sizes += np.diff(layer.bounds.take(edges, mode="clip"))
    return sizes


def _blocks(sizes: Ints, limit: int) -> list[slice]:
    """Stretches of groups with about `limit` entries. A larger group stands alone."""
    [large] = (sizes > limit).nonzero()
    [filled] = np.diff(sizes.cumsum() // limit).nonzero()
    cuts = np.unique(np.concatenate(([0, len(sizes)], large, large + 1, filled + 1)))
    return [slice(start, stop) for start, stop in pairwise(cuts.tolist())]


def _joined(layers: list[Layer], unions: Unions) -> GroupedRun:
    """The entries that the layers have for each set, sorted."""
    members = unions.members()
    if not layers or not len(members):
        return GroupedRun(EMPTY, np.zeros(len(unions) + 1, np.int64))
    codes, places = np.unique(members, return_inverse=True)
    parts = [layer.read(codes) for layer in layers]
    # A row for each group and a column for each layer: where its entries lie among all those read.
    placed = np.array([part.bounds for part in parts]).T + bounds_from(
        np.array([len(part.run) for part in parts[:-1]], np.int64)
    )
    starts, stops = placed[places], placed[places + 1]
    entries = concatenate([part.run for part in parts])[spans(starts.ravel(), stops.ravel())]
    bounds = bounds_from((stops - starts).sum(axis=1))[bounds_from(unions.stops - unions.starts)]
    joined = GroupedRun(entries, bounds)
    in_order = len(layers) == 1 and layers[0].is_sorted and (unions.stops - unions.starts < 2).all()
    return joined if in_order else joined.sorted()
