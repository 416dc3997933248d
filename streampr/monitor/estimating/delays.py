"""Label delays: the share of labels that has come by each age, learned from finished periods.

It is learned for each class and band of score, since flagged cases tend to be reviewed first.
A segment whose labels are clearly quicker or slower than that has shares of its own.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import polars.selectors as cs

from streampr.common.arrays import Floats, Ints

FEWEST_LABELS = 50  # of a class, before its delays count as known
# Ages as shares of the wait, closer together at the start.
_STEPS = 96
_AGES = np.linspace(0, 1, _STEPS + 1) ** 2
# Neighbouring bands are taken together unless their delays differ by this many standard errors.
_DISTINCT = 3.5
_FEWEST_TO_DIFFER = 10
_MOST_SEGMENTS = 100


class Shares(NamedTuple):
    """The share of labels that has come, and its relative error, by class and band."""

    share: Floats
    error: Floats


@dataclass(frozen=True)
class Delays:
    """Counts of finished periods' rows, by the bands that `edges` cut one model's scores into.

    `labels` is by class, band and delay. `rows` is by band, and includes those never labelled.
    `segments` has the labels of the largest ones by class: first by delay, and then by band.
    """

    edges: Floats
    labels: Floats
    rows: Floats
    segments: dict[str, Floats] = field(default_factory=dict)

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
        return cls(edges, np.zeros((2, len(edges) + 1, _STEPS)), np.zeros(len(edges) + 1))

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        edges, labels, rows = (np.array(saved[name], float) for name in ("edges", "labels", "rows"))
        segments = {name: np.array(counts) for name, counts in saved.get("segments", {}).items()}
        return cls(edges, labels, rows, segments)

    @cached_property
    def saved(self) -> dict[str, Any]:
        return {
            "edges": self.edges.tolist(),
            "labels": self.labels.round(2).tolist(),
            "rows": self.rows.round(2).tolist(),
            "segments": {name: each.round(2).tolist() for name, each in self.segments.items()},
        }

    def bands(self, scores: Floats) -> Ints:
        return self.edges.searchsorted(scores, "right").astype(np.int64)

    def including(self, rows: pl.DataFrame, score: str, wait: int, keep: float) -> Self:
        """With these rows added to the share `keep` of the earlier counts."""
        bands, labels = self.bands(rows[score].to_numpy()), rows["label"].to_numpy()
        sizes = keep * self.rows + np.bincount(bands, minlength=len(self.rows))
        labelled = labels >= 0
        rows, labels, bands = rows.filter(labelled), labels[labelled], bands[labelled]
        steps = _AGES[1:-1].searchsorted((rows["label_time"] - rows["time"]).to_numpy() / wait)
        counts = keep * self.labels + _counted(self.labels.shape, labels, bands, steps)
        segments = {name: keep * each for name, each in self.segments.items()}
        for names, codes in breakdowns(rows):
            by_delay = _counted((len(names), 2, _STEPS), codes, labels, steps)
            by_band = _counted((len(names), 2, len(sizes)), codes, labels, bands)
            for name, new in zip(names, np.dstack((by_delay, by_band)), strict=True):
                segments[name] = segments.get(name, 0.0) + new
        largest = sorted(segments.items(), key=lambda item: -item[1].sum())[:_MOST_SEGMENTS]
        return type(self)(self.edges, counts, sizes, dict(largest))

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
        share = self._distributions @ _reached(ages)
        return Shares(share, _relative_error(share, self._grouped.sum(axis=2)))

    def segment_shares(self, ages: Floats, usual: Shares) -> dict[str, Shares]:
        """The `usual` shares as they are in each segment whose delays differ."""
        found, reached = {}, _reached(ages)[:, None]
        for name, (own, expected) in self._distinct_segments.items():
            size = own.sum(axis=1, keepdims=True).clip(1e-9)
            come, due = own @ reached / size, expected @ reached / size
            slower = usual.share * come / due.clip(1e-9)
            quicker = 1 - (1 - usual.share) * (1 - come) / (1 - due).clip(1e-9)
            error = np.hypot(usual.error, _relative_error(come, size) * (come != due))
            found[name] = Shares(np.where(come < due, slower, quicker), error)
        return found

    @cached_property
    def _grouped(self) -> Floats:
        """`labels`, where each band has the counts of its whole group."""
        together = self.groups[:, :, None] == self.groups[:, None, :]
        counts: Floats = together @ self.labels
        return counts

    @cached_property
    def _distributions(self) -> Floats:
        shares: Floats = self._grouped / self._grouped.sum(axis=2, keepdims=True).clip(1e-9)
        return shares

    @cached_property
    def _distinct_segments(self) -> dict[str, tuple[Floats, Floats]]:
        """By class and delay, a segment's labels and those that its bands would explain."""
        found = {}
        for name, counts in self.segments.items():
            own, by_band = np.hsplit(counts, [_STEPS])
            expected = np.einsum("cb,cbd->cd", by_band, self._distributions)
            differs = np.array(list(map(_distance, own, expected))) > _DISTINCT
            if differs.any():
                found[name] = np.where(differs[:, None], own, expected), expected
        return found


def breakdowns(rows: pl.DataFrame) -> list[tuple[list[str], Ints]]:
    """For each way to segment some rows: the segments' names, and each row's place among them."""
    found = []
    for column in rows.select(cs.starts_with("segment").cast(pl.String)):
        names = column.unique().sort()
        codes = column.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
        found.append((names.to_list(), codes))
    return found


def _counted(shape: tuple[int, ...], *indices: Ints) -> Floats:
    cells = np.ravel_multi_index(indices, shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape).astype(float)


def _reached(ages: Floats) -> Floats:
    """For each step of delay, how much of it rows of these ages have passed on average."""
    passed: Floats = ((ages[:, None] - _AGES[:-1]) / np.diff(_AGES)).clip(0, 1).mean(axis=0)
    return passed


def _relative_error(share: Floats, labels: Floats) -> Floats:
    error: Floats = np.sqrt((1 - share).clip(0) / (share * labels).clip(1e-9))
    return error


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
    """The largest gap between two counts' shares of labels come, in standard errors."""
    sizes = one.sum(), other.sum()
    if not min(sizes):
        return -1.0
    both = ((one + other).cumsum() / sum(sizes)).clip(0.05, 0.95)
    gaps = np.abs(one.cumsum() / sizes[0] - other.cumsum() / sizes[1])
    distance = float((gaps / np.sqrt(both * (1 - both) * (1 / sizes[0] + 1 / sizes[1]))).max())
    return distance if min(sizes) >= _FEWEST_TO_DIFFER else min(distance, _DISTINCT)


def _likelihood(counts: Floats) -> float:
    """Of delays in a dozen steps, if each row of counts has shares of its own."""
    steps = counts.reshape(len(counts), 12, -1).sum(axis=2)
    shares = steps / steps.sum(axis=1, keepdims=True).clip(1e-9)
    return float((steps * np.log(shares.clip(1e-12))).sum())
