"""Each row's influence on ROC AUC and on average precision, for tests that must keep rows apart.

For ROC AUC that is DeLong's placement: the share of the other class that the row is rightly ordered
with. Many sets of rows, such as segments, are placed at once. Cell 2s holds the negatives of set s
and cell 2s + 1 its positives, and a number for each cell has the shape (sets, 2).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Floats, Ints
from streampr.metrics import areas
from streampr.metrics.corners import Corners, ratio
from streampr.metrics.rowwise.curve_crossing import recall_at_knots
from streampr.scores.run import distinct_starts
from streampr.scores.sorting import sorted_with_order


class CellRows(NamedTuple):
    """Rows by cell. `keys` are the negated scores, so that the highest score sorts first."""

    keys: Floats
    cells: NDArray[Any]
    mass: Floats | None = None


@dataclass(frozen=True, slots=True)
class Population:
    """The totals of each whole set, which a range of its scores needs."""

    mass: Floats  # of each cell
    odds: Floats  # what the negatives weigh in a precision, if the positives weigh 1
    negative_size: Floats  # the effective number of independent negatives
    curves: bool = False  # whether the ROC curves are wanted


class AreaSums(NamedTuple):
    """Some rows' part of each set's figures."""

    roc_auc: Floats
    average_precision: Floats
    cautious_precision: Floats
    mean_drag: Floats  # how far the negatives, on average, pull AP down
    steps: Floats  # by cell: what these rows add to the AP influence of every row above them
    recall: Floats  # at each of `curve_crossing.KNOTS`

    def centres(self, *, fixed_rate: bool) -> Floats:
        """What to take from the influences that `place` gives, by area and cell.

        AP also moves with the share of positives that a sample has, unless that is fixed.
        """
        drag = self.mean_drag * fixed_rate
        of_ap = np.column_stack((-drag, self.average_precision + drag)) - self.steps
        return np.nan_to_num(np.array((self.roc_auc.repeat(2), of_ap.ravel())))


class PlacedRange(NamedTuple):
    """One range of scores: its sums, and the influences on both areas by class and level."""

    sums: AreaSums
    of_roc_auc: Floats
    of_average_precision: Floats
    sets: Ints  # of each level
    slots: Ints  # of each row

    def influences(self, steps_above: Floats | None) -> tuple[Floats, Floats]:
        """Those of each row, given the `steps` of all higher ranges."""
        of_ap = self.of_average_precision
        if steps_above is not None:
            of_ap = of_ap - steps_above.T.take(self.sets, axis=1)
        return self.of_roc_auc.take(self.slots), of_ap.take(self.slots)


def total_of(parts: Iterable[Any]) -> Any:
    """The field-by-field sum of one or more named tuples."""
    remaining = iter(parts)
    total = next(remaining)
    for part in remaining:
        total = type(total)(*map(np.add, total, part))
    return total


def sum_cells(cells: NDArray[Any], terms: Floats | None, sets: int) -> Floats:
    """The sum of each cell's terms, or the number of its rows."""
    if sets == 1:  # with so few bins, each step of `bincount` would wait for the last
        positive = cells.astype(np.bool_)
        sides = ~positive, positive
        sums = (np.count_nonzero(x) if terms is None else (terms * x).sum() for x in sides)
        return np.array([list(sums)], np.float64)
    return np.bincount(cells, terms, 2 * sets).reshape(sets, 2).astype(np.float64, copy=False)


def stretch_numbers(starts: Ints, rows: int) -> NDArray[np.int32]:
    """For each row, which of the stretches that begin at `starts` it is in."""
    opens = np.zeros(rows, np.bool_)
    opens[starts[1:]] = True
    return opens.cumsum(dtype=np.int32)  # unlike `repeat`, this lets other threads run


def stable_order(codes: NDArray[Any], distinct: int) -> Ints:
    """The order that brings equal codes, which are below `distinct`, together."""
    if distinct <= 1 << 16:  # NumPy sorts 16-bit keys by radix
        return codes.astype(np.uint16).argsort(kind="stable")
    packed = codes.astype(np.int64) << 32 | np.arange(len(codes))
    packed.sort()
    return packed & 0xFFFFFFFF


def place(
    rows: CellRows, population: Population, above: Floats, tied: Floats | None
) -> PlacedRange:
    """Place the rows of one range of scores among the other class. O(n log n).

    Args:
        above: The mass of each cell that scores above the range.
        tied: If the range is one score and these are only some of its rows, the mass of them all.
    """
    sets = len(population.mass)
    levels = _Levels(rows, sets)
    whole = levels.of_set(np.where(population.mass > 0, population.mass, 1.0))
    gain = levels.mass / whole
    level = gain if tied is None else levels.of_set(tied) / whole
    higher = (levels.before(levels.mass) + levels.of_set(above)) / whole

    [turns] = (gain[1] > 0).nonzero()
    owner = levels.sets[turns]
    # Negatives of next to no weight must keep some, since ROC AUC takes shares of them.
    odds, start = np.maximum(population.odds, 1e-100)[owner], higher[0, turns]
    end = start + level[0, turns]
    corners = Corners(
        threshold=np.empty(0),
        gain=gain[1, turns],
        tp=higher[1, turns] + level[1, turns],
        fp=odds * end,
        fp_above=odds * start,
        positives=1.0,
        negatives=odds,
        bounds=owner.searchsorted(np.arange(sets + 1)),
    )
    precision, lift, drag = areas.precision_steps(corners)
    steps = np.zeros_like(gain)
    steps[0, turns], steps[1, turns] = -drag, lift

    outranking, of_ap = higher + level / 2, -levels.before(steps)
    of_ap[1, turns] += precision
    of_auc = np.array((outranking[1], 1 - outranking[0]))
    sums = AreaSums(
        areas.roc_auc_sum(corners),
        areas.average_precision_sum(corners),
        areas.cautious_precision_sum(corners, population.negative_size[owner]),
        corners.sum(drag * end),
        np.column_stack((-corners.sum(drag), corners.sum(lift))),
        recall_at_knots(corners.gain, start, end, owner, sets)
        if population.curves
        else np.empty(0),
    )
    return PlacedRange(sums, of_auc, of_ap, levels.sets, levels.slots)


def roc_aucs(rows: CellRows, order: Ints, mass: Floats) -> Floats:
    """The AUC of each set, from the negatives above each positive. O(n log n).

    Every set has rows, which stand together, and `mass` is that of each cell. `order` puts the
    highest score first, and the keys need only tell equal scores.
    """
    sets = rows.cells >> 1
    order = order.take(stable_order(sets.take(order), len(mass)))
    keys, positive = rows.keys.take(order), (rows.cells & 1).astype(np.bool_).take(order)
    [positives] = positive.nonzero()
    owner, start, end = sets.take(positives), positives, positives
    if (keys[1:] == keys[:-1]).any():
        ties = np.append(distinct_starts(keys, sets), len(keys))
        tie = ties.searchsorted(positives, "right")
        start, end = ties.take(tie - 1), ties.take(tie)
    if rows.mass is None:
        own, negatives = np.ones(len(positives)), ~positive
    else:
        ordered = rows.mass.take(order)
        own, negatives = ordered.take(positives), ordered * ~positive
    before = np.zeros(len(keys) + 1, np.int32 if rows.mass is None else np.float64)
    negatives.cumsum(dtype=before.dtype, out=before[1:])
    above = (before.take(start) + before.take(end)) / 2 - before[distinct_starts(sets)].take(owner)
    aucs: Floats = 1 - ratio(np.bincount(owner, own * above, len(mass)), mass[:, 0] * mass[:, 1])
    return aucs


class _Levels:
    """Rows pooled where their influences are alike, set by set, highest score first.

    A level is a score that has a positive, or the negatives between two of those. A number for
    each level has a row for either class.
    """

    def __init__(self, rows: CellRows, sets: int) -> None:
        keys, order = sorted_with_order(rows.keys)
        cells = rows.cells.take(order)
        if sets > 1:
            by_set = stable_order(cells >> 1, sets)
            keys, order, cells = keys.take(by_set), order.take(by_set), cells.take(by_set)
        owner, positive = cells >> 1, (cells & 1).astype(np.bool_)
        starts = _level_starts(keys, owner, positive)
        count, level = len(starts), stretch_numbers(starts, len(order))
        [positives] = positive.nonzero()
        level[positives] += count
        #: Where each row's number is in the flattened numbers of the levels.
        self.slots = np.empty_like(order)
        self.slots[order] = level
        self.mass = np.bincount(self.slots, rows.mass, 2 * count).reshape(2, -1).astype(np.float64)
        self.sets = owner.take(starts).astype(np.int64)
        first = distinct_starts(self.sets)
        self._first = first.take(stretch_numbers(first, count)) if len(first) > 1 else None

    def of_set(self, cells: Floats) -> Floats:
        """A number that each cell has, for each level."""
        return cells.T if len(cells) == 1 else cells.T.take(self.sets, axis=1)

    def before(self, terms: Floats) -> Floats:
        """The sum of the terms of the higher levels of the same set."""
        running = np.zeros_like(terms)
        for own, sums in zip(terms, running, strict=True):  # along an axis it would hold the GIL
            own[:-1].cumsum(out=sums[1:])
        return running if self._first is None else running - running.take(self._first, axis=1)


def _level_starts(keys: Floats, owner: NDArray[Any], positive: NDArray[np.bool_]) -> Ints:
    opens = np.ones(len(keys), np.bool_)
    opens[1:] = owner[1:] != owner[:-1]
    new_score = opens.copy()
    new_score[1:] |= keys[1:] != keys[:-1]
    ties = None if new_score.all() else new_score.nonzero()[0]
    if ties is not None:
        opens, positive = opens[ties], np.logical_or.reduceat(positive, ties)
    opens |= positive
    opens[1:] |= positive[:-1]
    return opens.nonzero()[0] if ties is None else ties[opens]
