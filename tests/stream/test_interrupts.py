"""Ctrl-C, raised in turn at one in seven of the calls that an operation makes."""

from itertools import count
from operator import methodcaller as call

import pytest

from streampr import Accumulator
from tests.interrupts import interrupted
from tests.tiny import tiny_sizes

LABELS = [index % 3 == 0 for index in range(40)]
SCORES = [index * 7 % 23 / 23 for index in range(40)]
TIMES = [index + index % 4 for index in range(40)]


def add(accumulator, part):
    accumulator.update_many(LABELS[part], SCORES[part], time=TIMES[part])


def add_singly(accumulator, part):
    for label, score, time in zip(LABELS[part], SCORES[part], TIMES[part], strict=True):
        accumulator.update(label, score, time=time)


def prepared(options):
    """An accumulator with runs, loose rows, a table that is due a patch, and pending rows."""
    accumulator = Accumulator(**options)
    add(accumulator, slice(20))
    accumulator.average_precision()
    add(accumulator, slice(20, 22))
    accumulator.average_precision()
    for start in (22, 24):
        add(accumulator, slice(start, start + 2))
    add_singly(accumulator, slice(26, 28))
    return accumulator


def outcome(accumulator):
    add_singly(accumulator, slice(39, 40))
    areas = round(accumulator.roc_auc(), 12), round(accumulator.average_precision(), 12)
    counts = accumulator.snapshot().at(0.5)
    return len(accumulator), accumulator.late, areas, counts


OPERATIONS = {
    "update_many": lambda accumulator: add(accumulator, slice(28, 39)),
    "roc_auc": call("roc_auc"),
    "average_precision": call("average_precision"),
    "remove": call("remove_many", LABELS[24:28], SCORES[24:28]),
    "merge": lambda accumulator: accumulator.merge(accumulator),
}


@pytest.mark.parametrize(
    ("options", "name"),
    [
        *(({}, name) for name in OPERATIONS),
        ({"window": 18}, "update_many"),
        ({"window": 18}, "roc_auc"),
        ({"window": "15s"}, "merge"),
        ({"memory": 250}, "update_many"),
        ({"max_scores": 4}, "update_many"),
    ],
)
def test_an_interrupted_call_is_carried_out_whole_or_not_at_all(options, name):
    with tiny_sizes():
        done = prepared(options)
        OPERATIONS[name](done)
        allowed = [outcome(prepared(options)), outcome(done)]
        for step in count(step=7):
            accumulator = prepared(options)
            if not interrupted(OPERATIONS[name], accumulator, step):
                break
            assert outcome(accumulator) in allowed, step
    assert step > 20


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("window", [8, "8s"])
@pytest.mark.parametrize("action", ["update", "remove"])
def test_an_interrupted_event_leaves_the_exact_values_of_an_expiring_window(window, action):
    rows = [(LABELS[i], round(SCORES[i], 1), 1 + i % 3 / 10, TIMES[i]) for i in range(24)]

    def tracked():
        accumulator = Accumulator(window=window)
        for row in rows[:14]:
            accumulator.update(*row)
            accumulator.roc_auc()
        return accumulator

    def event(accumulator):
        if action == "update":
            accumulator.update(*rows[14])
        else:
            accumulator.remove(*rows[12][:2], sample_weight=rows[12][2])
        accumulator.average_precision()

    def readings(accumulator):
        values = []
        for row in rows[15:19]:
            accumulator.update(*row)
            values += accumulator.roc_auc(), accumulator.average_precision(), len(accumulator)
        assert accumulator.snapshot().roc_auc() == pytest.approx(values[-3], abs=1e-12)
        return values

    with tiny_sizes():
        done = tracked()
        event(done)
        allowed = [pytest.approx(readings(each), abs=1e-12) for each in (tracked(), done)]
        for step in count(step=1 if action == "update" else 7):
            accumulator = tracked()
            if not interrupted(event, accumulator, step):
                break
            assert readings(accumulator) in allowed, step
    assert step > 2
