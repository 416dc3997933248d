"""The estimator, which keeps the estimates of provisional periods and of the window up to date."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from streampr.monitor.clock import HOUR, iso
from streampr.monitor.estimating import tables
from streampr.monitor.estimating.corrections import (
    POSITIVES_TO_COME,
    UNDATED,
    UNKNOWN,
    Correction,
    LabelCheck,
    LabelSchedule,
    check_labels,
    fair_periods,
    weighted_rows,
)
from streampr.monitor.estimating.delays import FEWEST_LABELS, Delays, breakdowns
from streampr.monitor.estimating.weighted_figures import ESTIMATED, WeightedRows, estimate
from streampr.monitor.observation import SUBJECT, BaselineFigures, Intake, Observation
from streampr.monitor.options import Settings

NOT_YET = "its labels have yet to be checked"

_WEEK = 7 * 24 * HOUR
# How much is read at a time, at an average refresh, for the window, and to learn from a backlog.
_ROWS_AT_A_TIME, _ROWS_A_REFRESH, _PERIODS_A_REFRESH = 500_000, 250_000, 50
_ROWS_OF_THE_WINDOW = 1_000_000
_ROWS_TO_LEARN, _POSITIVES_TO_LEARN = 3_000_000, 20_000
# A period is checked again once a count, or its age, has changed by about this share.
_CHANGE = 0.03
# From this share on, an imbalance too slight to show in one period matters less than a late alert.
_NEARLY_LABELLED = 0.9


class _Counts(NamedTuple):
    """The sizes of one period's rows."""

    period: int
    provisional: bool
    predictions: int
    rows: int
    positives: int


class _Checked(NamedTuple):
    """The check of a period's labels and its estimates, which hold while the `signature` does."""

    signature: tuple[int, ...]
    labels: LabelCheck
    estimates: pl.DataFrame | None


class Estimator:
    """What has been learned of label delays, and what follows for the provisional periods."""

    def __init__(
        self, settings: Settings, baseline: BaselineFigures | None, saved: dict[str, Any]
    ) -> None:
        self._settings, self._baseline = settings, baseline
        self._meaning = [settings.wait, settings.options.threshold]
        saved = saved if saved.get("meaning") == self._meaning else {}
        self._delays = [Delays.restored(each) for each in saved.get("delays", ())]
        self._learned_through: int | None = saved.get("learned_through")
        self._schedule: LabelSchedule | None = None
        self._checked: dict[int, _Checked] = {}
        self._window: tuple[object, pl.DataFrame | None] = None, None
        # The rows that were read beyond the allowance of the refreshes so far.
        self._overdrawn, self._may_read = 0, False

    def saved(self) -> dict[str, Any]:
        return {
            "meaning": self._meaning,
            "delays": [each.saved for each in self._delays],
            "learned_through": self._learned_through,
        }

    def amend(self, seen: Observation) -> Observation:
        """The same, with estimates in its tables, and without the figures that would mislead."""
        periods = [_Counts(*row) for row in seen.totals().select(_Counts._fields).rows()]
        withheld = self._refresh(seen, periods)
        reason = pl.col("period").replace_strict(withheld, default=None, return_dtype=pl.String)
        found = [each.estimates for each in self._checked.values() if each.estimates is not None]
        own = history = tables.amended(seen.own, reason, pl.concat(found) if found else None)
        if seen.history is not seen.own:
            history = tables.amended_points(seen.history, own, self._settings.periods)
        window = self._amended_window(seen, periods, withheld)
        contradicted = tables.contradictions(seen.own, seen.current)
        own, history, window = (
            tables.without_expected(table, contradicted) for table in (own, history, window)
        )
        return replace(
            seen, own=own, history=history, window=window, labels_late=self._knows_delays
        )

    def published(self, table: pl.DataFrame) -> pl.DataFrame:
        """An amended table with the same `estimated_` columns, whether or not it has any now."""
        names = ESTIMATED[: 2 if self._settings.options.threshold is None else None]
        columns = [f"estimated_{name}{part}" for name in names for part in ("", "_low", "_high")]
        return table.select(
            ~cs.starts_with("estimated_"),
            *(name if name in table else pl.lit(None, pl.Float64).alias(name) for name in columns),
        )

    @property
    def _knows_delays(self) -> bool:
        return bool(self._delays) and self._delays[0].is_known(1)

    def _refresh(self, seen: Observation, periods: list[_Counts]) -> dict[int, str]:
        """Learn, and check the waiting periods that have changed. Returns why any is withheld."""
        negative, intake = self._settings.unlabelled_negative, seen.intake
        waiting = [p for p in periods if p.provisional and (negative or p.rows < p.predictions)]
        if not waiting or intake.label_times is None:
            self._checked = {}
            return {}
        if intake.caught_up:
            self._learn(seen, periods)
        self._schedule = self._schedule_of(intake)
        partly = [each for each in waiting if each.rows]
        self._checked = {n: self._checked[n] for n, *_ in partly if n in self._checked}
        self._overdrawn = max(min(self._overdrawn, _ROWS_TO_LEARN) - _ROWS_A_REFRESH, 0)
        self._may_read = seen.last or (intake.caught_up and not self._overdrawn)
        if self._may_read:
            self._check_changed(seen, partly)
        silent = [each.period for each in waiting if negative and not each.rows]
        return dict.fromkeys(silent, POSITIVES_TO_COME) | self._withheld(partly)

    def _learn(self, seen: Observation, periods: list[_Counts]) -> None:
        """Count the delays of the periods that have finished since the last time."""
        after = -math.inf if self._learned_through is None else self._learned_through
        later = [each for each in periods if after < each.period < seen.current]
        finished = later[: next((i for i, each in enumerate(later) if each.provisional), None)]
        finished = _newest(finished, _ROWS_TO_LEARN, _POSITIVES_TO_LEARN)
        enough = self._delays or sum(each.positives for each in finished) >= FEWEST_LABELS
        if not (finished and enough):
            return
        wait, threshold, keep = self._settings.wait, self._settings.options.threshold, 1.0
        if self._learned_through is not None:  # old counts fade, since processes change
            elapsed = (finished[-1].period - after) * self._settings.periods.typical_micros
            keep = 0.5 ** (elapsed / max(wait, _WEEK) if elapsed else len(finished) / 100)
        for rows in _read(seen, finished):
            timed = pl.col("label_time").is_not_null() | (pl.col("label") < 0)
            rows = rows.filter(timed.mean().over("period") > 0.99, timed)
            labels = rows["label"].to_numpy()
            if not self._delays and (labels == 1).any():
                scores = (rows[f"score{index}"].to_numpy() for index in range(len(seen.models)))
                self._delays = [Delays.for_scores(each, labels, threshold) for each in scores]
            self._delays = [
                delays.including(rows, f"score{index}", wait, keep)
                for index, delays in enumerate(self._delays)
            ]
            keep = 1.0
        self._learned_through = finished[-1].period

    def _schedule_of(self, intake: Intake) -> LabelSchedule | None:
        """The bands are those of the model that delays depend on most: the one in production."""
        times, through, settings = intake.label_times, intake.labels_through, self._settings
        if times is None or through is None or not self._knows_delays:
            return None
        index = max(range(len(self._delays)), key=lambda index: self._delays[index].explained)
        gaps = np.diff(times[times > through - 4 * _WEEK]).astype(float)
        spacing = max(int(gaps @ gaps / max(gaps.sum(), 1)) - settings.periods.typical_micros, 0)
        return LabelSchedule(self._delays[index], f"score{index}", settings.wait, through, spacing)

    def _check_changed(self, seen: Observation, periods: list[_Counts]) -> None:
        """Those never checked go first, and then those that have waited longest."""
        signatures = {each.period: self._signature(each) for each in periods}
        turns = {number: turn for turn, number in enumerate(reversed(self._checked))}
        changed = [
            each
            for each in periods
            if each.period not in turns
            or self._checked[each.period].signature != signatures[each.period]
        ]
        changed.sort(key=lambda each: turns.get(each.period, math.inf))
        if not seen.last:
            changed = _newest(changed, _ROWS_A_REFRESH)[-_PERIODS_A_REFRESH:]
        self._overdrawn += sum(each.predictions for each in changed)
        negative = self._settings.unlabelled_negative
        segmented = set(seen.own.filter(pl.col("segment") != "")["period"].unique())
        for rows in _read(seen, sorted(changed)):
            for (number,), own in rows.partition_by("period", as_dict=True).items():
                found = check_labels(own, self._schedule, unlabelled_negative=negative)
                estimates = None
                if found.correction:
                    # The history keeps the segments of its latest periods only.
                    shown = own if number in segmented else own.drop(cs.starts_with("segment"))
                    estimates = self._estimates(seen.models, shown, {number: found.correction})
                    estimates = estimates.with_columns(period=pl.lit(number, pl.Int64))
                self._checked.pop(number, None)
                self._checked[number] = _Checked(signatures[number], found, estimates)

    def _signature(self, counts: _Counts) -> tuple[int, ...]:
        schedule, periods = self._schedule, self._settings.periods
        sizes = [counts.rows, counts.positives, counts.predictions - counts.rows]
        if schedule and periods.timed:
            sizes.append(max(schedule.through - periods.start(counts.period), 0))
        return (schedule is None, *(int(math.log1p(size) / _CHANGE) for size in sizes))

    def _withheld(self, periods: list[_Counts]) -> dict[int, str]:
        """A period may be too small to show an imbalance, so those far from done are pooled."""
        found = {number: each.labels for number, each in self._checked.items()}
        withheld = {n: found[n].withheld if n in found else NOT_YET for n, *_ in periods}
        unfinished = (p.period for p in periods if p.rows < _NEARLY_LABELLED * p.predictions)
        pool = [number for number in unfinished if number in found and not found[number].correction]
        fair = fair_periods([found[number].imbalance for number in pool])
        withheld |= {number: withheld[number] or UNKNOWN for number in pool[fair:]}
        return {
            number: f"{reason}; {UNDATED}" if number in found and found[number].undated else reason
            for number, reason in withheld.items()
            if reason
        }

    def _amended_window(
        self, seen: Observation, periods: list[_Counts], withheld: dict[int, str]
    ) -> pl.DataFrame:
        """The window is estimated from those of its periods that are sound or can be corrected."""
        corrections = {
            n: c.labels.correction for n, c in self._checked.items() if c.labels.correction
        }
        inside = [each for each in periods if each.period in seen.window_periods]
        doubtful = [each for each in inside if each.period in withheld]
        reason, size = None, _ROWS_OF_THE_WINDOW
        if (_labels(doubtful) > tables.MOST_DOUBTFUL * _labels(inside)).any():
            reason = withheld[max(doubtful, key=lambda each: each.rows).period]
        elif self._settings.unlabelled_negative and corrections:
            # Its measured rows are a whole wait old, so as many of the newest are estimated.
            inside = [each for each in periods if each.period <= max(corrections)]
            size = min(max(seen.window["predictions"].to_list(), default=0), size)
        else:
            inside = []
        usable = [
            p for p in inside if p.rows and (p.period in corrections or p.period not in withheld)
        ]
        estimates = self._window_estimates(seen, _newest(usable, size), corrections)
        window = tables.amended(seen.window, pl.lit(reason), estimates)
        if estimates is None:
            no_date = pl.lit(None, pl.String)
            return window.with_columns(estimates_from=no_date, estimates_through=no_date)
        return window

    def _window_estimates(
        self, seen: Observation, periods: list[_Counts], corrections: dict[int, Correction]
    ) -> pl.DataFrame | None:
        signature = [(each.period, self._signature(each)) for each in periods]
        if (self._may_read or not periods) and signature != self._window[0]:
            self._overdrawn += sum(each.predictions for each in periods)
            self._window = signature, None
            if parts := [rows for rows in _read(seen, periods) if rows.height]:
                rows = pl.concat(parts)
                used = {n: corrections[n] for n, *_ in periods if n in corrections}
                first, last = (iso(int(end(rows["time"].to_numpy()))) for end in (np.min, np.max))
                dates = {"estimates_from": pl.lit(first), "estimates_through": pl.lit(last)}
                estimates = self._estimates(seen.models, rows, used)
                self._window = signature, estimates.with_columns(**dates)
        return self._window[1]

    def _estimates(
        self, models: Sequence[str], rows: pl.DataFrame, corrections: dict[int, Correction]
    ) -> pl.DataFrame:
        """A row for each model and segment."""
        options, baseline, subjects, parts = self._settings.options, self._baseline, [], []
        for segments, codes in [([""], np.zeros(rows.height, np.int64)), *breakdowns(rows)]:
            if self._schedule and corrections:
                weighted = weighted_rows(rows, self._schedule, corrections, segments, codes)
            else:
                weighted = WeightedRows.complete(rows)
            for index, model in enumerate(models):
                columns = estimate(
                    weighted,
                    rows[f"score{index}"].to_numpy(),
                    codes,
                    threshold=options.threshold,
                    prevalence=options.prevalence,
                    baseline_rates=baseline.positive_rates(model, segments) if baseline else None,
                )
                subjects += [(model, segment) for segment in segments]
                parts.append(columns)
        keys = dict(zip(SUBJECT, zip(*subjects, strict=True), strict=True))
        return pl.DataFrame(keys | {name: np.hstack([x[name] for x in parts]) for name in parts[0]})


def _labels(periods: list[_Counts]) -> np.ndarray:
    """How many labels some periods have, and how many of those are positive."""
    return np.array([sum(each.rows for each in periods), sum(each.positives for each in periods)])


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
