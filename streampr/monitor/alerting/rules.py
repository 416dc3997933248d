"""What the alerts watch, and how a rule reads its evidence from a snapshot."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.common.options import as_tuple
from streampr.evaluation.conditions import Condition
from streampr.evaluation.merging import merge_states
from streampr.figures.catalogue import AREAS
from streampr.figures.snapshot import Snapshot
from streampr.monitor.alerting.evidence import Estimate
from streampr.monitor.alerting.options import AlertOptions

# A segment's columns and values, which are none for all rows.
SegmentKey = tuple[tuple[str, str], ...]
# A model's name and a segment.
Subject = tuple[str, SegmentKey]


@dataclass(frozen=True)
class Rule:
    """A metric must not fall below a fixed `limit`, or else below its value in a `baseline`."""

    name: str
    metric: str
    limit: float | None = None
    baseline: Mapping[Subject, Estimate] = field(default_factory=dict)
    positive_rates: Mapping[Subject, float] = field(default_factory=dict)

    @property
    def needs_every_label(self) -> bool:
        """AP follows the positive rate, which is wrong while one class's labels are ahead."""
        return self.metric == "average_precision" and self.limit is not None

    def reference(self, subject: Subject) -> Estimate | None:
        return self.baseline.get(subject) if self.limit is None else Estimate(self.limit)

    def estimate(self, subject: Subject, snapshot: Snapshot, labelled_share: float = 1) -> Estimate:
        figures = snapshot.summary(prevalence=self.positive_rates.get(subject))
        return _estimate(snapshot, figures, self.metric)._replace(labelled_share=labelled_share)


def rules_of(options: AlertOptions, models: Sequence[str], by: Sequence[str]) -> list[Rule]:
    rules = [_fixed_limit(text) for text in as_tuple(options.alert)]
    if options.baseline is not None:
        rules += baseline_rules(_baseline_snapshots(options.baseline, models, by))
    return rules


def baseline_rules(snapshots: Mapping[Subject, Snapshot]) -> list[Rule]:
    """A rule for each metric. AP is compared at the baseline's positive rate."""
    figures = {subject: snapshot.summary() for subject, snapshot in snapshots.items()}
    rates = {
        subject: snapshot.positive_weight / (snapshot.positive_weight + snapshot.negative_weight)
        for subject, snapshot in snapshots.items()
        if snapshot.positive_weight and snapshot.negative_weight
    }
    return [
        Rule(
            f"{metric}<baseline",
            metric,
            baseline={key: _estimate(snapshots[key], figures[key], metric) for key in snapshots},
            positive_rates={key: rate for key, rate in rates.items() if rate < 1}
            if metric == "average_precision"
            else {},
        )
        for metric in AREAS
    ]


def _fixed_limit(text: str) -> Rule:
    condition = Condition.parse(text, AREAS)
    if "<" not in condition.operator or not 0 < condition.limit < 1:
        raise InputError(
            f"an alert says what is too low, with a limit between 0 and 1, as in 'roc_auc<0.8', "
            f"unlike {text!r}"
        )
    return Rule(str(condition), condition.metric, condition.limit)


def _baseline_snapshots(
    path: StrPath, models: Sequence[str], by: Sequence[str]
) -> dict[Subject, Snapshot]:
    """A baseline of one model serves every model. One without segments serves all rows only."""
    baseline = merge_states(path)
    names = {model: baseline.models[0] if len(baseline.models) == 1 else model for model in models}
    if not set(names.values()) <= set(baseline.models):
        raise InputError(
            f"the baseline {path} has the models {list(baseline.models)}, not {list(models)}: "
            "name the same score columns"
        )
    columns = baseline.grouped.plan.by
    if by and columns and set(by) != set(columns):
        raise InputError(f"the baseline {path} is by {list(columns)}, not by {list(by)}")
    return {
        (model, tuple((column, segment[column]) for column in by if segment)): baseline.snapshot(
            its_name, name
        )
        for name, segment in baseline.segments.items()
        if by or not segment
        for model, its_name in names.items()
    }


def _estimate(snapshot: Snapshot, figures: Mapping[str, float], metric: str) -> Estimate:
    """Uneven weights make rows count for fewer."""
    sizes = (snapshot.ranked.positives.effective_rows, snapshot.ranked.negatives.effective_rows)
    return Estimate(
        figures[metric],
        figures[f"{metric}_standard_error"] ** 2,
        *(float(size) if math.isfinite(size) else 0.0 for size in sizes),
    )
