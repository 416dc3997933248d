"""Altair charts of a snapshot, an accumulator, or several of them by name."""

import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Literal

import altair as alt
import polars as pl

from streampr.charts import calibration, curves, formatting, timeline, vega
from streampr.charts.vega import Spec
from streampr.common.errors import InputError
from streampr.figures.snapshot import Snapshot
from streampr.stream.accumulator import Accumulator

Models = Snapshot | Accumulator | Mapping[str, Snapshot | Accumulator]


def pr_chart(models: Models, *, prevalence: float | None = None) -> alt.LayerChart:
    """Precision against recall, with break-even points, their diagonal and the chance level.

    With `prevalence`, precision is what it would be if that share of the rows were positive.
    """
    drawn = curves.curves_of(_snapshots(models), prevalence)
    return _chart(curves.pr_spec(drawn), curves.curve_rows(drawn))


def roc_chart(models: Models) -> alt.LayerChart:
    """The true positive rate against the false positive rate."""
    drawn = curves.curves_of(_snapshots(models))
    return _chart(curves.roc_spec(drawn), curves.curve_rows(drawn))


def gain_chart(models: Models, *, prevalence: float | None = None) -> alt.LayerChart:
    """The share of positives found against the share of rows flagged."""
    drawn = curves.curves_of(_snapshots(models), prevalence)
    return _chart(curves.gain_spec(drawn), curves.curve_rows(drawn))


def lift_chart(models: Models, *, prevalence: float | None = None) -> alt.LayerChart:
    """Precision as a multiple of the positive rate, against the share of rows flagged."""
    drawn = curves.curves_of(_snapshots(models), prevalence)
    return _chart(curves.lift_spec(drawn), curves.curve_rows(drawn))


def det_chart(models: Models) -> alt.LayerChart:
    """The false negative rate against the false positive rate, on normal-deviate axes."""
    drawn = curves.curves_of(_snapshots(models))
    return _chart(curves.det_spec(drawn), curves.curve_rows(drawn))


def score_chart(models: Models) -> alt.ConcatChart:
    """The distribution of each class's scores, in a panel for each model."""
    panels = (
        _chart(calibration.distribution_spec(name, scores), calibration.distribution_rows(scores))
        for name, scores in _snapshots(models).items()
    )
    return alt.ConcatChart(concat=list(panels), columns=2)


def reliability_chart(models: Models) -> alt.LayerChart:
    """The observed positive rate against the predicted probability. Scores must be from 0 to 1."""
    snapshots = _snapshots(models)
    rows = calibration.reliability_rows(snapshots)
    return _chart(calibration.reliability_spec(snapshots, list(snapshots)), rows)


def timeline_chart(
    periods: pl.DataFrame,
    metric: Literal["roc_auc", "average_precision", "rows", "positive_rate"] = "roc_auc",
    *,
    segment: str = "",
) -> alt.LayerChart:
    """One metric of `Evaluation.timeline()`, for all rows or a segment such as "country=US"."""
    if metric not in timeline.TITLES:
        raise InputError(f"metric must be one of {', '.join(timeline.TITLES)}, not {metric!r}")
    models = periods.get_column("model", default=pl.Series()).unique(maintain_order=True)
    drawn = timeline.timeline_of(periods, _inert_names(models), segment)
    if drawn is None:
        raise InputError(f"the timeline has no periods for the segment {segment!r}")
    return _chart(timeline.timeline_spec(drawn, metric) | {"width": 640}, drawn.rows)


def _snapshots(models: Models) -> dict[str, Snapshot]:
    named = models if isinstance(models, Mapping) else {"": models}
    if not named:
        raise InputError("there are no models to draw")
    for model in named.values():
        if not isinstance(model, Snapshot | Accumulator):
            raise InputError(f"a chart needs snapshots or accumulators, not {type(model).__name__}")
    names = _inert_names(named)
    return {
        names[name]: model.snapshot() if isinstance(model, Accumulator) else model
        for name, model in named.items()
    }


def _inert_names(names: Iterable[str]) -> dict[str, str]:
    """Altair puts a chart into a script element unescaped, where "</script>" would end it.

    An invisible word joiner after each "<" prevents that, however the chart is combined or saved.
    """
    shown = formatting.shown_names(names)
    return {name: re.sub("<(?=[/!])", "<\u2060", text) for name, text in shown.items()}


def _chart(spec: Spec, rows: pl.DataFrame) -> alt.LayerChart:
    # Altair needs each hover to have its own name, and the same chart should give the same JSON.
    for layer in spec["layer"]:
        if "params" in layer:
            vega.name_hover(layer, f"hover{zlib.crc32(f'{spec}{rows.write_csv()}'.encode()):x}")
    # `interactive` names the first layer, and Altair repeats each parameter in every named layer.
    hover_first = sorted(spec["layer"], key=lambda layer: "params" not in layer)
    layers = [alt.Chart.from_dict(layer, validate=False) for layer in hover_first]
    chart = alt.LayerChart(layer=layers, **{key: spec[key] for key in spec if key != "layer"})
    # Altair would wrap each row in an object, and refuses a frame of over 5,000.
    chart.data = {"values": vega.records(rows)}
    return chart
