"""The summary of every group in a store: small groups by the block, large ones by snapshot."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.cpu import threaded_map
from streampr.metrics.summary import block_figures
from streampr.scores.groups import GroupStore
from streampr.stream.snapshot import Snapshot


def summarise_groups(
    store: GroupStore, groups: int, level: float = 0.95
) -> dict[str, NDArray[Any]]:
    """The fields of `Snapshot.summary`, each as an array over the groups 0 to `groups`."""
    plan = store.plan(groups) or [range(1)]
    large = {
        code: Snapshot(store.freeze([code])).summary(level=level)
        for code in plan
        if isinstance(code, int)
    }

    def figures(codes: range | int) -> dict[str, Any]:
        return large[codes] if isinstance(codes, int) else block_figures(store.block(codes), level)

    parts = list(threaded_map(figures, plan))
    return {name: np.hstack([part[name] for part in parts])[:groups] for name in parts[0]}
