"""The per-event engine: the tree against the plain definitions, and the choice of its build."""

import os
import shutil
import subprocess
import sys
import threading
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import streampr
from streampr import Accumulator
from streampr.common.tuning import TUNING
from streampr.scores.ranges import SortedRuns
from streampr.stream import engine
from streampr.stream.window import Window
from tests import reference
from tests.reference import close
from tests.tiny import tiny_sizes

ScoreTree = engine.load("tree").ScoreTree


def areas(accumulator):
    return accumulator.roc_auc(), accumulator.average_precision()


def expected_areas(rows):
    labels, scores, weights = zip(*rows, strict=True)
    metrics = (roc_auc_score, average_precision_score)
    return tuple(close(metric(labels, scores, sample_weight=weights), rows) for metric in metrics)


def leaf_scores(node):
    """The scores of the leaves in their order, once each node's sums have been checked."""
    entries = np.asarray(node.entries).reshape(-1, 4)[: node.size]
    assert [node.positives, node.negatives] == pytest.approx(entries[:, 1:3].sum(0))
    if not node.height:
        return entries[:, 0].tolist()
    assert [child.height for child in node.children] == [node.height - 1] * node.size
    return [score for child in node.children for score in leaf_scores(child)]


@given(reference.tables, reference.tables, st.randoms(use_true_random=False))
def test_the_tree_holds_what_was_loaded_and_added_less_what_was_taken(loaded, added, random):
    tree, held = ScoreTree(4), loaded * 3
    for positive, score, weight in sorted(loaded, key=lambda row: -row[1]):
        tree.load(positive, score, weight, 3)
    tree.end_loading()
    for row in added:
        tree.add(*row, 1)
        held.append(row)
    random.shuffle(held)
    for size in (len(held) // 2, 1, 0):
        while len(held) > size:
            positive, score, weight = held.pop()
            tree.add(positive, score, -weight, 1)
        root = tree.root
        assert leaf_scores(root) == sorted({row[1] for row in held if row[2]}, reverse=True)
        if root.positives and root.negatives:
            auc = root.pairs / root.positives / root.negatives
            assert auc == close(reference.roc_auc(held), held)
            precision = tree.precision_sum() / root.positives
            assert precision == close(reference.average_precision(held), held)


@pytest.mark.parametrize("decades", [1, 8, 30, 150])
def test_weights_on_tied_scores_never_drift(decades):
    rng, accumulator, held = np.random.default_rng(0), Accumulator(window=40), deque(maxlen=40)
    for step in range(3_000):
        scale = 10.0 ** (decades * np.sin(step / 40))
        held.append((rng.random() < 0.4, round(rng.random(), 1), scale * rng.lognormal()))
        accumulator.update(*held[-1])
        auc, precision = areas(accumulator)
        if step % 100 == 99:
            assert auc == pytest.approx(float(reference.roc_auc(held)), abs=1e-13)
            assert precision == pytest.approx(float(reference.average_precision(held)), abs=1e-13)


@pytest.mark.parametrize("window", [None, 500, "500s"])
@pytest.mark.parametrize("memory", ["1GB", "200kB"])
def test_reads_after_every_event_fold_no_rows(window, memory, monkeypatch):
    """Weights, ties, stragglers, and more rows than a tree has room for, all stay O(log n)."""
    monkeypatch.setattr(TUNING, "least_tree_bytes", 100_000)
    rng = np.random.default_rng(0)
    size, first = 7_000, 5_000
    labels, weights = rng.random(size) < 0.3, rng.choice([0.1, 1, 2.5], size)
    scores = (
        np.where(rng.random(size) < 0.5, rng.random(size).round(1), rng.random(size)) + labels / 4
    )
    times = np.arange(size) - rng.choice([0, 0, 3, 450, 600], size)
    accumulator = Accumulator(window=window, memory=memory)
    accumulator.update_many(
        labels[:first], scores[:first], sample_weight=weights[:first], time=times[:first]
    )
    folds, fold = [], SortedRuns.map
    monkeypatch.setattr(SortedRuns, "map", lambda *call: folds.append(1) or fold(*call))
    for row in zip(*(c[first:].tolist() for c in (labels, scores, weights, times)), strict=True):
        accumulator.update(*row)
        auc = accumulator.roc_auc()
    assert len(folds) < 20
    kept = {None: slice(None), 500: slice(-500, None), "500s": times > times.max() - 500}[window]
    rows = list(zip(labels[kept], scores[kept], weights[kept], strict=True))
    assert (auc, accumulator.average_precision()) == expected_areas(rows)
    assert len(accumulator) == len(rows)


@pytest.mark.parametrize("decimals", [None, 1])
def test_a_removal_from_a_window_passes_over_no_rows(decimals, monkeypatch):
    rng = np.random.default_rng(0)
    labels, scores = rng.random(3_400) < 0.3, rng.random(3_400)
    scores = scores if decimals is None else scores.round(decimals)
    rows = [(*row, 1.0) for row in zip(labels.tolist(), scores.tolist(), strict=True)]
    accumulator, places = Accumulator(window=3_000), deque(rows[:3_000], maxlen=3_000)
    accumulator.update_many(labels[:3_000], scores[:3_000])
    whole_passes, remove = [], Window.remove

    def spy(window, wanted):
        whole_passes.append(wanted.times is None)
        return remove(window, wanted)

    monkeypatch.setattr(Window, "remove", spy)
    for row in rows[3_000:]:
        accumulator.update(*row)
        places.append(row)
        if wrong := places[rng.integers(2_500, 3_000)]:
            accumulator.remove(*wrong[:2])
            places[places.index(wrong)] = None
        accumulator.roc_auc()
    assert set(whole_passes) == {False}
    assert areas(accumulator) == expected_areas(list(filter(None, places)))


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("window", [12, "12s"])
def test_threads_read_only_exact_values_of_a_window_that_expires(window):
    """Rows enter in one known order, so every reading must be that of some stretch of them."""
    rows = [(i % 3 == 0, i * 7 % 11 / 11, 1.0 + i % 2 / 4) for i in range(66)] * 12
    stretches = [rows[end - 12 : end] for end in range(12, 78)]
    accumulator, turn, upcoming = Accumulator(window=window), threading.Lock(), enumerate(rows)
    aucs, precisions = [], []

    def write(count):
        for _ in range(count):
            with turn:
                time, row = next(upcoming)
                accumulator.update(*row, time)
            if time >= 12:
                aucs.append(accumulator.roc_auc())
                precisions.append(accumulator.average_precision())
                aucs.append(accumulator.snapshot().roc_auc() if time % 50 == 0 else aucs[-1])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with tiny_sizes():
            threads = [threading.Thread(target=write, args=(len(rows) // 3,)) for _ in range(3)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert len(precisions) == len(rows) - 12
    for readings, metric in ((aucs, reference.roc_auc), (precisions, reference.average_precision)):
        possible = np.array([float(metric(stretch)) for stretch in stretches])
        assert np.abs(np.array(readings)[:, None] - possible).min(1).max() < 1e-12
    reference.assert_matches(accumulator.snapshot(), rows[-12:])


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("decimals", [17, 1])
@pytest.mark.parametrize("order", [0, 1, -1])
def test_a_small_batch_gives_the_very_bits_of_the_fold(decimals, order):
    rng = np.random.default_rng(0)
    labels, scores = rng.random(1_000) < 0.3, rng.normal(size=1_000).round(decimals)
    accumulator = Accumulator()
    accumulator.update_many(labels, np.sort(scores)[::order] if order else scores)
    assert areas(accumulator) == areas(accumulator.snapshot())


@pytest.mark.usefixtures("either_engine")
def test_a_dict_gives_the_score_of_its_positive_class_and_is_always_checked():
    rows = [(i % 3 == 0, i * 7 % 11 / 11, 1.0) for i in range(30)]
    accumulator = Accumulator()
    for label, score, _ in rows:
        accumulator.update(label, {False: 1 - score, True: score} if score else {False: 1.0})
    for wrong in ({True: 0.5, "other": 0.5}, {True: "high"}, {True: np.nan, False: 0.5}):
        with pytest.raises(streampr.InputError):
            accumulator.update(True, wrong)
    assert areas(accumulator) == expected_areas(rows)


@given(reference.tables)
def test_a_small_batch_gives_the_areas_of_its_rows(rows):
    expected = reference.roc_auc(rows), reference.average_precision(rows)
    assert areas(reference.feed(Accumulator(), rows)) == tuple(close(x, rows) for x in expected)


def test_an_edited_engine_runs_from_its_source_and_warns_once(tmp_path):
    shutil.copytree(Path(streampr.__file__).parent, tmp_path / "streampr")
    with (tmp_path / "streampr/stream/engine/tree.py").open("a") as source:
        source.write("# edited\n")
    program = """import streampr.stream.engine
for _ in range(2):
    accumulator = streampr.Accumulator(window=4)
    for label, score in [(1, 0.9), (0, 0.6), (1, 0.4), (0, 0.1)] * 20:
        accumulator.update(label, score)
        auc = accumulator.roc_auc()
print(streampr.stream.engine.description(), auc)
"""
    environment = {**os.environ, "STREAMPR_INTERPRETED": ""}
    command = [sys.executable, "-W", "always", "-c", program]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.stdout == "interpreted engine 0.75\n"
    assert result.stderr.count("after every event is slow") == 1
    assert result.stderr.startswith("<string>:6:")
