"""The search for clear falls in ROC AUC: within a timeline, and from a baseline.

An ROC AUC is a share of pairs, and varies like a share of so many independent trials. A line, the
periods of one model and segment, is split where two such shares explain it best, and the split is
tested by its likelihood ratio. That stays right near 1, where a few errors are all the evidence.
"""

from dataclasses import dataclass
from datetime import datetime
from statistics import NormalDist

import polars as pl

LINE = ("model", "segment")

_FALSE_FALLS = 0.01  # the chance that noise alone has a fall named anywhere in a report
_FEWEST_TRIALS = 10  # of each side, as about 5 positives give
_MOST_GAIN = 4  # on the trials that counts suggest, as a few periods can look steady by chance
_LEAST_FALL = 0.1  # as a share of the distance from a perfect ROC AUC
# Scatter is judged by this quantile, which takes in weekends and leaves out a past incident.
_USUAL_SHARE = 0.85
_USUAL_SQUARE = NormalDist().inv_cdf((1 + _USUAL_SHARE) / 2) ** 2

_auc, _trials = pl.col("roc_auc"), pl.col("trials")
_before, _after, _early, _late = map(pl.col, ("before", "after", "early", "late"))


@dataclass(frozen=True)
class Fall:
    """A fall: the mean ROC AUC of the periods before `since`, and of those from it on.

    Where periods look back over a window, `since` is only known `roughly`. Without it, `before` is
    the baseline's. `error` is the standard error of the difference.
    """

    model: str
    segment: str
    before: float
    after: float
    error: float
    since: datetime | int | None = None
    roughly: bool = False

    @property
    def size(self) -> float:
        return self.before - self.after


#: By model and segment.
Falls = dict[tuple[str, str], Fall]


def weighed_periods(timeline: pl.DataFrame) -> pl.DataFrame:
    """The periods that have an ROC AUC, in order of `line`, with the `trials` that each is worth.

    Under a sliding window a row counts in `phases` periods. Those of one `phase` share no rows.
    """
    auc, variance = _auc.fill_nan(None), pl.col("roc_auc_standard_error").fill_nan(None) ** 2
    trials = 2 / (1 / pl.col("positives") + 1 / pl.col("negatives"))
    if "estimated_roc_auc" in timeline:  # which stands in while a period's labels are incomplete
        value, low, high = (pl.col(f"estimated_roc_auc{end}") for end in ("", "_low", "_high"))
        estimates = ((high - low) / 4) ** 2
        is_known = estimates.is_finite() & (estimates > 0)
        auc = pl.when(is_known).then(value).otherwise(auc)
        variance = pl.when(is_known).then(estimates).otherwise(variance)
        trials = pl.when(is_known).then(_spread(value) / estimates).otherwise(trials)
    starts = timeline["start"].unique().sort()
    rows_from = timeline["window_start" if "window_start" in timeline else "start"]
    place = starts.search_sorted(timeline["start"])
    phases = (place + 2 - starts.search_sorted(rows_from, "right").clip(1)).max()
    # Weights and groups make rows worth less. A whole line says how much less: one period's own
    # variance rises as its value falls, and is 0 if it is perfect.
    usual = _spread(weighted_mean(_auc))
    measured = weighted_mean((pl.col("variance") * _trials).fill_null(usual))
    return (
        timeline.lazy()
        .select(*LINE, "start", roc_auc=auc, variance=variance, trials=trials)
        .with_columns(phase=place % phases, phases=phases)
        .with_row_index("line")
        .with_columns(pl.first("line").over(LINE))
        .drop_nulls("roc_auc")
        .sort("line", "start")
        .with_columns(_trials / (measured / usual).clip(1 / _MOST_GAIN).over("line"))
        .collect()
    )


def weighted_mean(value: pl.Expr) -> pl.Expr:
    return (value * _trials).sum() / _trials.sum()


def noise(roc_auc: pl.Expr, trials: pl.Expr) -> pl.Expr:
    """The standard error of an ROC AUC from so many trials."""
    return (_spread(roc_auc) / trials).sqrt()


def falls_over_time(periods: pl.DataFrame) -> Falls:
    """The falls among `weighed_periods` that have lasted to the end."""
    deviance, needed = pl.col("deviance"), _critical(periods) ** 2
    splits = _splits(periods, "line", "phase").filter((deviance > needed).any().over("line"))

    best = deviance.arg_max()
    is_after = pl.int_range(pl.len()) >= best
    level = pl.when(is_after).then(_after.get(best)).otherwise(_before.get(best))
    squares = ((_auc - level) / noise(level, _trials)) ** 2
    # Healthy periods may differ by more than sampling explains.
    scatter = squares.quantile(_USUAL_SHARE, "linear") / _USUAL_SQUARE
    halfway = ((_before + _after) / 2).get(best)
    error = (noise(_before, _early) ** 2 + noise(_after, _late) ** 2).sqrt()
    falls = (
        splits.group_by("line", "phase")
        .agg(
            pl.col(*LINE, "before", "after", "deviance").get(best),
            error=error.get(best),
            scatter=(scatter * pl.len() / (pl.len() - 2).clip(1)).clip(1),
            recovered=(_after > halfway + 2 * noise(halfway, _late)).filter(is_after).any(),
        )
        .filter(deviance > needed * pl.col("scatter"))
        .filter(~pl.col("recovered").any().over("line"))
        .sort("deviance")
        .unique("line", keep="last")
    )
    # Windows show half of a fall once half of their rows come from after it.
    phases = pl.first("phases")
    midway = ((_before - _after) / (1 / _early + 1 / _late).sqrt()).arg_max().cast(pl.Int64)
    first = pl.when(phases > 1).then(midway - (phases - 1) // 2).otherwise(best).clip(0)
    since = pl.col("start").get(first)
    dates = _splits(splits, "line").group_by("line").agg(since=since, roughly=phases > 1)
    return _worth_naming(falls.join(dates, "line").sort("line"), "since", "roughly")


def falls_from_baseline(summary: pl.DataFrame) -> Falls:
    """The models and segments whose ROC AUC is clearly below their own in the baseline."""
    if "roc_auc_change_high" not in summary:
        return {}
    change = pl.col("roc_auc_change")
    error = (pl.col("roc_auc_change_high") - change) / NormalDist().inv_cdf(0.975)
    sides = summary.select(*LINE, before=_auc - change, after=_auc, error=error)
    sides = sides.fill_nan(None).drop_nulls()
    return _worth_naming(sides.filter(_before - _after > _critical(sides) * pl.col("error")))


def is_echo(fall: Fall, falls: Falls) -> bool:
    """Whether all rows fell too, and this segment did not surely fall further than they did."""
    whole = falls.get((fall.model, "")) if fall.segment else None
    return whole is not None and fall.size - 3 * fall.error < whole.size


def _critical(tests: pl.DataFrame) -> pl.Expr:
    """The standard errors that a fall needs. All rows get half the chance, segments the rest."""
    is_segment = pl.col("segment") != ""
    counts = tests.group_by(is_segment).len().iter_rows()
    critical = {kind: -NormalDist().inv_cdf(_FALSE_FALLS / 2 / count) for kind, count in counts}
    return is_segment.replace_strict(critical, default=None, return_dtype=pl.Float64)


def _worth_naming(falls: pl.DataFrame, *dates: str) -> Falls:
    falls = falls.filter(_before - _after > _LEAST_FALL * (1 - _before))
    falls = falls.sort(_after - _before, maintain_order=True)
    rows = falls.select(*LINE, "before", "after", "error", *dates).iter_rows()
    return {(row[0], row[1]): Fall(*row) for row in rows}


def _splits(periods: pl.DataFrame, *series: str) -> pl.DataFrame:
    """Beside each period, a split just before it: each side's trials and mean, and the deviance."""
    hits = _auc * _trials
    both = (_before * _early + _after * _late) / (_early + _late)
    deviance = 2 * (_early * _divergence(_before, both) + _late * _divergence(_after, both))
    is_fall = (_after < _before) & (pl.min_horizontal(_early, _late) >= _FEWEST_TRIALS)
    return (
        periods.lazy()
        .with_columns(
            early=_trials.cum_sum().shift().over(series),
            late=_trials.cum_sum(reverse=True).over(series),
            before=hits.cum_sum().shift().over(series),
            after=hits.cum_sum(reverse=True).over(series),
        )
        .with_columns(_before / _early, _after / _late)
        .with_columns(deviance=pl.when(is_fall).then(deviance).otherwise(0))
        .collect()
    )


def _spread(share: pl.Expr) -> pl.Expr:
    return (share * (1 - share)).clip(1e-9)


def _divergence(share: pl.Expr, expected: pl.Expr) -> pl.Expr:
    """Kullback and Leibler's, for one trial."""
    share, expected = (each.clip(1e-12, 1 - 1e-12) for each in (share, expected))
    return share * (share / expected).log() + (1 - share) * ((1 - share) / (1 - expected)).log()
