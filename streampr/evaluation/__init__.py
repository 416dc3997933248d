"""Evaluate several models at once, by segment and by period."""

from streampr.evaluation.result import Evaluation
from streampr.evaluation.running import evaluate

__all__ = ["Evaluation", "evaluate"]
