"""Checked rows in columns: the form in which predictions travel inside streampr."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Floats, Ints
from streampr.common.threads import THREADS, threaded_map
from streampr.common.tuning import TUNING
from streampr.scores.run import Run

#: The `score_bits` of bfloat16, which is as wide as float16 but holds other values.
BFLOAT16 = 15
#: The `score_bits` of a store that has seen no score.
NO_SCORES = 0


def widest(bits: int, other: int) -> int:
    """The `score_bits` of the narrowest float type that holds the scores of both."""
    return 32 if (bits, other) in ((16, BFLOAT16), (BFLOAT16, 16)) else max(bits, other)


@dataclass(slots=True, eq=False)
class Rows:
    """Labelled scores of one model, column by column. Absent weights or counts are all 1."""

    positive: Bools
    scores: Floats
    weights: Floats | None = None
    #: Microseconds since 1970. In a count window, the number of the entry's last row.
    times: Ints | None = None
    #: How many identical rows each entry stands for.
    counts: Ints | None = None
    #: The width of the floats that the scores came as.
    score_bits: int = 64

    def __len__(self) -> int:
        """The number of entries, whatever their counts."""
        return len(self.scores)

    def __getitem__(self, index: slice | NDArray[Any]) -> "Rows":
        return Rows(
            self.positive[index],
            self.scores[index],
            None if self.weights is None else self.weights[index],
            None if self.times is None else self.times[index],
            None if self.counts is None else self.counts[index],
            self.score_bits,
        )

    def copy(self) -> "Rows":
        """The same rows in arrays of their own."""
        return Rows(
            self.positive.copy(),
            self.scores.copy(),
            None if self.weights is None else self.weights.copy(),
            None if self.times is None else self.times.copy(),
            None if self.counts is None else self.counts.copy(),
            self.score_bits,
        )

    @property
    def total(self) -> int:
        """The number of rows that the entries stand for."""
        return len(self.scores) if self.counts is None else int(self.counts.sum())

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        """The arrays that are present, by the name of their field."""
        names = ("positive", "scores", "weights", "times", "counts")
        return {name: column for name in names if (column := getattr(self, name)) is not None}

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        """One or more sets of rows end to end, in new arrays."""
        times = [part.times for part in parts if part.times is not None]
        weighted = any(part.weights is not None for part in parts)
        counted = any(part.counts is not None for part in parts)
        return cls(
            np.concatenate([part.positive for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.weights_or_ones() for part in parts]) if weighted else None,
            np.concatenate(times) if times else None,
            np.concatenate([part.counts_or_ones() for part in parts]) if counted else None,
            reduce(widest, [part.score_bits for part in parts]),
        )

    def weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def counts_or_ones(self) -> Ints:
        return np.ones(len(self), np.int64) if self.counts is None else self.counts

    def occupied(self) -> "Rows":
        """The entries that stand for a row at least."""
        return self if self.counts is None or self.counts.all() else self[self.counts > 0]

    def by_class(self) -> tuple[Run, Run]:
        """The unsorted positives and negatives, in arrays of their own, without counts of 0."""
        rows = self if self.counts is None else self.occupied()
        return rows._of_class(rows.positive), rows._of_class(~rows.positive)

    def _of_class(self, member: Bools) -> Run:
        run = Run(_compress(self.scores, member))
        if self.weights is not None:
            weights = _compress(self.weights, member)
            run.weights = weights if np.count_nonzero(weights != 1) else None
        if self.counts is not None:
            run.counts = self.counts.compress(member)
        return run


def _compress(column: Floats, member: Bools) -> Floats:
    if len(column) <= TUNING.split_rows:
        return column.compress(member)
    size = TUNING.split_rows
    blocks = [slice(start, start + size) for start in range(0, len(column), size)]
    ends = np.cumsum([np.count_nonzero(member[block]) for block in blocks])
    kept = np.empty(ends[-1])

    def fill(numbers: Ints) -> None:
        for number in numbers:
            [index] = member[blocks[number]].nonzero()
            place = kept[ends[number] - len(index) : ends[number]]
            column[blocks[number]].take(index, out=place, mode="clip")

    numbers = np.arange(len(blocks))
    if len(column) < TUNING.threaded_split_rows:
        fill(numbers)
    else:
        list(threaded_map(fill, np.array_split(numbers, THREADS)))
    return kept
