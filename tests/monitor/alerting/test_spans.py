"""The test on a share keeps to its stated chance, by the binomial distribution itself."""

import numpy as np
import pytest
from scipy import stats

from streampr.monitor.alerting.spans import Evidence, gap_and_variances


def falls(counts, rows, limit):
    share, sizes = counts / rows, np.full(len(counts), float(rows))
    observed = Evidence(share, share * (1 - share) / rows, sizes, sizes)
    gap, own, theirs = gap_and_variances("share", observed, Evidence.exactly(np.array([limit])))
    return gap / np.sqrt(own + theirs)


@pytest.mark.parametrize("rows", [20, 100, 1000, 100_000])
@pytest.mark.parametrize("limit", [0.001, 0.01, 0.15, 0.5, 0.97])
def test_a_share_at_its_limit_passes_the_critical_value_about_as_seldom_as_stated(rows, limit):
    counts = np.arange(rows + 1)
    chances, found = stats.binom.pmf(counts, rows, limit), falls(counts, rows, limit)
    for sign in (1, -1):
        assert chances[sign * found > 4].sum() < 5 * stats.norm.sf(4)


def test_a_share_that_falls_to_nothing_is_clear():
    assert falls(np.array([0]), 2000, 0.01) > 5
