"""The matching of rows that a caller wants removed with equal rows that are held."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Ints


def claim(
    held: Sequence[NDArray[Any]], counts: Ints, wanted: Sequence[NDArray[Any]], demands: Ints
) -> tuple[Ints, Ints]:
    """Let each wanted row claim one held row that equals it in every column, earliest first.

    Entry i stands for counts[i] rows in `held`, and for demands[i] in `wanted`. Returns how many
    rows are taken from each held entry, and how many each wanted one still lacks. O(n log n).
    """
    columns = [np.concatenate(pair) for pair in zip(held, wanted, strict=True)]
    order = np.lexsort(columns)
    differs = np.any([np.not_equal(c[order[1:]], c[order[:-1]]) for c in columns], axis=0)
    kind = np.empty(len(order), np.int64)
    kind[order] = np.concatenate(([0], differs.cumsum()))
    held_kind, wanted_kind = kind[: len(counts)], kind[len(counts) :]
    supply, supplied_before = _queue(held_kind, counts, len(order))
    demand, demanded_before = _queue(wanted_kind, demands, len(order))
    taken = (demand[held_kind] - supplied_before).clip(0, counts)
    return taken, (demanded_before + demands - supply[wanted_kind]).clip(0, demands)


def _queue(kind: Ints, counts: Ints, kinds: int) -> tuple[Ints, Ints]:
    """The rows of each kind, and the rows of its own kind that precede each entry."""
    totals = np.zeros(kinds, np.int64)
    np.add.at(totals, kind, counts)
    order = kind.argsort(kind="stable")
    before = np.empty_like(counts)
    before[order] = counts[order].cumsum() - counts[order]
    return totals, before - (totals.cumsum() - totals)[kind]
