import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streampr
from streampr import Accumulator, InputError
from tests import reference
from tests.reference import close, feed
from tests.tiny import tiny_sizes


@given(reference.tables, st.integers(2, 12))
def test_exact_while_scores_fit_and_within_bounds_after(rows, max_scores):
    snapshot = feed(Accumulator(max_scores=max_scores), rows).snapshot()
    assert snapshot.approximate == (len(reference.curve(rows)) > max_scores)
    if not snapshot.approximate:
        reference.assert_matches(snapshot, rows)
        return
    assert len(snapshot.curve()) <= max_scores
    for threshold, *counts in snapshot.curve().select("threshold", "tp", "fp", "tn", "fn").rows():
        assert counts == [close(count, rows) for count in reference.counts(rows, threshold)]
    for bounds, estimate, exact in (
        (snapshot.roc_auc_bounds(), snapshot.roc_auc(), reference.roc_auc(rows)),
        (
            snapshot.average_precision_bounds(),
            snapshot.average_precision(),
            reference.average_precision(rows),
        ),
    ):
        if exact == exact:
            assert bounds.low <= exact <= bounds.high
            assert bounds.low <= estimate <= bounds.high


@given(st.lists(reference.plain_rows, max_size=60), st.integers(2, 12), st.randoms())
def test_the_grid_depends_on_neither_order_nor_merging(rows, max_scores, random):
    expected = feed(Accumulator(max_scores=max_scores), rows).snapshot()
    random.shuffle(rows)
    with tiny_sizes():
        first, second = Accumulator(max_scores=max_scores), Accumulator(max_scores=max_scores)
        for label, score, _ in rows[::3]:
            first.update(label, score)
            first.roc_auc()
        first.merge(feed(second, rows[1::3]))
        first.merge(feed(Accumulator(), rows[2::3]))
        actual = first.snapshot()
    assert repr(actual.curve().rows()) == repr(expected.curve().rows())
    assert repr(actual.roc_auc_bounds()) == repr(expected.roc_auc_bounds())


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


SHAPES = {
    "probabilities": lambda z: sigmoid(z - 1),
    "logits": lambda z: z,
    "near 0": lambda z: sigmoid(z - 20),
    "near 1": lambda z: sigmoid(z + 20),
    "saturated": lambda z: sigmoid(40 * (z - 1)),
    "saturated float32": lambda z: sigmoid(20 * (z - 1)).astype(np.float32),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_bounds_are_narrow_with_65536_cells(shape):
    rng = np.random.default_rng(0)
    labels = rng.random(2_000_000) < 0.1
    scores = SHAPES[shape](rng.normal(size=len(labels)) + 1.5 * labels)
    grid, exact = Accumulator(max_scores=65_536), Accumulator()
    for accumulator in (grid, exact):
        accumulator.update_many(labels, scores)
    auc, ap = grid.snapshot().roc_auc_bounds(), grid.snapshot().average_precision_bounds()
    assert auc.low <= exact.roc_auc() <= auc.high < auc.low + 1e-4
    assert ap.low <= exact.average_precision() <= ap.high < ap.low + 1e-3
    assert "approximate" in repr(grid)


def test_the_state_stays_small_and_resumes(tmp_path):
    rng = np.random.default_rng(0)
    accumulator = Accumulator(max_scores=100)
    accumulator.update_many(rng.random(200_000) < 0.5, rng.normal(size=200_000))
    accumulator.save(tmp_path / "state")
    assert (tmp_path / "state").stat().st_size < 10_000
    assert (
        streampr.load(tmp_path / "state").snapshot().summary() == accumulator.snapshot().summary()
    )


def test_a_grid_refuses_what_it_cannot_undo():
    with pytest.raises(InputError, match="window"):
        Accumulator(max_scores=10, window=5)
    accumulator = feed(Accumulator(max_scores=10), [(True, 0.5, 1)])
    with pytest.raises(InputError, match="cannot remove"):
        accumulator.remove(True, 0.5)
