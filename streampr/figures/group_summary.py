"""Being replaced by `measuring`."""

from streampr.figures.measuring import Columns, Groups, measure_groups
from streampr.figures.request import Request
from streampr.figures.workings import LEVEL
from streampr.scores.groups import Unions

__all__ = ["LEVEL", "Groups", "summarise_groups"]


def summarise_groups(store: Groups, unions: Unions, prevalence: float | None = None) -> Columns:
    columns = measure_groups(store, unions, Request(prevalence=prevalence))
    return {name: columns[name] for name in columns if name not in ("rows", "positive_rate")}
