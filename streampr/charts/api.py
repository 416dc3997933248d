"""The public chart functions, which return Altair charts."""

import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Protocol, runtime_checkable

import altair as alt
import polars as pl

from streampr.charts.content import ReportContent
from streampr.charts.drawing import curves, scores, timeline, vega
from streampr.charts.drawing.vega import Spec
from streampr.charts.names import distinct_labels
from streampr.common.errors import InputError
from streampr.figures.catalogue import figure_named
from streampr.figures.snapshot import Snapshot
from streampr.stream.accumulator import Accumulator

_TIMELINE_VALUES = 13_500  # 1,500 points in all


@runtime_checkable
class Reportable(Protocol):
    """An `Evaluation`, as far as charts need one."""

    def report_content(self) -> ReportContent: ...


Models = Reportable | Snapshot | Accumulator | Mapping[str, Snapshot | Accumulator]


def pr_chart(models: Models, *, prevalence: float | None = None) -> alt.LayerChart:
    """Draw precision against recall, with break-even points, their diagonal and the chance level.

    Args:
        models: An evaluation, a snapshot or an accumulator, or several of the last two by name.
        prevalence: Draw precision as it would be at this positive rate. By default, that of the
            evaluation, or else the observed one.

    Returns:
        A chart with a line for each model, whose steps enclose its average precision.

    >>> import streampr
    >>> result = streampr.evaluate({"label": [1, 0, 1, 0], "score": [0.9, 0.8, 0.7, 0.1]})
    >>> chart = streampr.pr_chart(result, prevalence=0.01).properties(title="At 1% positives")
    """
    drawn = _curves(models, prevalence)
    return _chart(curves.pr_spec(drawn), curves.curve_rows(drawn))


def roc_chart(models: Models, *, log_fpr: bool = False) -> alt.LayerChart:
    """Draw the true positive rate against the false positive rate.

    Args:
        models: An evaluation, a snapshot or an accumulator, or several of the last two by name.
        log_fpr: Put the false positive rate on a log axis, where good models can be told apart.

    Returns:
        A chart with a line for each model, and its ROC AUC in the legend.

    >>> import streampr
    >>> acc = streampr.Accumulator()
    >>> acc.update_many([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1])
    >>> both = streampr.pr_chart({"ours": acc}) | streampr.roc_chart({"ours": acc}, log_fpr=True)
    """
    drawn = _curves(models)
    return _chart(curves.roc_spec(drawn, log_fpr=log_fpr), curves.curve_rows(drawn))


def gain_chart(models: Models, *, prevalence: float | None = None) -> alt.LayerChart:
    """Draw the share of positives found against the share of rows flagged.

    Args:
        models: An evaluation, a snapshot or an accumulator, or several of the last two by name.
        prevalence: Count flagged rows as at this positive rate. By default, as `pr_chart` does.

    Returns:
        A chart with a line for each model.

    >>> import streampr
    >>> chart = streampr.gain_chart(streampr.evaluate({"label": [1, 0], "score": [0.9, 0.2]}))
    """
    drawn = _curves(models, prevalence)
    return _chart(curves.gain_spec(drawn), curves.curve_rows(drawn))


def lift_chart(models: Models, *, prevalence: float | None = None) -> alt.LayerChart:
    """Draw precision as a multiple of the positive rate, against the share of rows flagged.

    Args:
        models: An evaluation, a snapshot or an accumulator, or several of the last two by name.
        prevalence: Draw lift as it would be at this positive rate. By default, as `pr_chart` does.

    Returns:
        A chart with a line for each model.

    >>> import streampr
    >>> chart = streampr.lift_chart(streampr.evaluate({"label": [1, 0], "score": [0.9, 0.2]}))
    """
    drawn = _curves(models, prevalence)
    return _chart(curves.lift_spec(drawn), curves.curve_rows(drawn))


def det_chart(models: Models) -> alt.LayerChart:
    """Draw the false negative rate against the false positive rate, on normal-deviate axes.

    Args:
        models: An evaluation, a snapshot or an accumulator, or several of the last two by name.

    Returns:
        A chart with a line for each model. Rates beyond 0.1% and 95% lie on its edge.

    >>> import streampr
    >>> chart = streampr.det_chart(streampr.evaluate({"label": [1, 0], "score": [0.9, 0.2]}))
    """
    drawn = _curves(models)
    return _chart(curves.det_spec(drawn), curves.curve_rows(drawn))


def score_chart(models: Models) -> alt.ConcatChart:
    """Draw the distribution of each class's scores, in 50 bins.

    Args:
        models: An evaluation, a snapshot or an accumulator, or several of the last two by name.

    Returns:
        A panel for each model. Infinite scores count in the outer bins.

    >>> import streampr
    >>> chart = streampr.score_chart(streampr.evaluate({"label": [1, 0], "score": [0.9, 0.2]}))
    """
    panels = [_chart(*scores.class_histogram(*model)) for model in _snapshots(models).items()]
    return alt.ConcatChart(concat=panels, columns=2)


def reliability_chart(models: Models) -> alt.LayerChart:
    """Draw the observed positive rate against the predicted probability, in ten bins.

    Args:
        models: An evaluation, a snapshot or an accumulator, or several of the last two by name.
            Their scores must be from 0 to 1. An evaluation is drawn at its `prevalence`.

    Returns:
        A chart with a line for each model, and its Brier score and log loss in the legend.

    >>> import streampr
    >>> result = streampr.evaluate({"label": [1, 0, 1, 0], "score": [0.9, 0.8, 0.7, 0.1]})
    >>> chart = streampr.reliability_chart(result)
    """
    snapshots = _snapshots(models)
    return _chart(*scores.reliability(snapshots, list(snapshots), _prevalence(models)))


def timeline_chart(
    periods: Reportable | pl.DataFrame, metric: str = "roc_auc", *, segment: str = ""
) -> alt.LayerChart:
    """Draw one figure by period.

    Args:
        periods: An evaluation that has periods, or the frame from its `timeline()`.
        metric: Any figure that the timeline has, such as "average_precision" or "recall".
        segment: A segment's name, such as "country=US". By default, all rows.

    Returns:
        A chart with a line for each model, in which an undefined period is a gap.

    >>> import streampr
    >>> rows = {"label": [1, 0, 1, 0], "score": [0.9, 0.8, 0.4, 0.1]}
    >>> chart = streampr.timeline_chart(streampr.evaluate(rows, every=2, threshold=0.5), "recall")
    """
    frame = periods.report_content().timeline if isinstance(periods, Reportable) else periods
    if frame is None or frame.is_empty() or (frame := frame.filter(segment=segment)).is_empty():
        raise InputError(f"the timeline has no periods for the segment {segment!r}")
    figure = figure_named(metric, frame.columns)
    labels = _inert_labels(frame["model"].unique(maintain_order=True))
    drawn = timeline.drawn_timeline(frame, labels, [figure], {segment: _TIMELINE_VALUES})
    spec = timeline.timeline_spec(drawn, figure) | {"width": 640}
    return _chart(spec, drawn.rows.drop("segment"))


def _curves(models: Models, prevalence: float | None = None) -> list[curves.Curve]:
    prevalence = _prevalence(models) if prevalence is None else prevalence
    return curves.curves_of(_snapshots(models), prevalence)


def _prevalence(models: Models) -> float | None:
    return models.report_content().prevalence if isinstance(models, Reportable) else None


def _snapshots(models: Models) -> dict[str, Snapshot]:
    if isinstance(models, Reportable):
        models = models.report_content().models
    named = models if isinstance(models, Mapping) else {"": models}
    if not named:
        raise InputError("there are no models to draw")
    for model in named.values():
        if not isinstance(model, Snapshot | Accumulator):
            needed = "an evaluation, or snapshots or accumulators"
            raise InputError(f"a chart needs {needed}, not {type(model).__name__}")
    labels = _inert_labels(named)
    return {
        labels[name]: model.snapshot() if isinstance(model, Accumulator) else model
        for name, model in named.items()
    }


def _inert_labels(names: Iterable[str]) -> dict[str, str]:
    """Labels that stay text in any page, through an invisible word joiner after "<".

    Altair puts a chart into a script element unescaped, where "</script>" would end it.
    """
    labels = distinct_labels(names)
    return {name: re.sub("<(?=[/!])", "<\u2060", label) for name, label in labels.items()}


def _chart(spec: Spec, rows: pl.DataFrame) -> alt.LayerChart:
    # Altair needs each hover to have its own name, and the same chart should give the same JSON.
    name = f"hover{zlib.crc32(f'{spec}{rows.write_csv()}'.encode()):x}"
    parts = spec.pop("layer")
    [pointed] = [layer for layer in parts if layer.pop("name", None) == vega.POINTED]
    # `interactive` names the first layer, and Altair repeats each parameter in every named layer.
    parts.insert(0, _hover(name, pointed, spec.pop("usermeta")["tooltip"]))
    layers = [alt.Chart.from_dict(layer, validate=False) for layer in parts]
    chart = alt.LayerChart(layer=layers, **spec)
    # Altair would wrap each row in an object, and refuses a frame of over 5,000.
    chart.data = {"values": vega.records(rows)}
    return chart


def _hover(name: str, pointed: Spec, tooltip: list[Spec]) -> Spec:
    """A layer that shows the nearest of another's points, and its tooltip, under the pointer."""
    select = {"type": "point", "nearest": True, "on": "pointermove", "clear": "pointerout"}
    shown = {"condition": {"param": name, "empty": False, "value": 1}, "value": 0}
    place = {channel: pointed["encoding"][channel] for channel in ("x", "y")}
    mark = {"type": "circle", "size": 70, "aria": False, "color": vega.GREY}
    return vega.layer(mark, opacity=shown, tooltip=tooltip, **place) | {
        "name": f"{name}_view",
        "params": [{"name": name, "select": select}],
        # A curve's first row only says where its line starts.
        "transform": [*pointed.get("transform", ()), {"filter": "datum.threshold !== null"}],
    }
