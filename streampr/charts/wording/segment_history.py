"""Each segment's ROC AUC by period: where it is low, and since when."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime

import polars as pl

#: How far below the usual ROC AUC a cell must be for each deeper shade.
SHADES = (0.01, 0.025, 0.05, 0.1, 0.2)

_MOST_CELLS = 90
_FALSE_FALLS = 0.01  # the chance that noise alone has a fall named anywhere in a report
_LEAST_EVIDENCE = 15  # as much as 30 rows of each class give
_LEAST_FALL = 0.1  # as a share of the distance from a perfect ROC AUC

_LINE = ("model", "segment")
_AUC, _WEIGHT = pl.col("roc_auc"), pl.col("weight")

Edge = datetime | int


@dataclass(frozen=True)
class Fall:
    """A lasting fall: the mean ROC AUC of the periods before `since`, and of those from it on.

    Where periods look back over a window, `since` is only known `roughly`. `error` is the
    standard error of the difference between the two means.
    """

    model: str
    segment: str
    since: Edge
    before: float
    after: float
    roughly: bool
    error: float


@dataclass(frozen=True)
class StripCell:
    """One or more periods. `shade` counts the `SHADES` passed, if noise cannot explain that."""

    start: Edge
    roc_auc: float | None
    shade: int


class SegmentHistory:
    """A timeline, searched for falls and dips. Periods weigh by the evidence that they give.

    Attributes:
        ranking: A row for each model and segment, with the surest trouble first.
        falls: The lasting falls, by model and segment, in the same order.
    """

    def __init__(self, timeline: pl.DataFrame) -> None:
        self._starts = timeline["start"].unique().sort()
        self._periods = _weighed(timeline)
        lines = _worst_of_each_line(self._periods)
        self.ranking = lines.select(_LINE)
        fallen = lines.filter("fell")
        # Windows show half of a fall once half of their rows come from after it.
        lag = ((fallen["overlap"] - 1) // 2).cast(pl.Int64)
        since = self._starts[(self._starts.search_sorted(fallen["start"]) - lag).clip(0)]
        fallen = fallen.select(*_LINE, since, "before", "after", pl.col("overlap") > 1, "error")
        self.falls = {(row[0], row[1]): Fall(*row) for row in fallen.iter_rows()}
        self.periods_in_cell = math.ceil(len(self._starts) / _MOST_CELLS)
        #: Where each cell of a strip starts.
        self.cell_starts: list[Edge] = self._starts.gather_every(self.periods_in_cell).to_list()

    def echoes_all_rows(self, fall: Fall) -> bool:
        """Whether all rows fell too, and this segment did not surely fall further than they did."""
        whole = self.falls.get((fall.model, ""))
        if whole is None or not fall.segment:
            return False
        return fall.before - fall.after - 3 * fall.error < whole.before - whole.after

    def strips(self, lines: list[tuple[str, str]]) -> list[list[StripCell]]:
        """The cells of each model and segment, from the first period to the last."""
        wanted = pl.DataFrame(lines, dict.fromkeys(_LINE, pl.String), orient="row")
        periods = self._periods.join(wanted, _LINE, "semi")
        place = self._starts.search_sorted(periods["start"]) // self.periods_in_cell
        shortfall = pl.col("usual").first() - _mean(_AUC)
        noise = (pl.col("variance").first() / _WEIGHT.sum()).sqrt()
        cells = periods.group_by(*_LINE, place=place).agg(
            _mean(_AUC), shortfall=pl.when(shortfall > 3 * noise).then(shortfall).otherwise(0)
        )
        strips = {line: [StripCell(start, None, 0) for start in self.cell_starts] for line in lines}
        for model, segment, at, auc, sure in cells.iter_rows():
            strips[model, segment][at] = StripCell(
                self.cell_starts[at], auc, bisect_left(SHADES, sure)
            )
        return [strips[line] for line in lines]


def _mean(value: pl.Expr) -> pl.Expr:
    return (value * _WEIGHT).sum() / _WEIGHT.sum()


def _variance(roc_auc: pl.Expr) -> pl.Expr:
    """About the variance of an ROC AUC from independent rows, for each unit of their weight."""
    return (roc_auc * (1 - roc_auc) / 2).clip(1e-9)


def _design_effect(weight: pl.Expr) -> pl.Expr:
    """How many times noisier a line is than its counts suggest, as with weights or groups.

    One period's own standard error will not do as its weight: it is 0 if the period is perfect.
    """
    error = pl.col("roc_auc_standard_error").fill_nan(None)
    weight = pl.when(error.is_not_null()).then(weight)
    measured = ((error * weight) ** 2).sum() / weight.sum()
    assumed = _variance((_AUC * weight).sum() / weight.sum())
    return (measured / assumed).over(_LINE).fill_nan(1).clip(1)


def _weighed(timeline: pl.DataFrame) -> pl.DataFrame:
    """The periods that have an ROC AUC, whose variance is about `variance / weight`."""
    weight = 1 / (1 / pl.col("positives") + 1 / pl.col("negatives"))
    auc = _AUC.fill_nan(None)
    weight /= _design_effect(weight) if "roc_auc_standard_error" in timeline else 1
    if "estimated_roc_auc" in timeline:  # which stands in while a period's labels are incomplete
        value, low, high = (pl.col(f"estimated_roc_auc{end}") for end in ("", "_low", "_high"))
        as_if = _variance(value) / ((high - low) / 4) ** 2
        is_known = as_if.is_finite() & (as_if > 0)
        auc = pl.when(is_known).then(value).otherwise(auc)
        weight = pl.when(is_known).then(as_if).otherwise(weight)
    overlap = pl.lit(1.0)  # in how many windows a row counts
    if "window_start" in timeline:
        window, period = ((pl.col("end") - pl.col(start)) for start in ("window_start", "start"))
        overlap = (window.to_physical() / period.to_physical()).clip(1)
    return (
        timeline.lazy()
        .select(*_LINE, "start", roc_auc=auc, weight=weight, overlap=overlap)
        .drop_nulls("roc_auc")
        .sort("start")
        .with_columns(
            usual=_AUC.filter(segment="").median().over("model"),
            variance=_variance(_mean(_AUC).over(_LINE)),
        )
        .collect()
    )


def _worst_of_each_line(periods: pl.DataFrame) -> pl.DataFrame:
    """Split each line where two levels fit it best, and rank the lines by their surest shortfall.

    That is a lasting fall, a dip in one period, or a low level throughout, less what noise could
    explain. The noise is the larger of sampling's and of the scatter around the two levels.
    """
    critical = math.sqrt(2 * math.log(max(len(periods), 1) / _FALSE_FALLS))
    early, late, before, after = map(pl.col, ("early", "late", "before", "after"))
    usual, variance, overlap = map(pl.col, ("usual", "variance", "overlap"))
    weighted, fall = _AUC * _WEIGHT, before - after
    scatter = (_AUC * weighted).sum().over(_LINE) - early * before**2 - late * after**2
    spread = pl.max_horizontal(variance, scatter / (pl.len().over(_LINE) - 2).clip(1))
    enough = pl.min_horizontal(early, late) >= _LEAST_EVIDENCE * overlap
    error = (spread * overlap * (1 / early + 1 / late)).sqrt()
    noise = (variance / _WEIGHT).sqrt()
    dip = (usual - _AUC - critical * noise).filter(_WEIGHT >= _LEAST_EVIDENCE).max()
    level = usual.first() - _mean(_AUC) - 3 * ((variance * overlap).mean() / _WEIGHT.sum()).sqrt()
    split = (
        pl.when(enough).then(fall / (1 / early + 1 / late).sqrt()).otherwise(-math.inf).arg_max()
    )
    return (
        periods.lazy()
        .with_columns(
            early=(_WEIGHT.cum_sum() - _WEIGHT).over(_LINE),
            late=_WEIGHT.cum_sum(reverse=True).over(_LINE),
        )
        .with_columns(
            before=(weighted.cum_sum() - weighted).over(_LINE) / early,
            after=weighted.cum_sum(reverse=True).over(_LINE) / late,
        )
        .with_columns(error=pl.when(enough).then(error))
        .group_by(_LINE, maintain_order=True)
        .agg(
            pl.col("start", "before", "after", "error", "overlap").get(split),
            low=pl.max_horizontal(dip, level),
            latest=(_AUC - noise).last(),
        )
        .with_columns(
            fell=(fall > critical * pl.col("error"))
            & (fall > _LEAST_FALL * (1 - before))
            & (pl.col("latest") < (before + after) / 2)  # or it has recovered
        )
        .sort(
            pl.max_horizontal("low", pl.when("fell").then(fall)),
            descending=True,
            nulls_last=True,
            maintain_order=True,
        )
        .collect()
    )
