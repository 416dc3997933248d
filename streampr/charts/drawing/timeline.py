"""Charts of any figure over time, or over row numbers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import polars.selectors as cs

from streampr.charts.content import AlertStatus
from streampr.charts.drawing import vega
from streampr.charts.drawing.vega import Spec, number
from streampr.charts.names import shorten
from streampr.common.arrays import Floats, Ints
from streampr.figures.catalogue import FIGURES, figures_in
from streampr.figures.figure import Figure, Row

_FEWEST_POINTS, _MOST_POINTS = 30, 750  # of one line
_OTHER_VALUES = 8  # about how many a period needs besides its figures: dates, sizes and intervals
_MOST_BANDS = 3  # more intervals than this hide each other

# A figure that is drawn dashed in the chart of another, and what the subtitle calls it.
_DASHED = {
    "rows": ("predictions", "solid: labelled; dashed: all predictions"),
    **{
        name.removeprefix("expected_"): (name, "dashed: expected from the scores")
        for name in FIGURES
        if name.startswith("expected_")
    },
}
# Without a click, a page would drown in charts of these.
_MINOR_SECTIONS = ("best", "change")
_MINOR_FIGURES = ("break_even", "f1", "mcc", "flagged", "labelled_share", "group_auc_unweighted")
_TICK_FORMATS = {
    **dict.fromkeys(("hours", "minutes"), "%H:%M"),
    **dict.fromkeys(("date", "week"), "%b %d"),
    "seconds": "%H:%M:%S",
    **dict.fromkeys(("month", "quarter"), "%b"),
}


@dataclass(frozen=True)
class DrawnTimeline:
    """The periods to draw, out of `periods` a line. `zone` is None for row numbers.

    `thinned` names the segments that have lost periods, with "" for all rows.
    """

    rows: pl.DataFrame
    figures: Sequence[Figure]
    models: list[str]
    zone: str | None
    periods: int
    thinned: Collection[str]
    approximate: bool
    #: The whole row of the period with the most rows, which tells why a figure is never defined.
    busiest: Row


def charted_figures(frame: pl.DataFrame) -> list[Figure]:
    """The figures of a timeline that have a chart of their own, both areas first."""
    within = {name for name, _ in _DASHED.values()}
    figures = [
        figure
        for figure in figures_in(frame.columns)
        if figure.name not in within and figure.section != "estimated"
        if not figure.detail or figure.name == "positive_rate"
    ]
    if "predictions" in frame and not frame["rows"].sum():
        known = frame.fill_nan(None).drop("positives", "negatives")  # which would be flat at 0
        figures = [f for f in figures if any(known[c].count() for c in _columns(known, f))]
    return sorted(figures, key=lambda figure: figure.name not in ("roc_auc", "average_precision"))


def is_major(figure: Figure) -> bool:
    """Whether a page shows the figure's timeline unasked."""
    minor = figure.section in _MINOR_SECTIONS or figure.name in _MINOR_FIGURES
    return not minor and (figure.style != "count" or figure.name == "rows")


def drawn_timeline(
    frame: pl.DataFrame,
    labels: Mapping[str, str],
    figures: Sequence[Figure],
    values: Mapping[str, int],
) -> DrawnTimeline:
    """The periods and columns that draw `figures`, in about so many `values` for each segment."""
    approximate = "approximate" in frame and frame["approximate"].any()
    busiest = frame.top_k(1, by="rows").row(0, named=True)
    bands = frame["model"].n_unique() <= _MOST_BANDS
    drawn = _columns(frame, *figures, bands=bands)
    extras = [name for name in ("window_start", "rows", "provisional") if name in frame]
    frame = frame.select(*dict.fromkeys(["model", "segment", "start", "end", *extras, *drawn]))
    frame = frame.fill_nan(None).sort("start").with_columns(pl.col("model").replace(labels))
    kind, zone = frame.schema["start"], None
    if isinstance(kind, pl.Datetime):
        # Wall-clock times are drawn as if UTC, so that every reader sees the same days.
        zone = kind.time_zone or "UTC"
        frame = frame.with_columns(cs.datetime().dt.replace_time_zone(None).dt.epoch("ms"))
    lines = frame.partition_by("model", "segment")
    major = list(filter(is_major, figures)) or figures
    kept = _columns(frame, *major)
    models_in = Counter(line["segment"][0] for line in lines)
    parts, thinned = [], set()
    for line in lines:
        segment = line["segment"][0]
        points = values[segment] // (models_in[segment] * (len(figures) + _OTHER_VALUES))
        parts.append(thin_periods(line, kept, max(min(points, _MOST_POINTS), _FEWEST_POINTS)))
        if len(parts[-1]) < len(line):
            thinned.add(segment)
    rows = pl.concat(parts)
    exact = [figure.name for figure in figures if figure.style in ("score", "count")]
    rounded = [name for name in drawn if rows[name].dtype.is_float() and name not in exact]
    rows = rows.with_columns(map(_rounded, rounded))
    models = list(labels.values())
    return DrawnTimeline(rows, figures, models, zone, len(lines[0]), thinned, approximate, busiest)


def all_rows_timeline(
    frame: pl.DataFrame | None, labels: Mapping[str, str], values: int = 24_000
) -> DrawnTimeline | None:
    """Every figure of the labelled models on all rows, in about so many values at most."""
    if frame is None:
        return None
    frame = frame.filter(pl.col("model").is_in(list(labels)), segment="")
    if frame.is_empty():
        return None
    return drawn_timeline(frame, labels, charted_figures(frame), {"": values})


def thin_periods(periods: pl.DataFrame, metrics: list[str], limit: int) -> pl.DataFrame:
    """At most `limit` of one model's periods, keeping every metric's peaks, dips and gaps."""
    if len(periods) <= limit:
        return periods
    values = periods.select(metrics).to_numpy().astype(float)
    kept, stretches = np.arange(len(periods)), limit // 2
    while len(kept) > limit and stretches:
        kept = _extremes(values, stretches)
        stretches = min(stretches - 1, stretches * limit // len(kept))
    return periods[kept]


def _extremes(values: Floats, stretches: int) -> Ints:
    """The first and last rows, and in each stretch those where a column is lowest or highest."""
    starts = np.arange(stretches + 1) * len(values) // stretches
    places = np.minimum(starts[:-1, None] + np.arange(np.diff(starts).max()), starts[1:, None] - 1)
    chosen = np.zeros(len(values), bool)
    chosen[[0, -1]] = True
    for sign in (1, -1):
        lowest = np.nan_to_num(sign * values[places], nan=np.inf).argmin(axis=1)
        chosen[np.take_along_axis(places, lowest, axis=1)] = True
    # One undefined period after a chosen one is enough to stop a line from bridging a gap.
    [chosen_places] = chosen.nonzero()
    undefined = np.where(np.isnan(values), np.arange(len(values))[:, None], len(values) - 1)
    return np.union1d(chosen_places, np.minimum.reduceat(undefined, chosen_places))


def timeline_spec(
    timeline: DrawnTimeline,
    figure: Figure,
    *,
    legend: bool = True,
    baselines: Mapping[str, float] | None = None,
    alerts: Sequence[Spec] = (),
    behind: str | None = None,
) -> Spec:
    """A figure's line for each model, with all else that is known about it.

    Args:
        baselines: The baseline's value for each model that has one.
        alerts: Rows from `alert_span`, to shade.
        behind: The name of a table whose line is drawn in grey, for comparison.
    """
    rows, name = timeline.rows, figure.name
    x, y = _time_axis(timeline.zone), _value_axis(figure)
    # Models share their rows, so one colour will do for a count or a rate. Classes do not.
    keys = ["segment", "start", "end"]
    own = _columns(rows, figure)
    shared = figure.bounds == "exact" and rows.n_unique(keys + own) == rows.n_unique(keys)
    colour = {"value": vega.GREY} if shared else vega.SAME_COLOUR
    labels = timeline.models if legend and timeline.models[1:] else ()
    labelled = colour if shared else vega.colour(timeline.models, labels)

    def mark(kind: Spec, column: str = name, upper: str = "", where: str | None = None) -> Spec:
        height: Spec = {"y": y | {"field": column}, **({"y2": {"field": upper}} if upper else {})}
        # A shared figure is one line, through whichever periods each model has kept.
        apart: Spec = {} if shared else {"detail": {"field": "model"}}
        return vega.layer(kind, where=where, x=x, color=colour, **apart, **height)

    def interval(kind: Spec, column: str) -> list[Spec]:
        return [mark(kind, f"{column}_low", f"{column}_high")] if f"{column}_low" in rows else []

    line = mark({"type": "line", "strokeWidth": 1.5})
    line["encoding"]["color"] = labelled
    size = 28 if timeline.periods <= 60 else 7
    marker = {"size": size + 14, "opacity": 1}
    dots = mark({"type": "circle", "size": size, "opacity": 1, "aria": False})
    layers, key = [line, dots], []
    if behind:
        grey = vega.layer({"type": "line", "strokeWidth": 1, "color": vega.FAINT}, x=x, y=y)
        layers.insert(0, grey | {"data": {"name": behind}})
    layers[:0] = interval({"type": "area", "opacity": 0.13}, name)
    if "provisional" in rows and rows["provisional"].any():
        hollow = {"type": "point", "strokeWidth": 1.2, "fill": vega.PAPER}
        layers.append(mark(hollow | marker, where="datum.provisional"))
    dashed, meaning = _DASHED.get(name, ("", ""))
    if _has_values(rows, dashed):
        layers.append(mark({"type": "line", "strokeWidth": 1.5, "strokeDash": [5, 4]}, dashed))
        key.append(meaning)
    if _has_values(rows, estimated := f"estimated_{name}"):
        layers.append(mark({"type": "square"} | marker, estimated))
        layers += interval({"type": "rule", "opacity": 0.4}, estimated)
        key.append("squares: estimated")
    if key:  # a period that has only an estimated or an expected value has a tooltip too
        known = "".join(
            f"isValid(datum.{c}) ? datum.{c} : " for c in (name, estimated, dashed) if c
        )
        dots = mark({"type": "circle", "opacity": 0, "aria": False}, "known")
        dots["transform"] = [{"calculate": f"{known}null", "as": "known"}]
        layers.append(dots)
    dots["name"] = vega.POINTED
    if baselines:
        levels = [{"model": model, name: value} for model, value in baselines.items()]
        rule = {"type": "rule", "strokeDash": [1, 3], "strokeWidth": 1.5}
        layers.append(vega.layer(rule, levels, y=y, color=colour))
        key.append("dotted: baseline")
    if alerts:
        layers = [*_alert_layers(alerts, x), *layers]
    if not key and not _has_values(rows, name):
        layers.append(
            vega.message(f"No value in any period: {shorten(figure.reason(timeline.busiest), 24)}")
        )
    return vega.chart(
        figure.heading,
        layers,
        _tooltip(timeline, figure, shared),
        approximate=timeline.approximate and figure.bounds != "exact",
        subtitle=["; ".join(part) for part in (key[:1], key[1:]) if part],
        height=170 if figure.interval else 120,
    )


def alert_span(alert: AlertStatus, timeline: DrawnTimeline) -> Spec | None:
    """The part of the time axis that an alert's trouble covers, if any."""
    if alert.began is None or isinstance(alert.began, datetime) != bool(timeline.zone):
        return None

    def place(moment: datetime | int) -> int:
        if isinstance(moment, int):
            return moment
        wall = moment.astimezone(ZoneInfo(timeline.zone or "UTC")).replace(tzinfo=UTC)
        return round(wall.timestamp() * 1000)

    first, last = timeline.rows.select(pl.min("start"), last=pl.max("start")).row(0)
    start, end = place(alert.began), last if alert.ended is None else place(alert.ended)
    if end < first:
        return None
    span = {"start": max(start, first), "end": max(end, start)}
    return span | {"firing": alert.state == "firing", "began": start >= first}


def _alert_layers(spans: Sequence[Spec], x: Spec) -> list[Spec]:
    colour = {"condition": {"test": "datum.firing", "value": vega.RED}, "value": vega.FAINT}
    shade = vega.layer({"type": "rect", "opacity": 0.09}, spans, x=x, x2={"field": "end"})
    edge = vega.layer({"type": "rule"}, spans, "datum.began", x=x)
    foot = {"expr": "height - 8"}
    words = {"type": "text", "text": "alert", "align": "right", "dx": -3, "y": foot}
    label = vega.layer(words, spans, "datum.began && datum.firing", x=x | {"field": "earliest"})
    earliest = [{"op": "min", "field": "start", "as": "earliest"}]
    label["transform"].append({"aggregate": earliest, "groupby": ["firing"]})
    for layer in (shade, edge, label):
        layer["encoding"]["color"] = colour
    return [shade, edge | {"name": "alerts"}, label]


def _columns(frame: pl.DataFrame, *figures: Figure, bands: bool = False) -> list[str]:
    """Those of the frame that draw these figures: their own, and those drawn with them."""
    names, ends = [], ("", "_low", "_high") if bands else ("",)
    for figure in figures:
        names += [f"{prefix}{figure.name}{end}" for prefix in ("", "estimated_") for end in ends]
        names += _DASHED.get(figure.name, ())[:1]
    return [name for name in names if name in frame]


def _has_values(rows: pl.DataFrame, column: str) -> bool:
    return column in rows and rows[column].is_not_null().any()


def _rounded(name: str) -> pl.Expr:
    """Four digits, and more where four would make a value look perfect."""
    value = pl.col(name)
    return (
        pl.when(value.is_between(0.999, 1)).then(value.round(7)).otherwise(value.round_sig_figs(4))
    )


def _value_axis(figure: Figure) -> Spec:
    axis: Spec = {"tickCount": 4, "title": None, "minExtent": 34}
    if figure.style == "share":
        axis["format"] = "~%"
    from_zero = figure.style in ("count", "share") or figure.name == "psi"
    return number(figure.name, figure.heading, scale={"zero": from_zero}, axis=axis)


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


def _tooltip(timeline: DrawnTimeline, figure: Figure, shared: bool) -> list[Spec]:
    unit = "utcyearmonthdatehoursminutesseconds"
    as_time = {"type": "temporal", "timeUnit": unit, "format": "%Y-%m-%d %H:%M:%S"}
    edge = as_time if timeline.zone else {"format": ","}
    ends = {"low": "95% interval from", "high": "95% interval to"}
    values = {
        column: FIGURES[column].heading if column in FIGURES else ends[column.rpartition("_")[2]]
        for column in (*_columns(timeline.rows, figure, bands=True), "rows")
    }
    return [
        *([] if shared else [vega.text("model", "Model")]),
        number("window_start" if "window_start" in timeline.rows else "start", "From") | edge,
        number("end", "Until") | edge,
        *(number(column, title, format=",") for column, title in values.items()),
        *([vega.text("provisional", "Provisional")] if "provisional" in timeline.rows else []),
    ]
