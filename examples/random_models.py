"""Two models that guess, on ten positive and ten negative rows.

Their PR curves wander about the chance level of 0.5. Where a curve meets the diagonal, precision
equals recall: that is the model's break-even point.
"""

from pathlib import Path

import numpy as np

import streampr

out = Path("out")
out.mkdir(exist_ok=True)

random = np.random.default_rng(1)
labels = random.permutation(["P"] * 10 + ["N"] * 10).tolist()
scores = {"model 1": random.random(20), "model 2": random.random(20)}

snapshots = {}
for name, guesses in scores.items():
    accumulator = streampr.Accumulator()
    accumulator.update_many(labels, guesses)
    snapshots[name] = accumulator.snapshot()
    point = snapshots[name].break_even()
    print(f"{name}: break-even {point.value:.2f} at threshold {point.threshold:.3f}")

streampr.pr_chart(snapshots).save(out / "random_models.png", ppi=144)
