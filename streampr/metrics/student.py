"""Student's t distribution, by way of the normal deviate that has the same tail.

This is Wallace's approximation. The 95% quantile is 0.3% too large at 5 degrees of freedom, closer
above that, and further on the safe side below.
"""

import numpy as np

from streampr.metrics.corners import Values


def normal_deviate(t: Values, freedom: Values) -> Values:
    """The z that is as far out as `t`, without its sign."""
    return _shrinkage(freedom) * np.sqrt(freedom * np.log1p(t**2 / freedom))


def t_quantile(z: Values, freedom: Values) -> Values:
    """The t that is as far out as `z`, without its sign."""
    return np.sqrt(freedom * np.expm1((z / _shrinkage(freedom)) ** 2 / freedom))


def _shrinkage(freedom: Values) -> Values:
    return 1 - 2 / (8 * freedom + 3)
