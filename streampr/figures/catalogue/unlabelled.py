"""The entries of the figures that need no labels."""

from collections.abc import Iterator
from functools import partial

from streampr.figures.context import FigureContext
from streampr.figures.figure import ANY, NOT_NEGATIVE, Figure, Row
from streampr.metrics import standard_errors
from streampr.metrics.baseline import psi
from streampr.metrics.corners import Values, ratio


def traffic() -> Iterator[Figure]:
    def too_few(row: Row) -> str:
        few = row.get("predictions", 0) < psi.FEWEST_ROWS
        return f"under {psi.FEWEST_ROWS} rows" if few else "too few in baseline"

    def psi_extremes(c: FigureContext) -> list[Values]:
        lowest, *_, highest = c.extremes()
        return psi.extremes(lowest.traffic, highest.traffic, *c.reference.bins)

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
        lambda c: c.traffic.rows,
        limits=NOT_NEGATIVE,
        style="count",
        bounds="exact",
    )
    yield entry(
        "labelled_share",
        "Labelled",
        "The share of predictions that have a label",
        lambda c: ratio(c.rows, c.traffic.rows),
        style="share",
        error=lambda c: ratio(c.rows * 1.0 * (c.traffic.rows - c.rows), c.traffic.rows**3.0) ** 0.5,
        bounds="exact",
    )
    yield entry(
        "mean_score",
        "Mean score",
        "The mean score of all predictions",
        lambda c: c.traffic.mean(c.score_means()),
        limits=ANY,
        error=lambda c: standard_errors.of_means(c.traffic.mean, c.score_means()),
        bounds="monotone",
    )
    yield entry(
        "flag_rate",
        "Flag rate",
        "The share of all predictions at or above the threshold",
        lambda c: c.traffic.mean(c.flagged_means()),
        needs=frozenset({"threshold"}),
        included="always",
        error=lambda c: standard_errors.of_means(c.traffic.mean, c.flagged_means()),
        bounds="monotone",
    )
    yield entry(
        "psi",
        "PSI",
        "How far the scores have moved from the baseline's (population stability index)",
        lambda c: psi.index(c.traffic, *c.reference.bins),
        better="lower",
        limits=NOT_NEGATIVE,
        needs=frozenset({"baseline"}),
        bounds=psi_extremes,
        undefined=too_few,
    )
