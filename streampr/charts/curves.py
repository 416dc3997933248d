"""The PR, ROC, gain, lift and DET charts: five views of one table of thresholds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import polars as pl

from streampr.charts import formatting, vega
from streampr.charts.thinning import FINE_POINTS, thin_curve
from streampr.charts.vega import SAME_COLOUR, Spec, number, rate
from streampr.figures.snapshot import Snapshot

_MOST_SPREAD = 1000  # rows to hover and slide over, for one model
_TOTAL_SPREAD = 2000  # and for all together
_DET_TICKS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)

_RECALL = rate("recall", "Recall")
_FLAGGED = rate("flagged", "Share of rows flagged")


@dataclass(frozen=True)
class Curve:
    """A model's rows to draw, starting where nothing is flagged, and its exact figures."""

    model: str
    snapshot: Snapshot
    rows: pl.DataFrame
    figures: Mapping[str, float]
    prevalence: float | None

    @property
    def chance(self) -> float:
        """The precision of flagging every row."""
        return float(self.rows["precision"][-1])


def curves_of(models: Mapping[str, Snapshot], prevalence: float | None = None) -> list[Curve]:
    spread = max(min(_MOST_SPREAD, _TOTAL_SPREAD // max(len(models), 1)), 50)
    return [_curve(name, snapshot, spread, prevalence) for name, snapshot in models.items()]


def curve_rows(curves: Sequence[Curve]) -> pl.DataFrame:
    tables = (curve.rows.select(pl.lit(curve.model).alias("model"), pl.all()) for curve in curves)
    return pl.concat(tables, how="vertical_relaxed")


def pr_spec(curves: Sequence[Curve]) -> Spec:
    x, y = _RECALL, rate("precision", "Precision")
    drawn = [curve for curve in curves if formatting.defined(curve.figures["break_even"])]
    values = [(curve.model, curve.figures["break_even"]) for curve in drawn]
    break_even = vega.layer(
        {"type": "point", "shape": "diamond", "filled": True, "size": 120, "opacity": 1},
        [{"model": model, "recall": value, "precision": value} for model, value in values],
        x=x,
        y=y,
        color=SAME_COLOUR,
        stroke={"value": vega.INK},
        strokeWidth={"value": 1},
        tooltip=[vega.text("model", "Model"), number("recall", "Break-even", format=".4f")],
    )
    return _curve_chart(
        "Precision-recall",
        curves,
        x,
        y,
        area=("AP", "average_precision"),
        under=[vega.guide(x, y, (0, 0), (1, 1)), *_chance_levels(drawn, y)],
        over=[break_even],
        interpolate="step-before",  # the steps whose area is the average precision
    )


def roc_spec(curves: Sequence[Curve]) -> Spec:
    x, y = rate("fpr", "False positive rate"), rate("recall", "True positive rate (recall)")
    under = [vega.guide(x, y, (0, 0), (1, 1))]
    return _curve_chart("ROC", curves, x, y, under=under, area=("AUC", "roc_auc"), both=True)


def gain_spec(curves: Sequence[Curve]) -> Spec:
    x, y = _FLAGGED, rate("recall", "Share of positives found")
    return _curve_chart("Gain", curves, x, y, under=[vega.guide(x, y, (0, 0), (1, 1))])


def lift_spec(curves: Sequence[Curve]) -> Spec:
    x, y = _FLAGGED, number("lift", "Lift over chance", axis={"tickCount": 5})
    return _curve_chart("Lift", curves, x, y, under=[vega.guide(x, y, (0, 1), (1, 1))])


def det_spec(curves: Sequence[Curve]) -> Spec:
    """Both error rates on normal-deviate axes, where normal scores give a straight line."""
    ticks = [NormalDist().inv_cdf(tick) for tick in _DET_TICKS]
    scale = {"domain": [ticks[0], ticks[-1]], "nice": False}
    as_rate = "format(cumulativeNormal(datum.value), '.1~%')"
    axis = {"values": ticks, "labelExpr": as_rate, "labelFlush": False}
    x = number("fpr_deviate", "False positive rate", scale=scale, axis=axis)
    y = number("fnr_deviate", "False negative rate", scale=scale, axis=axis)
    # Rates of 0 and 1 are infinitely far out, so they are drawn on the chart's edge.
    deviates = [
        {
            "calculate": f"isValid(datum.{name}) ? quantileNormal("
            f"clamp(datum.{name}, {_DET_TICKS[0]}, {_DET_TICKS[-1]})) : null",
            "as": f"{name}_deviate",
        }
        for name in ("fpr", "fnr")
    ]
    chance = vega.guide(x, y, (-ticks[-1], ticks[-1]), (ticks[-1], -ticks[-1]))
    spec = _curve_chart("Detection error trade-off", curves, x, y, under=[chance], both=True)
    return spec | {"transform": deviates}


def with_ring(spec: Spec) -> Spec:
    """Add the ring that the page's slider moves, by setting the rows named "chosen"."""
    axes = spec["layer"][0]["encoding"]
    mark = {"type": "point", "size": 280, "color": vega.INK, "strokeWidth": 2, "opacity": 1}
    ring = vega.layer(mark, **axes) | {"name": "ring", "data": {"name": "chosen"}}
    return spec | {"layer": [*spec["layer"], ring]}


def _curve(model: str, snapshot: Snapshot, spread: int, prevalence: float | None) -> Curve:
    figures = snapshot.summary(prevalence=prevalence)
    if not (snapshot.positive_weight and snapshot.negative_weight):
        prevalence = None  # one class cannot be reweighted, so its counts stay as observed
    rows = thin_curve(snapshot.curve(FINE_POINTS, prevalence=prevalence), spread)
    origin = rows.head(1).with_columns(
        pl.col("tp", "fp", "recall", "fpr", "flagged") * 0,
        threshold=None,
        tn=pl.col("tn") + pl.col("fp"),
        fn=pl.col("fn") + pl.col("tp"),
        fnr=pl.col("fnr") + pl.col("recall"),
    )
    rows = pl.concat([origin, rows], how="vertical_relaxed")
    return Curve(model, snapshot, rows, figures, prevalence)


def _curve_chart(
    title: str,
    curves: Sequence[Curve],
    x: Spec,
    y: Spec,
    *,
    under: Sequence[Spec],
    over: Sequence[Spec] = (),
    area: tuple[str, str] | None = None,
    interpolate: str = "linear",
    both: bool = False,
) -> Spec:
    """`both` says that a curve needs negatives as well as positives. `area` names a figure."""
    models = [curve.model for curve in curves]
    names = formatting.legend_names(models)
    reasons = [_why_not_drawn(curve.snapshot, both) for curve in curves]
    labels = [_label(*parts, area) for parts in zip(names, curves, reasons, strict=True)]
    line = {"type": "line", "interpolate": interpolate, "strokeWidth": 2, "strokeJoin": "round"}
    weights = "," if all(curve.rows["fp"].dtype.is_integer() for curve in curves) else ",.8~r"
    tooltip = [
        vega.text("model", "Model"),
        vega.text("threshold", "Threshold"),
        number("precision", "Precision", format=".4f"),
        number("recall", "Recall", format=".4f"),
        number("fpr", "False positive rate", format=".4f"),
        number("tp", "True positives", format=weights),
        number("fp", "False positives", format=weights),
        number("fn", "False negatives", format=weights),
        number("tn", "True negatives", format=weights),
    ]
    layers = [
        *under,
        vega.layer(line, x=x, y=y, color=vega.colour(models, labels), order=number("flagged")),
        vega.hover("isValid(datum.threshold)", x=x, y=y, color=SAME_COLOUR, tooltip=tooltip),
        *over,
    ]
    if all(reasons):
        layers.append(vega.message(f"Undefined: {reasons[0]}"))
    return vega.chart(title, layers, any(curve.snapshot.approximate for curve in curves))


def _why_not_drawn(snapshot: Snapshot, both: bool) -> str:
    positives, negatives = snapshot.positive_weight, snapshot.negative_weight
    return (
        ""
        if positives and (negatives or not both)
        else formatting.why_undefined(positives, negatives)
    )


def _label(name: str, curve: Curve, reason: str, area: tuple[str, str] | None) -> str:
    figure = reason
    if area and not reason:
        about = "≈ " if curve.snapshot.approximate else ""
        sizes = curve.snapshot.positive_weight, curve.snapshot.negative_weight
        figure = f"{area[0]} {about}{formatting.metric_or_reason(curve.figures[area[1]], *sizes)}"
    return ": ".join(filter(None, (name, figure)))


def _chance_levels(curves: Sequence[Curve], y: Spec) -> list[Spec]:
    """The precision of guessing: one labelled line, or one in each model's colour."""
    levels = [{"model": curve.model, "precision": curve.chance} for curve in curves]
    rule = {"type": "rule", "strokeDash": [2, 3]}
    shown = {formatting.metric(curve.chance) for curve in curves}
    if len(shown) != 1:
        return [vega.layer(rule, levels, y=y, color=SAME_COLOUR)]
    label = {"type": "text", "text": f"chance {shown.pop()}", "align": "left", "x": 6, "dy": -8}
    return [vega.layer(mark | {"color": vega.GREY}, levels[:1], y=y) for mark in (rule, label)]
