"""Hold the scores of thousands of groups, such as segments or periods, in a few shared arrays.

A store for each group would spend more on Python than on sorting.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Ints
from streampr.common.cpu import threaded_map
from streampr.scores import ranges
from streampr.scores.ranges import SortedRuns
from streampr.scores.run import EMPTY, Run, collapse, concatenate, sort_entries, spans
from streampr.scores.spill import AnyRun, SpilledRun, SpillFile

# Loose rows are sorted this many at a time at most, which bounds the memory that it takes.
LOOSE_ROWS = 1 << 24


@dataclass(frozen=True, slots=True)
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
        return cls(entries[order], np.concatenate(([0], sizes.cumsum())))

    def rows(self) -> Ints:
        if self.run.counts is None:
            return np.diff(self.bounds)
        return np.diff(np.concatenate(([0], self.run.counts.cumsum()))[self.bounds])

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
        row_bounds = np.concatenate(([0], self.rows().cumsum()))
        if run.counts is None:
            return GroupedRun(run, row_bounds)
        return GroupedRun(run, np.concatenate(([0], run.counts.cumsum())).searchsorted(row_bounds))


@dataclass(frozen=True, slots=True)
class GroupBlock:
    """Both classes of neighbouring groups, each group sorted."""

    positives: GroupedRun
    negatives: GroupedRun


@dataclass(frozen=True, slots=True)
class Layer:
    """Some rows of each group, end to end, in memory or on disk."""

    entries: AnyRun
    bounds: Ints
    is_sorted: bool = True

    def bounds_of(self, first: int, stop: int) -> Ints:
        """Groups that came after this layer was made are empty in it."""
        return self.bounds.take(np.arange(first, stop + 1), mode="clip")

    def read(self, first: int, stop: int) -> GroupedRun:
        bounds = self.bounds_of(first, stop)
        return GroupedRun(self.entries.read(int(bounds[0]), int(bounds[-1])), bounds - bounds[0])

    def run_of(self, code: int) -> AnyRun:
        start, stop = self.bounds_of(code, code + 1).tolist()
        if isinstance(self.entries, Run):
            return self.entries[start:stop]
        return self.entries.section(start, stop)


class GroupStore:
    """The scores of groups numbered from 0. Rows can be added, and not removed."""

    def __init__(self) -> None:
        self.groups = 0
        self.layers: tuple[list[Layer], list[Layer]] = ([], [])  # positives, negatives

    @property
    def nbytes(self) -> int:
        return sum(layer.entries.nbytes for layers in self.layers for layer in layers)

    def add(self, positive: bool, entries: Run, codes: NDArray[Any]) -> None:
        """Add unsorted entries of one class, with the number of each one's group."""
        if not len(entries):
            return
        self.groups = max(self.groups, int(codes.max()) + 1)
        grouped = GroupedRun.of(entries, codes, self.groups)
        layers = self.layers[not positive]
        layers.append(Layer(grouped.run, grouped.bounds, is_sorted=False))
        loose = [layer for layer in layers if not layer.is_sorted]
        if sum(len(layer.entries) + len(layer.bounds) for layer in loose) >= LOOSE_ROWS:
            self._sort(layers)

    def entries(self) -> Iterator[tuple[bool, Run, Ints]]:
        """Everything held, in bounded pieces that `add` accepts: for saving and merging."""
        for positive, layers in zip((True, False), self.layers, strict=True):
            for layer in layers:
                for start in range(0, len(layer.entries), ranges.RANGE_ENTRIES):
                    stop = min(start + ranges.RANGE_ENTRIES, len(layer.entries))
                    codes = layer.bounds.searchsorted(np.arange(start, stop), "right") - 1
                    yield positive, layer.entries.read(start, stop), codes

    def freeze(self, codes: Iterable[int]) -> SortedRuns:
        """The rows of some groups taken together."""
        self.shrink()
        codes = list(codes)
        runs = (
            [run for layer in layers for code in codes if len(run := layer.run_of(code))]
            for layers in self.layers
        )
        return SortedRuns(*runs)

    def plan(self, groups: int) -> list[range | int]:
        """Cut groups 0 to `groups` into blocks that fit in memory, and single large groups."""
        sizes = np.zeros(groups, np.int64)
        for layer in (*self.layers[0], *self.layers[1]):
            sizes += np.diff(layer.bounds_of(0, groups))
        return [
            block.start if sizes[block.start] > ranges.RANGE_ENTRIES else block
            for block in _blocks(sizes)
        ]

    def block(self, codes: range) -> GroupBlock:
        return GroupBlock(*(_joined(layers, codes) for layers in self.layers))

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
        """Join the loose layers, and those of counts, which may absorb them without growing."""
        joining = [
            layer
            for layer in layers
            if isinstance(layer.entries, Run)
            and (not layer.is_sorted or layer.entries.counts is not None)
        ]
        sizes = sum(np.diff(layer.bounds_of(0, self.groups)) for layer in joining)
        blocks = list(
            threaded_map(
                lambda codes: _joined(joining, codes).collapsed(), _blocks(np.array(sizes))
            )
        )
        layers[:] = [layer for layer in layers if not any(layer is other for other in joining)]
        joining.clear()
        ends = np.concatenate([[0], *(np.diff(block.bounds) for block in blocks)]).cumsum()
        layers.append(Layer(concatenate([block.run for block in blocks]), ends))


def _blocks(sizes: Ints) -> list[range]:
    """Stretches of groups with about a range's worth of entries. A larger group stands alone."""
    [large] = (sizes > ranges.RANGE_ENTRIES).nonzero()
    [filled] = np.diff(sizes.cumsum() // ranges.RANGE_ENTRIES).nonzero()
    cuts = np.unique(np.concatenate(([0, len(sizes)], large, large + 1, filled + 1)))
    return [range(start, stop) for start, stop in pairwise(cuts.tolist())]


def _joined(layers: list[Layer], codes: range) -> GroupedRun:
    """The entries that the layers have for some neighbouring groups, each group sorted."""
    parts = [layer.read(codes.start, codes.stop) for layer in layers]
    if not parts:
        return GroupedRun(EMPTY, np.zeros(len(codes) + 1, np.int64))
    if len(parts) == 1 and layers[0].is_sorted:
        return parts[0]
    offsets = np.cumsum([0, *(len(part.run) for part in parts[:-1])])
    bounds = np.array([part.bounds for part in parts])
    placed = (bounds + offsets[:, None]).T
    order = spans(placed[:-1].ravel(), placed[1:].ravel())
    return GroupedRun(concatenate([part.run for part in parts])[order], bounds.sum(axis=0)).sorted()
