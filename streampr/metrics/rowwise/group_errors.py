"""Errors for rows that come in groups, such as users, of which only the groups are independent.

The influences of a group's rows are added up before they are squared. Every sum here is for each
set of rows, and for each contrast: the models, and then the differences of any pairs of them.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.metrics.corners import Values, ratio, sum_groups
from streampr.metrics.intervals import Uncertainty, degrees_of_freedom

# A group that is the whole of a class leaves nothing to compare it with.
_MOST_LEVERAGE = 1 - 1e-12
# Kish's number of groups takes the rows of each to be wholly alike, so it is a little too small.
# This was chosen by simulation: see scripts/group_coverage.py.
_FREEDOM_PER_EFFECTIVE_GROUP = 1.25


class GroupSizes(NamedTuple):
    """The groups of each set. The first fields are by cell, and the others count mixed groups."""

    groups: Floats
    squared_shares: Floats
    any_class: Floats
    mixed: Floats  # those that have both classes
    mixed_share: Floats  # of the weight of the set

    @classmethod
    def of(cls, shares: Floats, weights: Floats, bounds: Ints) -> "GroupSizes":
        """From each group's share of either class, and its weight if it is mixed."""
        return cls(
            *(_sums(terms, bounds).T for terms in (shares > 0, shares * shares)),
            *(_sums(terms, bounds) for terms in (shares.any(axis=0), weights > 0, weights)),
        )

    @property
    def effective(self) -> Values:
        """Kish's effective number of groups in each cell."""
        return np.nan_to_num(ratio(1.0, self.squared_shares))


class InfluenceSums(NamedTuple):
    """The squares and products of the groups' influences, by area, contrast and set."""

    negatives: Floats
    positives: Floats
    products: Floats
    jackknife: Floats

    @classmethod
    def of(cls, influence: Floats, shares: Floats, bounds: Ints) -> "InfluenceSums":
        """`influence` is by contrast, area, class and group."""
        negatives, positives = influence.transpose(2, 1, 0, 3)
        # Leaving a group out moves a figure by more than its influence, since the rest is less.
        rest = 1 - np.minimum(shares, _MOST_LEVERAGE)
        left_out = negatives / rest[0] + positives / rest[1]
        factors = (negatives, negatives), (positives, positives), (negatives, positives)
        return cls(*(_sums(a * b, bounds) for a, b in (*factors, (left_out, left_out))))

    def uncertainty(self, area: int, sizes: GroupSizes) -> Uncertainty:
        """ROC AUC has Obuchowski's standard error. One row to a group gives that of rows."""
        of_negatives, of_positives, of_products, jackknife = (sums[area] for sums in self)
        counts = (*sizes.groups.T, sizes.any_class)
        factors = [ratio(count, count - 1) if area == 0 else 1.0 for count in counts]
        variance = of_negatives * factors[0] + of_positives * factors[1]
        variance += 2 * of_products * factors[2]
        effective, groups = sizes.effective.min(axis=1), sizes.groups.min(axis=1)
        size = groups if area == 0 else sizes.groups[:, 1]
        return _uncertainty(variance, jackknife, effective, groups, size)


class MeanSums(NamedTuple):
    """The sums behind a weighted mean of the groups' AUCs, by contrast and set."""

    mean: Floats
    squared_shares: Floats
    moments: Floats  # the AUC to the powers 0, 1 and 2: by squared share, and for the jackknife

    @classmethod
    def of(cls, aucs: Floats, shares: Floats, bounds: Ints) -> "MeanSums":
        """`aucs` is by contrast and group. The shares of a set add up to 1."""
        powers = np.array((np.ones_like(aucs), aucs, aucs * aucs))
        weights = shares**2, (shares / (1 - np.minimum(shares, _MOST_LEVERAGE))) ** 2
        moments = np.array([_sums(powers * weight, bounds) for weight in weights])
        return cls(_sums(aucs * shares, bounds), moments[0, 0, 0], moments)

    def uncertainty(self, groups: Floats) -> Uncertainty:
        """The standard error is the usual one of a ratio of sums."""
        zeroth, first, second = self.moments.swapaxes(0, 1)
        squares = second - self.mean * (2 * first - self.mean * zeroth)
        # What is left of equal AUCs is the rounding of that difference.
        plain, jackknife = np.where(squares > 1e-14 * second, squares, 0.0)
        effective = np.nan_to_num(ratio(1.0, self.squared_shares))
        return _uncertainty(plain * ratio(groups, groups - 1), jackknife, effective, groups, groups)


def with_pairs(by_model: Floats) -> Floats:
    """The contrasts of some models: each of them, and then each pair's difference."""
    return np.array([*by_model, *(a - b for a, b in combinations(by_model, 2))])


def _uncertainty(
    variance: Floats, jackknife: Floats, effective: Floats, groups: Floats, size: Floats
) -> Uncertainty:
    """`effective` and `groups` are those of the class that has fewer."""
    freedom = np.minimum(_FREEDOM_PER_EFFECTIVE_GROUP * degrees_of_freedom(effective), groups - 1)
    defined = freedom > 0
    errors = np.sqrt(np.where(defined, np.maximum((variance, jackknife), 0.0), np.nan))
    rest = np.maximum(freedom, 1.0), np.where(defined, size, 1.0)
    return Uncertainty(*errors, *(np.broadcast_to(part, variance.shape) for part in rest))


def _sums(terms: Values, bounds: Ints) -> Floats:
    """Along the last axis, the sum of each set's groups."""
    rows = terms.reshape(int(np.prod(terms.shape[:-1])), -1).astype(np.float64, copy=False)
    return np.array([sum_groups(row, bounds) for row in rows]).reshape(*terms.shape[:-1], -1)
