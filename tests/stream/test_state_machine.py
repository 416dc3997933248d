"""Every operation, in any order, against a list of rows."""

import copy
import pickle
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import streampr
from tests import reference
from tests.reference import close
from tests.tiny import tiny_sizes

SETTINGS = [{}, {"memory": 64}, {"memory": 900}]
SETTINGS += [{"window": size} for size in (4, 30, "6s", "40s")]
# A row, and how far its time is from the latest one.
arrivals = st.tuples(
    st.booleans(), reference.scores, reference.weights, st.sampled_from([0, 0, 1, 1, 2, -1, -7, 9])
)


class Operations(RuleBasedStateMachine):
    @initialize(options=st.sampled_from(SETTINGS), weighted=st.sampled_from([False, False, True]))
    def start(self, options, weighted):
        self.cleanup = ExitStack()
        self.cleanup.enter_context(tiny_sizes())
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.options, self.weighted = options, weighted
        self.accumulator = streampr.Accumulator(**options)
        window = options.get("window")
        self.timed = isinstance(window, str)
        self.span = int(window[:-1]) if self.timed else window
        self.held, self.latest, self.late = [], 0, 0
        self.earlier = None
        if self.timed:
            self.accumulator.advance(0)

    def teardown(self):
        if hasattr(self, "cleanup"):
            with self.cleanup:
                self.take_snapshot()

    def rows(self):
        return [row[:3] for row in self.held]

    def expire(self):
        if self.span:
            self.held = [row for row in self.held if row[3] > self.latest - self.span]

    def arrive(self, arrival):
        positive, score, weight, offset = arrival
        time = self.latest + (offset if self.timed else 1)
        self.late += self.timed and time <= self.latest - self.span
        self.latest = max(self.latest, time)
        row = (positive, score, weight if self.weighted else 1.0, time)
        self.held.append(row)
        self.expire()
        return row

    @rule(
        batch=st.lists(arrivals, max_size=12), reads=st.sets(st.sampled_from(["auc", "ap", "len"]))
    )
    def update_one_by_one(self, batch, reads):
        for arrival in batch:
            positive, score, weight, time = self.arrive(arrival)
            self.accumulator.update(positive, score, sample_weight=weight, time=time)
            self.read(reads)

    @rule(batch=st.lists(arrivals, max_size=20), reads=st.sets(st.sampled_from(["auc", "ap"])))
    def update_many(self, batch, reads):
        send(self.accumulator.update_many, [self.arrive(arrival) for arrival in batch])
        self.read(reads)

    @rule(batch=st.lists(st.tuples(arrivals, st.integers(0, 4)), max_size=5))
    def update_with_counts(self, batch):
        entries = []
        for (*row, offset), count in batch:
            time = self.latest + offset
            for _ in range(count):
                self.arrive((*row, time - self.latest))
            entries.append((*row[:2], row[2] if self.weighted else 1.0, time))
        send(self.accumulator.update_many, entries, counts=[count for _, count in batch])

    @precondition(lambda self: len(self.held) > 25)
    @rule()
    def clear(self):
        self.accumulator.clear()
        assert (len(self.accumulator), self.accumulator.latest) == (0, None)
        self.held, self.late = [], 0
        if self.timed:
            self.accumulator.advance(self.latest)

    @rule(reads=st.permutations(["auc", "ap", "len"]))
    def read(self, reads):
        rows = self.rows()
        for read in sorted(reads, reverse=len(rows) % 2):
            if read == "auc":
                assert self.accumulator.roc_auc() == close(reference.roc_auc(rows), rows)
            elif read == "ap":
                expected = reference.average_precision(rows)
                assert self.accumulator.average_precision() == close(expected, rows)
            else:
                assert len(self.accumulator) == len(rows)

    @precondition(lambda self: self.held)
    @rule(data=st.data(), by_time=st.booleans())
    def remove(self, data, by_time):
        places = data.draw(st.sets(st.integers(0, len(self.held) - 1), min_size=1, max_size=5))
        chosen = [self.held[place] for place in places]
        width = 4 if by_time and self.timed else 3
        for row in chosen:
            matches = [other for other in self.held if other[:width] == row[:width]]
            self.held.remove(min(matches, key=lambda other: other[3]))
        if len(chosen) == 1:
            positive, score, weight, time = chosen[0]
            time = time if by_time else None
            self.accumulator.remove(positive, score, sample_weight=weight, time=time)
        else:
            send(self.accumulator.remove_many, chosen, timed=by_time)
        self.read(["ap"])

    @rule(arrival=arrivals)
    def be_refused(self, arrival):
        positive, score, *_ = arrival
        later = self.latest + 100
        with pytest.raises(ValueError, match="score"):
            self.accumulator.update(positive, float("nan"), time=later)
        with pytest.raises(ValueError, match=r"y_true\[1\]"):
            self.accumulator.update_many([positive, 7], [score, score], time=[later, later])
        one_too_many = [*self.held, *(self.held[:1] or [(positive, score, 1.0, 0)])]
        with pytest.raises(ValueError, match=rf"y_score\[{len(self.held)}\]: no "):
            send(self.accumulator.remove_many, one_too_many)

    @precondition(lambda self: self.timed)
    @rule(seconds=st.integers(-3, 12))
    def advance(self, seconds):
        self.accumulator.advance(self.latest + seconds)
        self.latest += max(seconds, 0)
        self.expire()

    @precondition(lambda self: self.timed or not self.span)
    @rule(batch=st.lists(arrivals, max_size=12), into_other=st.booleans())
    def merge(self, batch, into_other):
        other, late = streampr.Accumulator(**self.options), self.late
        send(other.update_many, [self.arrive(arrival) for arrival in batch])
        self.late = late + other.late
        if into_other:
            self.accumulator, other = other, self.accumulator
        self.accumulator.merge(other)

    @rule(way=st.sampled_from(["file", "pickle", "copy"]))
    def restart(self, way):
        original = self.accumulator
        if way == "file":
            original.save(self.folder / "state")
            self.accumulator = streampr.load(self.folder / "state")
        else:
            self.accumulator = (
                copy.copy(original) if way == "copy" else pickle.loads(pickle.dumps(original))
            )
        original.update_many([True] * 9, [0.5] * 9, time=self.latest + 3)

    @rule()
    def take_snapshot(self):
        if self.earlier:
            reference.assert_matches(*self.earlier)
        self.earlier = (self.accumulator.snapshot(), self.rows())
        assert self.accumulator.late == self.late
        reference.assert_matches(self.accumulator.copy().snapshot(), self.rows())


def send(method, rows, timed=True, **more):
    labels, scores, weights, times = ([row[column] for row in rows] for column in range(4))
    method(labels, scores, sample_weight=weights, time=times if timed else None, **more)


TestOperations = Operations.TestCase
TestOperations.settings = settings(max_examples=150, stateful_step_count=25)
