"""DeLong's paired test of the difference between two models' ROC AUC."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Floats
from streampr.metrics.corners import ratio
from streampr.metrics.crossing import curves_cross
from streampr.metrics.intervals import Sizes, normal_quantile, safe_variance
from streampr.metrics.placements import CELL, FIRST_MODEL, WEIGHT, sum_cells

# Below this, a difference and its error are the rounding of sums of weights.
_ROUNDING = 1e-10


@dataclass(frozen=True, slots=True)
class PairedSums:
    """Sums over each cell. The first axis has those by weight, and those by squared weight."""

    weight: Floats
    placement: Floats  # for each model
    squared_gap: Floats  # between the placements, for each pair of models

    @classmethod
    def of(cls, placed: Floats, groups: int) -> "PairedSums":
        columns = np.ascontiguousarray(placed.T)
        cells, weights, models = (
            columns[CELL].astype(np.int64),
            columns[WEIGHT],
            columns[FIRST_MODEL:],
        )
        squares = None if (weights == 1).all() else weights**2

        def sums(terms: Floats | float) -> Floats:
            by_weight = sum_cells(cells, weights * terms, groups)
            by_square = by_weight if squares is None else sum_cells(cells, squares * terms, groups)
            return np.array((by_weight, by_square))

        gaps = [sums((first - second) ** 2) for first, second in combinations(models, 2)]
        return cls(sums(1.0), np.stack(list(map(sums, models)), 1), np.stack(gaps, 1))

    def __add__(self, other: "PairedSums") -> "PairedSums":
        return PairedSums(
            self.weight + other.weight,
            self.placement + other.placement,
            self.squared_gap + other.squared_gap,
        )

    def roc_auc(self) -> Floats:
        """Of each model, in each group."""
        weight = np.where(self.weight[0].all(axis=1), self.weight[0, :, 0], np.nan)
        auc: Floats = self.placement[0, :, :, 0] / weight
        return auc


def paired_tests(
    sums: PairedSums, recall: Sequence[Floats], level: float
) -> Iterator[dict[str, NDArray[Any]]]:
    """For each pair of models, in the order of `combinations`, the test in every group."""
    auc = sums.roc_auc()
    rows = np.nan_to_num(ratio(sums.weight[0] ** 2, sums.weight[1]))
    fewest = rows.min(axis=1)
    # A class with a single row shows no spread, which leaves the test undefined.
    freedom = np.where(rows > 1 + _ROUNDING, rows - 1, np.nan)
    for pair, (a, b) in enumerate(combinations(range(len(auc)), 2)):
        gap = ratio(sums.placement[:, a] - sums.placement[:, b], sums.weight)
        spread = ratio(sums.squared_gap[:, pair], sums.weight) - gap[0] * (2 * gap - gap[0])
        kish, sandwich = (np.maximum(spread, 0.0) / freedom).sum(axis=-1)
        error = np.sqrt(safe_variance(kish, sandwich, fewest))
        yield {
            **_test(auc[a] - auc[b], error, fewest, level),
            "curves_cross": curves_cross(recall[a], recall[b], Sizes(rows[:, 1], rows[:, 0])),
        }


def _test(difference: Floats, error: Floats, rows: Floats, level: float) -> dict[str, Floats]:
    alike = np.maximum(abs(difference), error) < _ROUNDING
    # If all rows show one gap, as under a perfect and a constant model, allow for one that won't.
    error = np.where(error < 1e-7 * abs(difference), ratio(1.0, rows), error)
    difference, error = np.where(alike, 0.0, (difference, error))
    z = np.where(alike, 0.0, ratio(difference, error))
    margin = normal_quantile(level) * error
    return {
        "difference": difference,
        "low": np.maximum(difference - margin, -1.0),
        "high": np.minimum(difference + margin, 1.0),
        "standard_error": error,
        "p_value": np.array(list(map(math.erfc, abs(z) / math.sqrt(2)))),
    }
