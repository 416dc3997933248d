"""The paired tests of an evaluation's models, for each segment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import combinations

import numpy as np
import polars as pl

from streampr.common.arrays import Floats
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.rowwise.kept_rows import RowTable, column_of
from streampr.evaluation.rowwise.splits import Split
from streampr.evaluation.rowwise.sweep import SetRows, Sweep, SweepView
from streampr.evaluation.segments import display_order
from streampr.figures.catalogue import AREAS, COMPARED
from streampr.metrics.intervals import CONFIDENCE_LEVEL, Uncertainty
from streampr.metrics.rowwise.curve_crossing import crossing
from streampr.metrics.rowwise.group_errors import with_pairs
from streampr.metrics.rowwise.paired_tests import TEST_COLUMNS, GapSums, holm, paired_test
from streampr.metrics.rowwise.row_influence import AreaSums, total_of


class Comparisons:
    """The tests of each pair of models, which are filled in one split of the rows at a time."""

    def __init__(self, grouped: GroupedScores) -> None:
        self._grouped, self._pairs = grouped, list(combinations(grouped.plan.models, 2))
        undefined = np.full((len(self._pairs), len(grouped.segments.index) + 1), np.nan)
        self._columns: dict[str, Floats] = defaultdict(undefined.copy)

    def test_rows(self, sweep: Sweep) -> None:
        """Test the sets of one sweep, with every row taken as independent."""
        executor, split = sweep.executor, sweep.view.split
        sums = sweep.place(self._grouped.prevalence, curves=True)
        calls = (
            (table, sweep.view, sweep.returned(index), sweep.centres)
            for index, table in enumerate(sweep.tables)
        )
        parts = executor.run_each(_gap_sums, calls)
        gaps: GapSums = executor.fetch(reduce(lambda a, b: executor.run(total_of, [a, b]), parts))
        for area, name in enumerate(AREAS):
            differences = with_pairs(sweep.areas[area])[len(sums) :]
            self.record(name, split, differences, gaps.uncertainty(area))
        self.record_crossings(split, sums, gaps.sizes)

    def record(self, figure: str, split: Split, differences: Floats, errors: Uncertainty) -> None:
        for name, values in paired_test(differences, errors, CONFIDENCE_LEVEL).items():
            self._columns[COMPARED[figure] + name][:, split.points] = values

    def record_crossings(self, split: Split, sums: Sequence[AreaSums], sizes: Floats) -> None:
        for pair, (a, b) in enumerate(combinations(sums, 2)):
            found = crossing(a.recall, b.recall, sizes)
            for name, values in zip(("crossing_fpr", "first_leads"), found, strict=True):
                self._columns[name][pair, split.points] = values

    def frame(self, segment_names: Iterable[str]) -> pl.DataFrame:
        """A row for each segment and pair of models, given the names in the order of display."""
        keys = self._grouped.segments.index.keys
        points = np.append(0, display_order(keys) + 1) if len(keys) else [0]
        names = [(*pair, name) for name in segment_names for pair in self._pairs]
        frame = pl.DataFrame(names, ["model_a", "model_b", "segment"], orient="row")

        def column(name: str) -> Floats:
            return self._columns[name].T[points].ravel()

        for figure in (*AREAS, "group_auc") if self._grouped.plan.group is not None else AREAS:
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


def _gap_sums(
    table: Sequence[RowTable],
    view: SweepView,
    returned: Sequence[Sequence[RowTable]],
    centres: Floats,
) -> GapSums:
    rows = SetRows(table, view)
    cells = rows.cells.astype(np.int64)
    # By model, area and row: how far each row moves the area, for each share of its class.
    influence = np.empty((len(returned), len(AREAS), len(cells)))
    for model, (first, *slices) in enumerate(returned):
        order = np.asarray(first["order"]).astype(np.int64)
        for area, name in enumerate(AREAS):
            influence[model, area][order] = column_of(slices, name)
            influence[model, area] -= centres[model, area].take(cells)
    return GapSums.of(influence, cells, len(view.split), rows.mass, rows.weights)
