"""The paired tests and the figures by group, from the rows that an evaluation has kept."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streampr.common.arrays import Floats
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.rowwise.comparisons import Comparisons
from streampr.evaluation.rowwise.group_figures import AT_BASELINE_RATE, GROUP_AUCS, GroupFigures
from streampr.evaluation.rowwise.group_sums import GroupSweep, bring_together
from streampr.evaluation.rowwise.kept_rows import length, recut
from streampr.evaluation.rowwise.shuffle import Executor, Handle, LocalExecutor
from streampr.evaluation.rowwise.splits import Split, period_splits, segment_splits
from streampr.evaluation.rowwise.sweep import Sweep, SweepView
from streampr.evaluation.tables import ResultTables
from streampr.figures.catalogue import AREAS, COMPARED
from streampr.metrics.corners import Values, ratio
from streampr.metrics.intervals import Uncertainty
from streampr.metrics.rowwise.group_errors import with_pairs
from streampr.scores.budget import Budget

if TYPE_CHECKING:
    from streampr.evaluation.baseline import Baseline


class KeptTables(NamedTuple):
    """Kept rows, ready for an executor: each handle is a list of slices of tables."""

    executor: Executor
    tables: list[Handle]
    columns: set[str]

    @classmethod
    def taken_from(cls, grouped: GroupedScores, budget: Budget) -> "KeptTables":
        """The rows that this process has kept, with the memory that the budget has left."""
        room = budget.limit - sum(store.nbytes for store in grouped.stores())
        kept, grouped.kept = grouped.kept, None
        assert kept is not None
        executor = LocalExecutor(sum(map(length, kept.tables)), room, budget.folder)
        return cls(executor, recut(kept.tables, executor.table_rows), kept.columns)

    def sweeps(self, splits: Iterable[Split], models: Sequence[int]) -> Iterator[Sweep]:
        """A sweep of each split that has rows."""
        for split in splits if self.tables else ():
            view = SweepView(split, "weight" in self.columns, "count" in self.columns)
            sweep = Sweep(self.executor, self.tables, view, models)
            if sweep.tables:
                yield sweep


def analyse_rows(
    grouped: GroupedScores, kept: KeptTables, baseline: "Baseline | None"
) -> Comparisons | None:
    """Give the scores their `group_figures` and test the models, as far as the plan asks."""
    comparisons = Comparisons(grouped) if grouped.plan.compare else None
    if grouped.plan.group is not None:
        grouped.group_figures = _GroupAnalysis(grouped, kept, baseline, comparisons).figures
    elif comparisons:
        for sweep in kept.sweeps(segment_splits(grouped), range(len(grouped.plan.models))):
            comparisons.test_rows(sweep)
    return comparisons


class _GroupAnalysis:
    """The `figures` of rows that come in groups, for every segment and period."""

    def __init__(
        self,
        grouped: GroupedScores,
        kept: KeptTables,
        baseline: "Baseline | None",
        comparisons: Comparisons | None,
    ) -> None:
        models, segments = grouped.plan.models, len(grouped.segments.index) + 1
        periods = len(grouped.period_numbers())
        self.figures = GroupFigures.undefined(models, segments, periods, grouped.prevalence)
        self._baseline_rates = _positive_rates(baseline, grouped) if baseline else None
        if baseline:
            self.figures.declare(AT_BASELINE_RATE)
        if not kept.tables:
            return
        tables, self._piles = bring_together(kept.executor, kept.tables)
        kept = kept._replace(tables=tables)
        # With classes, each model has a positive class of its own.
        numbers = range(len(models))
        classes = {model: [model] for model in numbers} if grouped.plan.classes else {1: [*numbers]}
        for positive, some in classes.items():
            for splits, tests in ((segment_splits, comparisons), (period_splits, None)):
                own = (replace(split, positive_class=positive) for split in splits(grouped))
                for sweep in kept.sweeps(own, some):
                    self._measure(sweep, tests)

    def _measure(self, sweep: Sweep, comparisons: Comparisons | None) -> None:
        figures, split, models = self.figures, sweep.view.split, len(sweep.models)
        groups, where = GroupSweep(sweep, self._piles), np.ix_(np.array(sweep.models), split.points)
        sizes = groups.sizes
        figures.arrays["groups"][where] = sizes.mixed

        def record(name: str, values: Floats, errors: Uncertainty, caution: Values = 1.0) -> None:
            """The models come first, and then any pairs."""
            figures.record(name, where, values[:models], errors.of(slice(models)), caution)
            if comparisons and name in COMPARED:
                comparisons.record(name, split, values[models:], errors.of(slice(models, None)))

        def record_area(name: str, area: int) -> None:
            caution = [ratio(each.cautious_precision, each.average_precision) for each in placed]
            errors = sums.influence.uncertainty(area, sizes)
            record(name, with_pairs(sweep.areas[area]), errors, caution if area else 1.0)

        placed = sweep.place(figures.prevalence, groups.negative_rows, curves=bool(comparisons))
        sums = groups.sums(pairs=bool(comparisons))
        for area, name in enumerate(AREAS):
            record_area(name, area)
        for name, means in zip(GROUP_AUCS, (sums.by_rows, sums.unweighted), strict=True):
            record(name, np.where(sizes.mixed, means.mean, np.nan), means.uncertainty(sizes.mixed))
        if comparisons:
            comparisons.record_crossings(split, placed, sizes.effective)
        if self._baseline_rates is not None:
            rates = self._baseline_rates[sweep.models[0], figures.segment_of(split.points)]
            placed, sums = sweep.place(rates, groups.negative_rows), groups.sums(pairs=False)
            record_area(AT_BASELINE_RATE, 1)


def _positive_rates(baseline: "Baseline", grouped: GroupedScores) -> Floats:
    """The baseline's rate for each model and for each segment's point."""
    codes = ResultTables(grouped).codes
    references = baseline.references(sorted(codes, key=codes.__getitem__)).values()
    return np.array([each.positive_rate[each.segment] for each in references])
