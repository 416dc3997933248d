"""Generated predictions of AUC about 0.86, in the shapes that change an evaluator's speed."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Shape:
    positive_rate: float = 0.1
    decimals: int | None = None
    dtype: type = np.float64
    weighted: bool = False
    presorted: bool = False


USUAL = Shape()
OTHER_SHAPES = {
    "0.1% positives": Shape(positive_rate=0.001),
    "50% positives": Shape(positive_rate=0.5),
    "2 decimals": Shape(decimals=2),
    "float32": Shape(dtype=np.float32),
    "weights": Shape(weighted=True),
    "presorted": Shape(presorted=True),
}


def predictions(rows: int, shape: Shape = USUAL, seed: int = 0):
    """Labels, scores, and weights or None."""
    rng = np.random.default_rng(seed)
    labels = rng.random(rows) < shape.positive_rate
    labels[0] = True
    scores = 1 / (1 + np.exp(2 - rng.normal(size=rows) - 1.5 * labels))
    if shape.decimals is not None:
        scores = scores.round(shape.decimals)
    if shape.presorted:
        order = scores.argsort()
        labels, scores = labels[order], scores[order]
    return labels, scores.astype(shape.dtype), rng.lognormal(size=rows) if shape.weighted else None
