import gc
import subprocess
import sys
import tracemalloc
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streampr
from streampr import Accumulator, StorageError
from streampr.common.tuning import TUNING
from streampr.scores import direct_io
from streampr.scores.spill import SpillFile
from tests import reference
from tests.reference import close, feed
from tests.tiny import tiny_sizes


def spill_files(folder):
    """They have no name, so only the process's open files show them."""
    links = list(Path("/proc/self/fd").iterdir())
    return [link for link in links if link.is_symlink() and str(folder) in str(link.readlink())]


@given(reference.tables, st.integers(1, 9))
def test_spilled_rows_give_the_same_answers(rows, batch):
    with tiny_sizes():
        accumulator = Accumulator(memory=16)
        for start in range(0, len(rows), batch):
            feed(accumulator, rows[start : start + batch])
        reference.assert_matches(accumulator.snapshot(), rows)


SHAPES = {
    "random": lambda rng, batch: rng.random(100_000),
    "sorted": lambda rng, batch: batch + np.arange(100_000) / 100_000,
    "one score": lambda rng, batch: np.full(100_000, 0.5),
    "one score in part": lambda rng, batch: np.maximum(rng.random(100_000), 0.45),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
def test_memory_stays_near_the_budget(shape, weighted, tmp_path, monkeypatch):
    monkeypatch.setattr(TUNING, "range_entries", 1 << 14)
    monkeypatch.setattr(TUNING, "piece_entries", 1 << 14)

    def run(memory):
        rng = np.random.default_rng(0)
        accumulator = Accumulator(memory=memory)
        for batch in range(25):
            weights = rng.random(100_000) if weighted else None
            labels = rng.random(100_000) < 0.5
            accumulator.update_many(labels, SHAPES[shape](rng, batch), sample_weight=weights)
        accumulator.save(tmp_path / "state")
        snapshot = streampr.load(tmp_path / "state").snapshot()
        return {**snapshot.summary(), "f1": snapshot.best_threshold().f1}

    expected = run("1GB")
    tracemalloc.start()
    try:
        assert run("1MB") == pytest.approx(expected, rel=1e-9)
        assert tracemalloc.get_traced_memory()[1] < 14e6  # the rows take 20 MB, or 40 with weights
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("skipped", [0, 1, 509])
@pytest.mark.parametrize("seconds_a_write", [0, 10], ids=["fast disk", "slow disk"])
def test_long_and_short_arrays_come_back_from_any_place(
    skipped, seconds_a_write, tmp_path, monkeypatch
):
    """A long one bypasses the page cache where it can, in whole pages, until that proves slow."""
    monkeypatch.setattr(direct_io, "perf_counter", count(0, seconds_a_write).__next__)
    file, rng = SpillFile(tmp_path), np.random.default_rng(0)
    values = rng.random(direct_io.LONG_BYTES // 8 + 1_000)[skipped:]
    columns = [values[:3], values, values[5:9], values[7:], values[:0]]
    for offset, column in [(file.append(column), column) for column in columns]:
        size = len(column)
        for start, stop in [(0, size), *np.sort(rng.integers(size + 1, size=(4, 2))).tolist()]:
            read = file.read(offset + 8 * start, stop - start, np.float64)
            assert np.array_equal(read, column[start:stop])


def test_repeated_scores_are_counted_and_never_spill(tmp_path):
    rng = np.random.default_rng(0)
    accumulator = Accumulator(memory="1MB", spill_dir=tmp_path / "absent")
    for _ in range(30):
        accumulator.update_many(rng.random(100_000) < 0.5, rng.random(100_000).round(4))
    assert len(accumulator) == 3_000_000


@pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc")
def test_the_file_goes_with_its_last_user(tmp_path):
    gc.disable()
    try:
        accumulator = Accumulator(memory=100, spill_dir=tmp_path)
        accumulator.update_many(np.arange(100) >= 50, np.arange(100))
        snapshot = accumulator.snapshot()
        del accumulator
        assert spill_files(tmp_path)
        assert list(tmp_path.iterdir()) == []  # so even a killed process leaves nothing
        assert snapshot.roc_auc() == 1
        del snapshot
        assert spill_files(tmp_path) == []
    finally:
        gc.enable()


def test_a_missing_folder_refuses_updates_until_it_exists(tmp_path):
    accumulator = Accumulator(memory=100, spill_dir=tmp_path / "later")
    accumulator.update_many(np.arange(100) >= 50, np.arange(100))
    with pytest.raises(StorageError, match=r"later.*spill_dir"):
        accumulator.update(1, -1.0)
    assert (len(accumulator), accumulator.roc_auc()) == (100, 1)
    (tmp_path / "later").mkdir()
    accumulator.update(1, -1.0)
    assert accumulator.roc_auc() == close(50 / 51)


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_is_a_clear_error_and_loses_nothing():
    program = """
import resource, numpy as np, streampr
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
accumulator, accepted = streampr.Accumulator(memory="10kB"), 0
try:
    while True:
        accumulator.update_many(np.arange(1000) % 2, np.arange(1000) % 2 + np.random.rand(1000))
        accepted += 1000
except streampr.StorageError as error:
    print(error, len(accumulator) == accepted > 5000, accumulator.roc_auc())
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.startswith("cannot spill scores")
    assert output.endswith("True 1.0\n")
