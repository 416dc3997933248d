"""Print the tables of docs/alerts.md.

python -m scripts.alert_simulation [--runs 500] [TABLE ...]
"""

import argparse
from dataclasses import replace

import numpy as np
import polars as pl

from scripts.alert_simulation import complete, late


def table(headings, rows):
    print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def each(scenarios, runs, measure):
    for seed, scenario in enumerate(scenarios):
        yield scenario.name, measure(scenario, max(round(runs * scenario.share_of_runs), 1), seed)


def false_alarms(heading, scenarios, runs):
    rows = (
        (name, f"{len(found):,}", f"{found.size:,}", found.sum(), f"{1000 * found.mean():.2f}")
        for name, found in each(scenarios, runs, complete.firing)
    )
    table((heading, "Runs", "Periods", "Firing", "Per 1,000"), rows)


def independent(runs):
    false_alarms("Healthy, independent rows", complete.INDEPENDENT, runs)


def dependent(runs):
    false_alarms("Healthy, real traffic", complete.DEPENDENT, runs)


def falls(runs):
    stated = complete.stated_fall()
    smallest = replace(complete.FALLS[0], name=f"the stated smallest, {stated:.3f}", change=-stated)
    rows = (
        (name, f"{len(found):,}", *(f"{np.mean(found <= span):.1%}" for span in (1, 3, 9)))
        for name, found in each([*complete.FALLS, smallest], runs, complete.delays)
    )
    table(("Fall in AUC", "Runs", "Caught in 1 period", "in 3", "in 9"), rows)


def decays(runs):
    rows = (
        (
            name,
            len(found),
            f"{np.mean(found <= 100):.0%}",
            f"{np.median(found):g}",
            f"{found.max():g}",
        )
        for name, found in each(complete.DECAYS, runs, complete.delays)
    )
    table(("Decay by 0.10 over 100 periods", "Runs", "Caught", "Median period", "Latest"), rows)


def fraud(runs):
    results = [
        (case.name, *late.fraud_results(case, max(runs // 20, 1), seed=seed))
        for seed, case in enumerate(late.FRAUD)
    ]
    rows = (
        (name, len(days), f"{np.mean(days <= 12):.0%}", f"{np.median(days):g}", f"{days.max():g}")
        for name, days, _ in results
    )
    table(("Fall from 0.95 to 0.88", "Runs", "Caught in 12 days", "Median day", "Latest"), rows)
    rows = []
    for name, _, estimates in results:
        young = estimates.filter(pl.col("age") <= 10)
        for title, part in ((name, estimates), ("... of those, up to 10 days old", young)):
            true, final = (late.coverage(part, target) for target in ("true", "final"))
            cells = (f"{true[x]:.0%}, {final[x]:.0%}" if x in true else "" for x in late.ESTIMATED)
            rows.append((title, f"{part.height:,}", *cells))
    heading = "Intervals that hold the true figure, and the final one"
    table((heading, "Periods", "ROC AUC", "AP", "Precision", "Recall"), rows)


def healthy_fraud(runs):
    runs = max(runs // 50, 1)
    rows = (
        (
            case.name,
            runs,
            runs * late.LONGEST_DELAY,
            np.isfinite(late.fraud_results(case, runs, 0.95, 10 + seed)[0]).sum(),
        )
        for seed, case in enumerate(late.FRAUD)
    )
    table(("No fall", "Runs", "Days", "Runs that fired"), rows)


def builtin(runs):
    runs, rows = max(runs // 200, 1), []
    for name, pattern in (
        ("thin nights", late.thin_nights),
        ("weekly label batches", late.weekly_batches),
    ):
        firing, hours = np.sum(
            [late.builtin_firings(pattern, 4, seed) for seed in range(runs)], axis=0
        )
        rows.append((name, runs, f"{hours:,}", firing))
    table(("Built-in rules on healthy traffic", "Runs", "Hours", "Firing"), rows)
    found = late.constant_score_delays(20 * runs)
    row = "constant scores", len(found), f"{np.median(found):.2f}", f"{found.max():.2f}"
    table(("Without labels or a baseline", "Runs", "Median periods to fire", "Latest"), [row])


TABLES = {
    each.__name__: each
    for each in (independent, dependent, falls, decays, fraud, healthy_fraud, builtin)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--runs", type=int, default=500, help="costly rows take a share of them")
    arguments = parser.parse_args()
    for name in arguments.tables or TABLES:
        TABLES[name](arguments.runs)
