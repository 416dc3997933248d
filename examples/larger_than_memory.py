"""Evaluate generated files whose scores are ten times the memory that they are allowed.

The scores are made so that the answer is known: positive i lies just above negative i, so of the
n * n pairs, n * (n + 1) / 2 are in the right order.
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

import streampr

pairs = int(sys.argv[1]) // 2 if sys.argv[1:] else 2_500_000
rows = 2 * pairs
budget = rows * 8 // 10

with tempfile.TemporaryDirectory() as folder:
    for part, start in enumerate(range(0, rows, 1_000_000)):
        # Multiplying by a prime shuffles the ranks, so that every file spans all scores.
        rank = pl.int_range(start, min(start + 1_000_000, rows)) * 1_000_000_007 % rows
        pl.select(label=rank % 2, score=rank / rows).write_parquet(Path(folder, f"{part}.parquet"))

    result = streampr.evaluate(folder, memory=budget, spill_dir=folder)
    auc = result.snapshot().roc_auc()

expected = (pairs + 1) / (2 * pairs)
print(f"{rows:,} rows, {rows * 8 / 1e6:,.0f} MB of scores, in a budget of {budget / 1e6:,.0f} MB")
print(f"ROC AUC  {auc:.12f}\nexpected {expected:.12f}")
assert abs(auc - expected) < 1e-12
