"""The catalogue: every figure, in the order in which results show them.

A new figure is a function of a `Sample` in metrics/, and an entry in this folder. Results,
timelines, options, checks, tables, reports, alerts and Prometheus all take their figures from here.
"""

from collections.abc import Collection

from streampr.common.errors import InputError
from streampr.figures.catalogue import derived, quality, thresholds, unlabelled
from streampr.figures.figure import AVERAGES, Figure
from streampr.metrics.areas import AREAS

__all__ = [
    "AREAS",
    "AVERAGES",
    "COMPARED",
    "FIGURES",
    "column_named",
    "figure_named",
    "figure_of",
    "figures_in",
]

#: The figures that paired tests compare, and what their columns in the comparisons begin with.
COMPARED = {"roc_auc": "", "average_precision": "average_precision_", "group_auc": "group_auc_"}
_SHORT_NAMES = {"auc": "roc_auc", "ap": "average_precision", "brier": "brier_score"}
_ENTRIES = (
    *quality.sizes(),
    *quality.ranking(),
    *quality.probabilities(),
    *quality.of_groups(),
    *thresholds.at_threshold(),
    *thresholds.at_best_threshold(),
    *unlabelled.traffic(),
)
FIGURES = {figure.name: figure for figure in _ENTRIES}
FIGURES |= {figure.name: figure for figure in derived.derived(FIGURES)}


def figures_in(columns: Collection[str], section: str | None = None) -> list[Figure]:
    """The figures that a frame or a record has, in the catalogue's order."""
    return [f for f in FIGURES.values() if f.name in columns and section in (None, f.section)]


def figure_of(column: str) -> Figure:
    """The figure that a column belongs to, as `roc_auc_low` does to `roc_auc`."""
    return FIGURES[max((name for name in FIGURES if f"{column}_".startswith(f"{name}_")), key=len)]


def figure_named(text: str, among: Collection[str] = FIGURES) -> Figure:
    """The figure that a user means."""
    return FIGURES[column_named(text, among)]


def column_named(text: str, among: Collection[str]) -> str:
    """The one of some names that a user means, who may write AUC for roc_auc."""
    name = str(text).lower().replace("-", "_")
    first, separator, rest = name.partition("_")
    if name not in among:
        name = _SHORT_NAMES.get(first, first) + separator + rest
    if name not in among:
        from difflib import get_close_matches

        close = get_close_matches(name, among, cutoff=0.7)
        advice = f"did you mean {' or '.join(close)}? Otherwise " if close else ""
        known = ", ".join(each.name for each in figures_in(among) if each.included == "named")
        raise InputError(
            f"unknown metric {text!r}: {advice}choose from {known}, or any figure that results "
            "have, such as roc_auc"
        )
    return name
