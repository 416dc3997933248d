"""The paired tests and the figures by group, from the rows that an evaluation has kept."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from streampr.common.arrays import Floats
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.rowwise.group_figures import AT_BASELINE_RATE, GROUP_AUCS, GroupFigures
from streampr.evaluation.rowwise.grouping import GroupSweep, bring_together
from streampr.evaluation.rowwise.kept_rows import RowTable, length, recut
from streampr.evaluation.rowwise.shuffle import Executor, Handle, LocalExecutor
from streampr.evaluation.rowwise.splits import Split, period_splits, segment_splits
from streampr.evaluation.rowwise.sweep import SetRows, Sweep, SweepView, influence_of
from streampr.evaluation.segments import display_order
from streampr.evaluation.tables import ResultTables
from streampr.figures.catalogue import AREAS, COMPARED
from streampr.metrics.corners import Values, ratio
from streampr.metrics.intervals import CONFIDENCE_LEVEL, Uncertainty
from streampr.metrics.rowwise.curve_crossing import crossing
from streampr.metrics.rowwise.group_errors import with_pairs
from streampr.metrics.rowwise.paired_tests import TEST_COLUMNS, GapSums, holm, paired_test
from streampr.metrics.rowwise.row_influence import AreaSums, total_of
from streampr.scores.budget import Budget

if TYPE_CHECKING:
    from streampr.evaluation.baseline import Baseline


class KeptTables(NamedTuple):
    """Kept rows, ready for an executor: each handle is a list of slices of tables."""

    executor: Executor
    tables: list[Handle]
    weighted: bool
    counted: bool

    @classmethod
    def taken_from(cls, grouped: GroupedScores, budget: Budget) -> "KeptTables":
        """The rows that this process has kept, with the memory that the budget has left."""
        room = budget.limit - sum(store.nbytes for store in grouped.stores())
        kept, grouped.kept = grouped.kept, None
        assert kept is not None
        executor = LocalExecutor(sum(map(length, kept.tables)), room, budget.folder)
        return cls(executor, recut(kept.tables, executor.table_rows), kept.weighted, kept.counted)


class RowwiseAnalysis:
    """The `comparisons` and the `group_figures` of an evaluation, where its plan asks for them."""

    def __init__(
        self, grouped: GroupedScores, kept: KeptTables, baseline: "Baseline | None"
    ) -> None:
        self._grouped, self._kept, self._prevalence = grouped, kept, grouped.prevalence
        plan, segments = grouped.plan, len(grouped.segments.index) + 1
        self._pairs = list(combinations(plan.models, 2)) if plan.compare else []
        # Each column of the comparisons, by pair and segment.
        undefined = np.full((len(self._pairs), segments), np.nan)
        self._tests: dict[str, Floats] = defaultdict(undefined.copy)
        self.group_figures: GroupFigures | None = None
        if plan.group is None:
            for split in segment_splits(grouped) if kept.tables else ():
                self._compare_rows(split)
            return
        periods = len(grouped.period_numbers())
        self.group_figures = GroupFigures.undefined(
            plan.models, segments, periods, self._prevalence
        )
        self._baseline_rates = _positive_rates(baseline, grouped) if baseline else None
        if baseline:
            self.group_figures.declare(AT_BASELINE_RATE)
        if not kept.tables:
            return
        tables, self._piles = bring_together(kept.executor, kept.tables)
        self._kept = kept._replace(tables=tables)
        for split in segment_splits(grouped):
            self._measure_groups(split, compare=plan.compare)
        for split in period_splits(grouped):
            self._measure_groups(replace(split, points=split.points + segments), compare=False)

    def comparisons(self, segment_names: Iterable[str]) -> pl.DataFrame:
        """A row for each segment and pair of models, given the names in the order of display."""
        keys = self._grouped.segments.index.keys
        points = np.append(0, display_order(keys) + 1) if len(keys) else [0]
        names = [(*pair, name) for name in segment_names for pair in self._pairs]
        frame = pl.DataFrame(names, ["model_a", "model_b", "segment"], orient="row")

        def column(name: str) -> Floats:
            return self._tests[name].T[points].ravel()

        for figure in (*AREAS, "group_auc") if self.group_figures else AREAS:
            prefix = COMPARED[figure]
            columns = {prefix + name: column(prefix + name) for name in TEST_COLUMNS}
            columns[f"{prefix}holm_p_value"] = holm(columns[f"{prefix}p_value"])
            frame = frame.with_columns(**columns)
            if figure == "roc_auc":
                rate = pl.Series(column("crossing_fpr"))
                first_leads = pl.Series(column("first_leads") == 1)
                leader = pl.when(first_leads).then("model_a").otherwise("model_b")
                frame = frame.with_columns(
                    curves_cross=rate.is_not_nan(),
                    crossing_fpr=rate,
                    leads_at_low_fpr=pl.when(rate.is_not_nan()).then(leader),
                )
        return frame

    def _sweep(self, split: Split, models: Sequence[int]) -> Sweep:
        executor, tables, weighted, counted = self._kept
        return Sweep(executor, tables, SweepView(split, weighted, counted), models)

    def _compare_rows(self, split: Split) -> None:
        """Test the differences with every row taken as independent."""
        sweep = self._sweep(split, range(len(self._grouped.plan.models)))
        if not sweep.tables:
            return
        sums, executor = sweep.place(self._prevalence, curves=True), sweep.executor
        calls = (
            (table, sweep.view, sweep.returned(index), sweep.centres)
            for index, table in enumerate(sweep.tables)
        )
        parts = executor.run_each(_gap_sums, calls)
        gaps: GapSums = executor.fetch(reduce(lambda a, b: executor.run(total_of, [a, b]), parts))
        for area, name in enumerate(AREAS):
            differences = with_pairs(sweep.areas[area])[len(sums) :]
            self._test(name, split, differences, gaps.uncertainty(area))
        self._cross(split, sums, gaps.sizes)

    def _measure_groups(self, split: Split, *, compare: bool) -> None:
        models = range(len(self._grouped.plan.models))
        if not self._grouped.plan.classes:
            self._measure_models(split, models, compare=compare)
            return
        for model in models:
            self._measure_models(replace(split, positive_class=model), [model], compare=False)

    def _measure_models(self, split: Split, models: Sequence[int], *, compare: bool) -> None:
        sweep, figures = self._sweep(split, models), self.group_figures
        if not sweep.tables or figures is None:
            return
        groups, where, own = (
            GroupSweep(sweep, self._piles),
            np.ix_(np.array(models), split.points),
            len(models),
        )
        sizes = groups.sizes
        figures.arrays["groups"][where] = sizes.mixed

        def record(name: str, values: Floats, errors: Uncertainty, caution: Values = 1.0) -> None:
            """The models come first, and then any pairs."""
            figures.record(name, where, values[:own], errors.of(slice(own)), caution)
            if compare and name in COMPARED:
                self._test(name, split, values[own:], errors.of(slice(own, None)))

        def record_area(name: str, area: int) -> None:
            caution = [ratio(each.cautious_precision, each.average_precision) for each in placed]
            errors = sums.influence.uncertainty(area, sizes)
            record(name, with_pairs(sweep.areas[area]), errors, caution if area else 1.0)

        placed = sweep.place(self._prevalence, groups.negative_rows, curves=compare)
        sums = groups.sums(pairs=compare)
        for area, name in enumerate(AREAS):
            record_area(name, area)
        for name, means in zip(GROUP_AUCS, (sums.by_rows, sums.unweighted), strict=True):
            record(name, np.where(sizes.mixed, means.mean, np.nan), means.uncertainty(sizes.mixed))
        if compare:
            self._cross(split, placed, sizes.effective)
        if self._baseline_rates is not None:
            rates = self._baseline_rates[models[0], figures.segment_of(split.points)]
            placed, sums = sweep.place(rates, groups.negative_rows), groups.sums(pairs=False)
            record_area(AT_BASELINE_RATE, 1)

    def _test(self, figure: str, split: Split, differences: Floats, errors: Uncertainty) -> None:
        for name, values in paired_test(differences, errors, CONFIDENCE_LEVEL).items():
            self._tests[COMPARED[figure] + name][:, split.points] = values

    def _cross(self, split: Split, sums: Sequence[AreaSums], sizes: Floats) -> None:
        for pair, (a, b) in enumerate(combinations(sums, 2)):
            found = crossing(a.recall, b.recall, sizes)
            for name, values in zip(("crossing_fpr", "first_leads"), found, strict=True):
                self._tests[name][pair, split.points] = values


def _positive_rates(baseline: "Baseline", grouped: GroupedScores) -> Floats:
    """The baseline's rate for each model and for each segment's point."""
    codes = ResultTables(grouped).codes
    references = baseline.references(sorted(codes, key=codes.__getitem__)).values()
    return np.array([each.positive_rate[each.segment] for each in references])


def _gap_sums(
    table: Sequence[RowTable],
    view: SweepView,
    returned: Sequence[Sequence[RowTable]],
    centres: Floats,
) -> GapSums:
    rows = SetRows(table, view)
    influence = influence_of(rows, returned, centres)
    return GapSums.of(influence, rows.cells, len(view.split), rows.mass, rows.weights)
