"""Both areas of rows that are already in memory."""

import numpy as np

import streampr
from scripts.benchmark.data import OTHER_SHAPES, USUAL, predictions
from scripts.benchmark.peers import PEERS, WITHOUT_WEIGHTS
from scripts.benchmark.timing import Result, race, timed


def by_streampr(labels, scores, weights):
    accumulator = streampr.Accumulator()
    accumulator.update_many(labels, scores, sample_weight=weights)
    return accumulator.roc_auc(), accumulator.average_precision()


def _race(rows, shape, samples, rounds):
    # Several samples, or the processor would learn the branches of a small sort by heart.
    inputs = [predictions(rows, shape, seed) for seed in range(samples)]

    def contender(evaluate):
        return timed(lambda: [evaluate(*columns) for columns in inputs], samples)

    peers = {
        name: contender(peer)
        for name, peer in PEERS.items()
        if not (shape.weighted and name in WITHOUT_WEIGHTS)
    }
    tolerance = 1e-9 if shape.dtype is np.float64 else 1e-5  # some peers add in float32
    return race(contender(by_streampr), peers, rounds, tolerance)


def large():
    yield Result("A", "AUC + AP, 10M rows in arrays", *_race(10_000_000, USUAL, 1, 4), target=10)


def small():
    yield Result(
        "B", "AUC + AP, 1,000 rows in an accumulator", *_race(1_000, USUAL, 200, 20), target=1.2
    )


def shapes():
    for name, shape in OTHER_SHAPES.items():
        yield Result("A", f"10M rows, {name}", *_race(10_000_000, shape, 1, 2))
        yield Result("B", f"1,000 rows, {name}", *_race(1_000, shape, 100, 20))
    for rows in (30_000, 1_000_000):
        yield Result("A", f"{rows:,} rows", *_race(rows, USUAL, 3, 5))
