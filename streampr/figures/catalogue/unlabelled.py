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
        included="unlabelled",
        undefined=lambda _: "undefined",
    )
    yield entry(
        "predictions",
        "Predictions",
        "All rows, labelled or not",
        lambda c: c.predictions,
        limits=NOT_NEGATIVE,
        style="count",
        bounds="exact",
    )
    yield entry(
        "labelled_share",
        "Labelled",
        "The share of predictions that have a label",
        lambda c: ratio(c.rows, c.predictions),
        style="share",
        error=lambda c: ratio(c.rows * 1.0 * (c.predictions - c.rows), c.predictions**3.0) ** 0.5,
        bounds="exact",
    )
    yield entry(
        "mean_score",
        "Mean score",
        "The mean score of all predictions",
        lambda c: c.over_predictions(c.score_means()),
        limits=ANY,
        error=lambda c: standard_error(c.over_predictions, c.score_means()),
        bounds="monotone",
    )
    yield entry(
        "flag_rate",
        "Flag rate",
        "The share of all predictions at or above the threshold",
        lambda c: c.over_predictions(c.flagged_means()),
        needs=frozenset({"threshold"}),
        included="always",
        error=lambda c: standard_error(c.over_predictions, c.flagged_means()),
        bounds="monotone",
    )
    yield entry(
        "psi",
        "PSI",
        "The population stability index: how far the scores have moved from the baseline's",
        lambda c: c.psi(),
        better="lower",
        limits=NOT_NEGATIVE,
        needs=frozenset({"baseline"}),
        bounds=certainty.of_psi,
        undefined=too_few,
    )
