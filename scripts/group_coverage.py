"""Measure the intervals and paired tests of `group=`: the table of docs/uncertainty.md.

Run: python -m scripts.group_coverage [SAMPLES [GROUPS...]]
"""

import math
import sys
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist

import numpy as np
import polars as pl

from streampr import evaluate
from streampr.figures.catalogue import COMPARED

ROWS_AT_ONCE = 2_000_000
TYPICAL_ROWS = 20
SIZES = ("equal", "lognormal", "Pareto")
NORMAL = NormalDist()
# The fields of `Users` from `auc` on. The last users differ far more than their rows do.
KINDS = ((0.7, 0.2), (0.9, 0.2), (0.8, 0.05), (0.8, 0.2, 1.5, 1.0))


@dataclass(frozen=True)
class Users:
    """Users who differ in their rate of positives, and in how each of two equal models sees them.

    A score is the sum of a level for the user, the user's own gap if the row is positive, and
    noise. The models share half of the variance of each.
    """

    groups: int
    sizes: str = "equal"
    auc: float = 0.8
    rate: float = 0.2
    level: float = 0.7  # the deviation between users; that of the noise is 1
    gap: float = 0.5

    @property
    def deviations(self):
        """Of the negatives' scores and of the positives'."""
        return math.hypot(1, self.level), math.hypot(1, self.level, self.gap)

    @property
    def shift(self):
        return NORMAL.inv_cdf(self.auc) * math.hypot(*self.deviations)

    def truth(self):
        """Sizes and rates have nothing to do with scores, so each class's scores are normal."""
        negatives, positives = self.deviations
        recall = (np.arange(20_000) + 0.5) / 20_000
        thresholds = [self.shift - positives * NORMAL.inv_cdf(share) for share in recall]
        fpr = np.array([NORMAL.cdf(-threshold / negatives) for threshold in thresholds])
        precision = self.rate * recall / (self.rate * recall + (1 - self.rate) * fpr)
        within = NORMAL.cdf(self.shift / math.sqrt(2 + self.gap**2))
        return dict(zip(COMPARED, (self.auc, float(precision.mean()), within), strict=True))

    def draw(self, random, samples):
        users = samples * self.groups
        sizes = {
            "equal": lambda: np.ones(users),
            "lognormal": lambda: random.lognormal(-(1.5**2) / 2, 1.5, users),
            "Pareto": lambda: (1 + random.pareto(1.5, users)) / 3,
        }[self.sizes]()
        user = np.arange(users).repeat(np.ceil(TYPICAL_ROWS * sizes).astype(int))
        rate = random.beta(5 * self.rate, 5 * (1 - self.rate), users)
        y = random.random(len(user)) < rate[user]

        def part():
            level, gap = random.normal(size=(2, users)) * [[self.level], [self.gap]]
            return random.normal(size=len(user)) + level[user] + y * gap[user]

        shared = part()
        scores = {model: (shared + part()) / math.sqrt(2) + y * self.shift for model in "ab"}
        return pl.DataFrame({"sample": user // self.groups, "user": user, "y": y, **scores})


@dataclass(frozen=True)
class Measured:
    covered: dict  # for each figure, the share of intervals that hold the truth
    false_differences: dict  # and the share of p-values under 0.05


def simulate(users, samples, group="user"):
    """Each sample is a segment of an ordinary evaluation."""
    random = np.random.default_rng(1)
    step = max(1, ROWS_AT_ONCE // (users.groups * TYPICAL_ROWS))
    options = {"score": ["a", "b"], "by": "sample", "group": group, "compare": True}
    summaries, tests = [], []
    for done in range(0, samples, step):
        result = evaluate(users.draw(random, min(step, samples - done)), **options)
        summaries.append(result.summary()[2:])
        tests.append(result.comparisons()[1:])
    summary, test = pl.concat(summaries), pl.concat(tests)
    truths = {name: truth for name, truth in users.truth().items() if name in summary.columns}
    return Measured(
        {
            name: ((summary[f"{name}_low"] <= truth) & (truth <= summary[f"{name}_high"])).mean()
            for name, truth in truths.items()
        },
        {name: (test[f"{COMPARED[name]}p_value"] < 0.05).mean() for name in truths},
    )


def span(shares):
    low, high = (f"{100 * extreme(shares):.1f}" for extreme in (min, max))
    return low if low == high else f"{low} to {high}"


def main(samples=2000, *counts):
    heads = ("AUC", "AP", "`group_auc`")
    cells = ("Groups", "Sizes", *(f"{head} covered" for head in heads))
    cells += tuple(f"{head} differs" for head in heads)
    print("|", " | ".join(cells), "|\n" + "|---" * len(cells) + "|")
    cases = [*product(counts or (20, 100, 500), SIZES, ["user"])]
    cases += [(100, each, None) for each in SIZES[:2] if not counts or 100 in counts]
    for groups, sizes, group in cases:
        count = samples if groups <= 100 else samples // 2
        found = [simulate(Users(groups, sizes, *kind), count, group) for kind in KINDS]
        cells = [f"{groups}" + ("" if group else ", without `--group`"), sizes]
        for field, name in product(("covered", "false_differences"), COMPARED):
            shares = [getattr(each, field).get(name) for each in found]
            cells.append("" if None in shares else span(shares))
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
