"""Measure how often the 95% intervals hold the true value: the tables of docs/uncertainty.md.

Run: python -m scripts.interval_coverage [SAMPLES]
"""

import math
import sys
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist

import numpy as np

from streampr.metrics.sample import Sample
from streampr.metrics.summary import summarise
from streampr.scores.groups import GroupBlock, GroupedRun
from streampr.scores.run import Run

AREAS = ("roc_auc", "average_precision")
BLOCK_ROWS = 200_000
NORMAL = NormalDist()


@dataclass(frozen=True)
class Population:
    """Normal scores: negatives with a deviation of 1, and positives with one of `spread`."""

    auc: float
    rate: float  # of positives among the rows drawn
    positives: int  # drawn on average
    spread: float = 1.0
    weights: str = "none"

    @property
    def shift(self):
        return NORMAL.inv_cdf(self.auc) * math.hypot(1, self.spread)

    def truth(self):
        rate = self.rate
        if self.weights == "sampled negatives":
            rate /= rate + 20 * (1 - rate)
        recall = (np.arange(20_000) + 0.5) / 20_000
        thresholds = [self.shift - self.spread * NORMAL.inv_cdf(share) for share in recall]
        fpr = np.array([NORMAL.cdf(-threshold) for threshold in thresholds])
        return self.auc, np.mean(rate * recall / (rate * recall + (1 - rate) * fpr))

    def draw(self, random, samples):
        rows = round(self.positives / self.rate)
        positives = random.binomial(rows, self.rate, samples)
        return GroupBlock(
            self._draw_class(random, positives, positive=True),
            self._draw_class(random, rows - positives, positive=False),
        )

    def _draw_class(self, random, sizes, *, positive):
        scores = random.normal(*((self.shift, self.spread) if positive else (0, 1)), sizes.sum())
        bounds = np.concatenate(([0], sizes.cumsum()))
        weights = None
        if self.weights == "lognormal":
            weights = random.lognormal(0, 1.5, len(scores))
        elif self.weights == "sampled negatives" and not positive:
            weights = np.full(len(scores), 20.0)
        elif self.weights == "by score":
            weights = np.where(scores < self.shift / 2, 5.0, 1.0)
            weights *= random.random(len(scores)) < 1 / weights
        return GroupedRun(Run(scores, None, weights), bounds).sorted()


@dataclass(frozen=True)
class Measured:
    covered: float  # the share of intervals that hold the truth
    width: float  # their mean width, over the 3.92 deviations of an ideal one


def coverage(population, samples):
    """What the intervals of ROC AUC and of AP achieve."""
    random = np.random.default_rng(0)
    step = max(1, round(BLOCK_ROWS * population.rate / population.positives))
    blocks = [
        summarise(Sample(population.draw(random, min(step, samples - done))), 0.95)
        for done in range(0, samples, step)
    ]
    for name, truth in zip(AREAS, population.truth(), strict=True):
        ends = [(getattr(x, name), x.intervals[name].low, x.intervals[name].high) for x in blocks]
        value, low, high = np.concatenate(ends, axis=1)
        covered = np.mean((low <= truth) & (truth <= high))
        yield Measured(covered, np.nanmean(high - low) / (3.92 * np.nanstd(value)))


def print_row(labels, populations, samples):
    cells = list(labels)
    for area in zip(*(coverage(population, samples) for population in populations), strict=True):
        covered = [100 * measured.covered for measured in area]
        cells.append(f"{min(covered):.1f} to {max(covered):.1f}")
        cells.append(f"{np.median([measured.width for measured in area]):.2f}")
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*labels):
    cells = (*labels, "AUC covered, %", "AUC width", "AP covered, %", "AP width")
    print("\n|", " | ".join(cells), "|\n" + "|---" * len(cells) + "|")


def main(samples=4000):
    spreads = (0.5, 1, 2)
    rates = {10: (0.01, 0.1, 0.5), 50: (0.01, 0.1, 0.5), 200: (0.1, 0.5), 2000: (0.5,)}
    print_head("Positives", "True AUC")
    for positives, aucs in product(rates, ((0.6, 0.8), (0.9,), (0.95,), (0.99,))):
        cases = product(aucs, rates[positives], [positives], spreads)
        labels = (f"{positives:,}", ", ".join(map(str, aucs)))
        print_row(labels, [Population(*case) for case in cases], samples)
    print_head("Weights", "Positives")
    for weights, positives in product(("lognormal", "sampled negatives", "by score"), (50, 1000)):
        cases = product((0.8, 0.95), [0.5], [positives], spreads, [weights])
        print_row((weights, f"{positives:,}"), [Population(*case) for case in cases], samples)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
