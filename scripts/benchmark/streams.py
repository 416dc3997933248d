"""Windows over a live stream. Each is filled before the clock starts."""

import json
import os
import subprocess
import sys
from dataclasses import asdict
from datetime import datetime, timedelta
from itertools import product
from time import perf_counter

import numpy as np
from river import metrics, utils
from sklearn.metrics import average_precision_score

import streampr
from scripts.benchmark.arrays import by_streampr, small
from scripts.benchmark.data import OTHER_SHAPES, USUAL, predictions
from scripts.benchmark.peers import by_scors
from scripts.benchmark.timing import Result, race, timed

ROUNDS = 5


class Stream:
    """Rows to fill a window, and fresh ones for each round."""

    def __init__(self, held, events, shape=USUAL):
        self.held, self.events = held, events
        self.labels, self.scores, self.weights = predictions(held + ROUNDS * events, shape)

    def rounds(self):
        for start in range(self.held, len(self.labels), self.events):
            yield slice(start, start + self.events)

    def pairs(self, part):
        return list(zip(self.labels[part].tolist(), self.scores[part].tolist(), strict=True))

    def accumulator(self, window):
        accumulator = streampr.Accumulator(window=window)
        accumulator.update_many(self.labels[: self.held], self.scores[: self.held])
        accumulator.roc_auc()
        return accumulator

    def filled(self, metric):
        for label, score in self.pairs(slice(self.held)):
            metric.update(label, score)
        return metric

    def river_auc(self):
        return self.filled(utils.Rolling(metrics.ROCAUC, window_size=self.held))

    def river_ap(self):
        return self.filled(metrics.RollingPRAUC(window_size=self.held))

    def per_event(self, update, read, every=1, answer=None):
        rounds = self.rounds()

        def contender():
            part = next(rounds)
            pairs = self.pairs(part)
            groups = [pairs[start : start + every] for start in range(0, len(pairs), every)]
            start = perf_counter()
            if every == 1:
                for label, score in pairs:
                    update(label, score)
                    value = read()
            else:
                for group in groups:
                    for label, score in group:
                        update(label, score)
                    value = read()
            seconds = (perf_counter() - start) / len(pairs)
            value = np.nan_to_num(value)  # river gives 0 where we give NaN
            return seconds, value if answer is None else answer(part.stop)

        return contender

    def window(self, end):
        return self.labels[end - self.held : end], self.scores[end - self.held : end]

    def true_ap(self, end):
        """river's area is a trapezoid, so ours is checked against scikit-learn instead."""
        return average_precision_score(*self.window(end))


def _auc_race(window, events, every, shape=USUAL):
    stream = Stream(window, events, shape)
    ours, river = stream.accumulator(window), stream.river_auc()
    peers = {"river": stream.per_event(river.update, river.get, every)}
    return race(stream.per_event(ours.update, ours.roc_auc, every), peers, ROUNDS)


def updates():
    work = "update per event, AUC every 10,000; window 100,000"
    yield Result("E", work, *_auc_race(100_000, 100_000, 10_000), target=10, unit="event")


def _keyword_race(window, events, *, weighted):
    """Each event brings a weight, or else a time: one a second, in a window of so many seconds."""
    stream = Stream(window, events, OTHER_SHAPES["weights"])
    if weighted:
        extras = stream.weights.tolist()
        ours = streampr.Accumulator(window=window)
        river = utils.Rolling(metrics.ROCAUC, window_size=window)
    else:
        extras = [datetime(2026, 1, 1) + timedelta(seconds=n) for n in range(len(stream.labels))]
        ours = streampr.Accumulator(window=timedelta(seconds=window))
        river = utils.TimeRolling(metrics.ROCAUC, period=timedelta(seconds=window))

    def with_streampr(rows):
        update, read = ours.update, ours.roc_auc
        for label, score, extra in rows:
            if weighted:
                update(label, score, sample_weight=extra)
            else:
                update(label, score, time=extra)
            value = read()
        return value

    def with_river(rows):
        update, read = river.update, river.get
        for label, score, extra in rows:
            if weighted:
                update(label, score, w=extra)
            else:
                update(label, score, t=extra)
            value = read()
        return value

    rows = list(zip(stream.labels.tolist(), stream.scores.tolist(), extras, strict=True))

    def contender(feed):
        feed(rows[:window])
        rounds = iter([rows[part] for part in stream.rounds()])
        return timed(lambda: feed(next(rounds)), events)

    return race(contender(with_streampr), {"river": contender(with_river)}, ROUNDS)


def _shaped(names, target):
    for name, window in product(names, (1_000, 100_000)):
        work = f"AUC per event; window {window:,}, {name}"
        if name in OTHER_SHAPES and name != "weights":
            times = _auc_race(window, 50_000, 1, OTHER_SHAPES[name])
        else:
            times = _keyword_race(window, 50_000, weighted=name == "weights")
        yield Result("F", work, *times, target=target, unit="event")


def auc_per_event():
    for window in (1_000, 100_000):
        work = f"update and AUC per event; window {window:,}"
        yield Result("F", work, *_auc_race(window, 50_000, 1), target=2.5, unit="event")
    yield from _shaped(("weights", "2 decimals", "50% positives", "presorted", "by time"), 2)


def shapes():
    yield from _shaped(("0.1% positives", "float32"), None)


def ap_per_event(events=1_000):
    stream = Stream(100_000, events)
    ours, river = stream.accumulator(100_000), stream.river_ap()
    peers = {"river": stream.per_event(river.update, river.get, answer=stream.true_ap)}
    times = race(stream.per_event(ours.update, ours.average_precision), peers, ROUNDS)
    yield Result("G", "update and AP per event; window 100,000", *times, target=25, unit="event")


def _batch_race(window, size=1_000, count=20):
    stream = Stream(window, size * count)
    ours, river_auc, river_ap = stream.accumulator(window), stream.river_auc(), stream.river_ap()

    def with_streampr(part):
        ours.update_many(stream.labels[part], stream.scores[part])
        return ours.roc_auc(), ours.average_precision()

    def with_river(part):
        for label, score in stream.pairs(part):
            river_auc.update(label, score)
            river_ap.update(label, score)
        return river_auc.get(), river_ap.get()

    def contender(step, trapezoid=False):
        rounds = stream.rounds()

        def run():
            part = next(rounds)
            batches = [slice(start, start + size) for start in range(part.start, part.stop, size)]
            seconds, answers = timed(lambda: [step(batch) for batch in batches], count)()
            auc, ap = answers[-1]
            return seconds, (auc, stream.true_ap(part.stop) if trapezoid else ap)

        return run

    peers = {
        "river": contender(with_river, trapezoid=True),
        "scors": contender(lambda part: by_scors(*stream.window(part.stop), None)),
    }
    return race(contender(with_streampr), peers, ROUNDS)


def batches():
    for window, target in ((100_000, 8), (1_000_000, 15)):
        work = f"batches of 1,000, AUC + AP after each; window {window:,}"
        yield Result("H", work, *_batch_race(window), target=target, unit="batch")


def _rolling_race(window):
    labels, scores, _ = predictions(1_000_000)
    pairs = list(zip(labels.tolist(), scores.tolist(), strict=True))

    def with_river():
        metric, values = utils.Rolling(metrics.ROCAUC, window_size=window), []
        for label, score in pairs:
            metric.update(label, score)
            values.append(metric.get())
        return values[100:]  # river has no NaN for a window of one class

    ours = timed(lambda: streampr.rolling_roc_auc(labels, scores, window=window)[100:])
    return race(ours, {"river": timed(with_river)}, 3)


def rolling():
    for window in (1_000, 100_000):
        work = f"rolling_roc_auc, 1M rows; window {window:,}"
        yield Result("I", work, *_rolling_race(window), target=6)


def growth():
    """Our own cost per event as the rows held grow, and what the first round costs more."""
    for held in (10**power for power in range(3, 8)):
        for window in (None, held):
            stream = Stream(held, min(10 * held, 40_000) if window else min(held // 5, 40_000))
            ours = stream.accumulator(window)
            contender = stream.per_event(ours.update, ours.roc_auc)
            seconds, answers = zip(*(contender() for _ in range(ROUNDS)), strict=True)
            kept = slice(-window if window else None, None)
            expected = by_streampr(stream.labels[kept], stream.scores[kept], None)[0]
            np.testing.assert_allclose(answers[-1], expected, 0, 1e-12)
            work = f"update and AUC per event; {held:,} rows held, {'a' if window else 'no'} window"
            building = (seconds[0] - np.mean(seconds[1:])) * stream.events
            note = f"after {max(building, 0):.2g} s of first reads, which build the tree"
            yield Result("F", work, float(np.mean(seconds[1:])), unit="event", note=note)


def interpreted():
    """The same work without the compiled engine, as after an install without a C compiler."""
    environment = {**os.environ, "STREAMPR_INTERPRETED": "1"}
    output = subprocess.check_output(
        [sys.executable, "-W", "ignore", "-m", __name__], env=environment
    )
    for fields in json.loads(output):
        yield Result(**{**fields, "work": f"not compiled: {fields['work']}", "target": None})


def _results_as_json():
    results = [*small(), *updates()]
    for window in (1_000, 100_000):
        work = f"update and AUC per event; window {window:,}"
        results.append(Result("F", work, *_auc_race(window, 5_000, 1), unit="event"))
    return json.dumps([asdict(result) for result in (*results, *ap_per_event(100), *batches())])


if __name__ == "__main__":
    print(_results_as_json())
