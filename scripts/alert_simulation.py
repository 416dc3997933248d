"""Measure the monitor's false alarms and its delay, on binormal scores of known AUC.

    python scripts/alert_simulation.py [--runs 1000]

Every run draws a baseline of its own, so the baseline's noise is part of the result.
"""

import argparse
from dataclasses import dataclass
from statistics import NormalDist, median

import numpy as np

from streampr import Accumulator
from streampr.monitor.alerting.alerts import Alerts
from streampr.monitor.alerting.evidence import SPANS
from streampr.monitor.alerting.rules import Rule, baseline_rules

STABLE_PERIODS = 30
PERIODS_BEFORE_A_FALL = 9


@dataclass(frozen=True)
class Scenario:
    """Sizes are numbers of positives, over all segments together."""

    name: str
    auc: float = 0.90
    later_auc: float | None = None
    period: int = 200
    baseline: int = 2000
    rate: float = 0.1
    later_rate: float | None = None
    segments: int = 0
    limit: float | None = None
    weighted: bool = False
    share_of_runs: float = 1.0


STABLE = [
    Scenario("AUC 0.90, 200 positives a period, 2,000 in the baseline"),
    Scenario("200 in the baseline", baseline=200),
    Scenario("25 a period", period=25),
    Scenario("AUC 0.99", auc=0.99),
    Scenario("AUC 0.70", auc=0.70),
    Scenario("1% positives", rate=0.01, share_of_runs=0.5),
    Scenario("positive rate moves from 10% to 3%", later_rate=0.03),
    Scenario("log-normal weights", weighted=True),
    Scenario(
        "20 segments of 50 a period", period=1000, baseline=10_000, segments=20, share_of_runs=0.3
    ),
    Scenario("a fixed limit equal to the true AUC", limit=0.90),
    Scenario("AUC rises to 0.95", later_auc=0.95),
]
FALLS = [
    Scenario("0.90 to 0.85", later_auc=0.85),
    Scenario("0.90 to 0.85, with 10 segments", later_auc=0.85, segments=10, share_of_runs=0.3),
    Scenario("0.90 to 0.87", later_auc=0.87),
    Scenario("0.90 to 0.80", later_auc=0.80),
    Scenario("0.90 to 0.85, limit 0.88", later_auc=0.85, limit=0.88),
]


def draw(random, scenario, positives, auc, rate):
    """Snapshots of all rows and of each segment."""
    labels = random.random(round(positives / rate)) < rate
    scores = random.normal(size=len(labels)) + labels * 2**0.5 * NormalDist().inv_cdf(auc)
    weights = random.lognormal(size=len(labels)) if scenario.weighted else None
    parts = {(): slice(None)}
    for index in range(scenario.segments):
        parts[(("segment", str(index)),)] = slice(index, None, scenario.segments)
    snapshots = {}
    for segment, rows in parts.items():
        accumulator = Accumulator()
        part_weights = None if weights is None else weights[rows]
        accumulator.update_many(labels[rows], scores[rows], sample_weight=part_weights)
        snapshots["model", segment] = accumulator.snapshot()
    return snapshots


def run(random, scenario, aucs):
    """For each period's AUC, yield the monitor's alarms after that period."""
    if scenario.limit is None:
        rules = baseline_rules(
            draw(random, scenario, scenario.baseline, scenario.auc, scenario.rate)
        )
    else:
        rules = [Rule("limit", "roc_auc", scenario.limit)]
    alerts, history = Alerts(rules, 0.001, lambda record: None), []
    for auc in aucs:
        period = draw(random, scenario, scenario.period, auc, scenario.later_rate or scenario.rate)
        history.append(
            {
                (rule.name, *subject): rule.estimate(subject, snapshot)
                for subject, snapshot in period.items()
                for rule in rules
            }
        )
        alerts.check(rules, history[-SPANS[-1] :], 0, {})
        yield list(alerts.statuses(["model"], ""))


def fires(alarms):
    return any(alarm["state"] == "firing" for alarm in alarms)


def false_alarms(scenario, runs, seed=0):
    """The number of stable periods in which any alarm is firing, and the number of periods."""
    random = np.random.default_rng(seed)
    aucs = [scenario.later_auc or scenario.auc] * STABLE_PERIODS
    firing = sum(fires(alarms) for _ in range(runs) for alarms in run(random, scenario, aucs))
    return firing, runs * STABLE_PERIODS


def delays(scenario, runs, seed=0):
    """For each run, the period of the fall in which an alarm first fires, or infinity."""
    random = np.random.default_rng(seed)
    aucs = [scenario.auc] * PERIODS_BEFORE_A_FALL + [scenario.later_auc] * SPANS[-1]
    found = []
    for _ in range(runs):
        periods = enumerate(run(random, scenario, aucs), 1 - PERIODS_BEFORE_A_FALL)
        found.append(next((at for at, alarms in periods if at > 0 and fires(alarms)), np.inf))
    return np.array(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    print("| Stable model | Periods | Firing | Per 1,000 |\n|---|--:|--:|--:|")
    for seed, scenario in enumerate(STABLE):
        firing, periods = false_alarms(scenario, round(runs * scenario.share_of_runs), seed)
        print(f"| {scenario.name} | {periods:,} | {firing} | {1000 * firing / periods:.2f} |")
    print("\n| Fall in AUC | Runs | Caught in 1 period | in 3 | in 9 |\n|---|--:|--:|--:|--:|")
    for seed, scenario in enumerate(FALLS):
        found = delays(scenario, round(runs * scenario.share_of_runs), seed)
        shares = " | ".join(f"{np.mean(found <= span):.1%}" for span in SPANS)
        print(f"| {scenario.name} | {len(found):,} | {shares} |")
    random, scenario = np.random.default_rng(0), STABLE[0]
    lasts = [list(run(random, scenario, [scenario.auc] * SPANS[-1]))[-1] for _ in range(20)]
    stated = median(alarms[0]["detectable_fall"] for alarms in lasts)
    found = delays(Scenario("", later_auc=scenario.auc - stated), runs)
    print(f"\nThe stated smallest fall, {stated:.3f}, was caught in {np.mean(found < np.inf):.1%}.")


if __name__ == "__main__":
    main()
