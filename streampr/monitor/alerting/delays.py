"""Label delays: the share of labels that has come by each age, learned from finished periods.

It is learned for each class and band of score, since flagged cases tend to be reviewed first.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from streampr.common.arrays import Floats, Ints
from streampr.monitor.alerting.inputs import Record

FEWEST_LABELS = 50  # of a class, before its delays count as known
# Ages as shares of the wait, closer together at the start.
_AGES = np.linspace(0, 1, 97) ** 2
# Neighbouring bands are taken together unless their delays differ by this many standard errors.
_DISTINCT = 3.5
_FEWEST_IN_A_BAND = 10


@dataclass(frozen=True)
class Shares:
    """The share of labels that has come, and its relative error, by class and band."""

    share: Floats
    error: Floats


@dataclass(frozen=True)
class Delays:
    """Counts of finished periods' rows, by the bands that `edges` cut one model's scores into.

    `labels` is by class, band and delay. `rows` is by band, and includes those never labelled.
    """

    edges: Floats
    labels: Floats
    rows: Floats

    @classmethod
    def for_scores(cls, scores: Floats, labels: Ints, threshold: float | None) -> Self:
        """No counts yet, and bands that divide both these rows and their positives."""
        edges = np.concatenate(
            (
                np.quantile(scores, [0.5, 0.8, 0.9, 0.95, 0.98, 0.99], method="higher"),
                np.quantile(scores[labels == 1], np.arange(1, 16) / 16, method="higher"),
                [] if threshold is None else [threshold],
            )
        )
        edges = np.unique(edges[np.isfinite(edges)])
        return cls(edges, np.zeros((2, len(edges) + 1, len(_AGES) - 1)), np.zeros(len(edges) + 1))

    @classmethod
    def restored(cls, saved: Record) -> Self:
        return cls(*(np.array(saved[name], float) for name in ("edges", "labels", "rows")))

    @cached_property
    def saved(self) -> Record:
        counts = {"labels": self.labels.round(2).tolist(), "rows": self.rows.round(2).tolist()}
        return {"edges": self.edges.tolist(), **counts}

    def bands(self, scores: Floats) -> Ints:
        return self.edges.searchsorted(scores, "right").astype(np.int64)

    def including(self, rows: pl.DataFrame, score: str, wait: int, keep: float) -> Self:
        """With these rows added to the share `keep` of the earlier counts."""
        bands, labels = self.bands(rows[score].to_numpy()), rows["label"].to_numpy()
        labelled = labels >= 0
        delays = (rows["label_time"] - rows["time"]).filter(labelled).to_numpy() / wait
        ages = _AGES[1:-1].searchsorted(delays)
        cells = np.ravel_multi_index((labels[labelled], bands[labelled], ages), self.labels.shape)
        counts = np.bincount(cells, minlength=self.labels.size).reshape(self.labels.shape)
        return type(self)(
            self.edges,
            keep * self.labels + counts,
            keep * self.rows + np.bincount(bands, minlength=len(self.rows)),
        )

    def is_known(self, label: int) -> bool:
        return bool(self.labels[label].sum() >= FEWEST_LABELS)

    @cached_property
    def rates(self) -> Floats:
        """By class and band, the share of rows that end up with that label."""
        rates: Floats = self.labels.sum(axis=2) / self.rows.clip(1)
        return rates

    @cached_property
    def groups(self) -> Ints:
        """By class and band, the number of the run of bands whose delays are alike."""
        return np.stack([_alike(counts) for counts in self.labels])

    @cached_property
    def explained(self) -> float:
        """How well the bands tell delays apart: the log-likelihood that they gain."""
        return sum(
            _likelihood(np.add.reduceat(counts, np.unique(groups, return_index=True)[1]))
            - _likelihood(counts.sum(axis=0, keepdims=True))
            for counts, groups in zip(self.labels, self.groups, strict=True)
        )

    def shares(self, ages: Floats) -> Shares:
        """The shares among rows of these ages, which are given as shares of the wait."""
        # Each age counts the delays before it, and part of those in its own step.
        reached = ((ages[:, None] - _AGES[:-1]) / np.diff(_AGES)).clip(0, 1).mean(axis=0)
        total = self._grouped.sum(axis=2).clip(1e-9)
        share = self._grouped @ reached / total
        return Shares(share, np.sqrt((1 - share).clip(0) / (share * total).clip(1e-9)))

    @cached_property
    def _grouped(self) -> Floats:
        """`labels`, where each band has the counts of its whole group."""
        together = self.groups[:, :, None] == self.groups[:, None, :]
        counts: Floats = together @ self.labels
        return counts


def _alike(counts: Floats) -> Ints:
    """Join the two most alike neighbours among the bands, until all that are left differ."""
    starts = list(range(len(counts)))
    while len(starts) > 1:
        distances = [_distance(*pair) for pair in pairwise(np.add.reduceat(counts, starts))]
        if min(distances) > _DISTINCT:
            break
        del starts[int(np.argmin(distances)) + 1]
    return np.searchsorted(starts, np.arange(len(counts)), "right").astype(np.int64) - 1


def _distance(one: Floats, other: Floats) -> float:
    """The largest gap between two bands' shares of labels come, in standard errors."""
    sizes = one.sum(), other.sum()
    if not min(sizes):
        return -1.0
    both = ((one + other).cumsum() / sum(sizes)).clip(0.05, 0.95)
    gaps = np.abs(one.cumsum() / sizes[0] - other.cumsum() / sizes[1])
    distance = float((gaps / np.sqrt(both * (1 - both) * (1 / sizes[0] + 1 / sizes[1]))).max())
    return distance if min(sizes) >= _FEWEST_IN_A_BAND else min(distance, _DISTINCT)


def _likelihood(counts: Floats) -> float:
    """Of delays in a dozen steps, if each row of counts has shares of its own."""
    steps = counts.reshape(len(counts), 12, -1).sum(axis=2)
    shares = steps / steps.sum(axis=1, keepdims=True).clip(1e-9)
    return float((steps * np.log(shares.clip(1e-12))).sum())
