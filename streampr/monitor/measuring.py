"""Evaluate some of the ledger's rows."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from streampr.evaluation import Evaluation
from streampr.evaluation.grouped_scores import GroupedScores, Plan
from streampr.evaluation.segments import segment_name
from streampr.monitor.alerting.alerts import Evidence
from streampr.monitor.alerting.rules import Rule
from streampr.monitor.records import UNLABELLED, Shape
from streampr.sources import Batch

# Beyond the largest so many, segments are taken together, so that an id column does no harm.
MOST_SEGMENTS = 1000
OTHERS = "(other)"


@dataclass(frozen=True)
class Measurement:
    """An evaluation, and by segment's name how many rows have a label and how many there are."""

    evaluation: Evaluation
    counts: Mapping[str, tuple[int, int]]

    def labelled_share(self, segment: str = "") -> float:
        labelled, predictions = self.counts.get(segment, (0, 0))
        return labelled / predictions if predictions else math.nan

    def table(self) -> pl.DataFrame:
        """The evaluation's summary, with `labelled_share`."""
        summary = self.evaluation.report_content().summary
        shares = pl.Series([self.labelled_share(name) for name in summary["segment"]])
        return summary.with_columns(labelled_share=shares)

    def evidence(self, rules: Collection[Rule]) -> Evidence:
        found: Evidence = {}
        for (name, segment), model in product(
            self.evaluation.segments.items(), self.evaluation.models
        ):
            subject, snapshot = (
                (model, tuple(segment.items())),
                self.evaluation.snapshot(model, name),
            )
            for rule in rules:
                if rule.reference(subject):
                    found[rule.name, *subject] = rule.estimate(
                        subject, snapshot, self.labelled_share(name)
                    )
        return found


def measure(rows: pl.DataFrame, shape: Shape) -> Measurement:
    has_label = rows["label"] != UNLABELLED
    counts = {"": (int(has_label.sum()), rows.height)}
    grouped = GroupedScores(Plan(shape.models, shape.by))
    if shape.by:
        rows, sizes = _with_few_segments(rows, shape.by_columns)
        # This shows segments that have no label yet, and a fixed order makes even rounding repeat.
        grouped.segments.index.codes_of(sizes.select(shape.by_columns).sort(pl.all()))
        for *values, known, size in sizes.iter_rows():
            counts[segment_name(dict(zip(shape.by, values, strict=True)))] = known, size
    labelled = rows.drop("row", "period", "time").filter(has_label)
    scores = zip(shape.models, shape.score_columns, strict=True)
    weights = labelled["weight"].to_numpy() if shape.weighted else np.ones(0)
    grouped.add(
        Batch(
            rows=labelled.height,
            positive=labelled["label"].to_numpy() == 1,
            scores={model: labelled[column].to_numpy() for model, column in scores},
            weights=None if (weights == 1).all() else weights,
            by=labelled.select(shape.by_columns) if shape.by else None,
        )
    )
    return Measurement(Evaluation(grouped), counts)


def _with_few_segments(rows: pl.DataFrame, by: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows with their smallest segments renamed if there are too many, and each one's size."""
    counts = (pl.col("label") != UNLABELLED).sum(), pl.len()
    sizes = rows.group_by(by).agg(counts)
    if sizes.height <= MOST_SEGMENTS:
        return rows, sizes
    largest = sizes.top_k(MOST_SEGMENTS, by=["len", *by]).drop("label")
    rows = rows.join(largest, by, "left", maintain_order="left").with_columns(
        pl.when(pl.col("len").is_not_null()).then(column).otherwise(pl.lit(OTHERS)) for column in by
    )
    return rows.drop("len"), rows.group_by(by).agg(counts)
