"""Join saved states into one evaluation, or say why they do not belong together."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.common.polars_fork import require_polars
from streampr.evaluation.grouped_scores import Plan
from streampr.evaluation.options import MergeOptions, takes_keywords
from streampr.evaluation.outputs import budget_of, check_outputs, protect_inputs
from streampr.evaluation.result import Evaluation, baseline_of, request_of
from streampr.evaluation.saving import load_scores, read_plan


def run_merge(source: StrPath | Iterable[StrPath], options: MergeOptions) -> Evaluation:
    """Read states that `evaluate(save=...)` or `Accumulator.save` wrote, as one evaluation.

    The result equals that of evaluating all their rows at once. One state alone is just read.
    The keywords are the options of `streampr merge`.
    """
    require_polars("merge_states")
    paths = [source] if isinstance(source, str | PathLike) else list(source)
    if not paths:
        raise InputError("name one saved state or more")
    budget, plans = budget_of(options), [read_plan(path) for path in paths]
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError("a state is named twice, which would count its rows twice")
    for path, (saved, _) in zip(paths, plans, strict=True):
        if saved.group is not None:
            raise InputError(
                f"cannot merge {path}: it was evaluated with group (--group) {saved.group!r}, and "
                "a state does not keep the group of each row. It can serve as a baseline. To join "
                "such results, evaluate their files together"
            )
    check_outputs(options)
    protect_inputs(options, paths)
    first = next((i for i, (_, named) in enumerate(plans) if named), 0)
    plan = plans[first][0]
    for path, (other, named) in zip(paths, plans, strict=True):
        if path is not paths[first] and (reason := _obstacle(plan, other, named=named)):
            raise InputError(f"cannot merge {paths[first]} and {path}: {reason}")
    request_of(options, plan)
    baseline = baseline_of(options, plan, budget)

    grouped = load_scores(paths[first], budget)
    for path, (_, named) in zip(paths, plans, strict=True):
        if path is not paths[first]:
            more = load_scores(path, budget, models=None if named else plan.models, beside=grouped)
            try:
                grouped.merge(more, budget)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
    grouped.prevalence = options.prevalence
    name = Path(paths[0]).name if len(paths) == 1 else f"{len(paths)} saved states"
    result = Evaluation(grouped, options, source=name, baseline=baseline)
    result.write(options)
    return result


merge_states = takes_keywords(MergeOptions, run_merge, name="merge_states")


def _obstacle(mine: Plan, theirs: Plan, *, named: bool) -> str | None:
    """Why two plans cannot be merged. An accumulator's rows may join any single model."""
    same_models = set(mine.models) == set(theirs.models) if named else len(mine.models) == 1
    if not same_models:
        return f"their models differ ({list(mine.models)} and {list(theirs.models)})"
    for what, a, b in (
        ("segment columns", *(_listed(plan.breakdowns) for plan in (mine, theirs))),
        ("periods", mine.periods, theirs.periods),
        ("max_scores", mine.max_scores, theirs.max_scores),
    ):
        if a != b:
            return f"their {what} differ ({a or 'none'} and {b or 'none'})"
    if mine.classes != theirs.classes:
        return "only one of them is multiclass"
    if mine.periods and not mine.periods.timed:
        return "their periods are numbers of rows, and their rows have no common order"
    return None


def _listed(breakdowns: tuple[tuple[str, ...], ...]) -> str:
    return ", ".join(str(list(names)) for names in breakdowns)
