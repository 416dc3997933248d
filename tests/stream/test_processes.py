"""Accumulators in forked children, and at the end of a program."""

import os
import subprocess
import sys

import pytest

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")

PRELUDE = """
import atexit, multiprocessing, os, signal, threading, numpy as np, streampr
from streampr.common.tuning import TUNING
TUNING.range_entries = TUNING.piece_entries = 4096
signal.alarm(60)

def rows(seed, size=30_000):
    rng = np.random.default_rng(seed)
    labels = rng.random(size) < 0.3
    return labels, rng.normal(size=size) + seed * labels

def filled(*seeds, **options):
    accumulator = streampr.Accumulator(**options)
    for seed in seeds:
        accumulator.update_many(*rows(seed))
    return accumulator
"""


def output_of(program):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=80)
    assert result.stderr == ""
    return result.stdout.split()


@forks
def test_forked_readers_of_a_spilled_snapshot_all_get_its_answers():
    program = """
spilled, whole = filled(1, 2, 3, memory="100kB").snapshot(), filled(1, 2, 3).snapshot()
def agrees(threshold):
    return spilled.at(threshold) == whole.at(threshold)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(sum(pool.map(agrees, np.linspace(-3, 0, 40), chunksize=1)))
"""
    assert output_of(program) == ["40"]


@forks
def test_parent_and_child_spill_independently():
    program = """
accumulator, both = filled(1, 2, memory="100kB"), multiprocessing.get_context("fork").Barrier(2)
child = os.fork()
seed = 3 if child else 0
accumulator.update_many(*rows(seed))
both.wait()
is_right = abs(accumulator.roc_auc() - filled(1, 2, seed).roc_auc()) < 1e-12
child and os.wait()
print(is_right)
"""
    assert output_of(program) == ["True", "True"]


@forks
def test_a_child_gets_whole_batches_though_another_thread_is_at_work():
    program = """
accumulator, stop, batch = streampr.Accumulator(window=90_000), threading.Event(), rows(1)
accumulator.update_many(*batch)
expected = accumulator.roc_auc()
def work():
    while not stop.is_set():
        accumulator.update_many(*batch)
        accumulator.roc_auc()
thread = threading.Thread(target=work)
thread.start()
for _ in range(10):
    if not os.fork():
        signal.alarm(20)
        os._exit(abs(accumulator.roc_auc() - expected) > 1e-12)
    print(os.wait()[1], flush=True)
stop.set()
"""
    assert output_of(program) == ["0"] * 10


@forks
def test_the_columns_of_a_batch_may_come_from_forked_workers():
    program = """
def scores():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        yield from pool.map(float, "91")
accumulator = streampr.Accumulator()
accumulator.update_many([1, 0], scores())
print(accumulator.roc_auc())
"""
    assert output_of(program) == ["1.0"]


def test_large_reads_work_after_the_main_thread_and_at_exit():
    program = """
expected = filled(1, 2).roc_auc()
def report():
    print(filled(1, 2).roc_auc() == expected)
atexit.register(report)
threading.Thread(target=lambda: (threading.main_thread().join(), report())).start()
"""
    assert output_of(program) == ["True", "True"]
