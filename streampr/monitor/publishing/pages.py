"""The content of the monitor's live page and dated reports: eval's report, and its own state."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from streampr.charts.content import AlertStatus, MonitorStatus, ReportContent
from streampr.common.units import format_span, from_micros
from streampr.evaluation import Evaluation
from streampr.evaluation.segments import segment_name
from streampr.monitor.measuring.evaluator import OTHERS
from streampr.monitor.observation import SUBJECT
from streampr.monitor.options import Settings
from streampr.monitor.publishing.results import Results, advice
from streampr.monitor.tuning import LIMITS

_WAITING = {
    "waiting_predictions": "predictions without a label",
    "waiting_labels": "labels without a prediction",
}
_FURTHER_COUNTS = {"stale_periods": "Periods to measure", "future_rows": "Rows dated in the future"}
_REJECTED = {
    "dropped_rows": "rows with a missing value",
    "late_predictions": "predictions for frozen periods",
    "too_late_labels": "labels for frozen periods",
}


def live_page(
    settings: Settings,
    results: Results,
    timeline: pl.DataFrame,
    source: str,
    files: Sequence[str],
    *,
    live: bool,
) -> ReportContent:
    """The page of the current window. Unless `live`, no newer one will follow."""
    status, size, summary = results.status, settings.window, results.summary
    counts, share = status["counts"], summary["labelled_share"][0]
    span = f"{size:,} labelled rows" if isinstance(size, int) else format_span(size)
    figures: list[tuple[str, str | int]] = [("Window", f"last {span}")]
    figures += [
        (name.replace("_", " ").capitalize(), count)
        for name, count in counts.items()
        if (count or name == "predictions")
        and name not in {*_WAITING, *_REJECTED, "rejected_lines"}
    ]
    figures += [(words, status[name]) for name, words in _FURTHER_COUNTS.items() if status[name]]
    content = _content(results.window.evaluation, settings, source)
    return replace(
        content,
        summary=summary,
        timeline=timeline if timeline.height else None,
        periods=str(settings.periods),
        notes=[
            *advice(counts),
            *content.notes,
            "Figures that need no label are of the newest predictions.",
        ],
        monitor=MonitorStatus(
            updated=datetime.fromisoformat(status["updated"]),
            labelled_share=math.nan if share is None else share,
            alerts=list(map(_alert, status["alerts"])),
            past_alerts=list(map(_alert, status["past_alerts"])),
            figures=figures,
            gaps=[_in_zone(gap, settings.timezone) for gap in status["gaps"]],
            refresh_seconds=settings.refresh_seconds if live else None,
            window_start=_moment(status["window_start"]),
            window_end=_moment(status["window_end"]),
            data_through=_moment(status["data_through"]),
            caught_up=status["caught_up"],
            waiting=_in_words(counts, _WAITING),
            rejected=_rejected_lines(status) | _in_words(counts, _REJECTED),
            trouble=status["trouble"] or "",
            files=files,
        ),
    )


def dated_report(
    settings: Settings, number: int, period: Evaluation, provisional: pl.DataFrame | None
) -> tuple[str, ReportContent]:
    """The file's name, which sorts by date, and its content.

    A `provisional` period brings its figures with their estimates, and without those withheld.
    """
    periods = settings.periods
    start, end = periods.start(number), periods.start(number + 1)
    name, span = f"row-{start:015d}", f"predictions {start + 1:,} to {end:,}"
    if isinstance(periods.every, timedelta):
        fraction = ".%f" if periods.every.microseconds else ""
        name = from_micros(start).strftime(f"%Y-%m-%dT%H%M%S{fraction}Z").zfill(18)
        edges = periods.edges(np.array([number, number + 1]))
        span = " to ".join(edges.dt.to_string("%Y-%m-%d %H:%M:%S %Z"))
    share = period.grouped.rows / max(period.grouped.predictions, 1)
    state = f"{share:.1%} labelled" + ("" if provisional is None else ", provisional")
    content = _content(period, settings, f"{span}; {state}")
    if provisional is not None:
        summary = content.summary.select(SUBJECT).join(provisional, SUBJECT, maintain_order="left")
        warning = "Labels are still arriving, and those that come first may not be typical."
        content = replace(content, summary=summary, notes=[warning, *content.notes])
    return name, content


def _content(evaluation: Evaluation, settings: Settings, source: str) -> ReportContent:
    notes = []
    if any(OTHERS in segment.values() for segment in evaluation.segments.values()):
        notes.append(f"All but the {LIMITS.segments:,} largest segments are shown as {OTHERS}.")
    content = evaluation.report_content(settings.options.title)
    return replace(content, source=source, notes=notes, timezone=settings.timezone)


def _in_words(counts: dict[str, int], words: dict[str, str]) -> dict[str, int]:
    return {words[name]: counts[name] for name in words if counts[name]}


def _rejected_lines(status: dict[str, Any]) -> dict[str, int]:
    """Rejected lines by reason, or one total if some were used after all and reasons are lost."""
    lines, reasons = status["counts"]["rejected_lines"], status["rejected_reasons"]
    if sum(reasons.values()) == lines:
        return dict(reasons)
    return {"lines, for the reasons in rejected.jsonl": lines} if lines else {}


def _in_zone(gap: str, timezone: str) -> str:
    time, sentence = gap.split(": ", 1)
    local = datetime.fromisoformat(time).astimezone(ZoneInfo(timezone))
    return f"{local:%Y-%m-%d %H:%M %Z}: {sentence}"


def _alert(alert: dict[str, Any]) -> AlertStatus:
    times = {
        name: _moment(alert.get(name)) for name in ("since", "began", "ended", "evidence_through")
    }
    texts: dict[str, Any] = {
        name: alert.get(name) or "" for name in ("rule", "state", "model", "detail", "figure")
    }
    return AlertStatus(segment=segment_name(alert["segment"]), **texts, **times)


def _moment(time: str | int | None) -> Any:
    """A time, or as it stands a row's number or None."""
    return datetime.fromisoformat(time) if isinstance(time, str) else time
