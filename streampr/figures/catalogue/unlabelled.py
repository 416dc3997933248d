"""The entries of the figures that need no labels."""

from collections.abc import Iterator
from functools import partial

from streampr.figures import certainty
from streampr.figures.figure import ANY, NOT_NEGATIVE, Figure, Row
from streampr.metrics import stability
from streampr.metrics.class_means import (
    standard_error,
)
from streampr.metrics.corners import ratio


def traffic() -> Iterator[Figure]:
    def too_few(row: Row) -> str:
        few = row.get("predictions", 0) < stability.FEWEST_ROWS
        return f"under {stability.FEWEST_ROWS} rows" if few else "too few in baseline"

    entry = partial(
        Figure,
        section="traffic",
        needs=frozenset(),
        given="unlabelled",
        undefined=lambda _: "undefined",
    )
    yield entry(
        "predictions",
        "Predictions",
        "All rows, labelled or not",
        lambda w: w.predictions,
        limits=NOT_NEGATIVE,
        style="count",
        bounds="exact",
    )
    yield entry(
        "labelled_share",
        "Labelled",
        "The share of predictions that have a label",
        lambda w: ratio(w.rows, w.predictions),
        style="share",
        error=lambda w: ratio(w.rows * 1.0 * (w.predictions - w.rows), w.predictions**3.0) ** 0.5,
        bounds="exact",
    )
    yield entry(
        "mean_score",
        "Mean score",
        "The mean score of all predictions",
        lambda w: w.over_predictions(w.score_means()),
        limits=ANY,
        error=lambda w: standard_error(w.over_predictions, w.score_means()),
        bounds="monotone",
    )
    yield entry(
        "flag_rate",
        "Flag rate",
        "The share of all predictions at or above the threshold",
        lambda w: w.over_predictions(w.flagged_means()),
        needs=frozenset({"threshold"}),
        given="always",
        error=lambda w: standard_error(w.over_predictions, w.flagged_means()),
        bounds="monotone",
    )
    yield entry(
        "psi",
        "PSI",
        "The population stability index: how far the scores have moved from the baseline's",
        lambda w: w.psi(),
        better="lower",
        limits=NOT_NEGATIVE,
        needs=frozenset({"baseline"}),
        bounds=certainty.of_psi,
        undefined=too_few,
    )
