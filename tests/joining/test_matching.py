import random
from collections import Counter

import numpy as np
import polars as pl
import pytest

from streampr.joining.ids import hash_ids
from streampr.joining.matching import NO_TIME, UNMATCHED, Events, match
from tests.joining.loop import join_by_loop


def events(rows, **more):
    times = [NO_TIME if time is None else time for _, time, _ in rows]
    ids = hash_ids(pl.Series([str(key) for key, _, _ in rows], dtype=pl.String))
    return Events(ids, None if set(times) == {NO_TIME} else np.array(times, np.int64), **more)


def joined(predictions, labels, wait, **more):
    contents = pl.DataFrame({"score": [row[2] for row in predictions]})
    values = np.array([row[2] for row in labels], np.int8)
    found = match(
        events(predictions, **more), events(labels, **more), values, wait, contents.__getitem__
    )
    assert (found.label[found.duplicate] == UNMATCHED).all()
    standing = {
        index: None if label == UNMATCHED else (labels[label][2], labels[label][1])
        for index, label in enumerate(found.label)
        if not found.duplicate[index]
    }
    counts = Counter(
        duplicate_predictions=found.duplicate.sum(),
        unmatched_labels=(found.prediction == UNMATCHED).sum(),
        repeated_labels=found.repeated.sum(),
        corrected_labels=found.corrected.sum(),
    )
    return standing, counts


@pytest.mark.parametrize("seed", range(4))
def test_the_join_equals_a_plain_loop(seed):
    rng = random.Random(seed)
    for _ in range(100):
        ids, span, wait = rng.choice([1, 3, 40]), rng.choice([3, 200]), rng.choice([1, 5, 10**17])
        timed, untimed_share = rng.random() < 0.8, rng.choice([0, 0, 0.3, 1])

        def time(present, span=span):
            return rng.randrange(-span, span) if present else None

        predictions = [
            (rng.randrange(ids), time(timed), rng.randrange(3))
            for _ in range(rng.choice([0, 1, 8, 90]))
        ]
        labels = [
            (rng.randrange(ids + 1), time(rng.random() >= untimed_share), rng.randrange(3))
            for _ in range(rng.choice([0, 1, 8, 90]))
        ]
        assert joined(predictions, labels, wait) == join_by_loop(predictions, labels, wait)


def test_the_wait_runs_from_the_last_counted_prediction_and_not_from_a_duplicate():
    standing, _ = joined([("a", time, 0) for time in range(10_000)], [], 2)
    assert list(standing) == list(range(0, 10_000, 3))


def test_a_label_before_every_prediction_goes_to_the_earliest():
    standing, _ = joined([("a", 50, 0), ("a", 10, 0)], [("a", 0, 1), ("a", 50, 0)], 5)
    assert standing == {0: (0, 50), 1: (1, 0)}


def test_at_equal_times_the_last_label_stands_and_the_least_or_first_prediction_counts():
    rows = [("a", 1, 9), ("a", 1, 2)], [("a", 3, 1), ("a", 3, 0)]
    assert joined(*rows, 5)[0] == {1: (0, 3)}
    assert joined(*rows, 5, by_arrival=True)[0] == {0: (0, 3)}
