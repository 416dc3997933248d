"""The PR, ROC, gain, lift and DET charts: five views of one table of thresholds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl

from streampr.charts.drawing import vega
from streampr.charts.drawing.vega import SAME_COLOUR, Spec, number, rate
from streampr.common.arrays import Bools, Floats
from streampr.figures import formats
from streampr.figures.catalogue import FIGURES
from streampr.figures.snapshot import Snapshot

# `Snapshot.curve` is within 0.0005 at this size, which with the tolerance makes under 0.002.
_FINE_POINTS, _TOLERANCE = 16_000, 0.0014
_MOST_SPREAD = 1000  # rows to point at and slide over, for one model
_TOTAL_SPREAD = 2000  # and for all together
_GOOD_AUC = 0.99
_DET_TICKS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)

_RECALL = rate("recall", "Recall")
_PRECISION = rate("precision", "Precision")
_TRUE_POSITIVE_RATE = rate("recall", "True positive rate (recall)")
_FLAGGED = rate("flagged", "Share of rows flagged")
_LINE = {"type": "line", "strokeWidth": 2, "strokeJoin": "round"}
_STEPS = {"interpolate": "step-before"}  # the steps whose area is the average precision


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
    """Each model's curve, thinned further the more models there are."""
    spread = max(min(_MOST_SPREAD, _TOTAL_SPREAD // max(len(models), 1)), 50)
    curves = []
    for model, snapshot in models.items():
        figures, rate = snapshot.summary(prevalence=prevalence), _usable(prevalence, snapshot)
        rows = _from_origin(_simplified(snapshot.curve(_FINE_POINTS, prevalence=rate), spread))
        curves.append(Curve(model, snapshot, rows, figures, rate))
    return curves


def segment_curve(snapshot: Snapshot, prevalence: float | None) -> pl.DataFrame:
    """The few rows that draw a segment's curves to within 0.01."""
    fine = snapshot.curve(_FINE_POINTS // 8, prevalence=_usable(prevalence, snapshot))
    return _from_origin(_simplified(fine, 30, tolerance=0.006))


def curve_rows(curves: Sequence[Curve]) -> pl.DataFrame:
    tables = (curve.rows.select(pl.lit(curve.model).alias("model"), pl.all()) for curve in curves)
    return pl.concat(tables, how="vertical_relaxed")


def needs_log_axis(curves: Sequence[Curve]) -> bool:
    """Whether an ROC curve would hug the edges of linear axes."""
    return any(curve.figures["roc_auc"] >= _GOOD_AUC for curve in curves)


def pr_spec(curves: Sequence[Curve]) -> Spec:
    x, y = _RECALL, _PRECISION
    drawn = [curve for curve in curves if formats.defined(curve.figures["break_even"])]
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
    under = [vega.guide(x, y, (0, 0), (1, 1)), *_chance_levels(drawn, y)]
    area = ("AP", "average_precision")
    return _curve_chart("Precision-recall", curves, x, y, under, over=[break_even], area=area)


def roc_spec(curves: Sequence[Curve], *, log_fpr: bool = False) -> Spec:
    x, y = _false_positive_rate(curves, log_fpr), _TRUE_POSITIVE_RATE
    # On a log axis the diagonal bends.
    chance = [0, *(round(10 ** (step / 10), 5) for step in range(-25, 0, 1 if log_fpr else 25)), 1]
    under = [vega.guide(x, y, *zip(chance, chance, strict=True))]
    return _curve_chart("ROC", curves, x, y, under, area=("AUC", "roc_auc"), needs_negatives=True)


def gain_spec(curves: Sequence[Curve]) -> Spec:
    x, y = _FLAGGED, rate("recall", "Share of positives found")
    return _curve_chart("Gain", curves, x, y, [vega.guide(x, y, (0, 0), (1, 1))])


def lift_spec(curves: Sequence[Curve]) -> Spec:
    x, y = _FLAGGED, number("lift", "Lift over chance", axis={"tickCount": 5})
    return _curve_chart("Lift", curves, x, y, [vega.guide(x, y, (0, 1), (1, 1))])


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
    spec = _curve_chart("Detection error trade-off", curves, x, y, [chance], needs_negatives=True)
    return spec | {"transform": deviates}


def segment_specs(curves: Sequence[Curve]) -> dict[str, Spec]:
    """Charts for any segment's rows, over the curve of all rows from the table "all_rows"."""
    colour = vega.colour([curve.model for curve in curves], ())
    approximate = any(curve.snapshot.approximate for curve in curves)

    def spec(title: str, x: Spec, y: Spec, line: Spec) -> Spec:
        place: Spec = {"x": x, "y": y, "order": number("flagged")}
        behind = vega.layer(line | {"color": vega.FAINT, "strokeWidth": 1.5}, **place)
        own = vega.pointed(vega.layer(line, color=colour, **place))
        layers = [behind | {"data": {"name": "all_rows"}}, own]
        return vega.chart(title, layers, _tooltip(curves), approximate=approximate, height=240)

    linear, log = (_false_positive_rate(curves, log) for log in (False, True))
    return {
        "segment_pr": spec("Precision-recall", _RECALL, _PRECISION, _LINE | _STEPS),
        "segment_roc": spec("ROC", linear, _TRUE_POSITIVE_RATE, _LINE),
        "segment_roc_log": spec("ROC", log, _TRUE_POSITIVE_RATE, _LINE),
    }


def _simplified(curve: pl.DataFrame, spread: int, tolerance: float = _TOLERANCE) -> pl.DataFrame:
    """About `spread` rows spaced along the curve, and any more that its shape needs.

    This is Douglas and Peucker's method, on all pieces and on both curves at once: while a row
    is too far from what would be drawn, each piece gains the row that is farthest.
    """
    if len(curve) <= spread:
        return curve
    recall, precision, fpr = (
        np.nan_to_num(curve[name].to_numpy()) for name in ("recall", "precision", "fpr")
    )
    # The logarithms crowd the rows where a reader zooms in: at low rates of either error.
    path = recall + fpr + (np.log10(fpr + 1e-6) - np.log10(1.001 - recall)) / 8
    kept = np.zeros(len(curve), dtype=bool)
    kept[path.searchsorted(np.linspace(path[0], path[-1], spread - 1)[:-1])] = True
    kept[-1] = True
    while (errors := _errors(recall, precision, fpr, kept)).max() > tolerance:
        [starts] = kept.nonzero()
        worst = np.maximum.reduceat(errors, starts)[kept.cumsum() - 1]
        [farthest] = ((errors == worst) & (errors > tolerance)).nonzero()
        kept[farthest[np.unique(starts.searchsorted(farthest), return_index=True)[1]]] = True
    return curve.filter(kept)


def _errors(recall: Floats, precision: Floats, fpr: Floats, kept: Bools) -> Floats:
    """How far each row is, on either axis, from the curves drawn through the kept rows."""
    [places] = kept.nonzero()
    before = places[kept.cumsum() - 1]
    after = places[kept.cumsum() - kept]

    # ROC is drawn straight. This is the half-side of the least square around a row that it meets.
    rise, run = recall[after] - recall[before], fpr[after] - fpr[before]
    gained = recall - recall[before]
    from_line = abs(gained * run - (fpr - fpr[before]) * rise) / np.maximum(rise + run, 1e-300)

    # PR is drawn as a step: up or down to the next precision, then across to the next recall.
    above, below = precision - precision[before], precision - precision[after]
    overshoot = np.where(above * below > 0, np.minimum(abs(above), abs(below)), 0)
    from_step = np.minimum(np.maximum(gained, overshoot), abs(below))
    errors: Floats = np.maximum(from_line, from_step)
    return errors


def _usable(prevalence: float | None, snapshot: Snapshot) -> float | None:
    """The prevalence to draw at: none for rows of one class, which cannot be reweighted."""
    return prevalence if snapshot.positive_weight and snapshot.negative_weight else None


def _from_origin(rows: pl.DataFrame) -> pl.DataFrame:
    origin = rows.head(1).with_columns(
        pl.col("tp", "fp", "recall", "fpr", "flagged") * 0,
        threshold=None,
        tn=pl.col("tn") + pl.col("fp"),
        fn=pl.col("fn") + pl.col("tp"),
        fnr=pl.col("fnr") + pl.col("recall"),
    )
    return pl.concat([origin, rows], how="vertical_relaxed")


def _false_positive_rate(curves: Sequence[Curve], log: bool) -> Spec:
    """The FPR axis. A log one is linear below about one negative, so that it has a place for 0."""
    if not log:
        return rate("fpr", "False positive rate")
    decades = math.floor(math.log10(max(10, *(curve.snapshot.negatives for curve in curves))))
    ticks = [0, *(10**-power for power in range(min(decades, 6), -1, -1))]
    scale = {"type": "symlog", "constant": ticks[1] / 4, "domain": [0, 1]}
    axis = {"values": ticks, "format": ".6~%", "labelFlush": False, "labelSeparation": 4}
    return number("fpr", "False positive rate (log scale)", scale=scale, axis=axis)


def _curve_chart(
    title: str,
    curves: Sequence[Curve],
    x: Spec,
    y: Spec,
    under: Sequence[Spec],
    *,
    over: Sequence[Spec] = (),
    area: tuple[str, str] | None = None,
    needs_negatives: bool = False,
) -> Spec:
    """A line for each model, between the layers `under` and `over`.

    `area` is the abbreviation and the name of the figure to give in the legend.
    """
    reasons = [_why_not_drawn(curve.snapshot, needs_negatives) for curve in curves]
    labels = [_label(curve, reason, area) for curve, reason in zip(curves, reasons, strict=True)]
    colour = vega.colour([curve.model for curve in curves], labels)
    line = _LINE | (_STEPS if y is _PRECISION else {})
    lines = vega.layer(line, x=x, y=y, color=colour, order=number("flagged"))
    layers = [*under, vega.pointed(lines), *over]
    if all(reasons):
        layers.append(vega.message(f"Undefined: {reasons[0]}"))
    approximate = any(curve.snapshot.approximate for curve in curves)
    return vega.chart(title, layers, _tooltip(curves), approximate=approximate, legend=labels)


def _tooltip(curves: Sequence[Curve]) -> list[Spec]:
    weights = "," if all(curve.rows["fp"].dtype.is_integer() for curve in curves) else ",.8~r"
    return [
        vega.text("model", "Model"),
        vega.text("threshold", "Threshold"),
        *(number(name, FIGURES[name].heading, format=".5~r") for name in ("precision", "recall")),
        number("fpr", FIGURES["fpr"].heading, format=".4~r"),
        *(number(name, FIGURES[name].heading, format=weights) for name in ("tp", "fp", "fn", "tn")),
    ]


def _why_not_drawn(snapshot: Snapshot, needs_negatives: bool) -> str:
    positives, negatives = snapshot.positive_weight, snapshot.negative_weight
    drawn = positives and (negatives or not needs_negatives)
    return "" if drawn else formats.why_undefined(positives, negatives)


def _label(curve: Curve, reason: str, area: tuple[str, str] | None) -> str:
    figure = reason
    if area and not reason:
        about = "≈ " if curve.snapshot.approximate else ""
        figure = f"{area[0]} {about}{FIGURES[area[1]].cell(curve.figures)}"
    return ": ".join(filter(None, (curve.model, figure)))


def _chance_levels(curves: Sequence[Curve], y: Spec) -> list[Spec]:
    """The precision of guessing: one labelled line, or one in each model's colour."""
    levels = [{"model": curve.model, "precision": curve.chance} for curve in curves]
    rule = {"type": "rule", "strokeDash": [2, 3]}
    shown = {formats.metric(curve.chance) for curve in curves}
    if len(shown) != 1:
        return [vega.layer(rule, levels, y=y, color=SAME_COLOUR)]
    label = {"type": "text", "text": f"chance {shown.pop()}", "align": "left", "dy": -8}
    label["x"] = 24 if curves[0].chance > 0.35 else 160  # clear of the diagonal
    return [vega.layer(mark | {"color": vega.GREY}, levels[:1], y=y) for mark in (rule, label)]
