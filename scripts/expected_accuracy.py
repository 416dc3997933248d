"""The error of the expected ROC AUC when who is scored changes: the table of docs/metrics.md.

Run: python -m scripts.expected_accuracy [SAMPLES] [PYTHON]

PYTHON is an interpreter that has NannyML, whose CBPE is then given the same rows. It needs an
environment of its own, so this file also runs there, without streampr.
"""

import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

LATER_ROWS = 5000
BASELINE_ROWS = (2000, 20_000)  # a tenth of them or so are positive
# The mean and the spread of the risk of those who are scored. The baseline has 0 and 1.
SHIFTS = {"none": (0, 1), "harder": (0.7, 0.5), "riskier": (1, 1), "more varied": (0, 1.6)}


def logistic(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def chance(risk):
    return logistic(1.5 * risk - 3)


# For each kind of model: its score at a risk, and the true chance of a positive there.
MODELS = {
    "calibrated": (chance, chance),
    "overconfident": (lambda risk: logistic(3 * risk - 4), chance),
    "trained on balanced classes": (lambda risk: logistic(1.5 * risk - 0.8), chance),
    "votes of 50 trees": (lambda risk: np.round(50 * logistic(risk - 1.5)) / 50, chance),
    "chances that level off": (chance, lambda risk: 0.02 + 0.5 * logistic(4 * risk - 4)),
    "a bent scale": (lambda risk: logistic(risk + risk**3 / 3 - 2), chance),
}


def draw(random, model, rows):
    """A baseline's labels and scores, and the scores and true chances after each shift."""
    score, truth = MODELS[model]
    risk = random.normal(size=rows)
    later = np.array([random.normal(*shift, LATER_ROWS) for shift in SHIFTS.values()])
    return random.random(rows) < truth(risk), score(risk), score(later), truth(later)


def true_auc(scores, chances):
    from sklearn.metrics import roc_auc_score

    labels = np.repeat([1, 0], len(scores))
    return roc_auc_score(labels, np.tile(scores, 2), sample_weight=np.append(chances, 1 - chances))


def by_streampr(labels, scores, later, folder):
    import polars as pl

    from streampr import evaluate

    evaluate(pl.DataFrame({"label": labels, "score": scores}), save=folder / "baseline")
    result = evaluate(
        pl.DataFrame({"score": later.ravel()}), baseline=folder / "baseline", every=LATER_ROWS
    )
    return result.timeline()["expected_roc_auc"].to_numpy()


def by_nannyml(labels, scores, later):
    """CBPE with its default calibration."""
    os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"  # it would report each call to its makers
    import pandas as pd
    from nannyml import CBPE

    def frame(scores, **more):
        return pd.DataFrame({"score": scores, "flag": (scores >= 0.5).astype(int), **more})

    estimator = CBPE(
        metrics=["roc_auc"],
        y_pred_proba="score",
        y_pred="flag",
        y_true="label",
        problem_type="classification_binary",
        chunk_size=LATER_ROWS,
    ).fit(frame(scores, label=labels.astype(int)))
    results = estimator.estimate(frame(later.ravel())).filter(period="analysis")
    return results.to_df()["roc_auc", "value"].to_numpy()


def run_nannyml(folder):
    """In NannyML's interpreter: answer for every sample in a folder."""
    for path in Path(folder).glob("*.npz"):
        np.save(path.with_suffix(".npy"), by_nannyml(**np.load(path)))


def main(samples=20, peer=None):
    random, cases = np.random.default_rng(1), list(product(MODELS, BASELINE_ROWS))
    truths, estimates = [], {"streampr": []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, (case, _) in enumerate(product(cases, range(int(samples)))):
            labels, scores, later, chances = draw(random, *case)
            truths.append(list(map(true_auc, later, chances)))
            estimates["streampr"].append(by_streampr(labels, scores, later, folder))
            np.savez(folder / f"{number}.npz", labels=labels, scores=scores, later=later)
        if peer:
            subprocess.run([peer, "-W", "ignore", __file__, "--nannyml", name], check=True)
            estimates["CBPE"] = [np.load(folder / f"{n}.npy") for n in range(len(truths))]
    errors = [np.subtract(each, truths).reshape(len(cases), -1) for each in estimates.values()]
    print("| Model | Baseline rows |", " | ".join(estimates), "|")
    print("|---|--:|" + "--:|" * len(estimates))
    for place, (model, rows) in enumerate(cases):
        cells = (f"{np.sqrt(np.mean(each[place] ** 2)):.4f}" for each in errors)
        print(f"| {model} | {rows:,} |", " | ".join(cells), "|")
    print("| all | |", " | ".join(f"{np.sqrt(np.mean(each**2)):.4f}" for each in errors), "|")


if __name__ == "__main__":
    run_nannyml(sys.argv[2]) if sys.argv[1:2] == ["--nannyml"] else main(*sys.argv[1:])
