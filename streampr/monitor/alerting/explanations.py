"""The alerts of one rule in words: their values and dates, and why any is undecided."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Ints
from streampr.monitor.alerting.alerts import FIRING, OK, Alert, Position
from streampr.monitor.alerting.significance import DAY, SignificanceTest
from streampr.monitor.alerting.spans import FEWEST, LONGEST_SHORT_SPAN
from streampr.monitor.clock import BEFORE_ALL, iso
from streampr.monitor.observation import SUBJECT, Observation
from streampr.monitor.options import Settings

NO_ROWS, FEW_LABELS = "no recent rows", "too few labels"

# Evidence is recent if it is at most so many periods older than the latest, or the larger number
# if labels are known to come late. Enough rows must lie within that many periods, or two days.
_RECENT, _RECENT_IF_LATE = 2, 8
_FIRES_IF = {1: "lower", -1: "higher"}

# A state that says why an alert is undecided, and a detail.
Shortage = tuple[str, str]


class Explainer:
    """The wording of a test's results. `subjects` has each `model`, `segment` and `held_to`."""

    def __init__(
        self, test: SignificanceTest, settings: Settings, subjects: pl.DataFrame, seen: Observation
    ) -> None:
        self.test, self._rule, self._settings = test, test.rule, settings
        self._subjects, self._seen = subjects, seen
        self._names = subjects.select(*SUBJECT, "held_to").rows()
        self._estimated = np.append(0, test.series["estimated"].to_numpy().cumsum())
        self._smallest = test.smallest_changes()
        self._positions: dict[int, Position] = {}

    def of_span(self, state: str, span: int, cell: int) -> Alert:
        test, rule = self.test, self._rule
        subject, first = test.subject[cell], test.spans.first[span, cell]
        value = float(test.spans.pooled.value[span, cell])
        level, smallest = float(test.level[span, cell]), float(self._smallest[cell])
        estimated = bool(self._estimated[cell + 1] > self._estimated[first])
        _, segment, held_to = self._names[subject]
        text, number = rule.figure.text, int(test.period[cell])
        detail = f"an estimated {text(value)}" if estimated else text(value)
        detail += f" over {cell - first + 1} periods" if cell > first else ""
        detail += f" against {text(level)}"
        if held_to != segment:
            detail += " for all rows, as the baseline lacks this segment"
        if state != FIRING:
            detail += f"; can detect a {'fall' if rule.sign > 0 else 'rise'} of {text(smallest)}"
        elif rule.limit is not None and rule.figure.better == _FIRES_IF[rule.sign]:
            detail += f"; {rule.figure.better} is better, so the rule may be the wrong way round"
        return self.alert(
            subject,
            state,
            detail,
            value=value,
            reference=level,
            detectable_fall=smallest if np.isfinite(smallest) else None,
            estimated=estimated,
            began=self._position(test.onset(span, cell)) if state == FIRING else None,
            evidence_through=self._position(number + 1),
            period=self._position(number),
        )

    def standing(self, span: int, cell: int, shortage: Shortage | None, *, firing: bool) -> Alert:
        """Where an alert stands, given its newest evidence."""
        state, why = shortage or (OK, "")
        found = self.of_span(FIRING if firing else state, span, cell)
        if shortage is None:
            return found
        if firing:
            return replace(found, detail=f"{found.detail}; {state} since")
        return replace(found, detail=why or f"last seen: {found.detail}")

    def alert(self, subject: int, state: str, detail: str, **fields: Any) -> Alert:
        model, segment, _ = self._names[subject]
        values = self._seen.segments[segment] if segment else {}
        return Alert(
            self._rule.name, state, detail, model, values, self._rule.figure.name, **fields
        )

    def shortages(self, history: pl.DataFrame) -> list[Shortage | None]:
        """Why each subject lacks recent evidence, if it does."""
        newest = self.test.newest
        if history.is_empty():
            return [("no period yet", "")] * len(newest)
        latest = int(history["period"].to_numpy().max())
        length = self._settings.periods.typical_micros
        lag = _RECENT_IF_LATE if self._seen.labels_late and self._rule.needs_labels else _RECENT
        longest = max(_RECENT_IF_LATE + 1, 2 * DAY // length if length else 0)
        if not (self._settings.by_period or length):  # a few thousand rows are no length of time
            lag = longest = LONGEST_SHORT_SPAN
        recent = newest >= 0
        recent[recent] = self._is_recent(newest[recent], latest, lag, longest)
        if recent.all():
            return [None] * len(newest)
        reason = "expected_withheld" if self._rule.figure.section == "expected" else "withheld"
        lately = (
            history.filter(pl.col("period") > latest - longest, pl.col("predictions") > 0)
            .sort("period")
            .group_by(SUBJECT)
            .agg(
                pl.sum("positives", "negatives"),
                last=pl.max("period"),
                withheld=pl.col(reason).tail(lag + 1).drop_nulls().last(),
                unlabelled=(2 * pl.col("rows") < pl.col("predictions")).tail(lag + 1).any(),
            )
        )
        reference = self.test.reference
        facts = self._subjects.join(lately, SUBJECT, "left", maintain_order="left").with_columns(
            recent=recent,
            in_baseline=~np.isnan(reference.positives),
            enough_baseline=reference.sufficient,
            stopped=pl.col("last").fill_null(BEFORE_ALL) < latest - _RECENT,
        )
        return [None if row["recent"] else self._shortage(row) for row in facts.to_dicts()]

    def _is_recent(self, cells: Ints, latest: int, lag: int, longest: int) -> Bools:
        period, spans = self.test.period, self.test.spans
        spread = period[cells] - period[spans.first[0, cells]]
        # A trickle of new labels must not make old evidence look new: it is dated by its weight.
        age = spans.mean((latest - period).astype(float), cells)[0]
        enough = ~np.isnan(self.test.falls[0, cells])
        recent: Bools = enough & (spread < longest) & (age <= lag + 0.7 * spread + 1e-6)
        return recent

    def _shortage(self, facts: dict[str, Any]) -> Shortage:
        rule = self._rule
        if not facts["enough_baseline"]:
            return "too small a baseline" if facts["in_baseline"] else "not in the baseline", ""
        if facts["stopped"]:
            return NO_ROWS, ""
        if rule.figure.section == "expected" and facts["withheld"]:
            return "baseline contradicted", facts["withheld"]
        if rule.needs_labels and (facts["withheld"] or facts["unlabelled"]):
            return FEW_LABELS, facts["withheld"] or ""
        if "probabilities" in rule.figure.needs and facts["positives"] >= 2 * FEWEST:
            return "not probabilities", ""
        kind = rule.counted_in or min(("positives", "negatives"), key=facts.__getitem__)
        return f"too few {'flagged rows' if kind == 'flagged' else kind}", ""

    def _position(self, period: int) -> Position:
        """Where a period starts. Evidence never reaches past the newest prediction."""
        if period not in self._positions:
            seen, periods = self._seen, self._settings.periods
            start, through = periods.start(period), seen.intake.data_through
            if period > seen.current and not periods.timed:
                so_far = seen.totals().filter(period=seen.current)["predictions"].sum()
                start = periods.start(seen.current) + int(so_far)
            elif period > seen.current and through is not None:
                start = min(start, through)
            self._positions[period] = iso(start) if periods.timed else start
        return self._positions[period]
