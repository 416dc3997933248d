"""The catalogue: every figure, in the order in which results show them.

A new figure is a function of a `Sample` in metrics/, and an entry here. Results, timelines,
options, checks, tables, reports, alerts and Prometheus all take their figures from this list.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from streampr.common.errors import InputError
from streampr.figures import certainty
from streampr.figures.figure import Figure, Row, lacking_class
from streampr.figures.rounding import tenths
from streampr.metrics import areas, bounds, calibration, stability, thresholds
from streampr.metrics.class_means import (
    ClassMean,
    Formula,
    Term,
    first_share,
    overall_mean,
    standard_error,
)
from streampr.metrics.corners import ratio
from streampr.metrics.expected import Expected
from streampr.metrics.summary import interval_in

AREAS = ("roc_auc", "average_precision")
AVERAGES = ("macro", "weighted", "micro")

_ANY, _NOT_NEGATIVE, _SIGNED = (-math.inf, math.inf), (0.0, math.inf), (-1.0, 1.0)
_SHORT_NAMES = {"auc": "roc_auc", "ap": "average_precision", "brier": "brier_score"}


def _needs(*needs: str) -> frozenset[str]:
    return frozenset(needs)


def _sizes() -> Iterator[Figure]:
    size = partial(Figure, section="sizes", style="count", limits=_NOT_NEGATIVE, bounds="exact")
    yield size("rows", "Rows", "The rows that have a label", lambda w: w.rows)
    yield size("positives", "Positives", "The positive rows", lambda w: w.sample.positives.rows)
    size = partial(size, detail=True)
    yield size("negatives", "Negatives", "The negative rows", lambda w: w.sample.negatives.rows)
    yield size(
        "positive_rate",
        "Positive rate",
        "The positives' share of the weight of labelled rows",
        lambda w: ratio(w.sample.positives.weight, w.sample.weight),
        style="share",
        limits=(0.0, 1.0),
        follows_positive_rate=True,
        error=lambda w: standard_error(
            first_share, [*map(ClassMean.of_size, (w.sample.positives, w.sample.negatives))]
        ),
    )
    yield size(
        "positive_weight",
        "Positive weight",
        "The weight of the positive rows",
        lambda w: w.sample.positives.weight * 1.0,
    )
    yield size(
        "negative_weight",
        "Negative weight",
        "The weight of the negative rows",
        lambda w: w.sample.negatives.weight * 1.0,
    )


def _ranking() -> Iterator[Figure]:
    ranking = partial(Figure, better="higher", bounds="monotone")
    yield ranking(
        "roc_auc",
        "ROC AUC",
        "The chance that a positive scores higher than a negative",
        lambda w: w.summary()["roc_auc"],
        interval=True,
        error=lambda w: interval_in(w.summary(), "roc_auc"),
        bounds=certainty.of_area(bounds.roc_auc_bounds),
    )
    yield ranking(
        "average_precision",
        "Average precision",
        "The mean, over the positives, of the precision at each one's score",
        lambda w: w.summary()["average_precision"],
        abbreviation="Avg precision",
        follows_positive_rate=True,
        interval=True,
        error=lambda w: interval_in(w.summary(), "average_precision"),
        bounds=certainty.of_area(bounds.average_precision_bounds),
    )
    yield ranking(
        "break_even",
        "Break-even",
        "The precision that equals recall",
        lambda w: w.summary()["break_even"],
        follows_positive_rate=True,
    )
    yield ranking(
        "partial_auc",
        "Partial AUC",
        "The ROC AUC up to a false positive rate, standardised so that chance is 0.5",
        lambda w: areas.partial_auc(w.sample, w.settings.partial_auc or 1.0),
        needs=_needs("labels", "partial_auc"),
    )
    ranking = partial(ranking, given="named")
    yield ranking(
        "ks",
        "KS",
        "The widest gap between the classes' distributions",
        lambda w: areas.ks(w.sample),
    )
    yield ranking(
        "eer",
        "Equal error rate",
        "The error rate at which the false positive and false negative rates are equal",
        lambda w: areas.equal_error_rate(w.sample),
        abbreviation="EER",
        better="lower",
    )
    yield ranking(
        "break_even_threshold",
        "Break-even at",
        "The score that flags as many rows as there are positives",
        lambda w: thresholds.break_even_threshold(w.sample, w.prevalence),
        better=None,
        limits=_ANY,
        style="score",
        follows_positive_rate=True,
    )


def _probabilities() -> Iterator[Figure]:
    def of_means(formula: Formula, term: Term) -> dict[str, Any]:
        return {
            "compute": lambda w: formula(w.probability_means(term)),
            "error": lambda w: standard_error(formula, w.probability_means(term)),
        }

    loss = partial(
        Figure,
        better="lower",
        needs=_needs("labels", "probabilities"),
        given="named",
        follows_positive_rate=True,
        bounds="monotone",
        undefined=lambda row: "not probabilities",
    )
    relative = partial(
        loss, limits=_NOT_NEGATIVE, undefined=partial(lacking_class, otherwise="not probabilities")
    )
    yield loss(
        "brier_score",
        "Brier score",
        "The mean squared difference between score and label",
        **of_means(overall_mean, calibration.squared_error),
    )
    yield loss(
        "log_loss",
        "Log loss",
        "The mean negative log of the probability given to the true class",
        limits=_NOT_NEGATIVE,
        **of_means(overall_mean, calibration.log_loss),
    )
    yield relative(
        "normalized_entropy",
        "Normalized entropy",
        "The log loss over that of always predicting the positive rate",
        **of_means(calibration.normalized_entropy, calibration.log_loss),
    )
    yield relative(
        "calibration_ratio",
        "Calibration ratio",
        "The sum of the scores over the positives, which is 1 if they are right on average",
        better=None,
        **of_means(calibration.calibration_ratio, calibration.score),
    )
    yield loss(
        "calibration_error",
        "Calibration error",
        "The mean gap between score and outcome, over ten equal bins",
        lambda w: calibration.calibration_error(w.sample, tenths(w.score_bits)),
        bounds=certainty.of_calibration_error,
    )


def _at_threshold() -> Iterator[Figure]:
    def entry(name: str, heading: str, meaning: str, **more: Any) -> Figure:
        figure = Figure(
            name,
            heading,
            meaning,
            lambda w: getattr(w.confusion(), name),
            section="threshold",
            better="higher",
            needs=_needs("labels", "threshold"),
            follows_positive_rate=name not in ("threshold", "recall", "fpr"),
            error=lambda w: w.confusion_error(name),
            bounds="monotone",
        )
        return replace(figure, **more)

    def none_flagged(row: Row) -> str:
        return lacking_class(row) if row.get("tp") or row.get("fp") else "none flagged"

    count = partial(entry, better=None, limits=_NOT_NEGATIVE, style="count", error=None)
    yield count(
        "threshold",
        "Threshold",
        "The lowest score to flag",
        limits=_ANY,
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
        limits=_SIGNED,
        undefined=none_flagged,
    )
    yield entry("flagged", "Flagged", "The share of labelled rows that is flagged", better=None)


def _at_best_threshold() -> Iterator[Figure]:
    def unreachable(row: Row) -> str:
        reached = row.get("best_tp") is not None and not math.isnan(row["best_tp"])
        return lacking_class(row, "undefined" if reached else "unreachable")

    for figure in _at_threshold():
        yield replace(
            figure,
            name=f"best_{figure.name}",
            heading="Best threshold" if figure.style == "score" else f"{figure.heading} at best",
            abbreviation=figure.heading,
            meaning=f"{figure.meaning}, at the threshold that best meets the goal",
            compute=partial(lambda name, w: getattr(w.best(), name), figure.name),
            section="best",
            needs=_needs("labels", "goal"),
            detail=False,
            follows_positive_rate=True,
            error=None,
            bounds=certainty.of_best(figure.name),
            undefined=unreachable,
        )


def _traffic() -> Iterator[Figure]:
    def too_few(row: Row) -> str:
        few = row.get("predictions", 0) < stability.FEWEST_ROWS
        return f"under {stability.FEWEST_ROWS} rows" if few else "too few in baseline"

    traffic = partial(
        Figure,
        section="traffic",
        needs=_needs(),
        given="unlabelled",
        undefined=lambda _: "undefined",
    )
    yield traffic(
        "predictions",
        "Predictions",
        "All rows, labelled or not",
        lambda w: w.predictions,
        limits=_NOT_NEGATIVE,
        style="count",
        bounds="exact",
    )
    yield traffic(
        "labelled_share",
        "Labelled",
        "The share of predictions that have a label",
        lambda w: ratio(w.rows, w.predictions),
        style="share",
        error=lambda w: ratio(w.rows * 1.0 * (w.predictions - w.rows), w.predictions**3.0) ** 0.5,
        bounds="exact",
    )
    yield traffic(
        "mean_score",
        "Mean score",
        "The mean score of all predictions",
        lambda w: w.over_predictions(w.score_means()),
        limits=_ANY,
        error=lambda w: standard_error(w.over_predictions, w.score_means()),
        bounds="monotone",
    )
    yield traffic(
        "flag_rate",
        "Flag rate",
        "The share of all predictions at or above the threshold",
        lambda w: w.over_predictions(w.flagged_means()),
        needs=_needs("threshold"),
        given="always",
        error=lambda w: standard_error(w.over_predictions, w.flagged_means()),
        bounds="monotone",
    )
    yield traffic(
        "psi",
        "PSI",
        "The population stability index: how far the scores have moved from the baseline's",
        lambda w: w.psi(),
        better="lower",
        limits=_NOT_NEGATIVE,
        needs=_needs("baseline"),
        bounds=certainty.of_psi,
        undefined=too_few,
    )


def _derived(plain: Mapping[str, Figure]) -> Iterator[Figure]:
    """The figures that are another one in a new light."""

    def like(
        name: str, new_name: str, heading: str, meaning: str, *needs: str, **more: Any
    ) -> Figure:
        """Each text has {} where the plain figure's stands."""
        figure = plain[name]
        inside = [
            text if text[1].isupper() or heading.startswith("{") else text.lower()
            for text in (figure.heading, figure.short)
        ]
        fields: dict[str, Any] = {
            "name": new_name.format(name),
            "heading": heading.format(inside[0]),
            "abbreviation": heading.format(inside[1]),
            "meaning": meaning.format(figure.heading),
            "needs": figure.needs | set(needs),
            **dict.fromkeys(("compute", "error", "bounds")),
        }
        return replace(figure, **fields | more)

    def expected(name: str) -> Figure:
        method = getattr(Expected, name)
        return like(
            name,
            "expected_{}",
            "Expected {}",
            "{} that the scores imply, if a score still means what it did in the baseline",
            compute=lambda w: w.expected(method)[0],
            error=lambda w: w.expected(method)[1],
            section="expected",
            needs=plain[name].needs - {"labels"} | {"baseline"},
            follows_positive_rate=False,
            interval=False,
            detail=False,
            undefined=lambda row: (
                "none flagged"
                if name == "precision" and row.get("flag_rate") == 0
                else "no calibration"
            ),
        )

    with_rates = (*AREAS, "precision", "recall")
    for name in AREAS:
        yield like(
            name,
            "{}_change",
            "{} change",
            "{} less the baseline's",
            "baseline",
            section="change",
            limits=_SIGNED,
            style="signed",
            undefined=partial(lacking_class, otherwise="not in baseline"),
        )
    yield like(
        "average_precision",
        "{}_at_baseline_rate",
        "{} at the baseline's rate",
        "{}, with negatives weighted to the baseline's positive rate",
        "baseline",
        compute=lambda w: w.summary_at_baseline_rate()["average_precision"],
        error=lambda w: interval_in(w.summary_at_baseline_rate(), "average_precision"),
        section="change",
        detail=True,
        follows_positive_rate=False,
    )
    yield from map(expected, (*with_rates, "positive_rate"))
    for name in with_rates:
        yield like(
            name,
            "estimated_{}",
            "Estimated {}",
            "{}, corrected for the labels still to come",
            "monitor",
            section="estimated",
            follows_positive_rate=False,
            interval=True,
        )
    for name in AREAS:
        for average in AVERAGES:
            yield like(
                name,
                f"{average}_{{}}",
                f"{average.capitalize()} {{}}",
                f"{{}}: the {average} average over the classes",
                "classes",
                section="classes",
                interval=False,
            )


def _of_groups() -> Iterator[Figure]:
    of_groups = partial(
        Figure,
        better="higher",
        needs=_needs("labels", "group"),
        interval=True,
        undefined=partial(lacking_class, otherwise="no mixed group"),
    )
    yield of_groups(
        "group_auc", "Group AUC", "The mean ROC AUC of the groups with both classes, by their rows"
    )
    yield of_groups(
        "group_auc_unweighted",
        "Unweighted group AUC",
        "The mean ROC AUC of the groups with both classes, each counted once",
    )
    yield of_groups(
        "groups",
        "Groups",
        "The groups that have both classes",
        better=None,
        limits=_NOT_NEGATIVE,
        style="count",
        interval=False,
        bounds="exact",
    )


_PARTS = _sizes, _ranking, _probabilities, _of_groups, _at_threshold, _at_best_threshold, _traffic
FIGURES = {figure.name: figure for part in _PARTS for figure in part()}
FIGURES |= {figure.name: figure for figure in _derived(FIGURES)}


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
        known = ", ".join(each.name for each in figures_in(among) if each.given == "named")
        raise InputError(
            f"unknown metric {text!r}: {advice}choose from {known}, or any figure that results "
            "have, such as roc_auc"
        )
    return name
