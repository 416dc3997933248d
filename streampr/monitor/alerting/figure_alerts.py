"""The alerts of one rule on a figure, for every model and segment, as period follows period."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.monitor.alerting.board import FIRING, OK, Finding, Position
from streampr.monitor.alerting.comparison import CALM, DAY, Comparison
from streampr.monitor.alerting.figure_rules import Rule
from streampr.monitor.alerting.inputs import Observation, Setting
from streampr.monitor.alerting.significance import FEWEST, Estimates
from streampr.monitor.records import iso

NO_PERIOD, NO_ROWS, FEW_LABELS = "no period yet", "no recent rows", "too few labels"
BEFORE_ALL = -(1 << 62)

# Evidence is recent if it is at most so many periods older than the latest, or the larger number
# if labels are known to come late. Enough rows must lie within that many periods, or two days.
_RECENT, _RECENT_IF_LATE = 2, 8
_SUBJECT = ["model", "segment"]

Subject = tuple[str, str]


@dataclass
class Alarm:
    """What is remembered of one model and segment. While it fires, it has `began`.

    Periods before `resumed` would make it fire again for a fall that is over.
    """

    checked: int = BEFORE_ALL
    resumed: int = BEFORE_ALL
    began: int | None = None


class FigureAlerts:
    """Each period is checked once, in order, and the latest again whenever it changes."""

    def __init__(self, rule: Rule, setting: Setting, chance: float, saved: list[Any]) -> None:
        self.rule, self._setting, self._chance = rule, setting, chance
        self.alarms = {(model, segment): Alarm(*rest) for model, segment, *rest in saved}

    def saved(self) -> list[Any]:
        return [[*subject, *astuple(alarm)] for subject, alarm in self.alarms.items()]

    def check(
        self, history: pl.DataFrame, seen: Observation, *, replay: bool, labels_late: bool
    ) -> tuple[list[Finding], list[Finding]]:
        """The changes to and from firing, and where each subject stands at the end.

        `history` has the periods that may be checked. Without `replay`, only the latest are.
        """
        subjects = self._subjects(history, seen)
        names: list[Subject] = subjects.select(_SUBJECT).rows()
        self.alarms = {name: self.alarms.get(name) or Alarm() for name in names}
        numbered = subjects.select(*_SUBJECT, "subject")
        series = self.rule.evidence(history).join(numbered, _SUBJECT).sort("subject", "period")
        reference = self._reference(subjects)
        with np.errstate(all="ignore"):
            comparison = Comparison(
                self.rule, self._setting, series, reference, self._chances(subjects)
            )
            every = np.arange(len(names))
            stops = comparison.subject.searchsorted(every, "right")
            newest = np.where(stops > comparison.subject.searchsorted(every), stops - 1, -1)
            alarms = list(self.alarms.values())
            checked = np.array([alarm.checked for alarm in alarms])
            due = replay & (comparison.period >= checked[comparison.subject])
            due[newest[newest >= 0]] = True
            firing = np.array([alarm.began is not None for alarm in alarms])
            if self.rule.limit is None and series.height:
                comparison.allow_for_variation(due, firing, self._baseline_series(numbered))
            report = _Report(self.rule, self._setting, seen, subjects, series, comparison)
            changes = list(self._changes(comparison, due, firing, report))
            for alarm, cell in zip(alarms, newest.tolist(), strict=True):
                alarm.checked = int(comparison.period[cell]) if cell >= 0 else alarm.checked
            shortages = self._shortages(history, subjects, comparison, newest, labels_late)
            return changes, list(report.standings(alarms, newest, shortages))

    def _changes(
        self, comparison: Comparison, due: np.ndarray, firing: np.ndarray, report: "_Report"
    ) -> Iterator[Finding]:
        """Only the subjects that fire, or might, are followed period by period."""
        falls, critical = comparison.outcome.falls, comparison.critical[comparison.subject]
        alarming = due & (falls > critical).any(axis=0)
        followed = firing.copy()
        followed[comparison.subject[alarming]] = True
        alarms = list(self.alarms.values())
        calm = CALM if self.rule.limit is None else 0.0  # a limit has to be met
        calming = (np.fmin.reduce(falls) <= calm) & ~comparison.is_worsening()
        for cell in (
            (due & followed[comparison.subject] & (alarming | calming)).nonzero()[0].tolist()
        ):
            alarm = alarms[comparison.subject[cell]]
            if not (alarming if alarm.began is None else calming)[cell]:
                continue
            own = _usable_falls(comparison, cell, alarm)
            if alarm.began is None:
                if own and own[span := max(own, key=own.__getitem__)] > critical[cell]:
                    alarm.began = int(comparison.period[comparison.spans.first[span, cell]])
                    yield report.finding(FIRING, span, cell)
                continue
            # It has recovered if every span looks well, or one is well and clearly better.
            well = [span for span, fall in own.items() if fall <= calm]
            if len(well) < len(own):
                well = [s for s in well if comparison.is_clearly_better(s, cell, alarm.began)]
            if well:
                alarm.resumed = int(comparison.period[comparison.spans.first[well[0], cell]])
                alarm.began = None
                yield report.finding(OK, well[0], cell)

    def _subjects(self, history: pl.DataFrame, seen: Observation) -> pl.DataFrame:
        """Each model's total and segments, numbered, with the segment that each is `held_to`."""
        totals = pl.DataFrame({"model": list(seen.models), "segment": [""] * len(seen.models)})
        subjects = pl.concat([totals, history.select(_SUBJECT)]).unique(maintain_order=True)
        subjects = subjects.with_columns(held_to="segment")
        if self.rule.limit is None and self._setting.baseline is not None:
            known = pl.col("segment").is_in(self._setting.baseline.summary["segment"].to_list())
            if (self._setting.baseline.summary["segment"] == "").all():
                subjects = subjects.filter(known)
            elif self.rule.figure.better and not self.rule.is_count:
                # A new segment has to be as good as the whole was.
                subjects = subjects.with_columns(
                    held_to=pl.when(known).then("segment").otherwise(pl.lit(""))
                )
        return subjects.with_columns(subject=np.arange(subjects.height))

    def _reference(self, subjects: pl.DataFrame) -> Estimates:
        rule, baseline = self.rule, self._setting.baseline
        if baseline is None or rule.limit is not None:
            return Estimates.exactly(np.full(subjects.height, rule.limit, float))
        known = rule.evidence(baseline.summary, of_baseline=True)
        if rule.is_count and baseline.timeline is not None:  # a typical period, and not the sum
            known = rule.evidence(baseline.timeline, of_baseline=True).group_by(_SUBJECT).median()
        found = subjects.join(
            known,
            how="left",
            left_on=["model", "held_to"],
            right_on=_SUBJECT,
            maintain_order="left",
        )
        value, *others = found.select("value", "variance", "positives", "negatives").to_numpy().T
        return Estimates(value + rule.margin, *others)

    def _baseline_series(self, numbered: pl.DataFrame) -> pl.DataFrame:
        assert self._setting.baseline is not None
        timeline = self._setting.baseline.timeline
        if timeline is None:
            timeline = self._setting.baseline.summary.clear().with_columns(
                period=pl.lit(0, pl.Int64)
            )
        return self.rule.evidence(timeline, of_baseline=True).join(numbered, _SUBJECT)

    def _chances(self, subjects: pl.DataFrame) -> np.ndarray:
        """All rows get half of the budget however many segments there are, to keep their power."""
        is_total = (subjects["segment"] == "").to_numpy().astype(int)
        sharing = np.bincount(is_total, minlength=2)
        return self._chance / np.count_nonzero(sharing) / sharing[is_total]  # type: ignore[no-any-return]

    def _shortages(
        self,
        history: pl.DataFrame,
        subjects: pl.DataFrame,
        comparison: Comparison,
        newest: Ints,
        labels_late: bool,
    ) -> list[tuple[str, str] | None]:
        """For each subject that lacks recent evidence, the state that says why, and a detail."""
        if history.is_empty():
            return [(NO_PERIOD, "")] * subjects.height
        latest, length = int(history["period"].to_numpy().max()), self._setting.period_length
        lag = _RECENT_IF_LATE if labels_late and self.rule.needs_labels else _RECENT
        longest = max(_RECENT_IF_LATE + 1, 2 * DAY // length if length else 0)
        recent, [known] = np.zeros(subjects.height, bool), (newest >= 0).nonzero()
        cells = newest[known]
        spread = comparison.period[cells] - comparison.period[comparison.spans.first[0, cells]]
        # A trickle of new labels must not make old evidence look new: it is dated by its weight.
        age = comparison.spans.mean((latest - comparison.period).astype(float), cells)[0]
        recent[known] = (spread < longest) & (age <= lag + 0.7 * spread + 1e-6)
        recent[known] &= np.isfinite(comparison.outcome.level[0, cells])
        recent[known] &= ~np.isnan(comparison.outcome.falls[0, cells])
        if recent.all():
            return [None] * subjects.height
        reference = self._reference(subjects)
        reason = "expected_withheld" if self.rule.figure.section == "expected" else "withheld"
        rows = pl.col("rows")
        lately = (
            history.filter(pl.col("period") > latest - longest, pl.col("predictions") > 0)
            .sort("period")
            .group_by(_SUBJECT)
            .agg(
                pl.sum("positives", "negatives"),
                last=pl.max("period"),
                withheld=pl.col(reason).tail(lag + 1).drop_nulls().last(),
                unlabelled=(2 * rows < pl.col("predictions")).tail(lag + 1).any(),
            )
        )
        facts = subjects.join(lately, _SUBJECT, "left", maintain_order="left").with_columns(
            recent=recent,
            in_baseline=~np.isnan(reference.positives),
            enough_baseline=reference.sufficient,
            stopped=pl.col("last").fill_null(BEFORE_ALL) < latest - _RECENT,
        )
        return [
            None if row["recent"] else self._shortage(row) for row in facts.iter_rows(named=True)
        ]

    def _shortage(self, facts: dict[str, Any]) -> tuple[str, str]:
        rule = self.rule
        if not facts["enough_baseline"]:
            return "too small a baseline" if facts["in_baseline"] else "not in the baseline", ""
        if facts["stopped"]:
            return NO_ROWS, ""
        if rule.figure.section == "expected" and facts["withheld"]:
            return "baseline contradicted", facts["withheld"]
        if rule.needs_labels and (facts["withheld"] or facts["unlabelled"]):
            return FEW_LABELS, facts["withheld"] or ""
        kind = rule.counted_in or min(("positives", "negatives"), key=facts.__getitem__)
        if rule.counted_in is None and facts[kind] >= 2 * FEWEST and not rule.figure.interval:
            return "undefined", "the figure has no value for these rows"
        return f"too few {'flagged rows' if kind == 'flagged' else kind}", ""


class _Report:
    """The wording of one comparison's outcomes as findings."""

    def __init__(
        self,
        rule: Rule,
        setting: Setting,
        seen: Observation,
        subjects: pl.DataFrame,
        series: pl.DataFrame,
        comparison: Comparison,
    ) -> None:
        self._rule, self._setting, self._seen, self._comparison = rule, setting, seen, comparison
        self._subjects = subjects.select(*_SUBJECT, "held_to").rows()
        self._estimated = np.append(0, series["estimated"].to_numpy().cumsum())
        self._smallest = comparison.smallest_changes(np.arange(series.height))
        self._positions: dict[int, Position] = {}

    def standings(
        self, alarms: list[Alarm], newest: Ints, shortages: list[tuple[str, str] | None]
    ) -> Iterator[Finding]:
        for subject, (alarm, cell, shortage) in enumerate(
            zip(alarms, newest.tolist(), shortages, strict=True)
        ):
            falls = _usable_falls(self._comparison, cell, alarm) if cell >= 0 else {}
            state, why = shortage or (OK, "")
            if not falls:
                yield self._blank(subject, FEW_LABELS if state == OK else state, why)
            elif alarm.began is not None:
                found = self.finding(FIRING, max(falls, key=falls.__getitem__), cell)
                yield replace(found, detail=f"{found.detail}; {state} since") if shortage else found
            else:
                found = self.finding(state, min(falls), cell)
                yield (
                    replace(found, detail=why or f"last seen: {found.detail}")
                    if shortage
                    else found
                )

    def finding(self, state: str, span: int, cell: int) -> Finding:
        comparison, rule = self._comparison, self._rule
        subject, first = comparison.subject[cell], comparison.spans.first[span, cell]
        value = float(comparison.spans.pooled.value[span, cell])
        level, smallest = float(comparison.outcome.level[span, cell]), float(self._smallest[cell])
        estimated = bool(self._estimated[cell + 1] > self._estimated[first])
        _, segment, held_to = self._subjects[subject]
        text, number = rule.figure.text, int(comparison.period[cell])
        detail = "".join(
            (
                f"an estimated {text(value)}" if estimated else text(value),
                f" over {cell - first + 1} periods" if cell > first else "",
                f" against {text(level)}",
                " for all rows, as the baseline lacks this segment" if held_to != segment else "",
                f"; can detect a {'fall' if rule.sign > 0 else 'rise'} of {text(smallest)}",
            )
        )
        return replace(
            self._blank(subject, state, detail),
            value=value,
            reference=level,
            detectable_fall=smallest if np.isfinite(smallest) else None,
            estimated=estimated,
            began=self._position(int(comparison.period[first])) if state == FIRING else None,
            evidence_through=self._position(number + 1),
            period=self._position(number),
        )

    def _blank(self, subject: int, state: str, detail: str) -> Finding:
        model, segment, _ = self._subjects[subject]
        values = self._seen.segments[segment] if segment else {}
        return Finding(self._rule.name, state, detail, model, values, self._rule.figure.name)

    def _position(self, period: int) -> Position:
        """Where a period starts. Evidence never reaches past the newest prediction."""
        if period not in self._positions:
            start, through = self._setting.start(period), self._seen.intake.data_through
            timed, seen = self._setting.periods.timed, self._seen
            if period > seen.current and not timed:
                so_far = seen.history if seen.own is None else seen.own
                so_far = so_far.filter(period=seen.current, model=seen.models[0], segment="")
                start = self._setting.start(seen.current) + int(so_far["predictions"].sum())
            elif period > seen.current and through is not None:
                start = min(start, through)
            self._positions[period] = iso(start) if timed else start
        return self._positions[period]


def _usable_falls(comparison: Comparison, cell: int, alarm: Alarm) -> dict[int, float]:
    """By span, the falls that have enough rows and do not reach back before a recovery."""
    starts = comparison.period[comparison.spans.first[:, cell]].tolist()
    falls = comparison.outcome.falls[:, cell].tolist()
    return {
        span: fall
        for span, (fall, start) in enumerate(zip(falls, starts, strict=True))
        if fall == fall and start >= alarm.resumed
    }
