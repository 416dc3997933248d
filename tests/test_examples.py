"""Every example runs in a scratch folder, and the chart examples show what they claim."""

import runpy
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

EXAMPLES = Path(__file__).parents[1] / "examples"
INSPECTED = {"breast_cancer", "class_balance", "drifting_model", "live_service", "random_models"}


def run(name, folder):
    """The example's variables, once it has ended."""
    with chdir(folder):
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def pictures(folder):
    files = sorted((folder / "out").glob("*.png"))
    assert all(file.read_bytes().startswith(b"\x89PNG") for file in files)
    return [file.stem for file in files]


def assert_plain_definition(snapshot, positive, scores):
    rows = list(zip(positive, scores, strict=True))
    expected = []
    for threshold in sorted(set(scores), reverse=True):
        outcomes = [(bool(label), score >= threshold) for label, score in rows]
        tp, fp = outcomes.count((True, True)), outcomes.count((False, True))
        tn, fn = outcomes.count((False, False)), outcomes.count((True, False))
        expected.append((threshold, tp, fp, tn, fn, tp / (tp + fp), tp / (tp + fn), fp / (fp + tn)))
    columns = ["threshold", "tp", "fp", "tn", "fn", "precision", "recall", "fpr"]
    assert snapshot.curve().select(columns).rows() == expected


def test_random_models_equal_the_plain_definition_at_every_threshold(tmp_path):
    example = run("random_models", tmp_path)
    assert sorted(example["labels"]) == ["N"] * 10 + ["P"] * 10
    positive = [label == "P" for label in example["labels"]]
    assert len(example["scores"]) == 2
    for name, scores in example["scores"].items():
        assert_plain_definition(example["snapshots"][name], positive, scores.tolist())
    assert pictures(tmp_path) == ["random_models"]


def test_breast_cancer_equals_the_plain_definition_and_remakes_the_shipped_file(tmp_path):
    snapshot = run("breast_cancer", tmp_path)["accumulator"].snapshot()
    made = pl.read_csv(tmp_path / "out/breast_cancer.csv")
    assert made["logistic"].min() < -1 < 1 < made["logistic"].max()
    assert_plain_definition(snapshot, made["label"].to_list(), made["logistic"].to_list())
    assert pictures(tmp_path) == ["breast_cancer"]

    # Training may end a little differently on another machine or scikit-learn release.
    shipped = pl.read_csv(EXAMPLES / "data/breast_cancer.csv")
    assert_frame_equal(made, shipped, rel_tol=0.05, abs_tol=0.25)


def test_drift_lowers_both_areas_from_each_chart_to_the_next(tmp_path):
    snapshots = list(run("drifting_model", tmp_path)["snapshots"].values())
    assert [len(snapshot) for snapshot in snapshots] == [1000] * 4
    for area in ("roc_auc", "average_precision"):
        values = [getattr(snapshot, area)() for snapshot in snapshots]
        assert values == sorted(values, reverse=True)
        assert values[-1] < values[0] - 0.05
    assert pictures(tmp_path) == [f"drift_day_{day:02}" for day in (5, 10, 15, 20)]


def test_class_balance_moves_average_precision_but_not_roc_auc(tmp_path):
    example = run("class_balance", tmp_path)
    balanced, _, rare = example["snapshots"].values()
    assert rare.roc_auc() == pytest.approx(balanced.roc_auc(), abs=0.01)
    assert rare.average_precision() < balanced.average_precision() - 0.5
    assert example["corrected"] == pytest.approx(rare.average_precision(), abs=0.05)
    assert pictures(tmp_path) == ["class_balance"]


@pytest.mark.parametrize("name", sorted({path.stem for path in EXAMPLES.glob("*.py")} - INSPECTED))
def test_every_other_example_runs_and_writes_only_into_out(name, tmp_path):
    command = [sys.executable, EXAMPLES / f"{name}.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert {path.name for path in tmp_path.iterdir()} <= {"out"}
