"""The entries of the counts and rates at one threshold: a given one, or the best."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from streampr.figures.context import FigureContext
from streampr.figures.figure import ANY, NOT_NEGATIVE, SIGNED, Figure, Row, lacking_class


def at_threshold() -> Iterator[Figure]:
    def entry(name: str, heading: str, meaning: str, **more: Any) -> Figure:
        figure = Figure(
            name,
            heading,
            meaning,
            lambda c: getattr(c.confusion(), name),
            section="threshold",
            better="higher",
            needs=frozenset({"labels", "threshold"}),
            error=lambda c: c.confusion_error(name),
            bounds="monotone",
        )
        return replace(figure, **more)

    def none_flagged(row: Row) -> str:
        return lacking_class(row) if row.get("tp") or row.get("fp") else "none flagged"

    count = partial(entry, better=None, limits=NOT_NEGATIVE, style="count", error=None)
    yield count(
        "threshold",
        "Threshold",
        "The lowest score to flag",
        limits=ANY,
        style="score",
        detail=True,
    )
    yield count("tp", "TP", "The positives that are flagged")
    yield count("fp", "FP", "The negatives that are flagged")
    yield count("fn", "FN", "The positives that are not flagged")
    yield count("tn", "TN", "The negatives that are not flagged")
    yield entry(
        "precision", "Precision", "The positives' share of flagged rows", undefined=none_flagged
    )
    yield entry("recall", "Recall", "The share of positives that is flagged")
    yield entry("fpr", "FPR", "The share of negatives that is flagged", better="lower")
    yield entry("f1", "F1", "The harmonic mean of precision and recall")
    yield entry(
        "mcc",
        "MCC",
        "Matthews' correlation of flags and labels",
        limits=SIGNED,
        undefined=none_flagged,
    )
    yield entry("flagged", "Flagged", "The share of labelled rows that is flagged", better=None)


def at_best_threshold() -> Iterator[Figure]:
    def unreachable(row: Row) -> str:
        reached = row.get("best_tp") is not None and not math.isnan(row["best_tp"])
        return lacking_class(row, "undefined" if reached else "unreachable")

    def extremes(rate: str, c: FigureContext) -> list[Any]:
        """Every threshold of a grid is one of the exact scores too, so their best is no worse."""
        maximized = c.request.goal and c.request.goal.maximize == rate
        return [getattr(c.best(), rate), c.filled(1.0 if maximized else math.nan)]

    for figure in at_threshold():
        yield replace(
            figure,
            name=f"best_{figure.name}",
            heading="Best threshold" if figure.style == "score" else f"{figure.heading} at best",
            abbreviation=figure.heading,
            meaning=f"{figure.meaning}, at the threshold that best meets the goal",
            compute=partial(lambda name, c: getattr(c.best(), name), figure.name),
            section="best",
            needs=frozenset({"labels", "goal"}),
            detail=False,
            error=None,
            bounds=partial(extremes, figure.name),
            undefined=unreachable,
        )
