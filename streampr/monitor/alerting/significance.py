"""The one-sided test of whether a figure has clearly crossed a level, in all periods at once."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Floats, Ints
from streampr.metrics.intervals import t_quantile
from streampr.monitor.alerting.figure_rules import Rule
from streampr.monitor.alerting.healthy_variation import Variation, learn
from streampr.monitor.alerting.spans import Evidence, Spans, distance_moved, gap_and_variances
from streampr.monitor.clock import HOUR
from streampr.monitor.options import Settings

DAY = 24 * HOUR
# A fall of fewer standard errors than this is no reason to go on firing.
CALM = 2.0
_CLEARLY_BETTER = 3.5
# A false alarm lasts several periods, and real tails are heavier than normal ones. Each test gets
# this many times less than its even share, which scripts/alert_simulation shows to be enough.
_LINGERING = 10
_POWER = NormalDist().inv_cdf(0.9)
# Healthy variation is learned from four weeks, but from no fewer and no more periods than these.
_FEWEST_TO_KEEP, _MOST_TO_KEEP, _FEWEST_TO_LEARN = 70, 5000, 12
# On the logit scale, more than this is not healthy in a figure of quality, however often it comes.
_DEEPEST_DIP, _MOST_NOISE, _MOST_INFLATION = 1.0, 0.25, 25.0


class SignificanceTest:
    """The test of one rule's `series` of evidence against the `reference` of each subject.

    A subject is a model and a segment, and a cell is one period of one subject: a row of `series`.
    `chance` is, for each subject, the share of healthy periods in which it may be firing.

    Attributes:
        level: For each span and cell, what the figure is held to.
        falls: By how many standard errors it is beyond that; NaN with too little to go by.
        critical: For each subject, the fall that fires.
        newest: Each subject's last cell, or -1.
    """

    def __init__(
        self,
        rule: Rule,
        settings: Settings,
        series: pl.DataFrame,
        reference: Evidence,
        chance: Floats,
    ) -> None:
        self.rule, self.series, self.reference = rule, series, reference
        self.subject, self.period = series["subject"].to_numpy(), series["period"].to_numpy()
        self._values, self._weights = series["value"].to_numpy(), series["weight"].to_numpy()
        self._periods = settings.periods
        # Without --every, the periods are short ones that nobody chose.
        self._multiples = (1, 3, 9) if settings.by_period else (1, 9, 81)
        self.spans = Spans(series, self._multiples)
        chances, which = np.unique(chance / len(self._multiples) / _LINGERING, return_inverse=True)
        self.critical: Floats = np.array([-NormalDist().inv_cdf(each) for each in chances])[which]
        self.newest = np.full(len(chance), -1)
        np.maximum.at(self.newest, self.subject, np.arange(series.height))
        self.level, self.falls, self._error = self._compare(np.arange(series.height))

    def allow_for_variation(self, due: Bools, firing: Bools, earlier: pl.DataFrame) -> None:
        """Compare again, with what was known of healthy variation when each `due` period ended.

        That is learned once a day, and only where it can matter. `earlier` is the baseline's.
        """
        if not due.any():
            return
        length = self._periods.typical_micros
        per_day = DAY // length if length else _FEWEST_TO_LEARN
        step = int(np.clip(per_day, 7, _MOST_TO_KEEP // 28))
        keep = int(np.clip(28 * DAY // length if length else 0, _FEWEST_TO_KEEP, _MOST_TO_KEEP))
        origin = self.period.min()
        cutoffs = origin + (self.period - origin) // step * step
        worst = np.fmax.reduce(self.falls)
        suspect = firing.copy()
        suspect[self.subject[due & (worst > self.critical[self.subject])]] = True
        matters = due & suspect[self.subject] & (worst > CALM)
        matters[self.newest[self.newest >= 0]] = True
        series = self.series.with_columns(clock=self._clock(self.period))
        columns = ("subject", "clock", pl.col("value") * self.rule.sign, "variance", "weight")
        earlier = earlier.with_columns(clock=self._clock(earlier["period"].to_numpy()))
        earlier = earlier.filter(pl.col("period") < origin)
        cycles = [
            cycle for cycle in (DAY, 7 * DAY) if 0 < 2 * length <= cycle and not cycle % length
        ]
        for cutoff in np.unique(cutoffs[matters]).tolist():
            [cells] = (matters & (cutoffs == cutoff)).nonzero()
            wanted = pl.col("subject").is_in(np.unique(self.subject[cells]).tolist())
            known = series.filter(wanted, pl.col("period").is_between(cutoff - keep, cutoff - 1))
            room = keep - min(cutoff - origin, keep)
            before = earlier.filter(wanted, pl.col("period") > pl.max("period") - room)
            past = pl.concat(each.select(columns) for each in (before, known))
            if past["clock"].n_unique() >= _FEWEST_TO_LEARN:
                past = past.sort("subject", "clock")
                healthy = learn(past, len(self.critical), cycles, self._multiples)
                found = self._compare(cells, healthy, self._dips(healthy, series, cells))
                self.level[:, cells], self.falls[:, cells], self._error[:, cells] = found

    def onset(self, span: int, cell: int) -> int:
        """The period of a span from which the figure has been furthest beyond its level."""
        cells = slice(self.spans.first[span, cell], cell + 1)
        pooled, level = self.spans.pooled.value[span, cell], self.level[span, cell]
        beyond = (
            self.rule.sign * ((pooled + level) / 2 - self._values[cells]) * self._weights[cells]
        )
        return int(self.period[cell - np.nancumsum(beyond[::-1]).argmax()])

    def smallest_changes(self) -> Floats:
        """For each cell, what the longest span would show 9 times in 10."""
        reach = (self.critical[self.subject] + _POWER) * self._error[-1]
        return distance_moved(self.rule.scale, self.level[-1], -self.rule.sign * reach)

    def is_worsening(self) -> Bools:
        """For each period, whether it is bad itself and worse than those that it is pooled with."""
        value, sign = self._values, self.rule.sign
        least = np.minimum(sign * self.spans.pooled.value[0], sign * self.level[0])
        pooled = self.spans.first[0] < np.arange(len(value))
        return pooled & (sign * value < least)  # type: ignore[no-any-return]

    def is_clearly_better(self, span: int, cell: int, began: int) -> bool:
        """Whether a span is far better than the periods before it, since the period `began`."""
        falls, error = self.falls, self._error
        before = np.arange(self.spans.first[-1, cell], self.spans.first[span, cell])
        before = before[(self.period[before] >= began) & np.isfinite(falls[0, before])]
        gap = (falls[0, before] * error[0, before]).sum() / len(before)
        return bool(gap / error[span, cell] - falls[span, cell] > _CLEARLY_BETTER)

    def _compare(
        self, cells: Ints, healthy: Variation | None = None, dips: Floats | float = 0.0
    ) -> tuple[Floats, Floats, Floats]:
        """The levels and the falls of some cells, and their errors on the rule's scale."""
        rule, subjects = self.rule, self.subject[cells]
        pooled, reference = self.spans.pooled[:, cells], self.reference[subjects]
        level = np.clip(reference.value - rule.sign * dips, *rule.figure.limits)
        reference = replace(reference, value=np.broadcast_to(level, pooled.value.shape).copy())
        gap, own, theirs = gap_and_variances(rule.scale, pooled, reference)
        error, critical = np.sqrt(own + theirs), self.critical[subjects]
        if healthy is not None:
            inflation = healthy.inflation[:, subjects]
            if self._is_quality:
                inflation = np.minimum(inflation, (_MOST_NOISE**2 / own).clip(_MOST_INFLATION))
            # The baseline's rows are as dependent as a period's. But where periods are large and
            # differ for real, the baseline is off by about what one of them is, and no more.
            theirs = np.minimum(inflation * theirs, 4 * theirs + (inflation - 1) * own[0])
            widening = t_quantile(critical, healthy.freedom[:, subjects].clip(max=1e9)) / critical
            error = np.sqrt(inflation * own + theirs) * widening
        falls = np.where(gap == 0, 0, rule.sign * gap / error)
        falls[~(pooled.sufficient & reference.sufficient)] = np.nan
        return reference.value, falls, error

    @property
    def _is_quality(self) -> bool:
        return self.rule.needs_labels and self.rule.scale in ("area", "share")

    def _dips(self, healthy: Variation, series: pl.DataFrame, cells: Ints) -> Floats | float:
        """The usual dip of each span that ends at one of these cells."""
        if not healthy.dips:
            return 0.0
        # Only the periods that these spans cover are looked up.
        edges = np.zeros(series.height + 1, np.int64)
        np.add.at(edges, self.spans.first[-1, cells], 1)
        np.add.at(edges, cells + 1, -1)
        [covered] = edges.cumsum()[:-1].nonzero()
        dips = np.zeros(series.height)
        dips[covered] = healthy.usual_dips(series[covered])
        if self._is_quality:
            level = self.reference.value[self.subject[covered]]
            deepest = distance_moved("share", level, -self.rule.sign * _DEEPEST_DIP)
            dips[covered] = np.fmin(dips[covered], deepest)
        return self.spans.mean(dips, cells)

    def _clock(self, numbers: Ints) -> pl.Series:
        """The start of each period on the local wall clock, which is what cycles follow."""
        edges = self._periods.edges(numbers)
        return (
            edges.dt.replace_time_zone(None).to_physical() if edges.dtype.is_temporal() else edges
        )
