"""Paired tests of the difference between two models: DeLong's, and its like for other figures."""

import math
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Floats
from streampr.metrics.corners import Values, ratio
from streampr.metrics.intervals import (
    ROUNDING,
    Uncertainty,
    degrees_of_freedom,
    delong_variance,
    normal_deviate,
)
from streampr.metrics.rowwise.row_influence import sum_cells

TEST_COLUMNS = ("difference", "low", "high", "standard_error", "p_value")


class GapSums(NamedTuple):
    """Sums over each cell's independent rows. The first axis is by weight, then by its square."""

    weight: Floats
    squared_gap: Floats  # between two models' influences, for each area and pair of models

    @classmethod
    def of(
        cls,
        influence: Floats,
        cells: NDArray[Any],
        sets: int,
        mass: Floats | None,
        weights: Floats | None,
    ) -> "GapSums":
        """`influence` is by model, area and row. A row's mass is its weight times its count."""
        cells = cells.astype(np.int64)

        def sums(terms: Floats | None) -> list[Floats]:
            if mass is not None:
                terms = mass if terms is None else terms * mass
            by_weight = sum_cells(cells, terms, sets)
            if weights is None or terms is None:
                return [by_weight, by_weight]
            return [by_weight, sum_cells(cells, terms * weights, sets)]

        gaps = [[sums(gap**2) for gap in a - b] for a, b in combinations(influence, 2)]
        return cls(np.array(sums(None)), np.array(gaps).swapaxes(0, 2))

    @property
    def sizes(self) -> Values:
        """Kish's effective number of rows in each cell."""
        return np.nan_to_num(ratio(self.weight[0] ** 2, self.weight[1]))

    def uncertainty(self, area: int) -> Uncertainty:
        """Of each pair's difference in each set. That of ROC AUC, area 0, is DeLong's.

        AP's error rests on the few positives near the top, so its test takes Student's t.
        """
        variances = [
            delong_variance(np.moveaxis(ratio(gaps[area], weight), -1, 0), self.sizes.T)
            for weight, gaps in zip(*self, strict=True)
        ]
        _, error, freedom, fewest = Uncertainty.of_rows(variances, self.sizes.min(axis=1))
        freedom = np.maximum(degrees_of_freedom(fewest), 1.0) if area else freedom
        return Uncertainty(error, error, freedom, fewest)


def paired_test(difference: Floats, uncertainty: Uncertainty, level: float) -> dict[str, Floats]:
    """A symmetric interval and a two-sided p-value for each of some differences."""
    errors = np.array((uncertainty.standard_error, uncertainty.safe_error))
    errors[:, np.isnan(difference)] = np.nan
    alike = np.maximum(abs(difference), errors[1]) < ROUNDING
    # If all rows show one gap, as under a perfect and a constant model, allow for one that won't.
    errors = np.where(errors[1] < 1e-7 * abs(difference), ratio(1.0, uncertainty.size), errors)
    difference, (standard_error, error) = np.where(alike, 0, difference), np.where(alike, 0, errors)
    z = normal_deviate(np.where(alike, 0.0, ratio(difference, error)), uncertainty.freedom)
    margin = uncertainty._replace(safe_error=error).margin(level)
    low, high = np.maximum(difference - margin, -1.0), np.minimum(difference + margin, 1.0)
    p_value = np.vectorize(math.erfc, [float])(z / math.sqrt(2))
    return dict(zip(TEST_COLUMNS, (difference, low, high, standard_error, p_value), strict=True))


def holm(p_values: Floats) -> Floats:
    """Holm's correction for making all these tests. Undefined ones do not count."""
    order = p_values.argsort()[: np.count_nonzero(~np.isnan(p_values))]
    corrected = np.full(len(p_values), np.nan)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1.0)
