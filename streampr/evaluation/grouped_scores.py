"""The rows of an evaluation: every model's scores, in all, by segment and by period."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Ints
from streampr.common.errors import InputError
from streampr.evaluation.periods import Periods
from streampr.evaluation.segments import GroupIndex
from streampr.figures.group_summary import Groups
from streampr.scores.budget import Budget, Spillable
from streampr.scores.grid_groups import GridGroups
from streampr.scores.groups import GroupStore
from streampr.sources import Batch
from streampr.stream.row_store import RowStore
from streampr.values.labels import Labels
from streampr.values.rows import Rows

MAX_SEGMENTS = 50_000
MAX_PERIODS = 100_000
MAX_TIMELINE_POINTS = 1_000_000
# In the keys of a timeline, the segment of all rows.
ALL_ROWS = -1


@dataclass(frozen=True)
class Plan:
    """What is kept apart. With `classes`, each model is one class against the rest."""

    models: tuple[str, ...]
    by: tuple[str, ...] = ()
    periods: Periods | None = None
    classes: bool = False
    max_scores: int | None = None


class Breakdown:
    """Each model's scores by group, and the keys of those groups."""

    def __init__(self, plan: Plan, index: GroupIndex) -> None:
        self.index = index
        self.stores: dict[str, Groups] = {
            model: GroupStore() if plan.max_scores is None else GridGroups(plan.max_scores)
            for model in plan.models
        }

    def add(self, model: str, rows: Rows, codes: Ints) -> None:
        for positive, entries in zip((True, False), rows.by_class(), strict=True):
            self.stores[model].add(positive, entries, codes.compress(rows.positive == positive))

    def merge(self, other: "Breakdown", codes: Ints, make_room: Callable[[], None]) -> None:
        """Add each group i of `other` to our group `codes[i]`."""
        for model, mine in self.stores.items():
            theirs = other.stores[model]
            for positive, entries, groups in theirs.entries():
                mine.add(positive, entries, codes[groups])
                make_room()
            if isinstance(mine, GridGroups) and isinstance(theirs, GridGroups):
                for code, grid in theirs.grids.items():
                    mine.grids[int(codes[code])].merge(grid.freeze())


class GroupedScores:
    """Takes batches in any order. It can be pickled, and merged with another of the same plan.

    `segments` is keyed by the `by` columns, and `timeline` by a segment's code and a slot of time.
    """

    def __init__(self, plan: Plan, *, first_row: int = 0) -> None:
        self.plan = plan
        self.totals = {
            model: RowStore(Labels(), max_scores=plan.max_scores) for model in plan.models
        }
        self.segments = Breakdown(plan, GroupIndex(*[pl.String] * len(plan.by)))
        self.timeline = Breakdown(plan, GroupIndex(pl.Int64, pl.Int64))
        self.dropped = 0
        self._next_row = first_row

    @property
    def rows(self) -> int:
        return self.totals[self.plan.models[0]].rows

    @property
    def labels(self) -> Labels:
        return self.totals[self.plan.models[0]].labels

    def stores(self) -> list[Spillable]:
        """All that one budget covers."""
        totals = (held.store for held in self.totals.values())
        return [*totals, *self.segments.stores.values(), *self.timeline.stores.values()]

    def period_numbers(self) -> range:
        """From the first period that has a row to the last."""
        if not len(self.timeline.index):
            return range(0)
        slots = self.timeline.index.keys.to_series(1).to_numpy()
        return range(int(slots.min()) // 2, int(slots.max()) // 2 + 1)

    def add(self, batch: Batch) -> None:
        self.dropped += batch.dropped
        if not len(batch):
            return
        groups = list(self._groups_of(batch))
        self._check_limits()
        for number, model in enumerate(self.plan.models):
            rows = Rows(is_positive(batch, number), batch.scores[model], batch.weights)
            self.totals[model].add(rows)
            self.totals[model].store.tidy()
            for breakdown, codes in groups:
                breakdown.add(model, rows, codes)
        self._next_row += len(batch)

    def name_labels(self, labels: Labels) -> None:
        """Record which classes the batches had, so that a later merge can compare them."""
        for held in self.totals.values():
            held.labels = labels

    def merge(self, other: "GroupedScores", budget: Budget) -> None:
        """Add the rows of another tally, which is left as it was."""
        for model, held in self.totals.items():
            held.merge(other.totals[model].contents())
            held.store.tidy()
        breakdowns = (self.segments, other.segments), (self.timeline, other.timeline)
        for (mine, theirs), codes in zip(breakdowns, self.absorb_keys(other), strict=True):
            mine.merge(theirs, codes, lambda: budget.enforce([*self.stores(), *other.stores()]))
        self.dropped += other.dropped
        self._next_row = max(self._next_row, other._next_row)

    def absorb_keys(self, other: "GroupedScores") -> tuple[Ints, Ints]:
        """Take in another's segments and timeline keys. Returns our code for each of its codes."""
        segments = self.segments.index.absorb(other.segments.index)
        theirs, slots = (column.to_numpy() for column in other.timeline.index.keys.get_columns())
        timeline = self._timeline_codes(np.append(segments, ALL_ROWS)[theirs], slots)
        self._check_limits()
        return segments, timeline

    def _groups_of(self, batch: Batch) -> Iterator[tuple[Breakdown, Ints]]:
        """Each way in which the rows are filed, with the code of each row."""
        segment_codes = []
        if batch.by is not None and self.plan.by:
            if not self.rows and len(batch) > 2 * MAX_SEGMENTS:
                # A sample shows an id column, at a tenth of the cost of numbering the batch.
                self.segments.index.codes_of(batch.by.head(2 * MAX_SEGMENTS))
                self._check_limits()
            segment_codes.append(self.segments.index.codes_of(batch.by))
            yield self.segments, segment_codes[0]
        if periods := self.plan.periods:
            positions = batch.times if periods.timed else np.arange(len(batch)) + self._next_row
            assert positions is not None
            slots = periods.slots(positions)
            for segments in (np.full(len(batch), ALL_ROWS), *segment_codes):
                yield self.timeline, self._timeline_codes(segments, slots)

    def _timeline_codes(self, segments: Ints, slots: Ints) -> Ints:
        return self.timeline.index.codes_of(pl.DataFrame({"segment": segments, "slot": slots}))

    def _check_limits(self) -> None:
        segments, numbers = len(self.segments.index), self.period_numbers()
        if segments > MAX_SEGMENTS:
            raise InputError(
                f"grouping by {', '.join(self.plan.by)} gives more than {MAX_SEGMENTS:,} segments, "
                "which is the limit: is that an id column?"
            )
        if len(numbers) > MAX_PERIODS:
            assert self.plan.periods is not None
            first, last = self.plan.periods.edges(np.array([numbers[0], numbers[-1]])).cast(str)
            raise InputError(
                f"there are more than {MAX_PERIODS:,} periods, which is the limit, from {first} to "
                f"{last}: choose a longer period with every (--every)"
            )
        if len(numbers) * (segments + 1) > MAX_TIMELINE_POINTS:
            raise InputError(
                f"{segments:,} segments in {len(numbers):,} periods are more than "
                f"{MAX_TIMELINE_POINTS:,} results, which is the limit: choose fewer segments, or a "
                "longer period with every (--every)"
            )


def is_positive(batch: Batch, model_number: int) -> Bools:
    """Which rows are positive for a model. With classes, they are those of its own class."""
    return batch.positive if batch.class_codes is None else batch.class_codes == model_number
