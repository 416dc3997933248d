"""The outcomes of a request's conditions, for each model and segment."""

from collections.abc import Iterator, Sequence

import polars as pl

from streampr.figures.conditions import CheckResult, Condition


def run_checks(
    conditions: Sequence[Condition],
    summary: pl.DataFrame,
    class_averages: pl.DataFrame | None,
    baseline: pl.DataFrame | None,
    *,
    segments: bool,
) -> Iterator[CheckResult]:
    """Hold the results of all rows, and if asked of each segment, to each condition in turn."""
    before = (
        {} if baseline is None else {(x["model"], x["segment"]): x for x in baseline.to_dicts()}
    )
    for condition in conditions:
        table = summary
        if class_averages is not None and condition.figure.section == "classes":
            average, area = condition.column.split("_", 1)
            table = class_averages.filter(average=average).rename({"average": "model"})
            table = table.rename({x: f"{average}_{x}" for x in table.columns if area in x})
        for row in (table if segments else table.filter(segment="")).iter_rows(named=True):
            yield condition.check(row, before.get((row["model"], row["segment"]), {}))
