"""Hold an evaluation's figures to conditions."""

from collections.abc import Iterable, Iterator

import polars as pl

from streampr.charts.content import CheckResult
from streampr.evaluation.conditions import Condition
from streampr.evaluation.questions import CLASS_AVERAGES


def run_checks(
    conditions: Iterable[Condition],
    summary: pl.DataFrame,
    class_averages: pl.DataFrame | None,
    *,
    segments: bool,
) -> Iterator[CheckResult]:
    """A result for each condition and model: on all rows, and with `segments` on each of those."""
    for condition in conditions:
        table, metric = summary, condition.metric
        if class_averages is not None and metric in CLASS_AVERAGES:
            average, metric = metric.split("_", 1)
            table = class_averages.filter(average=average).rename({"average": "model"})
        for row in (table if segments else table.filter(segment="")).iter_rows(named=True):
            value = float("nan" if row[metric] is None else row[metric])
            # An approximate value passes only if the exact one certainly does.
            bounds = (row.get(f"{metric}_{side}", value) for side in ("at_least", "at_most"))
            passed = all(map(condition.holds, bounds))
            yield CheckResult(str(condition), row["model"], value, passed, row["segment"])
