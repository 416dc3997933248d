"""The plan of an evaluation: its models, segments and periods, and the rows that it takes."""

from dataclasses import dataclass, field
from itertools import chain

from streampr.common.errors import InputError
from streampr.evaluation.options import EvaluateOptions
from streampr.evaluation.periods import Periods
from streampr.evaluation.time_range import time_range_of
from streampr.figures.options import ResultOptions
from streampr.figures.request import Request
from streampr.values.batch import Batch
from streampr.values.checking import check_count


@dataclass(frozen=True)
class Plan:
    """The layout of an evaluation, which a saved state keeps."""

    models: tuple[str, ...]
    #: The columns of all breakdowns.
    by: tuple[str, ...] = ()
    periods: Periods | None = None
    #: Whether each model is one class against the rest.
    classes: bool = False
    max_scores: int | None = None
    #: The columns of each breakdown into segments. By default there is one, by all of `by`.
    breakdowns: tuple[tuple[str, ...], ...] = ()
    #: The times of the rows to take, in microseconds.
    time_range: range | None = field(default=None, compare=False)
    #: Whether the models get paired tests.
    compare: bool = field(default=False, compare=False)
    #: The column of users, patients or other groups whose rows are not independent.
    group: str | None = None

    def __post_init__(self) -> None:
        if self.by and not self.breakdowns:
            object.__setattr__(self, "breakdowns", (self.by,))

    def request(self, options: ResultOptions) -> Request:
        """The figures that options ask of these rows. Refuses those that cannot be had."""
        given = ["classes"] * self.classes + ["group"] * (self.group is not None)
        return Request.of(options, given=given, max_scores=self.max_scores)

    def within(self, batch: Batch) -> Batch:
        """The rows of a batch that lie in the range of time."""
        outside = batch.outside(self.time_range)
        return batch if outside is None or not outside.any() else batch[(~outside).nonzero()[0]]


def plan_of(options: EvaluateOptions) -> Plan:
    """The plan but for its models, which only the source can name."""
    _check_combinations(options)
    if options.max_scores is not None:
        check_count(options.max_scores, "max_scores", least=2)
    timezone = options.reading().timezone
    periods = Periods.of(options.every, options.window, timezone)
    time_range = time_range_of(options.since, options.until, timezone)
    if options.time is not None:
        periods = periods or Periods.of("1d", None, timezone)
    elif time_range or (periods and periods.timed):
        needing = "since and until (--since, --until)" if time_range else "periods of time"
        raise InputError(f"{needing} need the column of times: name it with time (--time)")
    breakdowns = options.breakdowns(options.by)
    return Plan(
        models=(),
        by=tuple(dict.fromkeys(chain(*breakdowns))),
        breakdowns=breakdowns,
        periods=periods,
        time_range=time_range,
        classes=options.classes,
        max_scores=options.max_scores,
        compare=options.compare,
        group=options.group,
    )


def _check_combinations(options: EvaluateOptions) -> None:
    options.id_columns()  # which refuses the options of a join without one
    if options.labels is not None and options.dask is not None:
        raise InputError("dask (--dask) reads one source, so it cannot be combined with --labels")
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
