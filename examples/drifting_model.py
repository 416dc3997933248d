"""Watch a trained model through a sliding window while its input drifts.

The model tells whether a scanned digit is a 3. Then the scanner wears out, and each day's images
are noisier. Every five days a chart sets the last 1,000 predictions against the first 1,000.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import streampr

out = Path("out")
out.mkdir(exist_ok=True)

images, digits = load_digits(return_X_y=True)
train_images, new_images, train_labels, new_labels = train_test_split(
    images / 16, digits == 3, test_size=0.5, random_state=0
)
model = LogisticRegression().fit(train_images, train_labels)

random = np.random.default_rng(0)
recent = streampr.Accumulator(window=1_000)
snapshots = {}
for day in range(1, 21):
    arrivals = random.integers(len(new_images), size=200)
    noise = random.normal(scale=0.06 * max(day - 5, 0), size=new_images[arrivals].shape)
    scores = model.predict_proba(new_images[arrivals] + noise)[:, 1]
    for label, score in zip(new_labels[arrivals], scores, strict=True):
        recent.update(label, score)

    if day % 5 == 0:
        print(f"day {day}: ROC AUC {recent.roc_auc():.3f}, AP {recent.average_precision():.3f}")
        snapshots[day] = recent.snapshot()  # later updates leave a snapshot as it is
        shown = {"day 5": snapshots[5], f"day {day}": snapshots[day]}
        chart = streampr.pr_chart(shown) | streampr.roc_chart(shown)
        chart.save(out / f"drift_day_{day:02}.png", ppi=144)
