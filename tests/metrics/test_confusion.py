"""Thresholds are compared with narrow scores as NumPy compares them."""

import numpy as np
import polars as pl
import pytest

from streampr import Snapshot, evaluate, merge_states
from streampr.metrics.confusion import as_score
from streampr.values.rows import BFLOAT16

VALUES = np.arange(1, 100) / 100


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
def test_a_threshold_flags_the_rows_that_numpy_flags(kind):
    scores = VALUES.astype(kind)
    snapshot = Snapshot.of(np.ones(99), scores)
    for threshold in [*VALUES.tolist(), -np.inf, np.inf]:
        point = snapshot.at(threshold)
        assert (point.threshold, point.tp) == (threshold, np.count_nonzero(scores >= threshold))


def test_bfloat16_keeps_eight_bits_and_rounds_ties_to_even():
    given = np.array([0.7, -0.7, 1 + 2**-8, 1 + 3 * 2**-8, 1e39, -np.inf])
    assert as_score(given, BFLOAT16).tolist() == [
        179 / 256,
        -179 / 256,
        1,
        1 + 2**-6,
        np.inf,
        -np.inf,
    ]


def test_float32_gives_the_figures_of_the_text_that_it_came_from(tmp_path):
    frame = pl.DataFrame({"y": np.arange(99) % 3 == 0, "score": VALUES, "g": np.arange(99) % 2})
    asked = {"threshold": 0.7, "metric": "calibration_error"}
    wide = evaluate(frame, by="g", every=50, **asked)
    evaluate(frame.cast({"score": pl.Float32}), by="g", every=50, save=tmp_path / "state")
    narrow = merge_states(tmp_path / "state", **asked)
    for table in ("summary", "timeline"):
        for name in ("tp", "fp", "flag_rate", "calibration_error"):
            expected = getattr(wide, table)()[name].to_numpy()
            assert getattr(narrow, table)()[name].to_numpy() == pytest.approx(expected, abs=1e-7)
    assert narrow.snapshot(segment={"g": 1}).at(0.7) == wide.snapshot(segment={"g": 1}).at(0.7)
    assert narrow.snapshot().reliability()["weight"].equals(wide.snapshot().reliability()["weight"])
