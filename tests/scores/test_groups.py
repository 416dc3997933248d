"""Groups in shared arrays give the figures that each would give alone."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampr import Accumulator
from streampr.common.tuning import TUNING
from streampr.figures.catalogue import FIGURES
from streampr.figures.measuring import measure, measure_groups
from streampr.figures.request import Request
from streampr.figures.snapshot import Snapshot
from streampr.metrics.thresholds import Goal
from streampr.scores.budget import Budget
from streampr.scores.grid_groups import GridGroups
from streampr.scores.groups import GroupStore, Unions
from streampr.scores.run import Run
from tests import reference
from tests.tiny import tiny_tiers

GROUPS = 5
codes = st.integers(0, GROUPS - 2)  # the last group stays empty
batches = st.lists(
    st.lists(st.tuples(reference.plain_rows, codes), max_size=15)
    | st.lists(st.tuples(reference.weighted_rows, codes), max_size=15),
    max_size=5,
)
# Alone, overlapping, empty, and not in the order of their codes.
UNIONS = Unions(
    np.array([2, 0, 4, 1, 3]), np.array([0, 1, 0, 1, 2, 2, 3]), np.array([1, 2, 2, 5, 2, 3, 5])
)


def filled(store, batches, memory):
    budget = Budget(memory)
    for batch in batches:
        for positive in (True, False):
            rows = [(score, weight, code) for (y, score, weight), code in batch if y == positive]
            scores, weights, codes = np.array(rows).reshape(-1, 3).T.copy()
            weights = None if (weights == 1).all() else weights
            store.add(positive, Run(scores, None, weights), codes.astype(np.int64))
        budget.enforce([store])
    return store


def rows_of(batches, codes):
    return [row for batch in batches for row, code in batch if code in codes]


def assert_summaries_match(store, batches, prevalence=None, max_scores=None):
    request = Request(
        threshold=0.5,
        prevalence=prevalence,
        partial_auc=0.3,
        goal=Goal("mcc", min_recall=0.3),
        named=frozenset(FIGURES) - {"mean_score"},  # sums of huge scores depend on their order
        errors=True,
    )
    figures = measure_groups(store, UNIONS, request)
    for index in range(len(UNIONS)):
        rows = rows_of(batches, UNIONS[index : index + 1].members())
        alone = reference.feed(Accumulator(max_scores=max_scores), rows).snapshot()
        if not alone.approximate:
            assert figures["roc_auc"][index] == reference.close(reference.roc_auc(rows), rows)
        for name, value in measure(alone, request).items():
            assert figures[name][index] == pytest.approx(value, abs=1e-6, nan_ok=True), name


@settings(max_examples=60)
@given(batches, st.sampled_from([1, 300, 10**6]), st.sampled_from([8, 40, 1000]), st.booleans())
def test_sets_of_groups_have_the_summary_of_their_rows(batches, memory, block_entries, reweigh):
    with (
        tiny_tiers(),
        patch("streampr.scores.groups.UNSORTED_ROWS", 20),
        patch.object(TUNING, "range_entries", block_entries),
    ):
        store = filled(GroupStore(), batches, memory)
        assert_summaries_match(store, batches, 0.1 if reweigh else None)


@settings(max_examples=30)
@given(batches, st.sampled_from([1, 10**6]))
def test_a_copy_by_entries_has_the_same_curves(batches, memory):
    with tiny_tiers():
        copy = GroupStore()
        for piece in filled(GroupStore(), batches, memory).entries():
            copy.add(*piece)
        for codes in ([0], [1, 3], [4]):
            reference.assert_matches(Snapshot(copy.freeze(codes)), rows_of(batches, codes))


@settings(max_examples=25)
@given(batches, st.sampled_from([2, 6, 100]))
def test_each_set_gets_the_grid_that_its_rows_would_get_alone(batches, max_scores):
    store = filled(GridGroups(max_scores), batches, 100)
    assert_summaries_match(store, batches, max_scores=max_scores)


def test_grids_take_entries_with_counts():
    store = GridGroups(2)
    store.add(True, Run(np.array([0.5, 0.1, 0.5]), np.array([3, 4, 5])), np.zeros(3, np.int64))
    assert Snapshot(store.freeze([0])).curve()["tp"].to_list() == [8, 12]


def test_more_groups_than_sixteen_bits_can_number_stay_apart():
    groups = 70_000
    codes = np.random.default_rng(0).permutation(groups)
    store = GroupStore()
    store.add(True, Run(codes * 1.0), codes)
    store.add(False, Run(codes + np.where(codes % 3, 0.5, -0.5)), codes)
    auc = measure_groups(store, Unions.of_each(groups), Request())["roc_auc"]
    assert (auc == (np.arange(groups) % 3 == 0)).all()


def test_repeated_scores_are_stored_as_counts():
    random, store = np.random.default_rng(0), GroupStore()
    for _ in range(5):
        store.add(True, Run(random.integers(5, size=10_000) / 5), random.integers(3, size=10_000))
        store.shrink()
    assert store.nbytes < 1000
    assert store.freeze([0, 1, 2]).positives.rows == 50_000
