"""Measure how often the paired tests, and the report of crossing curves, are wrong or right.

Run: python -m scripts.paired_error_rates [SAMPLES]
"""

import math
import sys
from itertools import product
from statistics import NormalDist

import numpy as np
import polars as pl

from streampr import evaluate

RATE = 0.25


def simulate(positives, correlation, samples, *, auc=0.8, spreads=(1, 1), weighted=False):
    """The tests of two models of equal AUC. Their curves cross if their `spreads` differ."""
    random = np.random.default_rng(0)
    sample = np.arange(samples).repeat(round(positives / RATE))
    positive = random.random(len(sample)) < RATE
    shared, *own = random.normal(size=(3, len(sample)))
    rows = {"sample": sample, "y": positive, "w": random.lognormal(size=len(sample))}
    for model, spread, noise in zip("ab", spreads, own, strict=True):
        score = math.sqrt(correlation) * shared + math.sqrt(1 - correlation) * noise
        shift = NormalDist().inv_cdf(auc) * math.hypot(1, spread)
        rows[model] = np.where(positive, shift + spread * score, score)
    options = {"score": ["a", "b"], "by": "sample", "weight": "w" if weighted else None}
    return evaluate(pl.DataFrame(rows), **options, compare=True).comparisons()[1:]


def main(samples=2000):
    print(
        "| Positives | Correlation | AUC | AUC, weighted | AP | AP, weighted "
        "| Crossing: equal curves | Crossing: real |\n" + "|---" * 8 + "|"
    )
    for positives, correlation in product((20, 100, 500), (0.0, 0.8)):
        case = (positives, correlation, samples)
        both = simulate(*case), simulate(*case, weighted=True)
        events = (
            *(t[name] < 0.05 for name in ("p_value", "average_precision_p_value") for t in both),
            both[0]["curves_cross"],
            simulate(*case, spreads=(0.7, 1.5))["curves_cross"],
        )
        shares = " | ".join(f"{event.mean():.1%}" for event in events)
        print(f"| {positives} | {correlation} | {shares} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
