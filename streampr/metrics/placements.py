"""DeLong's placement of every row: the share of the other class that scores above it.

Rows travel as one table, so that those of several models stay paired. A row holds its cell, its
weight, and a score for each model, which `place` replaces by the placement. Cell 2g is the
negatives of group g and cell 2g + 1 its positives; a figure of each cell has shape (groups, 2).
"""

from typing import NamedTuple

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.metrics.crossing import recall_at_knots
from streampr.scores.run import distinct_starts
from streampr.scores.sorting import sorted_with_order

CELL, WEIGHT, FIRST_MODEL = range(3)


class Placed(NamedTuple):
    table: Floats
    recall: Floats  # these rows' part of each group's ROC curve


def sum_cells(cells: Ints, terms: Floats | None, groups: int) -> Floats:
    return np.bincount(cells, terms, 2 * groups).reshape(groups, 2).astype(np.float64, copy=False)


def cell_weights(table: Floats, groups: int) -> Floats:
    return sum_cells(table[:, CELL].astype(np.int64), table[:, WEIGHT], groups)


def place(table: Floats, column: int, totals: Floats, above: Floats, tied: Floats | None) -> Placed:
    """Place the rows of one range of a model's scores. O(n log n).

    Args:
        totals: The weight of each cell.
        above: The part of it that scores above the range.
        tied: If the range is one score and the table only some of its rows, the weight of them all.
    """
    groups = len(totals)
    _, order = sorted_with_order(np.negative(table[:, column]))
    if groups > 1:
        group = table[:, CELL].astype(np.min_scalar_type(2 * groups)) >> 1
        order = order[group[order].argsort(kind="stable")]
    table = table.take(order, axis=0)
    cell = table[:, CELL].astype(np.int64)
    starts = distinct_starts(table[:, column], cell >> 1)
    tie = np.arange(len(starts)).repeat(np.diff(starts, append=len(table)))
    group, slot = cell[starts] >> 1, 2 * tie + (cell & 1)

    gain = sum_cells(slot, table[:, WEIGHT], len(starts))
    higher = gain.cumsum(axis=0) - gain
    before_group = higher.take(group.searchsorted(np.arange(groups)), axis=0, mode="clip")
    higher += (above - before_group).take(group, axis=0)
    whole = np.where(totals > 0, totals, 1.0).take(group, axis=0)
    level = gain if tied is None else tied.take(group, axis=0)
    table[:, column] = ((higher + level / 2) / whole).take(slot ^ 1)

    [corners] = gain[:, 1].nonzero()
    gain, higher, level, whole = (
        part.take(corners, axis=0) for part in (gain, higher, level, whole)
    )
    fpr = higher[:, 0] / whole[:, 0], (higher[:, 0] + level[:, 0]) / whole[:, 0]
    return Placed(table, recall_at_knots(gain[:, 1] / whole[:, 1], *fpr, group[corners], groups))
