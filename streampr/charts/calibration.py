"""Charts of the scores themselves: how they spread, and how well they serve as probabilities."""

from collections.abc import Mapping

import polars as pl

from streampr.charts import formatting, vega
from streampr.charts.vega import SAME_COLOUR, Spec, number, rate
from streampr.figures.snapshot import Snapshot

_CLASS_COLOURS = {"domain": ["negatives", "positives"], "range": ["#7d8aa3", "#d6336c"]}


def distribution_rows(snapshot: Snapshot) -> pl.DataFrame:
    """Each bin's share of its class, so that rare positives are as visible as the negatives."""
    weights = pl.col("positives", "negatives")
    return snapshot.score_distribution().with_columns((weights / weights.sum()).round_sig_figs(3))


def distribution_spec(model: str, snapshot: Snapshot) -> Spec:
    infinite = float("inf") in map(abs, snapshot.score_range())
    title = "Score (the outer bins hold infinite ones)" if infinite else "Score"
    axis = {"tickCount": 6, "grid": False}
    bars = vega.layer(
        {"type": "rect", "opacity": 0.6, "aria": False},
        x=number("low", title, scale={"zero": False, "nice": False}, axis=axis),
        x2={"field": "high"},
        y=number("share", "Share of the class", axis={"format": "~%", "tickCount": 4}),
        y2={"datum": 0},
        color=vega.category("class", _CLASS_COLOURS, {"title": None, "orient": "bottom"}),
        tooltip=[
            number("low", "From", format=".6~g"),
            number("high", "To", format=".6~g"),
            number("positives", "Share of positives", format=".2%"),
            number("negatives", "Share of negatives", format=".2%"),
        ],
    )
    layers = [bars | {"transform": [{"fold": _CLASS_COLOURS["domain"], "as": ["class", "share"]}]}]
    if not len(snapshot):
        layers.append(vega.message("No rows"))
    # A bare name will not do: Vega fails on a title such as "constructor".
    heading = f"Scores: {formatting.shorten(model, 22)}" if model else "Scores"
    return vega.chart(heading, layers, snapshot.approximate, height=170)


def reliability_rows(models: Mapping[str, Snapshot]) -> pl.DataFrame:
    return pl.concat(
        snapshot.reliability().select(pl.lit(model).alias("model"), pl.all().round_sig_figs(6))
        for model, snapshot in models.items()
    )


def reliability_spec(models: Mapping[str, Snapshot], palette: list[str]) -> Spec:
    """`palette` names all models in the order of their colours, drawn here or not."""
    x, y = rate("mean_score", "Predicted probability"), rate("positive_rate", "Observed rate")
    names = formatting.legend_names(palette, width=16)  # the losses need the room
    labels = [
        ": ".join(filter(None, (name, _losses(models[model]))))
        for model, name in zip(palette, names, strict=True)
        if model in models
    ]
    colours = [vega.COLOURS[palette.index(model) % len(vega.COLOURS)] for model in models]
    tooltip = [
        vega.text("model", "Model"),
        number("mean_score", "Mean score", format=".4f"),
        number("positive_rate", "Positive rate", format=".4f"),
        number("weight", "Rows, or their weight", format=",.8~r"),
    ]
    labelled = vega.colour(list(models), labels, colours)
    layers = [
        vega.guide(x, y, (0, 0), (1, 1)),
        vega.layer({"type": "line", "strokeWidth": 2}, x=x, y=y, color=labelled),
        vega.layer({"type": "circle", "size": 45, "opacity": 1}, x=x, y=y, color=SAME_COLOUR),
        vega.hover("true", x=x, y=y, color=SAME_COLOUR, tooltip=tooltip),
    ]
    return vega.chart("Reliability", layers, any(s.approximate for s in models.values()))


def _losses(snapshot: Snapshot) -> str:
    brier, log_loss = snapshot.brier_score(), snapshot.log_loss()
    if not formatting.defined(brier):
        return "no rows"
    return f"Brier {formatting.metric(brier)}, log loss {formatting.metric(log_loss)}"
