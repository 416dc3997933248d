"""`evaluate`: the steps from a source and options to an evaluation."""

from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.common.options import Names, Paths, explain_keywords, options_from
from streampr.common.polars_fork import require_polars
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.options import EvaluateOptions, MergeOptions
from streampr.evaluation.outputs import check_outputs, protect_inputs, write_outputs
from streampr.evaluation.plan import Plan, plan_of
from streampr.evaluation.reading import Progress, no_progress, read_source
from streampr.evaluation.result import Evaluation
from streampr.evaluation.time_range import Instant, in_words
from streampr.scores.budget import Budget
from streampr.sources import Reader, Source

if TYPE_CHECKING:
    from streampr.evaluation.baseline import Baseline


# The keywords are written out for editors and type checkers. A test holds them to the options.
def evaluate(
    source: Source,
    *,
    label: str | None = None,
    score: Names = (),
    pos_label: object = None,
    neg_label: object = None,
    ignore_label: object = (),
    predicted: str | None = None,
    weight: str | None = None,
    by: Names = (),
    time: str | None = None,
    missing: Literal["error", "drop"] = "error",
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool = True,
    sheet: str | None = None,
    time_format: str | None = None,
    timezone: str = "UTC",
    count: str | None = None,
    positives: str | None = None,
    group: str | None = None,
    by_each: Names = (),
    report: Paths | None = (),
    title: str = "Model evaluation",
    curve: StrPath | None = None,
    save: StrPath | None = None,
    label_wait: timedelta | str | None = None,
    unlabelled: Literal["expire", "negative"] = "expire",
    labels: Any = None,
    id: Names = (),
    label_id: Names = (),
    label_time: str | None = None,
    label_encoding: str | None = None,
    since: Instant | None = None,
    until: Instant | None = None,
    every: int | str | timedelta | None = None,
    window: int | str | timedelta | None = None,
    compare: bool = False,
    classes: bool = False,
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
    max_scores: int | None = None,
    dask: object = None,
) -> Evaluation:
    """Evaluate the predictions in files, a pipe or frames, exactly and in bounded memory.

    The keywords are the options of `streampr eval`. One that may be repeated takes a list.

    >>> import polars as pl
    >>> rows = pl.DataFrame({"y": [1, 0, 1, 0], "score": [0.9, 0.6, 0.4, 0.1], "shop": [*"aabb"]})
    >>> result = evaluate(rows, by="shop", threshold=0.5, check="roc_auc>=0.7")
    >>> result.snapshot().roc_auc(), result.passed
    (0.75, True)
    >>> result.summary().select("segment", "roc_auc", "recall").rows()
    [('', 0.75, 0.5), ('shop=a', 1.0, 1.0), ('shop=b', 1.0, 0.0)]

    Returns:
        The figures of each model, segment and period, with the rows behind them.

    Raises:
        InputError: An option or a row cannot be used. The message names the file and the line.

    Args:
        source: A path, a glob, a folder, a cloud address or a list of those; "-" for standard
            input; a Polars or pandas frame, a dict of columns or anything with an Arrow stream; or
            an iterable of frames.
    """
    return run_evaluation(source, options_from(EvaluateOptions, locals()))


explain_keywords(evaluate, EvaluateOptions)


def run_evaluation(
    source: Source, options: EvaluateOptions, progress: Progress = no_progress
) -> Evaluation:
    """Check every option, read the source once, and write the files that are asked for."""
    require_polars("evaluate")
    plan, budget = plan_of(options), options.budget()
    plan.request(options)
    check_outputs(options)
    reader = _open(source, options, plan, budget, progress)
    protect_inputs(options, reader.files)
    plan = replace(plan, models=reader.columns.scores)
    if plan.compare and len(plan.models) < 2:
        raise InputError("compare (--compare) needs two models or more: repeat score (--score)")
    if baseline := baseline_of(options, plan, budget):
        baseline.check_labels(options.class_labels())

    if options.dask is None:
        grouped, kept = read_source(reader, GroupedScores(plan), budget, progress), None
    else:
        from streampr.evaluation.dask.reading import ClusterSource

        grouped, kept = ClusterSource(reader, plan, options).read(budget, progress)
    if options.labels is not None:
        grouped.left_out.update(reader.left_out)
    if baseline:
        baseline.check_labels(grouped.labels)
    grouped.prevalence = options.prevalence

    comparisons = None
    if plan.compare or plan.group is not None:
        from streampr.evaluation.rowwise.analysis import KeptTables, analyse_rows

        progress("Comparing" if plan.compare else "Grouping", None)
        comparisons = analyse_rows(
            grouped, kept or KeptTables.taken_from(grouped, budget), baseline
        )
        del kept
    progress("Ranking", None)
    absence = _absence(grouped)
    result = Evaluation(grouped, options, source=reader.name + absence, baseline=baseline)
    if comparisons:
        result.paired_tests = comparisons.frame(result.segments)
    result.report_content()  # computes every table now, while any cluster is still there
    protect_inputs(options, reader.files)  # a generator of paths has named them all only now
    progress("Writing", None)
    if absence:
        # A job that mails its report must not send an earlier one on the day of an outage.
        write_outputs(result, replace(options, curve=None, save=None))
        raise InputError(result.source)
    write_outputs(result, options)
    return result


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


def _absence(grouped: GroupedScores) -> str:
    """What to say after the source's name if no row lies in the range of time."""
    if grouped.predictions or not grouped.plan.time_range:
        return ""
    young = ", except for any that are younger than --label-wait and so no negatives yet"
    words = f": no row has a time {in_words(grouped.plan.time_range)}"
    return words + young * bool(grouped.left_out["too_young_predictions"])


def _open(
    source: Source, options: EvaluateOptions, plan: Plan, budget: Budget, progress: Progress
) -> Any:
    """The source's reader, or that of its join with the labels."""
    columns = options.columns(by=plan.by, classes=plan.classes, time_range=plan.time_range)
    if options.labels is not None:
        from streampr.joining.reader import JoinedReader

        return JoinedReader(source, columns, options, options, budget, progress)
    # Scores alone can be held against a baseline, but not compared with each other or grouped.
    if options.baseline is not None and not plan.compare and plan.group is None:
        columns = replace(columns, optional={"label"})
    return Reader(source, columns, options)
