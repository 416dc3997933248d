"""Curve files hold every threshold, and no text that a spreadsheet would run."""

import csv

import polars as pl
import pytest

from streampr import evaluate
from streampr.common.tuning import TUNING
from tests import reference
from tests.evaluation.predictions import MODELS, predictions
from tests.tiny import tiny_sizes


@pytest.mark.parametrize(("name", "read"), [("c.csv", pl.read_csv), ("c.PARQUET", pl.read_parquet)])
def test_a_curve_written_in_many_pieces_is_the_plain_definition(name, read, tmp_path):
    frame = predictions(60)
    with tiny_sizes():
        evaluate(frame, score=MODELS, by="plan", curve=tmp_path / name)
    curves = read(tmp_path / name).with_columns(pl.col("segment").fill_null(""))
    assert curves.n_unique(["model", "segment"]) == 6
    for (model, segment), curve in curves.group_by("model", "segment"):
        rows = frame.filter(plan=segment.removeprefix("plan=")) if segment else frame
        expected = reference.curve(rows.select("label", model, 1).rows())
        assert curve.select("threshold", "tp", "fp", "tn", "fn").rows() == expected


def test_names_cannot_run_as_formulas_and_undefined_rates_are_empty(tmp_path):
    frame = pl.DataFrame({"y": [1], "=1+1": [-0.5], "@g": ["x"]})
    evaluate(frame, score="=1+1", by="@g", curve=tmp_path / "curve.csv")
    row = list(csv.DictReader((tmp_path / "curve.csv").read_text().splitlines()))[-1]
    cells = [row[name] for name in ("model", "segment", "threshold", "fpr")]
    assert cells == ["'=1+1", "'@g=x", "-0.5", ""]


def test_segments_with_and_without_weights_share_one_file(tmp_path, monkeypatch):
    monkeypatch.setattr(TUNING, "curve_pieces", 2)
    frame = pl.DataFrame(
        {"y": [1] * 4, "score": [0.5] * 4, "w": [1.0, 0, 2.5, 1], "g": list("abcd")}
    )
    evaluate(frame, weight="w", by="g", curve=tmp_path / "curve.parquet")
    curves = pl.read_parquet(tmp_path / "curve.parquet")
    assert curves.select("segment", "tp").rows() == [
        ("", 4.5),
        ("g=a", 1),
        ("g=c", 2.5),
        ("g=d", 1),
    ]
