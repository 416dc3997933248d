"""The pass over a source, which files every row's scores."""

from collections.abc import Callable

from streampr.common.threads import Workers
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.scores.budget import Budget
from streampr.sources import Batch, Reader

# Is told what is being done, and the share of it that is done if that is known.
Progress = Callable[[str, float | None], None]


def no_progress(task: str, share: float | None) -> None:
    """For a caller that shows none."""


def read_source(
    reader: Reader, grouped: GroupedScores, budget: Budget, progress: Progress = no_progress
) -> GroupedScores:
    """Add every batch of a reader to grouped scores, within a budget."""

    def store(batch: Batch) -> None:
        grouped.add(batch)
        budget.enforce(grouped.stores())

    # One batch is stored while the next is read. Reading stays here, where Ctrl-C can end a wait.
    with Workers(1) as thread:
        stored = thread.submit(lambda: None)
        for number, batch in enumerate(reader):
            stored.result()
            stored = thread.submit(store, batch)
            if number == 0:
                stored.result()  # most limits are broken at once, and are then refused at once
            progress("Reading", reader.progress)
        stored.result()
    if not grouped.plan.classes:
        grouped.name_labels(reader.labels)
    return grouped
