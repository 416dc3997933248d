"""Groups in shared arrays give the figures that each would give alone."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampr import Accumulator
from streampr.common.tuning import TUNING
from streampr.figures.catalogue import FIGURES
from streampr.figures.conditions import Condition
from streampr.figures.measuring import measure, measure_groups
from streampr.figures.request import Request
from streampr.figures.snapshot import Snapshot
from streampr.metrics.sliding import stretches
from streampr.metrics.thresholds import Goal
from streampr.scores.budget import Budget
from streampr.scores.grid_groups import GridGroups
from streampr.scores.groups import GROUP_TUNING, GroupStore, Unions
from streampr.scores.run import Run
from tests import reference
from tests.tiny import tiny_sizes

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


def every_figure(prevalence=None):
    return Request(
        threshold=0.5,
        prevalence=prevalence,
        partial_auc=0.3,
        goal=Goal("mcc", min_recall=0.3),
        named=frozenset(FIGURES) - {"mean_score"},  # sums of huge scores depend on their order
        conditions=tuple(map(Condition.parse, ("ks>0", "calibration_error>0", "flag_rate>0"))),
        errors=True,
    )


def assert_summaries_match(store, batches, prevalence=None, max_scores=None):
    request = every_figure(prevalence)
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
        tiny_sizes(),
        patch.object(GROUP_TUNING, "unsorted_entries", 20),
        patch.object(TUNING, "range_entries", block_entries),
    ):
        store = filled(GroupStore(), batches, memory)
        assert_summaries_match(store, batches, 0.1 if reweigh else None)


@settings(max_examples=30)
@given(batches, st.sampled_from([1, 10**6]))
def test_a_copy_by_entries_has_the_same_curves(batches, memory):
    with tiny_sizes():
        copy = GroupStore()
        for piece in filled(GroupStore(), batches, memory).entries():
            copy.add(*piece)
        for codes in ([0], [1, 3], [4]):
            reference.assert_matches(Snapshot(copy.freeze(codes)), rows_of(batches, codes))


@settings(max_examples=25)
@given(
    batches, st.sampled_from([2, 6, 100]), st.sampled_from([100, 10**6]), st.sampled_from([9, 999])
)
def test_each_set_gets_the_grid_that_its_rows_would_get_alone(batches, max_scores, memory, block):
    batches *= 3
    with (
        patch.object(TUNING, "range_entries", block),
        patch.object(GROUP_TUNING, "pooled_entries", 1),
    ):
        store = filled(GridGroups(max_scores), batches, memory)
        assert_summaries_match(store, batches, max_scores=max_scores)


@pytest.mark.parametrize("corners", [1, 200, 10**4], ids="{} corners at a time".format)
@pytest.mark.parametrize("kind", ["distinct", "tied", "counted", "weighted"])
def test_sliding_windows_have_the_figures_that_they_have_when_sorted_apart(
    kind, corners, monkeypatch
):
    random, stores = np.random.default_rng(0), (GroupStore(), GroupStore())
    for store, positive in ((stores[0], True), (stores[0], False), (stores[1], False)):
        # Some windows have no positives, and some no rows.
        codes = (
            random.integers(40 if positive else 60, size=150)
            + 30 * random.integers(2, size=150) * 3
        )
        scores = random.random(150).round(15 if kind == "distinct" else 1)
        counts = random.integers(1, 4, 150) if kind == "counted" else None
        weights = random.integers(4, size=150) / 3 if kind == "weighted" and not positive else None
        store.add(positive, Run(scores, counts, weights), codes)
    stops = np.arange(1, 151)
    windows = Unions(np.arange(150), (stops - 25).clip(0), stops)
    apart = measure_groups(stores[0], windows, every_figure(), stores[1])
    monkeypatch.setattr(GROUP_TUNING, "sliding_work", 50)
    monkeypatch.setattr(GROUP_TUNING, "sliding_corners", corners)
    assert len(stretches(windows, sum(store.sizes(150) for store in stores))) > 5
    for name, values in measure_groups(stores[0], windows, every_figure(), stores[1]).items():
        assert values == pytest.approx(apart[name], abs=1e-7, nan_ok=True), name


def test_the_storage_of_grids_stops_growing_with_the_rows():
    random, store = np.random.default_rng(0), GridGroups(8)
    for _ in range(20):
        store.add(True, Run(random.random(5000)), random.integers(10, size=5000))
    assert store.nbytes < 10 * 8 * (GROUP_TUNING.pooled_entries + 100)
    assert sum(grid.positives.rows for grid in store.grids().values()) > 99_000
    assert all(len(grid.cells.low) <= 8 for grid in store.grids().values())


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
