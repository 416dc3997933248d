"""`merge_states`: saved states as one evaluation, or the reason why they do not fit together."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.common.options import Names, Paths, explain_keywords, options_from
from streampr.common.polars_fork import require_polars
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.options import MergeOptions
from streampr.evaluation.outputs import check_outputs, protect_inputs, write_outputs
from streampr.evaluation.plan import Plan
from streampr.evaluation.result import Evaluation
from streampr.evaluation.running import baseline_of
from streampr.evaluation.saving import load_scores, read_plan


def merge_states(
    source: StrPath | Iterable[StrPath],
    *,
    report: Paths | None = (),
    title: str = "Model evaluation",
    curve: StrPath | None = None,
    save: StrPath | None = None,
    threshold: float | None = None,
    metric: Names = (),
    partial_auc: float | None = None,
    prevalence: float | None = None,
    baseline: StrPath | None = None,
    check: Names = (),
    check_segments: bool = False,
    maximize: str | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fpr: float | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
    memory: int | str = "1GB",
    spill_dir: StrPath | None = None,
) -> Evaluation:
    """Read saved states as one evaluation, which equals that of all their rows at once.

    The keywords are the options of `streampr merge`. One that may be repeated takes a list.

    >>> import pathlib, tempfile, polars as pl
    >>> from streampr import evaluate
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     days = [pathlib.Path(folder, name) for name in ("monday", "tuesday")]
    ...     _ = evaluate(pl.DataFrame({"y": [1, 0], "score": [0.9, 0.6]}), save=days[0])
    ...     _ = evaluate(pl.DataFrame({"y": [1, 0], "score": [0.4, 0.1]}), save=days[1])
    ...     merge_states(days).snapshot().roc_auc()
    0.75

    Returns:
        The evaluation, as `evaluate` gives it.

    Raises:
        InputError: The states differ in their models, segments or periods, or one is damaged.

    Args:
        source: A file from `evaluate(save=...)` or `Accumulator.save`, or a list of them.
    """
    return run_merge(source, options_from(MergeOptions, locals()))


explain_keywords(merge_states, MergeOptions)


def run_merge(source: StrPath | Iterable[StrPath], options: MergeOptions) -> Evaluation:
    """Check that the states belong together, join them, and write the files that are asked for."""
    require_polars("merge_states")
    paths = (
        [source] if isinstance(source, str) or not isinstance(source, Iterable) else list(source)
    )
    if wrong := [path for path in paths if not isinstance(path, str | PathLike)]:
        kind = type(wrong[0]).__name__
        raise InputError(f"a state must be a path, not {kind}: write it with save(path) first")
    if not paths:
        raise InputError("name one saved state or more")
    budget, plans = options.budget(), [read_plan(path) for path in paths]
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
    plan.request(options)
    baseline = baseline_of(options, plan, budget)

    grouped = load_scores(paths[first], budget)
    populations = [_Population.of(grouped)]
    for path, (_, named) in zip(paths, plans, strict=True):
        if path is not paths[first]:
            more = load_scores(path, budget, models=None if named else plan.models, beside=grouped)
            populations.append(_Population.of(more))
            try:
                grouped.merge(more, budget)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
    if baseline:
        baseline.check_labels(grouped.labels)
    # The negatives are as sampled as before, which a state must say to serve as a baseline.
    grouped.prevalence = options.prevalence or _joint_prevalence(populations)
    name = Path(paths[0]).name if len(paths) == 1 else f"{len(paths)} saved states"
    result = Evaluation(grouped, options, source=name, baseline=baseline)
    write_outputs(result, options)
    return result


class _Population(NamedTuple):
    """The weight of a state's positives, and of all the rows that it was sampled from."""

    prevalence: float | None
    positives: float
    whole: float

    @classmethod
    def of(cls, grouped: GroupedScores) -> "_Population":
        scores, rate = grouped.contents(grouped.plan.models[0]).scores, grouped.prevalence
        positives = scores.positives.weight
        return cls(
            rate, positives, positives / rate if rate else positives + scores.negatives.weight
        )


def _joint_prevalence(populations: list[_Population]) -> float | None:
    rates, positives, wholes = zip(*populations, strict=True)
    return rates[0] if len(set(rates)) == 1 else sum(positives) / (sum(wholes) or 1) or None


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
