"""How often paired tests and reports of crossing curves err: a table of docs/uncertainty.md.

Run: python -m scripts.paired_error_rates [SAMPLES]
"""

import math
import sys
from functools import partial
from itertools import product
from statistics import NormalDist

import numpy as np
import polars as pl

from streampr import evaluate

# The positives of a sample, their share of its rows, and the AUC of both models.
CASES = [
    (10, 0.25, 0.8),
    (10, 0.02, 0.8),
    (10, 0.02, 0.95),
    (30, 0.25, 0.8),
    (30, 0.02, 0.95),
    (100, 0.25, 0.8),
    (500, 0.25, 0.8),
]


def simulate(
    positives, correlation, samples, *, rate=0.25, auc=0.8, spreads=(1, 1), weighted=False
):
    """The tests of two models of equal AUC. Their curves cross if their `spreads` differ."""
    random = np.random.default_rng(0)
    sample = np.arange(samples).repeat(round(positives / rate))
    positive = random.random(len(sample)) < rate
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
        "| Positives | Rate | True AUC | Correlation | AUC | AUC, weighted | AP | AP, weighted "
        "| Crossing: equal curves | Crossing: real |\n" + "|---" * 10 + "|"
    )
    for (positives, rate, auc), correlation in product(CASES, (0.0, 0.8)):
        tests = partial(simulate, positives, correlation, samples, rate=rate, auc=auc)
        both = tests(), tests(weighted=True)
        events = (
            *(t[name] < 0.05 for name in ("p_value", "average_precision_p_value") for t in both),
            both[0]["curves_cross"],
            tests(spreads=(0.7, 1.5))["curves_cross"],
        )
        shares = " | ".join(f"{event.mean():.1%}" for event in events)
        print(f"| {positives} | {rate:.0%} | {auc} | {correlation} | {shares} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
