"""One model at three class balances: its ROC curve stays put while its PR curve sinks.

ROC compares rates within each class, but precision mixes the two. So a log whose negatives were
sampled flatters the model, unless `prevalence=` gives the true positive rate.
"""

from pathlib import Path

import numpy as np

import streampr

out = Path("out")
out.mkdir(exist_ok=True)

random = np.random.default_rng(0)
positives = 5_000

snapshots = {}
for rate in (0.5, 0.1, 0.01):
    labels = np.arange(round(positives / rate)) < positives
    accumulator = streampr.Accumulator()
    accumulator.update_many(labels, random.normal(loc=2.0 * labels))
    snapshots[f"{rate:.0%} positive"] = accumulator.snapshot()

for name, snapshot in snapshots.items():
    print(f"{name}: ROC AUC {snapshot.roc_auc():.3f}, AP {snapshot.average_precision():.3f}")
corrected = snapshots["50% positive"].average_precision(prevalence=0.01)
print(f"50% positive, with prevalence=0.01: AP {corrected:.3f}")

chart = streampr.roc_chart(snapshots) | streampr.pr_chart(snapshots)
chart.save(out / "class_balance.png", ppi=144)
