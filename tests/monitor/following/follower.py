"""Followed sources without the rest of a monitor, and logs to feed them."""

import gzip
import json
import os
import shutil
import time
from contextlib import closing, contextmanager
from pathlib import Path

from streampr.monitor.following.sources import FollowedSources, check_sources
from streampr.monitor.options import FollowOptions

START = 1_699_999_200


class Follower:
    """Takes what a monitor would, over several runs, and saves its position as one does."""

    def __init__(self, source, out="out", **options):
        self.source, self.out, self.options = str(source), Path(out), options
        self.saved, self.batches, self.labels = {}, [], []
        self.rejected, self.recovered, self.gaps = [], 0, []

    def reject(self, place, reason, text):
        self.rejected.append({**place, "reason": reason, "text": text})

    def recover(self, lines):
        self.recovered += lines

    def gap(self, sentence):
        self.gaps.append(sentence)

    withdraw_negatives = gap

    @contextmanager
    def running(self, **changes):
        options = FollowOptions(**self.options | changes)
        check_sources(self.source, self.out, options)
        with closing(FollowedSources(self.source, self.out, options, self.saved, self)) as sources:
            self.sources = sources
            yield self
            self.saved = json.loads(json.dumps(sources.saved()))

    def step(self):
        """Read each side once. Returns whether there may be more."""
        sides = (self.sources.predictions, self.batches), (self.sources.labels, self.labels)
        for side, batches in sides:
            if side and (batch := side.read()):
                batches.append(batch)
        return any(side and side.behind for side, _ in sides)

    def catch_up(self):
        deadline = time.monotonic() + 60
        while self.step():
            assert time.monotonic() < deadline, "it never catches up"
        return self.rows

    def once(self, **changes):
        with self.running(once=True, **changes):
            return self.catch_up()

    @property
    def rows(self):
        """The label and the first score of every prediction so far."""
        return [
            {"label": int(label), "score": float(score)}
            for batch in self.batches
            for label, score in zip(batch.positive, next(iter(batch.scores.values())), strict=True)
        ]

    @property
    def is_clean(self):
        return not (self.gaps or self.rejected)


def scored(count, start=0):
    return [{"label": row % 3 % 2, "score": row / 8} for row in range(start, start + count)]


def by_score(rows):
    return sorted(rows, key=lambda row: row["score"])


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def csv(rows, header=True):
    return "label,score\n" * header + "".join(f"{row['label']},{row['score']}\n" for row in rows)


def write(path, rows):
    """Append as a logger does, with a header at the start of a CSV file."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    is_new = not (path.exists() and path.stat().st_size)
    if not isinstance(rows, str):
        rows = csv(rows, is_new) if ".csv" in path.name else lines(rows)
    with path.open("a") as file:
        file.write(rows)


def make_room(log):
    for number in range(11, 0, -1):
        for suffix in ("", ".gz"):
            if (older := Path(f"{log}.{number}{suffix}")).exists():
                older.rename(f"{log}.{number + 1}{suffix}")


def rename(log):
    make_room(log)
    Path(log).rename(f"{log}.1")


def copy_and_truncate(log):
    make_room(log)
    shutil.copy(log, f"{log}.1")
    os.truncate(log, 0)


def compress(log):
    make_room(log)
    Path(f"{log}.1.gz").write_bytes(gzip.compress(Path(log).read_bytes()))
    Path(log).unlink()


def _date(log):
    return f"2026-01-{len(list(Path(log).parent.glob('*2026*'))) + 10}"


def rename_with_date(log):
    log = Path(log)
    log.rename(log.with_stem(f"{log.stem}-{_date(log)}"))


def append_date(log):
    Path(log).rename(f"{log}-{_date(log)}")
