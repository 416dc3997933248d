"""Metrics over time, or over row numbers."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from streampr.charts import formatting, vega
from streampr.charts.thinning import thin_periods
from streampr.charts.vega import Spec, number

TITLES = {
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "rows": "Rows",
    "positive_rate": "Positive rate",
}
_INTERVALS = [
    f"{area}_{end}" for area in ("roc_auc", "average_precision") for end in ("low", "high")
]
_TOTAL_POINTS = 1500
_MOST_POINTS = 750
_MOST_BANDS = 3  # more intervals than this hide each other
_TICK_FORMATS = {
    **dict.fromkeys(("hours", "minutes"), "%H:%M"),
    **dict.fromkeys(("date", "week"), "%b %d"),
    "seconds": "%H:%M:%S",
    **dict.fromkeys(("month", "quarter"), "%b"),
}


@dataclass(frozen=True)
class DrawnTimeline:
    """The periods to draw, out of `periods` a model. `zone` is None for row numbers."""

    rows: pl.DataFrame
    models: list[str]
    zone: str | None
    periods: int
    thinned: bool
    approximate: bool


def timeline_of(
    frame: pl.DataFrame | None, names: Mapping[str, str], segment: str = ""
) -> DrawnTimeline | None:
    """One segment's periods, if it has any, for the models that `names` says how to show."""
    if frame is None or frame.is_empty():
        return None
    frame = frame.filter(pl.col("model").is_in(list(names)), segment=segment)
    if frame.is_empty():
        return None
    approximate = "approximate" in frame and frame["approximate"].any()
    extras = ["provisional", "labelled_share", *(_INTERVALS if len(names) <= _MOST_BANDS else ())]
    columns = ["model", "start", "end", *TITLES, *(name for name in extras if name in frame)]
    frame = frame.select(columns).fill_nan(None).sort("start")
    frame = frame.with_columns(pl.col("model").replace(names))
    kind, zone = frame.schema["start"], None
    if isinstance(kind, pl.Datetime):
        # Wall-clock times are drawn as if UTC, so that every reader sees the same days.
        zone = kind.time_zone or "UTC"
        frame = frame.with_columns(pl.col("start", "end").dt.replace_time_zone(None).dt.epoch("ms"))
    limit = max(min(_MOST_POINTS, _TOTAL_POINTS // len(names)), 30)
    by_model = frame.partition_by("model")
    rows = pl.concat(thin_periods(periods, list(TITLES), limit) for periods in by_model)
    rows = rows.with_columns(pl.col(pl.Float64).round_sig_figs(4))
    thinned = len(rows) < len(frame)
    return DrawnTimeline(rows, list(names.values()), zone, len(by_model[0]), thinned, approximate)


def timeline_spec(timeline: DrawnTimeline, metric: str) -> Spec:
    is_area = f"{metric}_low" in _INTERVALS
    x = _time_axis(timeline.zone)
    formats = {"rows": ",d", "positive_rate": "~%"}
    axis = {"tickCount": 4, "title": None, "minExtent": 34, "format": formats.get(metric, "~f")}
    y = number(metric, TITLES[metric], scale={"zero": not is_area}, axis=axis)

    # Models share their rows, so one line will do for a count or a rate. Classes do not.
    shared = not is_area and _same_for_all_models(timeline.rows, metric)
    labels = formatting.legend_names(timeline.models)
    colour = {"value": vega.GREY} if shared else vega.SAME_COLOUR
    labelled = colour if shared else vega.colour(timeline.models, labels if labels[1:] else ())

    dot = {"type": "circle", "size": 28 if timeline.periods <= 60 else 7, "opacity": 1}
    layers = [
        vega.layer({"type": "line", "strokeWidth": 1.5}, x=x, y=y, color=labelled),
        vega.layer(dot | {"aria": False}, x=x, y=y, color=colour),
        vega.hover("true", x=x, y=y, color=colour, tooltip=_tooltip(timeline, metric, shared)),
    ]
    if "provisional" in timeline.rows and timeline.rows["provisional"].any():
        hollow = {"type": "point", "size": 45, "fill": "white", "opacity": 1}
        layers.insert(2, vega.layer(hollow, where="datum.provisional", x=x, y=y, color=colour))
    if f"{metric}_low" in timeline.rows:
        ends: Spec = {"y": y | {"field": f"{metric}_low"}, "y2": {"field": f"{metric}_high"}}
        layers.insert(0, vega.layer({"type": "area", "opacity": 0.13}, x=x, color=colour, **ends))
    if timeline.rows[metric].is_null().all():
        layers.append(vega.message("Undefined in every period"))
    approximate, height = (timeline.approximate, 190) if is_area else (False, 120)
    spec = vega.chart(TITLES[metric], layers, approximate, height=height)
    if shared:  # keep one row for each period
        spec["transform"] = [{"aggregate": [], "groupby": _shared_columns(timeline.rows)}]
    return spec


def _shared_columns(rows: pl.DataFrame) -> list[str]:
    return [name for name in rows.columns if not name.startswith(("model", "roc_", "average_"))]


def _same_for_all_models(rows: pl.DataFrame, metric: str) -> bool:
    return rows.n_unique(["start", "end", metric]) == rows.n_unique(["start", "end"])


def _time_axis(zone: str | None) -> Spec:
    axis = {"grid": False, "tickCount": 6, "labelSeparation": 8}
    if zone is None:
        scale = {"zero": False, "nice": False, "padding": 8}
        return number("start", "First row of the period", scale=scale, axis=axis | {"format": ",d"})
    return {
        "field": "start",
        "type": "temporal",
        "title": f"Start of the period ({zone})",
        "scale": {"type": "utc", "padding": 8},
        "axis": axis | {"format": _TICK_FORMATS},
    }


def _tooltip(timeline: DrawnTimeline, metric: str, shared: bool) -> list[Spec]:
    unit = "utcyearmonthdatehoursminutesseconds"
    as_time = {"type": "temporal", "timeUnit": unit, "format": "%Y-%m-%d %H:%M:%S"}
    edge = as_time if timeline.zone else {"format": ","}
    lines = [
        *([] if shared else [vega.text("model", "Model")]),
        number("start", "From") | edge,
        number("end", "Until") | edge,
        *([] if metric == "rows" else [number(metric, TITLES[metric])]),
        number(f"{metric}_low", "95% interval from"),
        number(f"{metric}_high", "95% interval to"),
        number("rows", "Rows", format=","),
        number("labelled_share", "Labelled", format=".1%"),
        vega.text("provisional", "Provisional"),
    ]
    return [line for line in lines if line["field"] in timeline.rows]
