"""Provisional periods: their estimated figures, and the withholding of those that would mislead."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from streampr.common.units import MICROS_PER_SECOND
from streampr.monitor.alerting.assessment import (
    POSITIVES_TO_COME,
    UNKNOWN,
    Assessment,
    Correction,
    Schedule,
    assess,
    is_clear,
    weighted_rows,
)
from streampr.monitor.alerting.delays import FEWEST_LABELS, Delays
from streampr.monitor.alerting.estimation import estimate
from streampr.monitor.alerting.inputs import Observation, Record, Setting
from streampr.monitor.records import iso

NOT_YET = "its labels have yet to be checked"

_WEEK = 7 * 86_400 * MICROS_PER_SECOND
# How much is read at a time, at an average refresh, for the window, and to learn from a backlog.
_ROWS_AT_A_TIME, _ROWS_A_REFRESH, _PERIODS_A_REFRESH = 500_000, 250_000, 50
_ROWS_OF_THE_WINDOW = 1_000_000
_ROWS_TO_LEARN, _POSITIVES_TO_LEARN = 3_000_000, 20_000
# A period is assessed again once a count, or its age, has changed by about this share.
_CHANGE = 0.03


class _Counts(NamedTuple):
    period: int
    provisional: bool
    predictions: int
    rows: int
    positives: int


@dataclass(frozen=True)
class _Assessed:
    """An assessment with its estimates, which holds while the `signature` does."""

    signature: tuple[int, ...]
    assessment: Assessment
    estimates: pl.DataFrame | None


@dataclass(frozen=True)
class Amendments:
    """Why figures are withheld, and their estimates by `model` and `segment`.

    `estimates` is also by `period`. The window's are apart.
    """

    withheld: dict[int, str]
    estimates: pl.DataFrame | None = None
    window_withheld: str | None = None
    window_estimates: pl.DataFrame | None = None


class LateLabels:
    """What has been learned of label delays, and what follows for the provisional periods."""

    def __init__(self, setting: Setting, saved: Record) -> None:
        self._setting = setting
        self._meaning = [setting.wait, setting.threshold]
        saved = saved if saved.get("meaning") == self._meaning else {}
        self._delays = [Delays.restored(each) for each in saved.get("delays", ())]
        self._learned_through: int | None = saved.get("learned_through")
        self._assessed: dict[int, _Assessed] = {}
        self._window: tuple[object, pl.DataFrame | None] = None, None
        # The rows that were read beyond the allowance of the refreshes so far.
        self._overdrawn = 0

    @property
    def knows_delays(self) -> bool:
        return bool(self._delays) and self._delays[0].is_known(1)

    def saved(self) -> Record:
        delays = [each.saved for each in self._delays]
        return {
            "meaning": self._meaning,
            "delays": delays,
            "learned_through": self._learned_through,
        }

    def amend(self, seen: Observation, own: pl.DataFrame) -> Amendments:
        """`own` is the history in which each period stands alone."""
        totals = own.filter(pl.col("predictions") > 0, model=seen.models[0], segment="")
        periods = [_Counts(*row) for row in totals.sort("period").select(_Counts._fields).rows()]
        negative = self._setting.unlabelled_negative
        waiting = [p for p in periods if p.provisional and (negative or p.rows < p.predictions)]
        if not waiting or seen.intake.label_times is None:
            return Amendments({})
        if seen.intake.caught_up:
            self._learn(seen, periods)
        schedule = self._schedule(seen)
        partly = [each for each in waiting if each.rows]
        self._assessed = {n: self._assessed[n] for n, *_ in partly if n in self._assessed}
        self._overdrawn = max(min(self._overdrawn, _ROWS_TO_LEARN) - _ROWS_A_REFRESH, 0)
        may_read = seen.last or (seen.intake.caught_up and not self._overdrawn)
        if may_read:
            self._assess_changed(seen, partly, schedule)
        withheld = {
            each.period: POSITIVES_TO_COME for each in waiting if negative and not each.rows
        }
        withheld |= self._withheld(partly)
        frames = [each.estimates for each in self._assessed.values() if each.estimates is not None]
        amendments = Amendments(withheld, pl.concat(frames) if frames else None)
        return self._with_window(amendments, seen, periods, schedule, may_read=may_read)

    def _learn(self, seen: Observation, periods: list[_Counts]) -> None:
        """Count the delays of the periods that have finished since the last time."""
        after = -math.inf if self._learned_through is None else self._learned_through
        later = [each for each in periods if after < each.period < seen.current]
        finished = later[: next((i for i, each in enumerate(later) if each.provisional), None)]
        finished = _newest(finished, _ROWS_TO_LEARN, _POSITIVES_TO_LEARN)
        if not finished or (
            not self._delays and sum(p.positives for p in finished) < FEWEST_LABELS
        ):
            return
        setting, keep = self._setting, 1.0
        if self._learned_through is not None:  # old counts fade, since processes change
            elapsed = (finished[-1].period - self._learned_through) * setting.period_length
            keep = 0.5 ** (elapsed / max(setting.wait, _WEEK) if elapsed else len(finished) / 100)
        for rows in _read(seen, finished):
            timed = pl.col("label_time").is_not_null() | (pl.col("label") < 0)
            rows = rows.filter(timed.mean().over("period") > 0.99, timed).drop_nulls("time")
            labels = rows["label"].to_numpy()
            if not self._delays and (labels == 1).any():
                scores = (rows[f"score{index}"].to_numpy() for index in range(len(seen.models)))
                self._delays = [Delays.for_scores(x, labels, setting.threshold) for x in scores]
            self._delays = [
                delays.including(rows, f"score{index}", setting.wait, keep)
                for index, delays in enumerate(self._delays)
            ]
            keep = 1.0
        self._learned_through = finished[-1].period

    def _schedule(self, seen: Observation) -> Schedule | None:
        """The bands are those of the model that delays depend on most: the one in production."""
        times = seen.intake.label_times
        if times is None or not len(times) or not self.knows_delays:
            return None
        index = max(range(len(self._delays)), key=lambda index: self._delays[index].explained)
        gaps = np.diff(times[times > times[-1] - 4 * _WEEK]).astype(float)
        spacing = max(int(gaps @ gaps / max(gaps.sum(), 1)) - self._setting.period_length, 0)
        wait, through = self._setting.wait, seen.intake.labels_through or int(times[-1])
        return Schedule(self._delays[index], f"score{index}", wait, through, spacing)

    def _assess_changed(
        self, seen: Observation, periods: list[_Counts], schedule: Schedule | None
    ) -> None:
        """Those never assessed go first, and then those that have waited longest."""
        signatures = {each.period: self._signature(each, schedule) for each in periods}
        turns = {number: turn for turn, number in enumerate(reversed(self._assessed))}
        changed = [
            each
            for each in periods
            if each.period not in turns
            or self._assessed[each.period].signature != signatures[each.period]
        ]
        changed.sort(key=lambda each: turns.get(each.period, math.inf))
        if not seen.last:
            changed = _newest(changed, _ROWS_A_REFRESH)[-_PERIODS_A_REFRESH:]
        self._overdrawn += sum(each.predictions for each in changed)
        negative = self._setting.unlabelled_negative
        for rows in _read(seen, sorted(changed)):
            for (number,), own in rows.partition_by("period", as_dict=True).items():
                found, estimates = assess(own, schedule, unlabelled_negative=negative), None
                if found.correction:
                    estimates = self._estimates(seen, own, schedule, {number: found.correction})
                    estimates = estimates.with_columns(period=pl.lit(number, pl.Int64))
                self._assessed.pop(number, None)
                self._assessed[number] = _Assessed(signatures[number], found, estimates)

    def _signature(self, counts: _Counts, schedule: Schedule | None) -> tuple[int, ...]:
        sizes = [counts.rows, counts.positives, counts.predictions - counts.rows]
        if schedule and self._setting.periods.timed:
            sizes.append(max(schedule.through - self._setting.start(counts.period), 0))
        return (schedule is None, *(int(math.log1p(size) / _CHANGE) for size in sizes))

    def _withheld(self, periods: list[_Counts]) -> dict[int, str]:
        """Small periods cannot show an imbalance alone, so those far from done are also pooled."""
        found = {number: each.assessment for number, each in self._assessed.items()}
        withheld = {n: found[n].withheld if n in found else NOT_YET for n, *_ in periods}
        thin = [
            each.period
            for each in periods
            if each.period in found
            and each.rows < 0.9 * each.predictions
            and not found[each.period].correction
        ]
        if thin and is_clear(np.sum([found[number].imbalance for number in thin], axis=0)):
            withheld |= {number: withheld[number] or UNKNOWN for number in thin}
        return {number: reason for number, reason in withheld.items() if reason}

    def _with_window(
        self,
        amendments: Amendments,
        seen: Observation,
        periods: list[_Counts],
        schedule: Schedule | None,
        *,
        may_read: bool,
    ) -> Amendments:
        """The window is estimated from those of its periods that are sound or can be corrected."""
        corrections = {
            number: each.assessment.correction
            for number, each in self._assessed.items()
            if each.assessment.correction
        }
        inside = [each for each in periods if each.period in seen.window_periods]
        doubtful = [each for each in inside if each.period in amendments.withheld]
        if any(
            sum(getattr(each, name) for each in doubtful)
            > 0.01 * sum(getattr(each, name) for each in inside)
            for name in ("rows", "positives")
        ):
            reason = amendments.withheld[max(doubtful, key=lambda each: each.rows).period]
            amendments, size = replace(amendments, window_withheld=reason), _ROWS_OF_THE_WINDOW
        elif self._setting.unlabelled_negative and corrections:
            # Its measured rows are a whole wait old, so as many of the newest are estimated.
            inside = [each for each in periods if each.period <= max(corrections)]
            size = min(max(seen.window["predictions"].to_list(), default=0), _ROWS_OF_THE_WINDOW)
        else:
            return amendments
        usable = [
            p for p in inside if p.period in corrections or p.period not in amendments.withheld
        ]
        usable = _newest([each for each in usable if each.rows], size)
        signature = [(each.period, self._signature(each, schedule)) for each in usable]
        if may_read and signature != self._window[0]:
            self._overdrawn += sum(each.predictions for each in usable)
            self._window = signature, None
            if parts := [rows for rows in _read(seen, usable) if rows.height]:
                rows = pl.concat(parts)
                used = {p.period: corrections[p.period] for p in usable if p.period in corrections}
                first, last = (iso(int(end(rows["time"].to_numpy()))) for end in (np.min, np.max))
                found = self._estimates(seen, rows, schedule, used)
                dates = {"estimates_from": pl.lit(first), "estimates_through": pl.lit(last)}
                self._window = signature, found.with_columns(**dates)
        return replace(amendments, window_estimates=self._window[1])

    def _estimates(
        self,
        seen: Observation,
        rows: pl.DataFrame,
        schedule: Schedule | None,
        corrections: dict[int, Correction],
    ) -> pl.DataFrame:
        weighted, frames = weighted_rows(rows, schedule, corrections), []
        breakdowns = [([""], np.zeros(rows.height, np.int64))]
        for column in rows.select(cs.starts_with("segment").cast(pl.String)):
            names = column.unique().sort()
            codes = column.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
            breakdowns.append((names.to_list(), codes))
        for index, model in enumerate(seen.models):
            for segments, codes in breakdowns:
                columns = estimate(
                    weighted,
                    rows[f"score{index}"].to_numpy(),
                    codes,
                    threshold=self._setting.threshold,
                    prevalence=self._setting.prevalence,
                    baseline_rates=self._baseline_rates(model, segments),
                )
                keys = {"model": [model] * len(segments), "segment": segments}
                frames.append(pl.DataFrame(keys | columns))
        return pl.concat(frames)

    def _baseline_rates(self, model: str, segments: list[str]) -> np.ndarray | None:
        if self._setting.baseline is None:
            return None
        baseline = self._setting.baseline.summary.filter(model=model)
        mixed = baseline.filter(pl.col("positive_rate").is_between(0, 1, "none"))
        rates = dict(mixed.select("segment", "positive_rate").rows())
        fixed = self._setting.baseline.prevalence
        return np.array([fixed or rates.get(name, rates.get("")) for name in segments], float)


def _newest(periods: list[_Counts], rows: int, positives: float = math.inf) -> list[_Counts]:
    """The fewest of the last periods that have so many predictions, or so many positives."""
    for taken, each in enumerate(reversed(periods), 1):
        rows, positives = rows - each.predictions, positives - each.positives
        if min(rows, positives) <= 0:
            return periods[-taken:]
    return periods


def _read(seen: Observation, periods: Sequence[_Counts]) -> Iterator[pl.DataFrame]:
    """The rows of these periods, with neighbouring small ones in one read."""
    numbers: list[int] = []
    size = 0
    for each, following in zip(periods, [*periods[1:], None], strict=False):
        numbers.append(each.period)
        size += each.predictions
        if following is None or following.period > each.period + 1 or size >= _ROWS_AT_A_TIME:
            yield seen.rows(range(numbers[0], numbers[-1] + 1))
            numbers, size = [], 0
