"""The rules that are always on, and need neither labels nor a baseline."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from streampr.common.units import MICROS_PER_SECOND, format_span
from streampr.monitor.alerting.board import FIRING, OK, Board, Finding
from streampr.monitor.alerting.inputs import Intake, Observation, Record, Setting
from streampr.monitor.records import iso

SILENCE, INPUT, SCORES, LABELS = NAMES = "silence of predictions", "input", "scores", "labels"

RECENT_LINES, BAD_SHARE, FEWEST_BAD = 2000, 0.01, 20
FEWEST_EQUAL_SCORES = 100
_CHANCE_OF_A_RUN = 1e-9
# What stands in for a period, in the shortest gap between labels that fires, if they are by rows.
_HOUR = 3600 * MICROS_PER_SECOND


class BuiltinRules:
    """The rules on silence, bad lines, constant scores and missing labels."""

    def __init__(self, setting: Setting, board: Board, saved: Record) -> None:
        self._setting, self._board = setting, board
        # For each source, the lines and the bad lines of its latest batches.
        self._lines: dict[str, list[list[int]]] = saved.get("lines", {})
        self._varied: list[str] = saved.get("varied", [])
        # How many labels had found their prediction, and the time at which that last grew.
        self._joined: list[int] = saved.get("joined", [])

    def saved(self) -> Record:
        return {"lines": dict(self._lines), "varied": list(self._varied), "joined": self._joined}

    def check(self, seen: Observation) -> Iterator[Finding]:
        """A rule that has nothing new to go by gives no finding."""
        intake = seen.intake
        if intake.heard is not None:
            yield self._silence(intake.heard, intake)
        yield self._input(intake)
        if intake.caught_up:
            yield from (self._scores(seen, index) for index in range(len(seen.models)))
            if intake.label_times is not None:
                finding = labels_finding(self._setting, intake)
                yield (finding.state == OK and self._unjoined(seen)) or finding

    def _silence(self, heard: int, intake: Intake) -> Finding:
        """This goes by the wall clock, as event time stands still when a source does."""
        through = _iso(intake.data_through)
        if intake.now - heard > self._setting.silence:
            detail = f"no prediction for over {_duration(self._setting.silence)}"
            began = through or iso(heard)
            return Finding(SILENCE, FIRING, detail, began=began, evidence_through=through)
        if intake.newest.is_empty():
            return Finding(SILENCE, "no prediction yet")
        return Finding(SILENCE, OK, "predictions are arriving", evidence_through=through)

    def _input(self, intake: Intake) -> Finding:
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
            return Finding(INPUT, FIRING, intake.trouble, began=through, evidence_through=through)
        if not stretches:
            return Finding(INPUT, OK if self._board.fires(INPUT) else "no line yet")
        many, share, bad, lines, source = max(stretches)
        # A share that hovers at the limit would otherwise fire again and again.
        slack = 2 if self._board.fires(INPUT) else 1
        firing = (many or slack * bad >= FEWEST_BAD) and slack * share > BAD_SHARE
        return Finding(
            INPUT,
            FIRING if firing else OK,
            f"{bad:,} of the last {lines:,} lines of {source} were rejected or had no score",
            value=share,
            reference=BAD_SHARE,
            began=through if firing else None,
            evidence_through=through,
        )

    def _unjoined(self, seen: Observation) -> Finding | None:
        """Labels that find no prediction, as after a change in the form of ids, are no labels."""
        setting, now = self._setting, seen.intake.labels_through
        totals = seen.history if seen.own is None else seen.own
        totals = totals.filter(pl.col("predictions") > 0, model=seen.models[0], segment="")
        if now is None or totals.is_empty():
            return None
        periods, predictions = totals["period"].to_numpy(), totals["predictions"].to_numpy()
        labels = totals["positives" if setting.unlabelled_negative else "rows"].to_numpy()
        count = int(labels.sum())
        before, since = self._joined or (-1, now)
        self._joined = [count, since := now if count > before else since]
        last = int(periods[labels > 0].max(initial=periods.min() - 1))
        later = periods > last
        if setting.periods.timed and later.any():
            # In a backlog only the wait says when they last came, and idle time does not count.
            since = min(since, setting.start(last + 1) + setting.wait)
            since = max(since, setting.start(int(periods[later].min())))
        missed = predictions[later].sum() * (count / predictions[~later].sum() if count else 1)
        allowed = _allowed_gap(setting, seen.intake)
        if missed < FEWEST_BAD or now - since <= allowed:
            return None
        detail = f"labels come, but none has found its prediction for over {_duration(allowed)}"
        return Finding(LABELS, FIRING, detail, began=iso(since), evidence_through=iso(now))

    def _scores(self, seen: Observation, index: int) -> Finding:
        model, newest = seen.models[index], seen.intake.newest
        if newest.height < FEWEST_EQUAL_SCORES:
            return Finding(SCORES, "too few predictions", model=model)
        scores, through = newest[f"score{index}"].to_numpy(), _iso(seen.intake.data_through)
        run, began = _equal_at_the_end(scores, newest["time"])
        if run < len(scores):
            self._varied += [model] * (model not in self._varied)
            # A model that gives most rows one score has long runs of it by chance.
            usual = float(np.mean(scores[: len(scores) - run] == scores[-1]))
            new = usual**run < _CHANCE_OF_A_RUN or self._board.fires(SCORES, model)
        else:
            differing = self._last_period_unlike(seen.history, model, scores[-1])
            new = differing is not None or model in self._varied
            if differing is not None and self._setting.periods.timed and began is not None:
                began = min(began, self._setting.start(differing + 1))
        if run < FEWEST_EQUAL_SCORES:
            return Finding(SCORES, OK, "scores vary", model, evidence_through=through)
        state = FIRING if new else "scores never varied" if run == len(scores) else OK
        return Finding(
            SCORES,
            state,
            f"the last {run:,} predictions all have the score {scores[-1]:g}",
            model,
            began=_iso(began) if new else None,
            evidence_through=through,
        )

    @staticmethod
    def _last_period_unlike(history: pl.DataFrame, model: str, score: float) -> int | None:
        mean = pl.col("mean_score")
        unlike = history.filter(
            mean.is_finite() & ~mean.is_close(score), model=model, segment=""
        ).get_column("period")
        return max(unlike.to_list(), default=None)


def labels_finding(setting: Setting, intake: Intake) -> Finding:
    """Whether labels have stopped, going by the gaps that they have had before."""
    times = np.empty(0, np.int64) if intake.label_times is None else intake.label_times
    through = iso(int(times[-1])) if len(times) else None
    allowed = _allowed_gap(setting, intake)
    if intake.waiting_since is not None and intake.label_clock is not None:
        # Time without traffic, such as a weekend, is no time without labels.
        began = max([intake.waiting_since, *times[-1:].tolist()])
        if intake.label_clock - began > allowed:
            detail = f"predictions wait, and no label has come for over {_duration(allowed)}"
            return Finding(LABELS, FIRING, detail, began=iso(began), evidence_through=through)
    if (not len(times) and intake.waiting_since is not None) or intake.newest.is_empty():
        return Finding(LABELS, "no label yet")
    detail = f"labels may pause for {_duration(allowed)}"
    return Finding(LABELS, OK, detail, evidence_through=through)


def _allowed_gap(setting: Setting, intake: Intake) -> int:
    times = np.empty(0, np.int64) if intake.label_times is None else intake.label_times
    allowed = 2 * max(int(np.diff(times).max(initial=0)), setting.period_length or _HOUR)
    has_seen_a_wait = len(times) and times[-1] - times[0] >= setting.wait
    return allowed if has_seen_a_wait else max(allowed, setting.wait)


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


def _equal_at_the_end(scores: np.ndarray, times: pl.Series) -> tuple[int, int | None]:
    """How many of the last scores are equal, and the time of the first of those."""
    [others] = (scores != scores[-1]).nonzero()
    first = int(others[-1]) + 1 if len(others) else 0
    if first and not times.has_nulls():
        # Rows of one instant have no order: an export that is sorted by score ends in ties.
        first = int(times.to_numpy().searchsorted(times[first - 1], "right"))
    return len(scores) - first, times[first] if first < len(scores) else None


def _iso(time: int | None) -> str | None:
    return None if time is None else iso(time)


def _duration(micros: int) -> str:
    """A length of time, rounded down to a unit that leaves it readable."""
    seconds = micros / MICROS_PER_SECOND
    unit = next((unit for unit in (86_400, 3600, 60) if seconds >= 3 * unit), None)
    return format_span(timedelta(seconds=math.floor(seconds / unit) * unit if unit else seconds))
