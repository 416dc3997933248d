"""The Vega-Lite pieces that all charts share.

Specifications are plain dictionaries, so that a report pays for neither Altair's import nor its
validation; the tests validate them. Users' text is only ever data or a quoted string, never a
field name.
"""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl
from rich.cells import cell_len

Spec = dict[str, Any]

COLOURS = (
    *("#2563c9", "#e8710a", "#12915a", "#cc2f45", "#8752c7", "#8a5a3c"),
    *("#e06bb5", "#11a8bd", "#9a9a12", "#1d2f6b", "#74b4f2", "#e8b310"),
)
GREY = "#667085"
INK = "#1b2333"

# For a chart's other layers, which share the scale of the one that has `colour`.
SAME_COLOUR: Spec = {"field": "model", "type": "nominal", "title": "Model", "legend": None}

_INFINITIES = {float("inf"): "∞", float("-inf"): "-∞"}

# Only for whole pages and pictures: Altair cannot combine charts that have a configuration.
THEME: Spec = {
    "font": "system-ui, Segoe UI, Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "gridColor": "#eceef2",
        "domainColor": "#c5cad3",
        "tickColor": "#c5cad3",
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


def chart(title: str, layers: Sequence[Spec], approximate: bool, *, height: int = 340) -> Spec:
    """Layers over rows that `with_rows` or the page will supply."""
    return {
        "title": f"{title} (approximate)" if approximate else title,
        "width": 380,
        "height": height,
        "layer": list(layers),
        # Charts that are put side by side share colours, but each keeps the areas in its legend.
        "resolve": {"legend": {"color": "independent"}},
    }


def with_rows(spec: Spec, rows: pl.DataFrame) -> Spec:
    return spec | {"data": {"values": records(rows)}}


def records(rows: pl.DataFrame) -> list[Spec]:
    return [dict(zip(rows.columns, row, strict=True)) for row in zip(*lists(rows), strict=True)]


def lists(rows: pl.DataFrame) -> list[list[Any]]:
    """The columns as values that JSON can hold."""
    return [[plain(value) for value in column.to_list()] for column in rows.fill_nan(None)]


def plain(value: Any) -> Any:
    return _INFINITIES.get(value, value)


def layer(
    mark: Spec, rows: list[Spec] | None = None, where: str | None = None, **encoding: Any
) -> Spec:
    """A mark over rows of its own, or over those of the chart for which `where` holds."""
    return {
        "mark": mark,
        "encoding": encoding,
        **({} if rows is None else {"data": {"values": rows}}),
        **({} if where is None else {"transform": [{"filter": where}]}),
    }


def number(field: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **({"title": title} if title else {}), **more}


def text(field: str, title: str) -> Spec:
    # "c" leaves a value as it is. With no format, Vega-Lite 6.4 loses it in a nearest-row tooltip.
    return {"field": field, "type": "nominal", "title": title, "format": "c"}


def rate(field: str, title: str) -> Spec:
    """An axis from 0 to 1."""
    return number(field, title, scale={"domain": [0, 1]}, axis={"tickCount": 5, "format": ".1f"})


def colour(models: Sequence[str], labels: Sequence[str], colours: Sequence[str] = COLOURS) -> Spec:
    """A colour for each model, and a legend if there are labels. One layer of a chart has it."""
    scale = {"domain": list(models), "range": list(colours)}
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
    return category("model", scale, legend if labels else None)


def category(field: str, scale: Spec, legend: Spec | None) -> Spec:
    return {
        "field": field,
        "type": "nominal",
        "title": field.title(),
        "scale": scale,
        "legend": legend,
    }


def guide(x: Spec, y: Spec, start: tuple[float, float], end: tuple[float, float]) -> Spec:
    """A dashed line to read the curves against."""
    points = [{x["field"]: across, y["field"]: up} for across, up in (start, end)]
    mark = {"type": "line", "color": "#98a2b3", "strokeDash": [5, 4], "strokeWidth": 1}
    return layer(mark, points, x=x, y=y)


def hover(where: str, **encoding: Any) -> Spec:
    """Show the nearest row, and its tooltip, under the pointer."""
    select = {"type": "point", "nearest": True, "on": "pointermove", "clear": "pointerout"}
    shown = {"condition": {"param": "nearest", "empty": False, "value": 1}, "value": 0}
    mark = {"type": "circle", "size": 70, "aria": False}
    params = [{"name": "nearest", "select": select}]
    return layer(mark, where=where, opacity=shown, **encoding) | {"params": params}


def name_hover(layer: Spec, name: str) -> None:
    """Give a hover layer names of its own, which it needs to be combined with other charts."""
    layer["name"] = f"{name}_view"
    layer["params"][0]["name"] = layer["encoding"]["opacity"]["condition"]["param"] = name


def message(words: str) -> Spec:
    """Words in the middle of a chart that has nothing to draw."""
    mark = {"type": "text", "text": words, "fontSize": 14, "color": GREY}
    return layer(mark, [{}])


def _as_expression(lines: Sequence[str]) -> str:
    """A list of texts, written as one: Vega fails on a string such as "constructor" by itself."""
    joined = json.dumps("".join(f"{line}\n" for line in lines))
    return f'split({joined}, "\\n", {len(lines)})'
