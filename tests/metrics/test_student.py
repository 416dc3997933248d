import numpy as np
import pytest
from scipy import stats

from streampr.metrics.intervals import normal_deviate, t_quantile

FREEDOM = np.array([5, 9.5, 30, 1e3, 1e9])


@pytest.mark.parametrize(("tail", "tolerance"), [(0.025, 0.003), (0.005, 0.01), (1e-6, 0.1)])
def test_quantiles_are_close_to_the_exact_ones_and_can_be_undone(tail, tolerance):
    t = t_quantile(stats.norm.isf(tail), FREEDOM)
    assert t == pytest.approx(stats.t.isf(tail, FREEDOM), rel=tolerance)
    assert normal_deviate(t, FREEDOM) == pytest.approx(stats.norm.isf(tail))


def test_few_degrees_of_freedom_err_on_the_wide_side():
    freedom = np.array([1, 2, 3, 4])
    assert (t_quantile(stats.norm.isf(0.025), freedom) > stats.t.isf(0.025, freedom)).all()
