"""Measure how often the paired test, and the report of crossing curves, are wrong or right.

Run: python scripts/paired_error_rates.py [SAMPLES]
"""

import math
import sys
from itertools import product
from statistics import NormalDist

import numpy as np

from streampr.evaluation.comparison.sweep import Sweeper, ThisProcess
from streampr.metrics.paired import paired_tests

RATE = 0.25


def simulate(positives, correlation, samples, *, auc=0.8, spreads=(1, 1), weighted=False):
    """The tests of two models of equal AUC. Their curves cross if their `spreads` differ."""
    random = np.random.default_rng(0)
    rows = round(positives / RATE)

    def table(sample):
        positive = random.random(rows) < RATE
        shared, *own = random.normal(size=(3, rows))
        columns = [2 * sample + positive, random.lognormal(0, float(weighted), rows)]
        for spread, noise in zip(spreads, own, strict=True):
            score = math.sqrt(correlation) * shared + math.sqrt(1 - correlation) * noise
            shift = NormalDist().inv_cdf(auc) * math.hypot(1, spread)
            columns.append(np.where(positive, shift + spread * score, score))
        return np.column_stack(columns)

    workers = ThisProcess(rows * samples, spills=False)
    blocks = np.array_split(range(samples), math.ceil(rows * samples / workers.table_rows))
    tables = (np.concatenate([table(sample) for sample in block]) for block in blocks)
    [tests] = paired_tests(*Sweeper(tables, samples, workers).sweep(by_group=True), 0.95)
    return tests


def main(samples=2000):
    print(
        "| Positives | Correlation | p < 0.05 | p < 0.05, weighted "
        "| Crossing: equal curves | Crossing: real |\n" + "|---" * 6 + "|"
    )
    for positives, correlation in product((20, 100, 500), (0.0, 0.8)):
        case = (positives, correlation, samples)
        equal = simulate(*case)
        events = (
            equal["p_value"] < 0.05,
            simulate(*case, weighted=True)["p_value"] < 0.05,
            equal["curves_cross"],
            simulate(*case, spreads=(0.7, 1.5))["curves_cross"],
        )
        shares = " | ".join(f"{event.mean():.1%}" for event in events)
        print(f"| {positives} | {correlation} | {shares} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
