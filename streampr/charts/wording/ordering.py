"""The order in which a report lists things. Whatever it must cut, it cuts from the end."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import polars as pl

from streampr.charts.content import AlertStatus, ReportContent
from streampr.figures.conditions import CheckResult
from streampr.figures.formats import FEW_ROWS


def all_rows(frame: pl.DataFrame) -> pl.DataFrame:
    """The figures that are of no one segment, with null for an undefined value."""
    return frame.filter(segment="").fill_nan(None)


def by_roc_auc(content: ReportContent) -> list[dict[str, Any]]:
    """Each model's figures on all rows, from the highest ROC AUC down."""
    overall = all_rows(content.summary)
    return overall.sort("roc_auc", descending=True, nulls_last=True, maintain_order=True).to_dicts()


def firing(content: ReportContent) -> list[AlertStatus]:
    alerts = content.monitor.alerts if content.monitor else ()
    return [alert for alert in alerts if alert.state == "firing"]


def echoes(alerts: Sequence[AlertStatus]) -> Collection[AlertStatus]:
    """Of firing alerts, those in a segment whose rule fires on all rows of the model too."""
    everywhere = {(alert.rule, alert.model) for alert in alerts if not alert.segment}
    return dict.fromkeys(a for a in alerts if a.segment and (a.rule, a.model) in everywhere)


def model_in_focus(content: ReportContent) -> str | None:
    """The model on the cards: a report's best, and on a live page the one in trouble.

    A live page never picks the best, which would change just when a model goes wrong. A report
    without labels has no best, and picks the model whose scores have moved most.
    """
    if content.monitor is None:
        rows = by_roc_auc(content)
        if rows and rows[0]["roc_auc"] is None:
            rows.sort(key=lambda row: row.get("psi") or 0, reverse=True)
        return next((row["model"] for row in rows), None)
    troubled = [*sorted(firing(content), key=_precedence), *content.monitor.past_alerts]
    names = [*(alert.model for alert in troubled), *content.models]
    return next((name for name in names if name in content.models), None)


def chosen_models(content: ReportContent, most: int, *, undefined_first: bool = False) -> list[str]:
    """The models to show: the one in focus, those with an alert or failed check, the weakest."""
    rows = by_roc_auc(content)[::-1]
    rows.sort(key=lambda row: (row["roc_auc"] is None) != undefined_first)
    failed = [check for check in worst_checks_first(content.checks) if not check.passed]
    wanted = [
        *([model_in_focus(content)] if content.class_averages is None else []),
        *(alert.model for alert in firing(content)),
        *(check.model for check in failed if not math.isnan(check.value)),
        *(row["model"] for row in rows),
    ]
    known = [name for name in dict.fromkeys(wanted) if name is not None and name in content.models]
    return known[:most]


def worst_checks_first(checks: Sequence[CheckResult]) -> list[CheckResult]:
    """Failures by how far they miss. Conditions take turns, as their distances do not compare."""

    def miss(check: CheckResult) -> float:
        distance = abs(check.value - check.limit)
        return -math.inf if math.isnan(distance) else -distance if check.passed else distance

    seen: Counter[tuple[str, bool]] = Counter()

    def turn(check: CheckResult) -> tuple[bool, bool, int]:
        seen[check.condition, check.passed] += 1
        return check.passed, math.isnan(check.value), seen[check.condition, check.passed]

    return sorted(sorted(checks, key=miss, reverse=True), key=turn)


def worst_alerts_first(alerts: Sequence[AlertStatus], segments: Sequence[str]) -> list[AlertStatus]:
    """Alerts firing, undecided, then fine; within each, all rows and then `segments` in order."""
    places = {name: place for place, name in enumerate(["", *segments])}
    states = {"firing": 0, "ok": 2, "resolved": 2}
    alerts = sorted(alerts, key=_precedence)
    return sorted(alerts, key=lambda a: (states.get(a.state, 1), places.get(a.segment, math.inf)))


def weakest_segments_first(summary: pl.DataFrame) -> pl.DataFrame:
    """Segments' rows in order of how surely their ROC AUC is below the model's on all rows.

    Ranking by the top of the interval keeps a handful of unlucky rows from outranking a real
    weakness. An estimate stands in for a withheld figure. Adds the columns overall, shortfall and
    uncertain.
    """

    def first_known(*names: str) -> pl.Expr:
        names += tuple(f"estimated_{name}" for name in names)
        return pl.coalesce(name for name in names if name in summary)

    overall = all_rows(summary).select("model", overall=first_known("roc_auc"))
    order = ["shortfall", *({"psi"} & set(summary.columns)), "rows"]
    return (
        summary.filter(pl.col("segment") != "")
        .fill_nan(None)
        .join(overall, on="model", how="left", maintain_order="left")
        .with_columns(
            shortfall=pl.col("overall") - first_known("roc_auc_high", "roc_auc"),
            uncertain=pl.min_horizontal("positives", "negatives") < FEW_ROWS,
        )
        .sort(order, descending=True, nulls_last=True, maintain_order=True)
    )


def _precedence(alert: AlertStatus) -> tuple[bool, float]:
    """A sort key: alerts on all rows first, then the oldest, so that a new one changes nothing."""
    began = alert.began.timestamp() if isinstance(alert.began, datetime) else alert.began
    return bool(alert.segment), math.inf if began is None else began
