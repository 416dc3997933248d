"""The Vega-Lite pieces that all charts share.

Specifications are plain dictionaries, so that a report pays for neither Altair's import nor its
validation; the tests validate them. Users' text is only ever data or a quoted string, never a
field name.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
from rich.cells import cell_len

Spec = dict[str, Any]

COLOURS = (
    *("#2563c9", "#e8710a", "#12915a", "#cc2f45", "#8752c7", "#8a5a3c"),
    *("#e06bb5", "#11a8bd", "#9a9a12", "#1d2f6b", "#74b4f2", "#e8b310"),
)
INK, GREY, FAINT, RED, PAPER = "#1b2333", "#667085", "#98a2b3", "#b42318", "#ffffff"
_GRID, _AXIS = "#eceef2", "#c5cad3"

#: What a page's dark theme puts in place of a colour. The others serve in both.
DARK = {
    INK: "#e6e9ef",
    GREY: "#9aa4b5",
    FAINT: "#737e92",
    RED: "#ff8a80",
    PAPER: "#191e28",
    _GRID: "#272e3b",
    _AXIS: "#465064",
    "#2563c9": "#5c9bf5",
    "#12915a": "#2fbf81",
    "#cc2f45": "#f2607a",
    "#8752c7": "#b085ec",
    "#8a5a3c": "#c08d68",
    "#1d2f6b": "#d5d9ff",
    "#74b4f2": "#a5e3f7",
}

# For a chart's other layers, which share the scale of the one that has `colour`.
SAME_COLOUR: Spec = {"field": "model", "type": "nominal", "title": "Model", "legend": None}

#: The name of the layer whose nearest point gets the chart's tooltip.
POINTED = "pointed"

# Only for whole pages and pictures: Altair cannot combine charts that have a configuration.
THEME: Spec = {
    "font": "system-ui, Segoe UI, Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "gridColor": _GRID,
        "domainColor": _AXIS,
        "tickColor": _AXIS,
        "labelColor": GREY,
        "labelFontSize": 11,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": 500,
        "titlePadding": 8,
    },
    "legend": {"labelColor": INK, "labelFontSize": 12, "symbolStrokeWidth": 3},
    "title": {"anchor": "start", "color": INK, "fontSize": 14, "subtitleColor": GREY},
}

_INFINITIES = {float("inf"): "∞", float("-inf"): "-∞"}


def chart(
    title: str,
    layers: Sequence[Spec],
    tooltip: Sequence[Spec],
    *,
    approximate: bool,
    subtitle: Sequence[str] = (),
    legend: Sequence[str] = (),
    height: int = 340,
) -> Spec:
    """Layers over rows that the caller will supply.

    The tooltip is only described: the page's script and `api` each show it in their own way.
    The page also writes the labels of the `legend` itself, so that they can wrap.
    """
    heading = {"text": f"{title} (approximate)" if approximate else title}
    return {
        "title": heading | ({"subtitle": list(subtitle)} if subtitle else {}),
        "width": 380,
        "height": height,
        "layer": list(layers),
        "usermeta": {"tooltip": list(tooltip), "legend": list(legend)},
        # Charts that are put side by side share colours, but each keeps the areas in its legend.
        "resolve": {"legend": {"color": "independent"}},
    }


def records(rows: pl.DataFrame) -> list[Spec]:
    columns = [json_values(column.to_list()) for column in rows]
    return [dict(zip(rows.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def json_values(values: Iterable[Any]) -> list[Any]:
    """Values as JSON can hold them: NaN is null, and an infinity is text."""
    return [_INFINITIES.get(value, value) if value == value else None for value in values]


def layer(
    mark: Spec, rows: Sequence[Spec] | None = None, where: str | None = None, **encoding: Any
) -> Spec:
    """A mark over rows of its own or those of the chart, for which `where` holds."""
    return {
        "mark": mark,
        "encoding": encoding,
        **({} if rows is None else {"data": {"values": rows}}),
        **({} if where is None else {"transform": [{"filter": where}]}),
    }


def pointed(layer: Spec) -> Spec:
    return layer | {"name": POINTED}


def number(field: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **({"title": title} if title else {}), **more}


def text(field: str, title: str) -> Spec:
    # "c" leaves a value as it is. With no format, Vega-Lite 6.4 loses it in a nearest-row tooltip.
    return {"field": field, "type": "nominal", "title": title, "format": "c"}


def rate(field: str, title: str) -> Spec:
    """An axis from 0 to 1."""
    return number(field, title, scale={"domain": [0, 1]}, axis={"tickCount": 5})


def colour(models: Sequence[str], labels: Sequence[str], colours: Sequence[str] = COLOURS) -> Spec:
    """A colour for each model, and a legend if there are labels. One layer of a chart has it."""
    scale = {"domain": list(models), "range": list(colours[: len(models)])}
    if not labels:
        return category("model", scale, None)
    legend = {
        "title": None,
        "orient": "bottom",
        "direction": "vertical",
        "columns": 2 if len(labels) > 3 and max(map(cell_len, labels)) < 23 else 1,
        "symbolType": "stroke",
        "symbolOpacity": 1,
        "labelLimit": 0,
        "values": {"expr": _as_expression(models)},  # the scale may hold a neighbour's models too
        "labelExpr": f"{_as_expression(labels)}[datum.index]",
    }
    return category("model", scale, legend)


def category(field: str, scale: Spec, legend: Spec | None) -> Spec:
    title = field.title()
    return {"field": field, "type": "nominal", "title": title, "scale": scale, "legend": legend}


def guide(x: Spec, y: Spec, *points: tuple[float, float]) -> Spec:
    """A dashed line to read the curves against."""
    rows = [{x["field"]: across, y["field"]: up} for across, up in points]
    mark = {"type": "line", "color": FAINT, "strokeDash": [5, 4], "strokeWidth": 1}
    return layer(mark, rows, x=x, y=y)


def message(words: str) -> Spec:
    """Words in the middle of a chart that has nothing to draw."""
    mark = {"type": "text", "text": words, "fontSize": 14, "color": GREY}
    return layer(mark, [{}])


def _as_expression(lines: Sequence[str]) -> str:
    """A list of texts, written as one: Vega fails on a string such as "constructor" by itself."""
    joined = json.dumps("".join(f"{line}\n" for line in lines), ensure_ascii=False)
    return f'split({joined}, "\\n", {len(lines)})'
