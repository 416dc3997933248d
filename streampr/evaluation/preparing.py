"""The request and the baseline that options name, checked before any row is read."""

from typing import TYPE_CHECKING

from streampr.evaluation.grouped_scores import Plan
from streampr.evaluation.options import EvaluateOptions, MergeOptions
from streampr.evaluation.outputs import protect_inputs
from streampr.figures.options import ResultOptions
from streampr.figures.request import Request
from streampr.scores.budget import Budget

if TYPE_CHECKING:
    from streampr.evaluation.baseline import Baseline


def request_of(options: ResultOptions, plan: Plan) -> Request:
    """The figures that options ask of rows that are kept by a plan."""
    given = ["classes"] * plan.classes + ["group"] * (plan.group is not None)
    return Request.of(options, given=given, max_scores=plan.max_scores)


def baseline_of(
    options: EvaluateOptions | MergeOptions, plan: Plan, budget: Budget
) -> "Baseline | None":
    """The baseline that options name, if any, for rows that are kept by a plan."""
    if options.baseline is None:
        return None
    from streampr.evaluation.baseline import Baseline

    baseline = Baseline.load(options.baseline, plan, options.prevalence, budget)
    protect_inputs(options, [options.baseline])
    return baseline
