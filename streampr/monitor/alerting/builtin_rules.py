"""The rules that are always on, and need neither labels nor a baseline."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from streampr.common.arrays import Floats, Ints
from streampr.common.units import MICROS_PER_SECOND, format_span
from streampr.monitor.alerting.alerts import FIRING, OK, Alert, AlertLog, Record
from streampr.monitor.clock import HOUR, iso
from streampr.monitor.observation import Intake, Observation
from streampr.monitor.options import Settings

SILENCE, INPUT, SCORES, LABELS = NAMES = "silence of predictions", "input", "scores", "labels"

RECENT_LINES, BAD_SHARE, FEWEST_BAD = 2000, 0.01, 20
FEWEST_EQUAL_SCORES = 100
_CHANCE_OF_A_RUN = 1e-9


class BuiltinRules:
    """The rules on silence, bad lines, constant scores and missing labels."""

    def __init__(self, settings: Settings, log: AlertLog, saved: Record) -> None:
        self._settings, self._log = settings, log
        # For each source, the lines and the bad lines of its latest batches.
        self._lines: dict[str, list[list[int]]] = saved.get("lines", {})
        self._varied: list[str] = saved.get("varied", [])

    def saved(self) -> Record:
        return {"lines": dict(self._lines), "varied": list(self._varied)}

    def check(self, seen: Observation) -> Iterator[Alert]:
        """A rule that has nothing new to go by gives no alert."""
        intake = seen.intake
        if intake.heard is not None:
            yield self._silence(intake.heard, intake)
        yield self._input(intake)
        if intake.caught_up:
            yield from (self._scores(seen, index) for index in range(len(seen.models)))
            if intake.label_times is not None:
                yield self.labels(intake)

    def labels(self, intake: Intake) -> Alert:
        """Whether labels have stopped, going by the gaps that they have had before."""
        times = np.empty(0, np.int64) if intake.label_times is None else intake.label_times
        through, period = _iso(intake.labels_through), self._settings.periods.typical_micros
        allowed = 2 * max(
            int(np.diff(times).max(initial=0)), period or HOUR
        )  # if periods are by rows
        if not len(times) or times[-1] - times[0] < self._settings.wait:
            allowed = max(allowed, self._settings.wait)
        if intake.waiting_since is not None and intake.label_clock is not None:
            # Time without traffic, such as a weekend, is no time without labels.
            began = max([intake.waiting_since, *times[-1:].tolist()])
            if intake.label_clock - began > allowed:
                what = "predictions wait, and no label has come"
                if (
                    intake.unmatched_through or began
                ) > began:  # as after a change of the ids' form
                    what = "labels come, but none has found its prediction"
                detail = f"{what} for over {_duration(allowed)}"
                return Alert(LABELS, FIRING, detail, began=iso(began), evidence_through=through)
        if (not len(times) and intake.waiting_since is not None) or intake.newest.is_empty():
            return Alert(LABELS, "no label yet")
        detail = f"labels may pause for {_duration(allowed)}"
        return Alert(LABELS, OK, detail, evidence_through=through)

    def _silence(self, heard: int, intake: Intake) -> Alert:
        """This goes by the wall clock, as event time stands still when a source does."""
        through = _iso(intake.data_through)
        if intake.now - heard > self._settings.silence:
            detail = f"no prediction for over {_duration(self._settings.silence)}"
            began = through or iso(heard)
            return Alert(SILENCE, FIRING, detail, began=began, evidence_through=through)
        if intake.newest.is_empty():
            return Alert(SILENCE, "no prediction yet")
        return Alert(SILENCE, OK, "predictions are arriving", evidence_through=through)

    def _input(self, intake: Intake) -> Alert:
        news: dict[str, list[list[int]]] = {}
        for source, lines, bad in intake.lines:
            news.setdefault(source, []).append([lines, bad])
        stretches = []
        for source in self._lines | news:
            self._lines[source] = _latest(self._lines.get(source, []), news.get(source, []))
            # The end of a large delivery may be sound, or may be all that is wrong with it.
            for batches in filter(None, (self._lines[source], news.get(source))):
                lines, bad = map(sum, zip(*batches, strict=True))
                stretches.append((bad >= FEWEST_BAD, bad / max(lines, 1), bad, lines, source))
        through = _iso(intake.data_through)
        if intake.trouble:
            return Alert(INPUT, FIRING, intake.trouble, began=through, evidence_through=through)
        if not stretches:
            return Alert(INPUT, OK if self._log.fires(INPUT) else "no line yet")
        many, share, bad, lines, source = max(stretches)
        # A share that hovers at the limit would otherwise fire again and again.
        slack = 2 if self._log.fires(INPUT) else 1
        firing = (many or slack * bad >= FEWEST_BAD) and slack * share > BAD_SHARE
        return Alert(
            INPUT,
            FIRING if firing else OK,
            f"{bad:,} of the last {lines:,} lines of {source} were rejected or had no score",
            value=share,
            reference=BAD_SHARE,
            began=through if firing else None,
            evidence_through=through,
        )

    def _scores(self, seen: Observation, index: int) -> Alert:
        model, newest = seen.models[index], seen.intake.newest
        if newest.height < FEWEST_EQUAL_SCORES:
            return Alert(SCORES, "too few predictions", model=model)
        scores, through = newest[f"score{index}"].to_numpy(), _iso(seen.intake.data_through)
        run, began = _equal_at_the_end(scores, newest["time"].to_numpy())
        if run < len(scores):
            self._varied += [model] * (model not in self._varied)
            # A model that gives most rows one score has long runs of it by chance.
            usual = float(np.mean(scores[: len(scores) - run] == scores[-1]))
            new = usual**run < _CHANCE_OF_A_RUN or self._log.fires(SCORES, model)
        else:
            differing = _last_period_unlike(seen.own, model, scores[-1])
            new = differing is not None or model in self._varied
            if differing is not None and self._settings.periods.timed:
                began = min(began, self._settings.periods.start(differing + 1))
        if run < FEWEST_EQUAL_SCORES:
            return Alert(SCORES, OK, "scores vary", model, evidence_through=through)
        state = FIRING if new else "scores never varied" if run == len(scores) else OK
        return Alert(
            SCORES,
            state,
            f"the last {run:,} predictions all have the score {scores[-1]:g}",
            model,
            began=iso(began) if new else None,
            evidence_through=through,
        )


def _last_period_unlike(periods: pl.DataFrame, model: str, score: float) -> int | None:
    mean = pl.col("mean_score")
    unlike = periods.filter(mean.is_finite() & ~mean.is_close(score), model=model, segment="")
    return max(unlike["period"].to_list(), default=None)


def _latest(old: list[list[int]], new: Sequence[list[int]]) -> list[list[int]]:
    """The fewest latest batches that hold `RECENT_LINES`. Small ones are joined."""
    batches = list(old)
    for lines, bad in new:
        if batches and batches[-1][0] + lines <= RECENT_LINES // 10:
            earlier = batches.pop()
            lines, bad = lines + earlier[0], bad + earlier[1]
        batches.append([lines, bad])
    reach = np.cumsum([lines for lines, _ in reversed(batches)])
    return batches[-1 - int(reach.searchsorted(RECENT_LINES)) :]


def _equal_at_the_end(scores: Floats, times: Ints) -> tuple[int, int]:
    """How many of the last scores are equal, and the time of the first of those."""
    [others] = (scores != scores[-1]).nonzero()
    first = int(others[-1]) + 1 if len(others) else 0
    if first:
        # Rows of one instant have no order: an export that is sorted by score ends in ties.
        first = int(times.searchsorted(times[first - 1], "right"))
    return len(scores) - first, int(times.take(first, mode="clip"))


def _iso(time: int | None) -> str | None:
    return None if time is None else iso(time)


def _duration(micros: int) -> str:
    """A length of time, rounded down to a unit that leaves it readable."""
    seconds = micros / MICROS_PER_SECOND
    unit = next((unit for unit in (86_400, 3600, 60) if seconds >= 3 * unit), None)
    return format_span(timedelta(seconds=math.floor(seconds / unit) * unit if unit else seconds))
