"""The amendment of the monitor's tables: estimates go in, and misleading figures come out."""

from collections.abc import Callable

import numpy as np
import polars as pl
import polars.selectors as cs

from streampr.evaluation.periods import Periods
from streampr.figures.catalogue import figures_in
from streampr.figures.figure import Figure
from streampr.metrics.intervals import CONFIDENCE_LEVEL, normal_quantile
from streampr.monitor.estimating.weighted_figures import ESTIMATED
from streampr.monitor.observation import SUBJECT

# Measured figures are withheld if more than this share of their rows is in withheld periods.
MOST_DOUBTFUL = 0.01
# Finished periods contradict the baseline when they are off by this much, and by this many errors.
_RATE_FACTOR, _AUC_GAP, _CLEAR = 1.5, 0.05, 4.0
_POSITIVES_TO_COMPARE = 200
# The AP of a small sample is too high: by about 0.05 with 8 positives, and 0.01 with 40.
_POSITIVES_TO_AVERAGE = 40


def amended(table: pl.DataFrame, reason: pl.Expr, estimates: pl.DataFrame | None) -> pl.DataFrame:
    """A table with its estimates, and without measured figures wherever there is a `reason`."""
    if estimates is not None:
        keys = [key for key in ("period", *SUBJECT) if key in estimates]
        estimates = estimates.cast({key: table.schema[key] for key in keys})
        table = table.join(estimates, keys, "left", maintain_order="left")
    return _blanked(table.with_columns(withheld=reason.cast(pl.String)), "withheld", _is_biased)


def amended_points(points: pl.DataFrame, own: pl.DataFrame, periods: Periods) -> pl.DataFrame:
    """A timeline whose points cover several periods, given the amended periods.

    A point that covers a withheld period gets the mean of those of its periods that are known.
    """
    first, stop = (int(slots[0]) for slots in periods.windows(np.array([0])))
    length = -((first - stop) // 2)
    doubtful = own.filter(pl.col("withheld").is_not_null(), pl.col("rows") > 0)["period"]
    if doubtful.is_empty():
        return amended(points, pl.lit(None), None)
    means, flagged = [], pl.col("flagged") * pl.col("rows")
    for name in (name for name in ESTIMATED if name in own):
        value, error, weight = (
            pl.coalesce(cs.by_name(f"estimated_{name}{part}", require_all=False), measured)
            for part, measured in (
                ("", name),
                ("_standard_error", f"{name}_standard_error"),
                ("_weight", flagged if name == "precision" else "positives"),
            )
        )
        mean, error = _pooled(value, error, weight)
        if name == "average_precision":
            mean = pl.when(pl.max("positives") >= _POSITIVES_TO_AVERAGE).then(mean)
        margin = error * normal_quantile(CONFIDENCE_LEVEL)
        parts = {"": mean, "_low": mean - margin, "_high": mean + margin}
        means += [x.clip(0, 1).alias(f"estimated_{name}{part}") for part, x in parts.items()]
    labelled = pl.col("rows")
    found = (
        own.filter(pl.col("period") > doubtful.to_numpy().min() - length)
        .sort("period")
        .rolling("period", period=f"{length}i", group_by=SUBJECT)
        .agg(
            *means,
            reason=pl.col("withheld").filter(labelled > 0).drop_nulls().last(),
            doubtful=labelled.filter(pl.col("withheld").is_not_null()).sum() / labelled.sum(),
        )
        .filter(pl.col("doubtful") > MOST_DOUBTFUL)
        .drop("doubtful")
    )
    return amended(points, pl.col("reason"), found).drop("reason")


def contradictions(own: pl.DataFrame, current: int) -> dict[str, str]:
    """For each model whose scores no longer mean what they did in the baseline, how that shows."""
    if "expected_positive_rate" not in own:
        return {}
    finished = own.filter(
        ~pl.col("provisional"), pl.col("period") < current, pl.col("rows") > 0, segment=""
    ).sort("period")
    # The latest finished periods that have, or were expected to have, enough positives.
    positives = pl.max_horizontal("positives", pl.col("expected_positive_rate") * pl.col("rows"))
    later = (positives.cum_sum(reverse=True) - positives).over("model")
    found = {}
    for (model,), periods in finished.filter(later < _POSITIVES_TO_COMPARE).group_by("model"):
        if reason := _contradiction(periods):
            found[str(model)] = reason
    return found


def without_expected(table: pl.DataFrame, contradicted: dict[str, str]) -> pl.DataFrame:
    if "expected_roc_auc" not in table:
        return table
    reason = pl.col("model").replace_strict(contradicted, default=None, return_dtype=pl.String)
    table = table.with_columns(expected_withheld=reason)
    return _blanked(table, "expected_withheld", lambda figure: figure.section == "expected")


def _is_biased(figure: Figure) -> bool:
    """Whether labels that are unlike the rest distort a figure. Counts of them stay true."""
    counts = figure.style == "count" or figure.name in ("labelled_share", "threshold")
    return "labels" in figure.needs and not counts and figure.section != "estimated"


def _blanked(table: pl.DataFrame, reason: str, applies: Callable[[Figure], bool]) -> pl.DataFrame:
    if table[reason].null_count() == table.height:
        return table
    figures = [figure for figure in figures_in(table.columns) if applies(figure)]
    columns = [name for each in figures for name in (*each.columns, f"{each.name}_standard_error")]
    columns = [name for name in columns if name in table]
    return table.with_columns(pl.when(pl.col(reason).is_null()).then(name) for name in columns)


def _contradiction(periods: pl.DataFrame) -> str | None:
    rows, positives = periods["rows"].sum(), periods["positives"].sum()
    rate, implied = (
        float((periods[name] * periods["rows"]).sum()) / float(rows)
        for name in ("positive_rate", "expected_positive_rate")
    )
    # The square root of a count has a standard error of a half.
    clear = 2 * abs((rate * float(rows)) ** 0.5 - (implied * float(rows)) ** 0.5) > _CLEAR
    if clear and not implied / _RATE_FACTOR <= rate <= implied * _RATE_FACTOR:
        return (
            f"finished periods have {rate:.2%} positives where the baseline implies {implied:.2%}:"
            " if its classes were sampled, save it with the real --prevalence"
        )
    gap = pl.col("roc_auc") - pl.col("expected_roc_auc")
    mean, error = _pooled(gap, pl.col("roc_auc_standard_error"), pl.col("positives"))
    difference, spread = periods.select(mean=mean, error=error).row(0)
    if float(positives) >= 20 and abs(difference) > max(_AUC_GAP, _CLEAR * spread):
        return (
            f"finished periods have a ROC AUC {abs(difference):.2f} away from what the baseline "
            "implies: a score no longer means what it did"
        )
    return None


def _pooled(value: pl.Expr, error: pl.Expr, weight: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The weighted mean of the periods in which a figure is known, and its standard error."""
    known = (value + error).is_finite()
    value, error, weight = (each.filter(known) for each in (value, error, weight))
    return (value * weight).sum() / weight.sum(), (
        (error * weight) ** 2
    ).sum().sqrt() / weight.sum()
