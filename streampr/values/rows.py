"""Checked rows in columns: the form in which predictions travel inside streampr."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Floats, Ints
from streampr.common.cpu import THREADS, threaded_map
from streampr.scores.run import Run

# The index that `compress` builds for this many rows stays in cache.
_SPLIT_ROWS = 1 << 16
_WORTH_THREADS = 1 << 22


@dataclass(slots=True, eq=False)
class Rows:
    """Weights are None if all are 1. Times are microseconds, or row numbers in a count window."""

    positive: Bools
    scores: Floats
    weights: Floats | None = None
    times: Ints | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: slice | NDArray[Any]) -> "Rows":
        return Rows(
            self.positive[index],
            self.scores[index],
            None if self.weights is None else self.weights[index],
            None if self.times is None else self.times[index],
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        """One or more sets of rows end to end, in new arrays."""
        times = [part.times for part in parts if part.times is not None]
        weighted = any(part.weights is not None for part in parts)
        return cls(
            np.concatenate([part.positive for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.weights_or_ones() for part in parts]) if weighted else None,
            np.concatenate(times) if times else None,
        )

    def weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def by_class(self) -> tuple[Run, Run]:
        """The unsorted positives and negatives, in arrays of their own."""
        return self._of_class(self.positive), self._of_class(~self.positive)

    def _of_class(self, member: Bools) -> Run:
        if self.weights is None:
            return Run(_compress(self.scores, member))
        weights = _compress(self.weights, member)
        return Run(_compress(self.scores, member), None, None if (weights == 1).all() else weights)


def _compress(column: Floats, member: Bools) -> Floats:
    if len(column) <= _SPLIT_ROWS:
        return column.compress(member)
    blocks = [slice(start, start + _SPLIT_ROWS) for start in range(0, len(column), _SPLIT_ROWS)]
    ends = np.cumsum([np.count_nonzero(member[block]) for block in blocks])
    kept = np.empty(ends[-1])

    def fill(numbers: Ints) -> None:
        for number in numbers:
            [index] = member[blocks[number]].nonzero()
            place = kept[ends[number] - len(index) : ends[number]]
            column[blocks[number]].take(index, out=place, mode="clip")

    numbers = np.arange(len(blocks))
    if len(column) < _WORTH_THREADS:
        fill(numbers)
    else:
        list(threaded_map(fill, np.array_split(numbers, THREADS)))
    return kept
