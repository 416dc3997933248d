"""Exact PR and ROC curves, AUC and average precision, as predictions arrive.

`Accumulator` measures inside a program, `evaluate` reads files and frames of any size, and
`Monitor` watches a live model. `roc_auc_score` and its kin stand in for scikit-learn's.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streampr.charts.api import (
        det_chart,
        gain_chart,
        lift_chart,
        pr_chart,
        reliability_chart,
        roc_chart,
        score_chart,
        timeline_chart,
    )
    from streampr.common.errors import (
        ClusterError,
        InputError,
        MissingExtraError,
        StateError,
        StorageError,
        StreamprError,
    )
    from streampr.evaluation import Evaluation, evaluate
    from streampr.evaluation.merging import merge_states
    from streampr.figures.conditions import CheckResult
    from streampr.figures.snapshot import BreakEven, Snapshot
    from streampr.metrics.bounds import Bounds
    from streampr.metrics.confusion import Confusion
    from streampr.metrics.intervals import Interval
    from streampr.monitor import Monitor
    from streampr.stream.accumulator import Accumulator, load
    from streampr.stream.rolling import rolling_roc_auc
    from streampr.training.multi_accumulator import MultiAccumulator
    from streampr.training.sklearn_functions import (
        average_precision_score,
        precision_recall_curve,
        roc_auc_score,
        roc_curve,
    )

__all__ = [
    "Accumulator",
    "Bounds",
    "BreakEven",
    "CheckResult",
    "ClusterError",
    "Confusion",
    "Evaluation",
    "InputError",
    "Interval",
    "MissingExtraError",
    "Monitor",
    "MultiAccumulator",
    "Snapshot",
    "StateError",
    "StorageError",
    "StreamprError",
    "average_precision_score",
    "det_chart",
    "evaluate",
    "gain_chart",
    "lift_chart",
    "load",
    "merge_states",
    "pr_chart",
    "precision_recall_curve",
    "reliability_chart",
    "roc_auc_score",
    "roc_chart",
    "roc_curve",
    "rolling_roc_auc",
    "score_chart",
    "timeline_chart",
]

# Each name is loaded on first use, so that a service pays for neither Polars nor Altair.
_HOMES = {
    "charts.api": [name for name in __all__ if name.endswith("_chart")],
    "common.errors": [name for name in __all__ if name.endswith("Error")],
    "evaluation": ("Evaluation", "evaluate"),
    "evaluation.merging": ("merge_states",),
    "monitor": ("Monitor",),
    "stream.accumulator": ("Accumulator", "load"),
    "stream.rolling": ("rolling_roc_auc",),
    "training.multi_accumulator": ("MultiAccumulator",),
    "training.sklearn_functions": [n for n in __all__ if n.endswith(("_score", "_curve"))],
    "figures.conditions": ("CheckResult",),
    "figures.snapshot": ("BreakEven", "Snapshot"),
    "metrics.bounds": ("Bounds",),
    "metrics.confusion": ("Confusion",),
    "metrics.intervals": ("Interval",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"streampr.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'streampr' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
