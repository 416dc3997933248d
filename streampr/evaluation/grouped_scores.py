"""The rows of an evaluation: every model's scores, in all, by segment and by period."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Ints
from streampr.common.errors import InputError
from streampr.evaluation.periods import Periods
from streampr.evaluation.plan import Plan
from streampr.evaluation.rowwise.group_figures import GroupFigures
from streampr.evaluation.rowwise.kept_rows import KeptRows
from streampr.evaluation.segments import GroupIndex
from streampr.figures.measuring import Groups
from streampr.scores.budget import Budget, Spillable
from streampr.scores.grid_groups import GridGroups
from streampr.scores.groups import GroupStore, SortedGroups
from streampr.stream.row_store import Contents, RowStore
from streampr.values.batch import Batch
from streampr.values.labels import Labels
from streampr.values.rows import Rows

MAX_SEGMENTS = 50_000
MAX_PERIODS = 100_000
MAX_TIMELINE_POINTS = 1_000_000
# In the keys of a timeline, the segment of all rows.
ALL_ROWS = -1


class Breakdown:
    """Each model's scores by segment or by period, and the keys of those groups."""

    def __init__(self, plan: Plan, index: GroupIndex) -> None:
        self.index = index
        #: The stores that take rows.
        self.local_stores: dict[str, Groups] = {
            model: GroupStore() if plan.max_scores is None else GridGroups(plan.max_scores)
            for model in plan.models
        }
        #: The stores to read: the same, unless the rows are on a cluster.
        self.stores: Mapping[str, SortedGroups | GridGroups] = self.local_stores

    def add(self, model: str, rows: Rows, codings: list[Ints]) -> None:
        """File the rows once under each of several sets of codes."""
        if not codings:
            return
        for positive, entries in zip((True, False), rows.by_class(), strict=True):
            for codes in codings:
                own_codes = codes.compress(rows.positive == positive)
                self.local_stores[model].add(positive, entries, own_codes)

    def merge(self, other: "Breakdown", codes: Ints, make_room: Callable[[], None]) -> None:
        """Add each group i of `other` to our group `codes[i]`."""
        for model, mine in self.local_stores.items():
            theirs = other.stores[model]
            for positive, entries, groups in theirs.entries():
                mine.add(positive, entries, codes[groups])
                make_room()
            if isinstance(mine, GridGroups) and isinstance(theirs, GridGroups):
                for code, grid in theirs.grids().items():
                    mine.add_grid(int(codes[code]), grid)


class PlacedRows(NamedTuple):
    """The rows of a batch that a plan takes, and the codes under which each one is filed."""

    batch: Batch
    #: For each breakdown, each row's segment.
    segments: list[Ints]
    #: Each row's group in the timeline: of all rows, and then of each breakdown.
    timeline: list[Ints]

    def where(self, chosen: Bools) -> "PlacedRows":
        segments, timeline = ([c.compress(chosen) for c in codings] for codings in self[1:])
        return PlacedRows(self.batch[chosen.nonzero()[0]], segments, timeline)


class GroupedScores:
    """The scores of batches that come in any order. It can be pickled and merged.

    `segments` is keyed by the `by` columns, with null in those of other breakdowns, and `timeline`
    by a segment's code and a slot of time.
    """

    def __init__(self, plan: Plan, *, first_row: int = 0) -> None:
        self.plan = plan
        self.totals = {
            model: RowStore(Labels(), max_scores=plan.max_scores) for model in plan.models
        }
        self.segments = Breakdown(plan, GroupIndex(*[pl.String] * len(plan.by)))
        self.timeline = Breakdown(plan, GroupIndex(pl.Int64, pl.Int64))
        #: The rows without a label, held as negatives under the same codes. None if there are none.
        self.unlabelled: GroupedScores | None = None
        #: What was read and is in no figure, such as `dropped` rows or `unmatched_labels`.
        self.left_out = Counter[str]()
        #: The positive rate at which a saved state was evaluated.
        self.prevalence: float | None = None
        #: Each labelled row's columns together, until the paired tests or `group_figures` are made.
        self.kept = KeptRows() if plan.compare or plan.group is not None else None
        self.group_figures: GroupFigures | None = None
        #: The periods of the timeline, if those are not just the ones that have rows.
        self.shown_periods: range | None = None
        self._next_row = first_row

    @property
    def rows(self) -> int:
        """The rows that have a label."""
        return self.totals[self.plan.models[0]].rows

    @property
    def predictions(self) -> int:
        """All rows, labelled or not."""
        return self.rows + (self.unlabelled.rows if self.unlabelled else 0)

    @property
    def dropped(self) -> int:
        return self.left_out["dropped"]

    @property
    def labels(self) -> Labels:
        return self.totals[self.plan.models[0]].labels

    def contents(self, model: str) -> Contents:
        """One model's labelled rows, of all segments and periods."""
        return self.totals[model].contents()

    def stores(self) -> list[Spillable]:
        """All that one budget covers."""
        totals = (total.store for total in self.totals.values())
        unlabelled = self.unlabelled.stores() if self.unlabelled else []
        return [
            *totals,
            *self.segments.local_stores.values(),
            *self.timeline.local_stores.values(),
            *filter(None, [self.kept]),
            *unlabelled,
        ]

    def period_numbers(self) -> range:
        """From the first period that has a row to the last, unless `shown_periods` is set."""
        if self.shown_periods is not None:
            return self.shown_periods
        if not len(self.timeline.index):
            return range(0)
        slots = self.timeline.index.keys.to_series(1).to_numpy()
        return range(int(slots.min()) // 2, int(slots.max()) // 2 + 1)

    def add(self, batch: Batch, positions: Ints | None = None) -> None:
        """File more rows. `positions` are their times or row numbers, if they come in no order."""
        self.left_out.update(dropped=batch.dropped, ignored=batch.ignored)
        placed = self.place(batch, self._next_row, positions)
        self._next_row += placed.batch.total
        labelled = placed.batch.labelled
        if labelled is not None and not labelled.all():
            self.unlabelled_scores()._store(placed.where(~labelled), labelled=False)
            placed = placed.where(labelled)
        self._store(placed, labelled=True)
        if self.kept:
            periods = () if self.plan.group is None else placed.timeline
            self.kept.add(placed.batch, placed.segments, periods)

    def place(self, batch: Batch, first_row: int, positions: Ints | None = None) -> PlacedRows:
        """Find where rows belong, given how many rows were placed before them."""
        periods, batch = self.plan.periods, self.plan.within(batch)
        if not len(batch):
            return PlacedRows(batch, [], [])
        if positions is None and periods and not periods.timed:
            self._check_periods(periods.numbers(first_row + np.array([0, batch.total - 1])))
            batch, positions = _numbered(batch, first_row, periods)
        elif positions is None:
            positions = batch.times
        segments, timeline = self._segment_codes(batch), []
        if periods:
            assert positions is not None
            slots, all_rows = periods.slots(positions), np.full(len(batch), ALL_ROWS)
            timeline = [self._timeline_codes(codes, slots) for codes in (all_rows, *segments)]
        self._check_limits()
        return PlacedRows(batch, segments, timeline)

    def unlabelled_scores(self) -> "GroupedScores":
        """`unlabelled`, which is made when it is first needed."""
        if self.unlabelled is None:
            self.unlabelled = GroupedScores(self.plan)
            self.unlabelled.segments.index = self.segments.index
            self.unlabelled.timeline.index = self.timeline.index
        return self.unlabelled

    def name_labels(self, labels: Labels) -> None:
        """Record which classes the batches had, so that a later merge can compare them."""
        for total in self.totals.values():
            total.labels = labels

    def merge(self, other: "GroupedScores", budget: Budget) -> None:
        """Add the rows of another with the same plan, which is left as it was."""

        def make_room() -> None:
            budget.enforce([*self.stores(), *other.stores()])

        pairs = [(self, other)]
        if other.unlabelled:
            pairs.append((self.unlabelled_scores(), other.unlabelled))
        segment_codes, timeline_codes = self.absorb_keys(other)
        for mine, theirs in pairs:
            for model, total in mine.totals.items():
                total.merge(theirs.contents(model))
                total.tidy()
            mine.segments.merge(theirs.segments, segment_codes, make_room)
            mine.timeline.merge(theirs.timeline, timeline_codes, make_room)

    def absorb_keys(self, other: "GroupedScores") -> tuple[Ints, Ints]:
        """Take in all of another but its scores. Returns our code for each of its codes."""
        self.left_out.update(other.left_out)
        self._next_row = max(self._next_row, other._next_row)
        segments = self.segments.index.absorb(other.segments.index)
        theirs, slots = (column.to_numpy() for column in other.timeline.index.keys.get_columns())
        timeline = self._timeline_codes(np.append(segments, ALL_ROWS)[theirs], slots)
        self._check_limits()
        return segments, timeline

    def _store(self, placed: PlacedRows, *, labelled: bool) -> None:
        batch = placed.batch
        for number, model in enumerate(self.plan.models if len(batch) else ()):
            positive = is_positive(batch, number) if labelled else np.zeros(len(batch), np.bool_)
            bits = batch.score_bits.get(model, 64)
            rows = Rows(positive, batch.scores[model], batch.weights, None, batch.counts, bits)
            self.totals[model].add(rows)
            self.totals[model].tidy()
            self.segments.add(model, rows, placed.segments)
            self.timeline.add(model, rows, placed.timeline)

    def _segment_codes(self, batch: Batch) -> list[Ints]:
        by, codings = batch.by, []
        for names in self.plan.breakdowns:
            assert by is not None
            places = [self.plan.by.index(name) for name in names]
            keys = pl.DataFrame([by.to_series(place) for place in places])
            if not len(self.segments.index) and len(batch) > 2 * MAX_SEGMENTS:
                # A sample shows an id column, at a tenth of the cost of numbering the batch.
                self.segments.index.codes_of(keys.head(2 * MAX_SEGMENTS), places)
                self._check_limits()
            codings.append(self.segments.index.codes_of(keys, places))
        return codings

    def _timeline_codes(self, segments: Ints, slots: Ints) -> Ints:
        return self.timeline.index.codes_of(pl.DataFrame({"segment": segments, "slot": slots}))

    def _check_limits(self) -> None:
        segments, numbers = len(self.segments.index), self.period_numbers()
        if segments > MAX_SEGMENTS:
            raise InputError(
                f"grouping by {', '.join(self.plan.by)} gives more than {MAX_SEGMENTS:,} segments, "
                "which is the limit. For users or other ids, use group (--group)"
            )
        if numbers:
            self._check_periods(np.array([numbers[0], numbers[-1]]))
        if len(numbers) * (segments + 1) > MAX_TIMELINE_POINTS:
            raise InputError(
                f"{segments:,} segments in {len(numbers):,} periods are more than "
                f"{MAX_TIMELINE_POINTS:,} results, which is the limit: choose fewer segments, or a "
                "longer period with every (--every)"
            )

    def _check_periods(self, first_and_last: Ints) -> None:
        if first_and_last[1] - first_and_last[0] >= MAX_PERIODS:
            assert self.plan.periods is not None
            first, last = self.plan.periods.edges(first_and_last).cast(str)
            raise InputError(
                f"there are more than {MAX_PERIODS:,} periods, which is the limit, from {first} to "
                f"{last}: choose a longer period with every (--every)"
            )


def is_positive(batch: Batch, model_number: int) -> Bools:
    """Which rows are positive for a model. With classes, they are those of its own class."""
    return batch.positive if batch.class_codes is None else batch.class_codes == model_number


def _numbered(batch: Batch, first_row: int, periods: Periods) -> tuple[Batch, Ints]:
    """The rows and the number of each. A counted row is split where a slot ends inside it."""
    if batch.counts is None:
        return batch, np.arange(len(batch)) + first_row
    ends = first_row + batch.counts.cumsum()
    starts = np.union1d(ends - batch.counts, periods.slot_starts(first_row, int(ends[-1])))
    starts = starts[starts < ends[-1]]
    split = batch[ends.searchsorted(starts, "right")]
    return replace(split, counts=np.diff(starts, append=ends[-1])), starts
