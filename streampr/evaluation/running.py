"""Read a source to its end, and answer for it."""

from dataclasses import replace
from itertools import chain
from typing import Any

from streampr.common.errors import InputError
from streampr.common.polars_fork import require_polars
from streampr.evaluation.grouped_scores import GroupedScores, Plan
from streampr.evaluation.options import EvaluateOptions, takes_keywords
from streampr.evaluation.outputs import budget_of, check_outputs, protect_inputs
from streampr.evaluation.periods import Periods
from streampr.evaluation.reading import Progress, no_progress, read_scores
from streampr.evaluation.result import Evaluation, baseline_of, request_of
from streampr.evaluation.time_range import in_words, time_range_of
from streampr.scores.budget import Budget
from streampr.sources import Columns, Reader, Source
from streampr.values.checking import check_count


def run_evaluation(
    source: Source, options: EvaluateOptions, progress: Progress = no_progress
) -> Evaluation:
    """Evaluate the predictions in files, a pipe or frames, exactly and in bounded memory.

    >>> import polars as pl
    >>> rows = pl.DataFrame({"y": [1, 0, 1, 0], "score": [0.9, 0.6, 0.4, 0.1]})
    >>> evaluate(rows).snapshot().roc_auc()
    0.75

    `source` is a path, a glob, a folder or a list of those; "-" for standard input; a Polars
    DataFrame or LazyFrame; a pandas frame; or an iterable of frames. The keywords are the options
    of `streampr eval`, with underscores for hyphens, and `header=False` for `--no-header`.
    """
    require_polars("evaluate")
    request_of(
        options, Plan((), (), None, options.classes, options.max_scores, group=options.group)
    )
    if options.max_scores is not None:
        check_count(options.max_scores, "max_scores", least=2)
    _check_combinations(options)
    check_outputs(options)
    budget, periods = budget_of(options), _periods_of(options)
    time_range = _time_range_of(options)
    breakdowns = options.breakdowns(options.by)
    by = tuple(dict.fromkeys(chain(*breakdowns)))
    columns = options.columns(by=by, classes=options.classes, optional=_optional_columns(options))
    reader = _open(source, columns, options, budget, progress)
    protect_inputs(options, reader.files)
    models = reader.columns.scores
    plan = Plan(models, by, periods, options.classes, options.max_scores, breakdowns, time_range)
    plan = replace(plan, compare=options.compare, group=options.group)
    if options.compare and len(models) < 2:
        raise InputError("compare (--compare) needs two models or more: repeat score (--score)")
    baseline = baseline_of(options, plan, budget)
    if options.dask is None:
        grouped, kept = read_scores(reader, GroupedScores(plan), budget, progress), None
    else:
        from streampr.evaluation.dask.reading import ClusterSource

        grouped, kept = ClusterSource(reader, plan, options).read(budget, progress)
    if options.labels is not None:
        grouped.left_out.update(reader.left_out)
    if time_range and not grouped.predictions:
        raise InputError(f"{reader.name}: no row has a time {in_words(time_range)}")
    grouped.prevalence = options.prevalence
    analysis = None
    if plan.compare or plan.group is not None:
        from streampr.evaluation.rowwise.analysis import Analysis, KeptTables

        progress("Comparing" if plan.compare else "Grouping", None)
        analysis = Analysis(grouped, kept or KeptTables.taken_from(grouped, budget), baseline)
        grouped.group_figures = analysis.group_figures
    progress("Ranking", None)
    result = Evaluation(grouped, options, source=reader.name, baseline=baseline)
    if analysis and plan.compare:
        result.paired_tests = analysis.comparisons(result.segments)
    del analysis, kept  # and with them the kept rows
    result.report_content()  # computes every table now, while any cluster is still there
    protect_inputs(options, reader.files)  # a generator of paths has named them all only now
    progress("Writing", None)
    result.write(options)
    return result


evaluate = takes_keywords(EvaluateOptions, run_evaluation, name="evaluate")


def _check_combinations(options: EvaluateOptions) -> None:
    if options.compare and options.classes:
        raise InputError("compare (--compare) needs models of one label, not one for each class")
    if options.group is not None and options.dask is not None:
        raise InputError(
            "group (--group) cannot be combined with dask (--dask): one machine takes any number "
            "of groups, within memory (--memory)"
        )
    if options.group is not None and options.max_scores is not None:
        raise InputError(
            "group (--group) needs every row's exact score, so it cannot be combined with "
            "max_scores (--max-scores): bound the memory with memory (--memory)"
        )


def _optional_columns(options: EvaluateOptions) -> frozenset[str]:
    """Scores alone can be held against a baseline, but not compared with each other or grouped."""
    needs_labels = options.compare or options.group is not None or options.labels is not None
    return frozenset(() if options.baseline is None or needs_labels else ["label"])


def _open(
    source: Source, columns: Columns, options: EvaluateOptions, budget: Budget, progress: Progress
) -> Any:
    """The source's reader, or that of its join with the labels."""
    options.id_columns()  # which refuses the options of a join without one
    if options.labels is None:
        return Reader(source, columns, options)
    if options.dask is not None:
        raise InputError("dask (--dask) reads one source, so it cannot be combined with --labels")
    from streampr.joining.reader import JoinedReader

    return JoinedReader(source, columns, options, options, budget, progress)


def _time_range_of(options: EvaluateOptions) -> range | None:
    time_range = time_range_of(options.since, options.until, options.reading().timezone)
    if time_range and options.time is None:
        raise InputError("since and until need the column of times: name it with time (--time)")
    return time_range


def _periods_of(options: EvaluateOptions) -> Periods | None:
    periods = Periods.of(options.every, options.window, options.timezone)
    if periods is None and options.time is not None:
        return Periods.of("1d", None, options.timezone)
    if periods and periods.timed and options.time is None:
        raise InputError("periods of time need the column of times: name it with time (--time)")
    return periods
