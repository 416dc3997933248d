"""Compare every pair of models on the same rows, in a second pass over the source."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import combinations

import numpy as np
import polars as pl

from streampr.common.arrays import Floats
from streampr.common.errors import InputError
from streampr.evaluation.comparison.sweep import Handle, Sweeper, ThisProcess, Workers
from streampr.evaluation.grouped_scores import GroupedScores, Plan
from streampr.evaluation.result import Evaluation
from streampr.evaluation.segments import GroupIndex, display_order
from streampr.figures.group_summary import LEVEL
from streampr.metrics.paired import paired_tests
from streampr.metrics.placements import CELL, FIRST_MODEL, WEIGHT
from streampr.scores.budget import Budget
from streampr.sources import Batch, Reader

# The rows as they were read, and as they are dealt for one model and for the next.
_COPIES = 3
_AUC_TOLERANCE = 1e-9


def check_comparable(reader: Reader, plan: Plan) -> None:
    """Refuse, before the first pass, what a second one could not do."""
    if plan.classes:
        raise InputError("compare (--compare) needs models of one label, not one for each class")
    if len(plan.models) < 2:
        raise InputError("compare (--compare) needs two models or more: repeat score (--score)")
    if not reader.rereadable:
        raise InputError(
            f"compare (--compare) reads the rows twice, and {reader.name} can be read only once: "
            "save it to a file first"
        )


def local_pass(
    reader: Reader, grouped: GroupedScores, budget: Budget
) -> tuple[Iterator[Floats], Workers]:
    """The rows again, and workers that keep them in memory only if the budget has room."""
    held = sum(store.nbytes for store in grouped.stores())
    needed = _COPIES * grouped.rows * (FIRST_MODEL + len(grouped.plan.models)) * 8
    workers = ThisProcess(grouped.rows, held + needed > budget.limit, budget.folder)
    return tables_of(reader, grouped.segments.index, workers.table_rows), workers


def tables_of(batches: Iterable[Batch], segments: GroupIndex, rows: float) -> Iterator[Floats]:
    """The rows as `metrics.placements` wants them, about `rows` in each table."""
    known, segments = len(segments), copy(segments)
    waiting: list[Floats] = []
    for batch in filter(len, batches):
        table = np.empty((len(batch), FIRST_MODEL + len(batch.scores)))
        group = 0 if batch.by is None else segments.codes_of(batch.by)
        if len(segments) > known:
            raise _changed()
        table[:, CELL] = 2 * group + batch.positive
        table[:, WEIGHT] = 1.0 if batch.weights is None else batch.weights
        for column, scores in enumerate(batch.scores.values(), FIRST_MODEL):
            table[:, column] = scores
        waiting.append(table)
        if sum(map(len, waiting)) >= rows:
            yield np.concatenate(waiting)
            waiting.clear()
    if waiting:
        yield np.concatenate(waiting)


def compare_models(result: Evaluation, tables: Iterable[Handle], workers: Workers) -> pl.DataFrame:
    """A row for each segment and pair of models, all rows first."""
    index, models = result.grouped.segments.index, result.models
    sweeper = Sweeper(tables, max(len(index), 1), workers)
    codes = display_order(index.keys) if len(index) else np.arange(0)
    rows = np.vstack((sweeper.rows.sum(axis=0), sweeper.rows[codes]))
    summary = result.summary()
    if not np.array_equal(rows.repeat(len(models), 0), summary.select("negatives", "positives")):
        raise _changed()

    if not rows.any():  # a row without weight leaves every test undefined
        sweeper = Sweeper([np.zeros((1, FIRST_MODEL + len(models)))], 1, ThisProcess(1, False))
    sweeps = [(sweeper.sweep(by_group=False), np.arange(1))]
    if len(index):
        sweeps.append((sweeper.sweep(by_group=True), codes))
    _check_unchanged(np.vstack([swept.sums.roc_auc().T[order] for swept, order in sweeps]), summary)
    frames = []
    for swept, order in sweeps:
        tests = list(paired_tests(swept.sums, swept.recall, LEVEL))
        columns = {name: np.array([test[name] for test in tests]) for name in tests[0]}
        frames.append(pl.DataFrame({name: c.T[order].ravel() for name, c in columns.items()}))
    keys = [(*pair, name) for name in result.segments for pair in combinations(models, 2)]
    names = pl.DataFrame(keys, ["model_a", "model_b", "segment"], orient="row")
    return names.hstack(pl.concat(frames))


def _check_unchanged(auc: Floats, summary: pl.DataFrame) -> None:
    """Both passes must find the same AUC for every segment and model, or within a grid's bounds."""
    low, high = (
        summary.get_column(bound, default=summary["roc_auc"]).to_numpy().reshape(auc.shape)
        for bound in ("roc_auc_at_least", "roc_auc_at_most")
    )
    if not np.allclose(auc, auc.clip(low, high), rtol=0, atol=_AUC_TOLERANCE, equal_nan=True):
        raise _changed()


def _changed() -> InputError:
    return InputError(
        "the source changed between the two passes of compare (--compare): "
        "evaluate a copy that nothing writes to"
    )
