"""Read a source to its end, and answer for it."""

from itertools import chain
from typing import Any

from streampr.common.errors import InputError
from streampr.common.polars_fork import require_polars
from streampr.evaluation.grouped_scores import GroupedScores, Plan
from streampr.evaluation.options import EvaluateOptions, takes_keywords
from streampr.evaluation.outputs import budget_of, check_outputs, protect_inputs
from streampr.evaluation.periods import Periods
from streampr.evaluation.questions import Questions
from streampr.evaluation.reading import Progress as Progress
from streampr.evaluation.reading import no_progress
from streampr.evaluation.reading import read_scores as read_scores
from streampr.evaluation.result import Evaluation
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
    Questions.of(options, classes=options.classes, max_scores=options.max_scores)
    if options.max_scores is not None:
        check_count(options.max_scores, "max_scores", least=2)
    check_outputs(options)
    budget, periods = budget_of(options), _periods_of(options)
    time_range = _time_range_of(options)
    breakdowns = options.breakdowns(options.by)
    by = tuple(dict.fromkeys(chain(*breakdowns)))
    reader = _open(
        source, options.columns(by=by, classes=options.classes), options, budget, progress
    )
    protect_inputs(options, reader.files)
    models = reader.columns.scores
    plan = Plan(models, by, periods, options.classes, options.max_scores, breakdowns, time_range)
    if options.compare:
        from streampr.evaluation.comparison.second_pass import (
            check_comparable,
            compare_models,
            local_pass,
        )

        check_comparable(reader, plan)
    if options.dask is None:
        remote, grouped = None, read_scores(reader, GroupedScores(plan), budget, progress)
    else:
        from streampr.evaluation.dask.reading import ClusterSource

        remote = ClusterSource(reader, plan, options)
        grouped = remote.read(budget, progress)
    if options.labels is not None:
        grouped.left_out.update(reader.left_out)
    if time_range and not grouped.predictions:
        raise InputError(f"{reader.name}: no row has a time {in_words(time_range)}")
    grouped.prevalence = options.prevalence
    progress("Ranking", None)
    result = Evaluation(grouped, options, source=reader.name)
    result.report_content()  # computes every table now, while any cluster is still there
    if options.compare:
        progress("Comparing", None)
        second_pass = remote.second_pass(grouped) if remote else local_pass(reader, grouped, budget)
        result.paired_tests = compare_models(result, *second_pass)
    protect_inputs(options, reader.files)  # a generator of paths has named them all only now
    progress("Writing", None)
    result.write(options)
    return result


evaluate = takes_keywords(EvaluateOptions, run_evaluation, name="evaluate")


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
