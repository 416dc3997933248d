from itertools import count

import numpy as np
import polars  # noqa: F401  (the slow-processor path uses Polars only if it is loaded)
import pytest

from streampr.common.tuning import TUNING
from streampr.scores import sorting
from tests.interrupts import interrupted

SHAPES = {
    "mixed signs": lambda rng, n: rng.choice([0.0, -0.0, np.inf, -np.inf, *rng.normal(size=n)], n),
    "ascending": lambda rng, n: np.arange(n, dtype=float),
    "descending": lambda rng, n: -np.arange(n, dtype=float),
    "ascending but the end": lambda rng, n: np.append(np.arange(n - 1.0), 0.5),
    "neighbours": lambda rng, n: rng.choice([-1, 1, 5e-324], n) * (1 + rng.random(n) * 1e-11),
    "extremes": lambda rng, n: (
        rng.choice([np.inf, 1.7976931348623157e308, 5e-324, 0], n) * rng.choice([-1, 1], n)
    ),
    "two values": lambda rng, n: (rng.random(n) < 0.1).astype(float),
}


@pytest.mark.parametrize("slow_numpy", [False, True])
@pytest.mark.parametrize("size", [0, 10, 5_000, 20_001])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_route_sorts(shape, size, slow_numpy, monkeypatch):
    monkeypatch.setattr(sorting, "numpy_sorts_slowly", lambda: slow_numpy)
    monkeypatch.setattr(TUNING, "threaded_sort_rows", 10_000)
    monkeypatch.setattr(TUNING, "sort_block", 700)
    monkeypatch.setattr(TUNING, "largest_sort_copy", 4_000)
    scores = SHAPES[shape](np.random.default_rng(0), size)
    expected = sorted(scores.tolist())
    ordered, order = sorting.sorted_with_order(scores)
    assert ordered.tolist() == scores[order].tolist() == expected
    assert sorted(order.tolist()) == list(range(len(scores)))
    sorting.sort_in_place(scores)
    assert scores.tolist() == expected


def test_ctrl_c_loses_no_score_where_numpy_sorts_slowly(monkeypatch):
    monkeypatch.setattr(sorting, "numpy_sorts_slowly", lambda: True)
    monkeypatch.setattr(TUNING, "sort_block", 1_500)
    monkeypatch.setattr(TUNING, "largest_sort_copy", 4_000)
    original = np.random.default_rng(0).normal(size=5_000)
    for step in count():
        scores = original.copy()
        if not interrupted(sorting.sort_in_place, scores, step):
            break
        assert (np.sort(scores) == np.sort(original)).all(), step
    assert step > 40
