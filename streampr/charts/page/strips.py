"""Each segment's ROC AUC by period as a strip of shaded cells, and which segments to show."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import polars as pl

from streampr.charts.wording.falls import LINE, Fall, noise, weighted_mean

#: How far below the usual ROC AUC a cell must be for each deeper shade.
SHADES = (0.01, 0.025, 0.05, 0.1, 0.2)

_MOST_CELLS = 90
_FALSE_DIPS = 0.01
_FEWEST_TRIALS = 30  # of a period that can count as a dip

_auc, _trials, _usual = pl.col("roc_auc"), pl.col("trials"), pl.col("usual")


class StripCell(NamedTuple):
    """One or more periods. `shade` counts the `SHADES` passed, if noise cannot explain that."""

    start: datetime | int
    roc_auc: float | None
    shade: int


class Strips:
    """The `weighed_periods` of a timeline whose periods have these `starts`, pooled into cells."""

    def __init__(self, periods: pl.DataFrame, starts: pl.Series) -> None:
        usual = periods.filter(segment="").group_by("model").agg(usual=_auc.median())
        self._periods = periods.join(usual, "model", maintain_order="left")
        self._starts = starts.unique().sort()
        self.periods_in_cell = math.ceil(len(self._starts) / _MOST_CELLS)
        self.cell_starts = self._starts.gather_every(self.periods_in_cell).to_list()

    def worst_lines(self, falls: Iterable[Fall]) -> pl.DataFrame:
        """Every model and segment, by its largest shortfall that noise cannot explain.

        That is a lasting fall, a dip in one period, or a low level throughout.
        """
        critical = math.sqrt(2 * math.log(max(len(self._periods), 1) / _FALSE_DIPS))
        mean = weighted_mean(_auc)
        dips = (_usual - _auc - critical * noise(mean, _trials)).filter(_trials >= _FEWEST_TRIALS)
        level = _usual.first() - mean - 3 * noise(mean, _trials.sum() / pl.first("phases"))
        lines = self._periods.group_by("line").agg(
            pl.first(*LINE), shortfall=pl.max_horizontal(dips.max(), level)
        )
        lines = lines.sort("line").drop("line")
        fallen = [(fall.model, fall.segment, fall.size) for fall in falls]
        lines = pl.concat([lines, pl.DataFrame(fallen, lines.schema, orient="row")])
        lines = lines.sort("shortfall", descending=True, maintain_order=True)
        return lines.select(LINE).unique(maintain_order=True)

    def cells(self, lines: list[tuple[str, str]]) -> list[list[StripCell]]:
        """The cells of each model and segment, from the first period to the last."""
        wanted = pl.DataFrame(lines, dict.fromkeys(LINE, pl.String), orient="row")
        periods = self._periods.join(wanted, LINE, "semi")
        place = self._starts.search_sorted(periods["start"]) // self.periods_in_cell
        mean = weighted_mean(_auc)
        shortfall = _usual.first() - mean
        # The windows of one cell overlap, and a low value is noisier than the usual one.
        trials = pl.max_horizontal(_trials.sum() / pl.first("phases"), _trials.max())
        is_sure = shortfall > 3 * noise((_usual.first() + mean) / 2, trials)
        cells = periods.group_by(*LINE, place=place).agg(mean, shortfall=shortfall * is_sure)
        strips = {line: [StripCell(start, None, 0) for start in self.cell_starts] for line in lines}
        for model, segment, at, auc, sure in cells.iter_rows():
            shade = bisect_left(SHADES, sure)
            strips[model, segment][at] = StripCell(self.cell_starts[at], auc, shade)
        return [strips[line] for line in lines]
