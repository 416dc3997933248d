"""Exact PR and ROC curves, AUC and average precision, as predictions arrive."""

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
    from streampr.figures.snapshot import Snapshot
    from streampr.monitor import Monitor
    from streampr.stream.accumulator import Accumulator, load
    from streampr.stream.rolling import rolling_roc_auc

__all__ = [
    "Accumulator",
    "ClusterError",
    "Evaluation",
    "InputError",
    "MissingExtraError",
    "Monitor",
    "Snapshot",
    "StateError",
    "StorageError",
    "StreamprError",
    "det_chart",
    "evaluate",
    "gain_chart",
    "lift_chart",
    "load",
    "merge_states",
    "pr_chart",
    "reliability_chart",
    "roc_chart",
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
    "figures.snapshot": ("Snapshot",),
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
