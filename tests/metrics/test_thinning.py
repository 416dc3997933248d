import numpy as np
import pytest

from streampr import Accumulator
from streampr.common.tuning import TUNING
from streampr.metrics.confusion import full_curve, stack
from streampr.metrics.thinning import thin


@pytest.mark.parametrize("range_entries", [600, 1 << 18])
@pytest.mark.parametrize("positive_rate", [0, 0.002, 0.1, 0.6])
@pytest.mark.parametrize("decimals", [3, 12])
@pytest.mark.parametrize("weighted", [False, True])
def test_shortcuts_keep_the_rows_that_thinning_the_whole_curve_would(
    range_entries, positive_rate, decimals, weighted, monkeypatch
):
    monkeypatch.setattr(TUNING, "range_entries", range_entries)
    rng = np.random.default_rng(0)
    labels = rng.random(20_000) < positive_rate
    scores = (rng.normal(size=len(labels)) + labels).round(decimals)
    accumulator = Accumulator()
    weights = rng.lognormal(size=len(labels)) if weighted else None
    accumulator.update_many(labels, scores, sample_weight=weights)
    snapshot = accumulator.snapshot()
    whole = stack(snapshot.ranked.map(full_curve))
    assert snapshot.curve(200)["threshold"].to_list() == thin(whole, 200).threshold.tolist()
