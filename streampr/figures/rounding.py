"""Thresholds as they compare with scores that came as float32, float16 or bfloat16."""

import numpy as np

from streampr.metrics.corners import Values
from streampr.values.rows import BFLOAT16

_TYPES = {32: np.float32, 16: np.float16, BFLOAT16: np.float32}


def as_score(threshold: Values, score_bits: int) -> Values:
    """A threshold, or an array of them, rounded to the scores' type as NumPy and PyTorch do.

    >>> bool(as_score(0.7, 32) == np.float32(0.7))
    True
    """
    if score_bits not in _TYPES:
        return threshold
    with np.errstate(over="ignore"):
        narrow = np.array(threshold, np.float64, ndmin=1).astype(_TYPES[score_bits])
    if score_bits == BFLOAT16:  # the upper half of a float32, with ties going to even
        bits = narrow.view(np.uint32)
        narrow = ((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000).view(np.float32)
    return narrow.astype(np.float64).reshape(np.shape(threshold))[()]


def tenths(score_bits: int) -> Values:
    """The inner edges of ten equal bins of probabilities. A score of 0.7 opens the eighth."""
    return as_score(np.arange(1, 10) / 10, score_bits)
