"""The entries of the sizes, and of the figures that judge all thresholds at once."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from streampr.figures.figure import ANY, NOT_NEGATIVE, Figure, lacking_class
from streampr.metrics import areas, bounds, calibration, standard_errors, thresholds
from streampr.metrics.corners import ratio
from streampr.metrics.mixture import Mixture, Term


def sizes() -> Iterator[Figure]:
    size = partial(Figure, section="sizes", style="count", limits=NOT_NEGATIVE, bounds="exact")
    yield size("rows", "Rows", "The rows that have a label", lambda c: c.rows)
    yield size("positives", "Positives", "The positive rows", lambda c: c.sample.positives.rows)
    size = partial(size, detail=True)
    yield size("negatives", "Negatives", "The negative rows", lambda c: c.sample.negatives.rows)
    yield size(
        "positive_rate",
        "Positive rate",
        "The positives' share of the weight of labelled rows",
        lambda c: ratio(c.sample.positives.weight, c.sample.weight),
        style="share",
        limits=(0.0, 1.0),
        error=lambda c: standard_errors.of_positive_rate(c.sample),
    )
    yield size(
        "positive_weight",
        "Positive weight",
        "The weight of the positive rows",
        lambda c: c.sample.positives.weight * 1.0,
    )
    yield size(
        "negative_weight",
        "Negative weight",
        "The weight of the negative rows",
        lambda c: c.sample.negatives.weight * 1.0,
    )


def ranking() -> Iterator[Figure]:
    entry = partial(Figure, better="higher", bounds="monotone")
    yield entry(
        "roc_auc",
        "ROC AUC",
        "The chance that a positive scores higher than a negative",
        lambda c: c.summary().roc_auc,
        interval=True,
        error=lambda c: c.summary().intervals["roc_auc"],
        bounds=lambda c: bounds.of_roc_auc(c.sample),
    )
    yield entry(
        "average_precision",
        "Average precision",
        "The mean, over the positives, of the precision at each one's score",
        lambda c: c.summary().average_precision,
        abbreviation="Avg precision",
        interval=True,
        error=lambda c: c.summary().intervals["average_precision"],
        bounds=lambda c: bounds.of_average_precision(c.sample, c.prevalence),
    )
    yield entry(
        "break_even",
        "Break-even",
        "The precision that equals recall",
        lambda c: c.summary().break_even,
        error=lambda c: standard_errors.of_break_even(c.sample, c.prevalence),
    )
    yield entry(
        "partial_auc",
        "Partial AUC",
        "The ROC AUC up to a false positive rate, standardised so that chance is 0.5",
        lambda c: areas.partial_auc(c.sample, c.request.partial_auc or 1.0),
        error=lambda c: standard_errors.of_partial_auc(c.sample, c.request.partial_auc or 1.0),
        needs=frozenset({"labels", "partial_auc"}),
    )
    entry = partial(entry, included="named")
    yield entry(
        "ks",
        "KS",
        "The widest gap between the classes' distributions",
        lambda c: areas.ks(c.sample),
        error=lambda c: standard_errors.of_ks(c.sample),
    )
    yield entry(
        "eer",
        "Equal error rate",
        "The error rate at which the false positive and false negative rates are equal",
        lambda c: areas.equal_error_rate(c.sample),
        error=lambda c: standard_errors.of_equal_error_rate(c.sample),
        abbreviation="EER",
        better="lower",
    )
    yield entry(
        "break_even_threshold",
        "Break-even at",
        "The score that flags as many rows as there are positives",
        lambda c: thresholds.break_even_threshold(c.sample, c.prevalence),
        better=None,
        limits=ANY,
        style="score",
    )


def probabilities() -> Iterator[Figure]:
    def of_means(formula: Callable[..., Any], term: Term) -> dict[str, Any]:
        return {
            "compute": lambda c: formula(c.labelled, c.probability_means(term)),
            "error": lambda c: standard_errors.of_means(
                partial(formula, c.labelled), c.probability_means(term)
            ),
        }

    loss = partial(
        Figure,
        better="lower",
        needs=frozenset({"labels", "probabilities"}),
        included="named",
        bounds="monotone",
        undefined=lambda row: "not probabilities",
    )
    relative = partial(
        loss, limits=NOT_NEGATIVE, undefined=partial(lacking_class, otherwise="not probabilities")
    )
    yield loss(
        "brier_score",
        "Brier score",
        "The mean squared difference between score and label",
        **of_means(Mixture.mean, calibration.squared_error),
    )
    yield loss(
        "log_loss",
        "Log loss",
        "The mean negative log of the probability given to the true class",
        limits=NOT_NEGATIVE,
        **of_means(Mixture.mean, calibration.log_loss),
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
        lambda c: calibration.calibration_error(c.labelled, c.score_bits),
        bounds=lambda c: bounds.of_calibration_error(c.labelled, c.score_bits),
    )


def of_groups() -> Iterator[Figure]:
    entry = partial(
        Figure,
        better="higher",
        needs=frozenset({"labels", "group"}),
        interval=True,
        undefined=partial(lacking_class, otherwise="no mixed group"),
    )
    yield entry(
        "group_auc", "Group AUC", "The mean ROC AUC of the groups with both classes, by their rows"
    )
    yield entry(
        "group_auc_unweighted",
        "Unweighted group AUC",
        "The mean ROC AUC of the groups with both classes, each counted once",
    )
    yield entry(
        "groups",
        "Groups with both classes",
        "The groups that have both classes, and so a ROC AUC of their own",
        abbreviation="Groups",
        better=None,
        limits=NOT_NEGATIVE,
        style="count",
        interval=False,
        bounds="exact",
    )
