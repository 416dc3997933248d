"""Periods whose labels are all in: false alarms on healthy traffic, and the delay after a fall.

Every run draws a baseline of its own, so the baseline's noise is part of the result. Runs go
through the alert code side by side, each as a model with the default budget of false alarms.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import NormalDist

import numpy as np
import polars as pl

from scripts.alert_simulation.harness import DAY, HOUR, START, Bench, separation
from streampr.common.units import to_micros
from streampr.monitor.alerting.options import AlertOptions
from streampr.monitor.observation import BaselineFigures

_ROWS_AT_ONCE = 3_000_000


def nights(hours):
    return np.where(hours % 24 < 8, 0.86, 0.90)


def weekends(hours):
    return np.where(hours % 168 >= 120, 0.86, 0.90)


def both_cycles(hours):
    return (nights(hours) + weekends(hours)) / 2


def wave(hours):
    return 0.89 + 0.02 * np.sin(hours / 24 * 2 * np.pi)


@dataclass(frozen=True)
class Scenario:
    """Sizes are numbers of positives. `healthy` is the AUC, or gives it for the hours of a week.

    After `unseen` periods come `counted` ones, in which the AUC has moved by `change`: at once,
    or evenly over all of them if `gradual`.
    """

    name: str
    healthy: float | Callable = 0.90
    change: float = 0.0
    gradual: bool = False
    unseen: int = 0
    counted: int = 30
    hours: int = 1
    period: int = 200
    baseline: int = 2000
    baseline_auc: float | None = None
    baseline_periods: int = 0
    rate: float = 0.1
    later_rate: float | None = None
    segments: int = 0
    limit: float | None = None
    weighted: bool = False
    rows_a_customer: int = 1
    regulars: int = 0
    share_of_runs: float = 1.0

    def aucs(self, periods):
        """The healthy AUC of some periods, counted from the start of a Monday."""
        if callable(self.healthy):
            return self.healthy(periods * self.hours)
        return np.full(len(periods), self.healthy)


def _named(count):
    names = np.arange(count).astype(str).tolist()
    return pl.Series(names, dtype=pl.Enum(names))


def draw(random, scenario, runs, starts, aucs, size, rate, regulars):
    """`size` rows for each run and start. A customer keeps a label and most of a score."""
    repeats = scenario.rows_a_customer
    shape = (runs, len(starts), size // repeats)
    labels, noise = random.random(shape) < rate, random.normal(size=shape)
    if scenario.regulars:
        who = np.arange(runs)[:, None, None], random.integers(scenario.regulars, size=shape)
        labels, noise = regulars[0][who] < rate, regulars[1][who]
    labels, noise = labels.repeat(repeats, 2), noise.repeat(repeats, 2)
    if repeats > 1:
        noise = 0.8 * noise + 0.6 * random.normal(size=noise.shape)
    index, each = np.arange(labels.size), labels.shape[2]
    rows = pl.DataFrame(
        {
            "run": _named(runs)[index // (len(starts) * each)],
            "time": starts[index // each % len(starts)],
            "label": labels.ravel().astype(np.int8),
            "score0": (noise + labels * separation(aucs)[:, None]).ravel(),
        }
    )
    if scenario.segments:
        rows = rows.with_columns(part=_named(scenario.segments)[index % scenario.segments])
    return (
        rows.with_columns(weight=random.lognormal(size=len(index))) if scenario.weighted else rows
    )


def as_models(table):
    """Runs are measured as segments, and watched as models."""
    name = pl.col("segment").str
    return table.filter(pl.col("segment") != "").with_columns(
        model=name.extract(r"run=(\d+)"), segment=name.extract(r"(part=\d+)").fill_null("")
    )


def side_by_side(random, scenario, runs):
    """Whether any alert of each run is firing after each period, and the alerts at the end."""
    by = ("run", "part") if scenario.segments else ("run",)
    length, count = scenario.hours * HOUR, scenario.unseen + scenario.counted
    regulars = [f(size=(runs, scenario.regulars)) for f in (random.random, random.normal)]
    holdout = None
    if scenario.limit is None:
        steps = np.arange(-(scenario.baseline_periods or 7 * DAY // length), 0)
        aucs = replace(scenario, healthy=scenario.baseline_auc or scenario.healthy).aucs(steps)
        size = round(scenario.period / scenario.rate)
        if not scenario.baseline_periods:
            steps, aucs = steps[:1], aucs.mean(keepdims=True)
            size = round(scenario.baseline / scenario.rate)
        starts = START + steps * length
        holdout = draw(random, scenario, runs, starts, aucs, size, scenario.rate, regulars)
    every = f"{scenario.hours}h"
    bench = Bench(every, holdout, by=by, holdout_periods=bool(scenario.baseline_periods))
    steps = np.arange(count)
    progress = (steps + 1 - scenario.unseen).clip(0) / (scenario.counted if scenario.gradual else 1)
    aucs = scenario.aucs(steps) + scenario.change * progress.clip(max=1)
    rate = scenario.later_rate or scenario.rate
    size = round(scenario.period / rate)
    rows = draw(random, scenario, runs, START + steps * length, aucs, size, rate, regulars)
    baseline = bench.baseline_figures
    if baseline is not None:
        timeline = None if baseline.timeline is None else as_models(baseline.timeline)
        bench.baseline_figures = BaselineFigures(as_models(baseline.summary), timeline)
    alert = () if scenario.limit is None else f"roc_auc<{scenario.limit}"
    bench.start(alert=alert, false_alarms=AlertOptions.false_alarms * runs)
    segments = {f"part={part}": {"part": str(part)} for part in range(scenario.segments)}
    history = as_models(bench.history(rows))
    _, announcements = bench.refresh(history, START + count * length, segments=segments)
    return _firing(announcements, runs, count, length), bench.alerter.alerts


def _firing(announcements, runs, periods, length):
    changes = np.zeros((runs, periods), int)
    for record in announcements:
        step = (to_micros(datetime.fromisoformat(record["period"])) - START) // length
        changes[int(record["model"]), step] += 1 if record["state"] == "firing" else -1
    return changes.cumsum(axis=1) > 0


def firing(scenario, runs, seed=0):
    """For each run and counted period, whether any alert is firing."""
    random, rate = np.random.default_rng(seed), scenario.later_rate or scenario.rate
    periods = scenario.unseen + scenario.counted + scenario.baseline_periods
    rows = (periods * scenario.period + scenario.baseline) / rate
    at_once = int(np.clip(_ROWS_AT_ONCE // rows, 1, 100))
    sizes = np.diff([*range(0, runs, at_once), runs])
    found = np.vstack([side_by_side(random, scenario, int(size))[0] for size in sizes])
    return found[:, scenario.unseen :]


def firing_at_the_limit(runs, seed=0, periods=1000, at_once=100):
    """As `firing`, for a limit of 0.90 that equals the true AUC, over far more periods.

    Rows would take too long. AUC is the mean placement of the 200 positives among the negatives,
    so only those are drawn. The 1,800 negatives add a little normal noise.
    """
    random, normal, found = np.random.default_rng(seed), NormalDist(), []
    scores = np.vectorize(normal.inv_cdf)((np.arange(1 << 16) + 0.5) / (1 << 16)) + separation(0.9)
    placements = np.vectorize(normal.cdf)(scores).astype(np.float32)
    noise, bench = placements.var() / 1800, Bench("1h")
    counts = {"predictions": 2000, "rows": 2000, "positives": 200, "negatives": 1800}
    counts |= {"effective_positives": 200.0, "effective_negatives": 1800.0}
    for size in np.diff([*range(0, runs, at_once), runs]).tolist():
        drawn = placements[random.integers(1 << 16, size=(size * periods, 200), dtype=np.uint16)]
        history = pl.DataFrame(
            {
                "model": np.arange(size).astype(str).repeat(periods),
                "period": np.tile(np.arange(periods), size) + bench.periods.number(START),
                "roc_auc": random.normal(drawn.mean(axis=1), noise**0.5),
                "roc_auc_standard_error": np.sqrt(drawn.var(axis=1, ddof=1) / 200 + noise),
            }
        ).with_columns(segment=pl.lit(""), provisional=False, **counts)
        bench.start(alert="roc_auc<0.9", false_alarms=AlertOptions.false_alarms * size)
        found.append(
            _firing(bench.refresh(history, START + periods * HOUR)[1], size, periods, HOUR)
        )
    return np.vstack(found)


def delays(scenario, runs, seed=0):
    """For each run, the counted period in which an alert first fires, from 1, or infinity."""
    found = firing(scenario, runs, seed)
    return np.where(found.any(axis=1), found.argmax(axis=1) + 1, np.inf)


def stated_fall(seed=0):
    """The median `detectable_fall` of ROC AUC after nine healthy periods."""
    _, alerts = side_by_side(np.random.default_rng(seed), Scenario("", counted=9), 20)
    alerts = [alert for alert in alerts if alert["rule"] == "roc_auc<baseline"]
    return float(np.median([alert["detectable_fall"] for alert in alerts]))


INDEPENDENT = [
    Scenario("AUC 0.90, 200 positives a period, 2,000 in the baseline"),
    Scenario("200 in the baseline", baseline=200),
    Scenario("25 a period", period=25),
    Scenario("3 a period", period=3, counted=100, share_of_runs=0.3),
    Scenario("AUC 0.99", 0.99),
    Scenario("AUC 0.70", 0.70),
    Scenario("1% positives", rate=0.01, share_of_runs=0.1),
    Scenario("positive rate moves from 10% to 3%", later_rate=0.03, share_of_runs=0.5),
    Scenario("log-normal weights", weighted=True, share_of_runs=0.5),
    Scenario(
        "20 segments of 50 a period", period=1000, baseline=10_000, segments=20, share_of_runs=0.1
    ),
    Scenario("a fixed limit equal to the true AUC", limit=0.90),
    Scenario("AUC rises to 0.95", change=0.05),
]

_LEARNED = Scenario("", unseen=48, counted=120, share_of_runs=0.1)
_TWO_WEEKS = replace(_LEARNED, unseen=336, counted=168, share_of_runs=0.05)
CUSTOMERS = replace(
    _LEARNED, name="20 rows a customer", rows_a_customer=20, period=1000, baseline=10_000
)
NIGHTS = replace(_LEARNED, name="nights at 0.86, days at 0.90", healthy=nights)
DEPENDENT = [
    replace(CUSTOMERS, share_of_runs=0.05),
    replace(
        CUSTOMERS, name="the same, with 10 positive customers a period", period=200, baseline=2000
    ),
    replace(
        CUSTOMERS,
        name="5 rows a visit, from 5,000 regulars",
        rows_a_customer=5,
        regulars=5000,
        period=200,
        baseline=2000,
    ),
    NIGHTS,
    replace(NIGHTS, name="the same, with a baseline of days only", baseline_auc=0.90),
    replace(
        NIGHTS,
        name="the same, with 2,000 positives a period",
        period=2000,
        baseline=20_000,
        share_of_runs=0.02,
    ),
    replace(
        NIGHTS,
        name="the same from the first period, with a baseline of 48 periods",
        unseen=0,
        baseline_periods=48,
    ),
    replace(NIGHTS, name="a daily wave from 0.87 to 0.91", healthy=wave),
    replace(
        _LEARNED, name="weekends at 0.86, daily periods", healthy=weekends, hours=24, period=500
    ),
    replace(_TWO_WEEKS, name="weekends at 0.86, hourly periods", healthy=weekends),
    replace(
        _TWO_WEEKS,
        name="both cycles, and 5 rows a customer",
        healthy=both_cycles,
        rows_a_customer=5,
    ),
]

_FALL = Scenario("0.90 to 0.85", change=-0.05, unseen=9, counted=9)
FALLS = [
    _FALL,
    replace(_FALL, name="0.90 to 0.85, with 10 segments", segments=10, share_of_runs=0.3),
    replace(_FALL, name="0.90 to 0.87", change=-0.03),
    replace(_FALL, name="0.90 to 0.80", change=-0.10),
    replace(_FALL, name="0.90 to 0.85, limit 0.88", limit=0.88),
    replace(_FALL, name="0.90 to 0.85, after 72 periods of learning", unseen=72, share_of_runs=0.3),
    replace(
        _FALL, name="by 0.05, with nights at 0.86", healthy=nights, unseen=80, share_of_runs=0.3
    ),
    replace(CUSTOMERS, name="0.90 to 0.80, with 20 rows a customer", change=-0.1, counted=9),
]

_DECAY = {"change": -0.10, "gradual": True, "counted": 100}
DECAYS = [
    replace(_LEARNED, name="independent rows", **_DECAY),
    replace(_LEARNED, name="the same, from the first period", unseen=0, **_DECAY),
    replace(CUSTOMERS, share_of_runs=0.05, **_DECAY),
    replace(NIGHTS, **_DECAY),
]
