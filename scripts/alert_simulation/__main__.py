"""Print the tables of docs/alerts.md, in the order in which it has them.

python -m scripts.alert_simulation [--runs 500] [--update docs/alerts.md] [TABLE ...]
"""

import argparse
import os
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

from scripts.alert_simulation import complete, late


def table(headings, rows):
    lines = [f"| {' | '.join(map(str, row))} |\n" for row in (headings, *rows)]
    return "".join([lines[0], f"|---|{'--:|' * (len(headings) - 1)}\n", *lines[1:]])


def each(pool, measure, scenarios, runs, first_seed=0):
    """Each scenario's name and result. Its seed is its place in the list."""
    counts = [max(round(runs * scenario.share_of_runs), 1) for scenario in scenarios]
    found = pool.map(measure, scenarios, counts, range(first_seed, first_seed + len(scenarios)))
    return [(scenario.name, result) for scenario, result in zip(scenarios, found, strict=True)]


def false_alarms(heading, results):
    rows = []
    for name, firing in results:
        alarms = np.count_nonzero(np.diff(firing.astype(np.int8), prepend=0) == 1)
        counts = (f"{count:,}" for count in (len(firing), firing.size, alarms, firing.sum()))
        rows.append((name, *counts, f"{1000 * firing.mean():.2f}"))
    return table((heading, "Runs", "Periods", "Alarms", "Firing", "Per 1,000"), rows)


def days_to_fire(found, within):
    return (
        len(found),
        f"{np.mean(found <= within):.0%}",
        f"{np.median(found):g}",
        f"{found.max():g}",
    )


def independent(pool, runs):
    long_run = pool.submit(complete.firing_at_the_limit, 3 * runs)
    results = each(pool, complete.firing, complete.INDEPENDENT, runs)
    results.append(("a limit equal to the true AUC, in long runs", long_run.result()))
    yield false_alarms("Healthy, independent rows", results)


def dependent(pool, runs):
    results = each(pool, complete.firing, complete.DEPENDENT, runs)
    yield false_alarms("Healthy, real traffic", results)


def builtin(pool, runs):
    runs, rows = max(runs // 200, 1), []
    for name, pattern in late.HEALTHY_PATTERNS.items():
        found = pool.map(late.builtin_firings, [pattern] * runs, range(runs))
        firing, hours = np.sum(list(found), axis=0)
        rows.append((name, runs, f"{hours:,}", firing))
    yield table(("Built-in rules on healthy traffic", "Runs", "Hours", "Firing"), rows)


def falls(pool, runs):
    stated = complete.stated_fall()
    smallest = replace(complete.FALLS[0], name=f"the stated smallest, {stated:.3f}", change=-stated)
    rows = (
        (name, f"{len(found):,}", *(f"{np.mean(found <= span):.1%}" for span in (1, 3, 9)))
        for name, found in each(pool, complete.delays, [*complete.FALLS, smallest], runs)
    )
    yield table(("Fall in AUC", "Runs", "Caught in 1 period", "in 3", "in 9"), rows)


def decays(pool, runs):
    results = each(pool, complete.delays, complete.DECAYS, runs)
    rows = ((name, *days_to_fire(found, 100)) for name, found in results)
    yield table(
        ("Decay by 0.10 over 100 periods", "Runs", "Caught", "Median period", "Latest"), rows
    )


def constant(_, runs):
    found = late.constant_score_delays(20 * max(runs // 200, 1))
    row = "constant scores", len(found), f"{np.median(found):.2f}", f"{found.max():.2f}"
    yield table(("Without labels or a baseline", "Runs", "Median periods to fire", "Latest"), [row])


def fraud(pool, runs):
    results = each(pool, late.fraud_results, late.FRAUD, runs)
    rows = [(name, *days_to_fire(days, 12)) for name, (days, _) in results]
    headings = "Fall from 0.95 to 0.88", "Runs", "Caught in 12 days", "Median day", "Latest"
    yield table(headings, rows)
    rows = []
    for name, (_, estimates) in results:
        young = estimates.filter(pl.col("age") <= 10)
        for title, part in ((name, estimates), ("... of those, up to 10 days old", young)):
            true, final = (late.coverage(part, target) for target in ("true", "final"))
            cells = (f"{true[x]:.0%}, {final[x]:.0%}" if x in true else "" for x in late.ESTIMATED)
            rows.append((title, f"{part.height:,}", *cells))
    yield table(
        ("Coverage of the estimates", "Periods", "ROC AUC", "AP", "Precision", "Recall"), rows
    )


def healthy_fraud(pool, runs):
    cases = [replace(case, later_auc=0.95, share_of_runs=0.02) for case in late.FRAUD]
    rows = (
        (name, len(days), len(days) * late.LONGEST_DELAY, np.isfinite(days).sum())
        for name, (days, _) in each(pool, late.fraud_results, cases, runs, first_seed=10)
    )
    yield table(("No fall", "Runs", "Days", "Runs that fired"), rows)


TABLES = {
    each.__name__: each
    for each in (independent, dependent, builtin, falls, decays, constant, fraud, healthy_fraud)
}


def update(page, new):
    """Put a table in the place of the one with the same first heading."""
    heading = re.escape(new[: new.index(" |") + 2])
    text, count = re.subn(rf"(?m)^{heading}.*\n(\|.*\n)+", lambda _: new, page.read_text())
    assert count == 1, f"{page} has {count} such tables"
    page.write_text(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--runs", type=int, default=500, help="costly rows take a share of them")
    parser.add_argument("--update", type=Path, help="also replace the tables in this page")
    arguments = parser.parse_args()
    os.environ["POLARS_MAX_THREADS"] = "1"  # of the workers: there is one for each core
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name in arguments.tables or TABLES:
            for text in TABLES[name](pool, arguments.runs):
                print(text, flush=True)
                if arguments.update:
                    update(arguments.update, text)


if __name__ == "__main__":
    main()
