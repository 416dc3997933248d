"""Charts of the scores themselves: how they spread, and how well they serve as probabilities."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from streampr.charts.drawing import vega
from streampr.charts.drawing.vega import SAME_COLOUR, Spec, number, rate
from streampr.figures import formats
from streampr.figures.measuring import measure
from streampr.figures.request import Request
from streampr.figures.snapshot import Snapshot
from streampr.metrics.calibration import bin_sums
from streampr.metrics.corners import ratio
from streampr.metrics.sample import Sample

_BINS = 50
_COLOURS = ["#7d8aa3", "#d6336c"]


def class_histogram(model: str, snapshot: Snapshot) -> tuple[Spec, pl.DataFrame]:
    """A histogram of each class, in shares of that class so that rare positives can be seen."""
    weights = pl.col("negatives", "positives")
    rows = snapshot.score_distribution(_BINS).select("low", "high", weights / weights.sum())
    return _histogram("Scores", model, snapshot, rows, "Share of the class")


def baseline_histogram(model: str, now: Snapshot, baseline: Snapshot) -> tuple[Spec, pl.DataFrame]:
    """The scores of all predictions, labelled or not, against the baseline's in the same bins."""
    sides = {"baseline": _predictions(baseline), "now": _predictions(now)}
    samples = [sample for side in sides.values() for sample in side]
    finite = [score for sample in samples for score in sample.finite_range() or ()]
    low, high = min(finite, default=0.0), max(finite, default=1.0)
    share = np.linspace(0, 1, _BINS + 1)
    edges = low * (1 - share) + high * share if low < high else low + share - 0.5
    inner_edges = np.maximum.accumulate(edges[1:-1])
    columns = {"low": edges[:-1], "high": edges[1:]}
    for name, side in sides.items():
        weights = np.sum([sample.total(bin_sums, inner_edges) for sample in side], axis=(0, 1))
        columns[name] = ratio(weights, weights.sum())
    return _histogram("Against the baseline", model, now, pl.DataFrame(columns), "Share of scores")


def reliability(
    models: Mapping[str, Snapshot], palette: Sequence[str], prevalence: float | None
) -> tuple[Spec, pl.DataFrame]:
    """The reliability chart and its rows. `palette` names all models, in their colours' order."""
    x, y = rate("mean_score", "Predicted probability"), rate("positive_rate", "Observed rate")
    losses = {model: _losses(snapshot, prevalence) for model, snapshot in models.items()}
    labels = [": ".join(filter(None, label)) for label in losses.items()]
    colours = [vega.COLOURS[palette.index(model) % len(vega.COLOURS)] for model in models]
    labelled = vega.colour(list(models), labels, colours)
    dot = {"type": "circle", "size": 45, "opacity": 1}
    layers = [
        vega.guide(x, y, (0, 0), (1, 1)),
        vega.layer({"type": "line", "strokeWidth": 2}, x=x, y=y, color=labelled),
        vega.pointed(vega.layer(dot, x=x, y=y, color=SAME_COLOUR)),
    ]
    tooltip = [
        vega.text("model", "Model"),
        number("mean_score", "Mean score", format=".4~r"),
        number("positive_rate", "Positive rate", format=".4~r"),
        number("weight", "Rows, or their weight", format=",.8~r"),
    ]
    approximate = any(snapshot.approximate for snapshot in models.values())
    rows = pl.concat(
        snapshot.reliability(prevalence=prevalence).select(
            pl.lit(model).alias("model"), pl.all().round_sig_figs(6)
        )
        for model, snapshot in models.items()
    )
    return vega.chart("Reliability", layers, tooltip, approximate=approximate, legend=labels), rows


def _predictions(snapshot: Snapshot) -> list[Sample]:
    return [Sample(part) for part in (snapshot.ranked, snapshot.unlabelled) if part is not None]


def _histogram(
    title: str, model: str, snapshot: Snapshot, rows: pl.DataFrame, measure: str
) -> tuple[Spec, pl.DataFrame]:
    """Two histograms in one, from the columns low and high and a column of shares for each."""
    kinds = rows.columns[2:]
    infinite = math.inf in map(abs, snapshot.score_range())
    across = "Score (the outer bins hold infinite ones)" if infinite else "Score"
    legend = {"title": None, "orient": "bottom"}
    axis = {"tickCount": 6, "grid": False}
    bars = vega.layer(
        {"type": "rect", "opacity": 0.6, "aria": False},
        x=number("low", across, scale={"zero": False, "nice": False}, axis=axis),
        x2={"field": "high"},
        y=number("share", measure, axis={"format": "~%", "tickCount": 4}),
        y2={"datum": 0},
        color=vega.category("kind", {"domain": kinds, "range": _COLOURS}, legend),
    )
    layers = [vega.pointed(bars) | {"transform": [{"fold": kinds, "as": ["kind", "share"]}]}]
    if rows[kinds[0]].is_nan().all() and rows[kinds[1]].is_nan().all():
        layers.append(vega.message("No rows"))
    tooltip = [
        number("low", "From", format=".6~g"),
        number("high", "To", format=".6~g"),
        *(number(kind, kind.title(), format=".3~p") for kind in kinds),
    ]
    # A bare name will not do: Vega fails on a title such as "constructor".
    heading = f"{title}: {model}" if model else title
    spec = vega.chart(heading, layers, tooltip, approximate=snapshot.approximate, height=170)
    return spec, rows.with_columns(pl.col(kinds).round_sig_figs(3))


def _losses(snapshot: Snapshot, prevalence: float | None) -> str:
    names = ("brier_score", "log_loss")
    measured = measure(snapshot, Request(prevalence=prevalence, named=frozenset(names)))
    brier, log_loss = (float(measured[name]) for name in names)
    if not formats.defined(brier):
        return "no rows"
    return f"Brier {formats.metric(brier)}, log loss {formats.metric(log_loss)}"
