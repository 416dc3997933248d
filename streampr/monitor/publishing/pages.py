"""What the monitor shows: eval's JSON and report, with a timeline and the monitor's own state."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from streampr.charts.content import AlertStatus, MonitorStatus, ReportContent
from streampr.common.units import format_span, from_micros
from streampr.evaluation.periods import Periods
from streampr.evaluation.records import records
from streampr.evaluation.segments import segment_name
from streampr.monitor.engine import Engine
from streampr.monitor.measuring import MOST_SEGMENTS, OTHERS, Measurement

_ALWAYS_SHOWN = ("predictions", "rejected_lines")


def latest_json(
    engine: Engine, window: Measurement, timeline: pl.DataFrame, status: dict[str, Any]
) -> dict[str, Any]:
    return window.evaluation.to_dict() | {
        "results": records(window.table(), window.evaluation.segments),
        "dropped": status["counts"]["dropped_rows"],
        "timeline": records(timeline, engine.history.segments),
        "monitor": status,
    }


def live_page(
    engine: Engine, window: Measurement, timeline: pl.DataFrame, status: dict[str, Any], source: str
) -> ReportContent:
    settings = engine.settings
    alerts = [
        AlertStatus(
            alert["rule"],
            alert["state"],
            alert["model"],
            segment_name(alert["segment"]),
            alert["detail"],
            alert["since"] and datetime.fromisoformat(alert["since"]),
        )
        for alert in status["alerts"]
    ]
    size = settings.window
    span = f"{size:,} labelled rows" if isinstance(size, int) else format_span(size)
    figures: list[tuple[str, str | int]] = [("Window", f"last {span}")]
    figures += [
        (name.replace("_", " ").capitalize(), count)
        for name, count in status["counts"].items()
        if count or name in _ALWAYS_SHOWN
    ]
    content = _content(window, settings.options.title, source)
    return replace(
        content,
        timeline=timeline if timeline.height else None,
        notes=[*content.notes, f"The timeline has a point {settings.periods}."],
        monitor=MonitorStatus(
            updated=datetime.fromisoformat(status["updated"]),
            labelled_share=window.labelled_share(),
            alerts=alerts,
            figures=figures,
            gaps=status["gaps"],
            refresh_seconds=settings.refresh.total_seconds(),
        ),
    )


def dated_report(
    periods: Periods, number: int, period: Measurement, title: str, *, provisional: bool
) -> tuple[str, ReportContent]:
    """The file's name, which sorts by date, and its content."""
    start, end = periods.starts(np.array([number, number + 1])).tolist()
    name, span = f"row-{start:015d}", f"predictions {start + 1:,} to {end:,}"
    if periods.timed:
        fraction = ".%f" if periods.every.microseconds else ""  # type: ignore[union-attr]
        name = from_micros(start).strftime(f"%Y-%m-%dT%H%M%S{fraction}Z").zfill(18)
        edges = periods.edges(np.array([number, number + 1]))
        span = " to ".join(edges.dt.to_string("%Y-%m-%d %H:%M:%S %Z"))
    state = f"{period.labelled_share():.1%} labelled" + (", provisional" if provisional else "")
    return name, _content(period, title, f"{span}; {state}")


def _content(measurement: Measurement, title: str, source: str) -> ReportContent:
    content = measurement.evaluation.report_content(title)
    notes = []
    if len(measurement.evaluation.segments) > MOST_SEGMENTS + 1:
        notes.append(f"All but the {MOST_SEGMENTS:,} largest segments are shown as {OTHERS}.")
    return replace(content, summary=measurement.table(), source=source, notes=notes)
