"""A baseline: a saved evaluation that later rows are compared with."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from streampr.common.arrays import Floats
from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.options import MemoryOptions
from streampr.evaluation.plan import Plan
from streampr.evaluation.saving import load_scores
from streampr.evaluation.segments import segment_name
from streampr.evaluation.tables import BaselineReferences, ResultTables
from streampr.figures import formats
from streampr.figures.catalogue import AREAS
from streampr.figures.context import BaselineReference
from streampr.figures.request import Request
from streampr.figures.snapshot import Snapshot
from streampr.metrics.baseline import psi
from streampr.metrics.baseline.calibration_fit import fit_calibration
from streampr.metrics.mixture import Mixture
from streampr.metrics.sample import Sample
from streampr.scores.budget import Budget
from streampr.scores.ranges import Ranked, SortedRuns
from streampr.values.labels import Labels

_KEYS = ["model", "segment"]


class Baseline:
    """Saved rows, under the names of the models and segments that are compared with them.

    A baseline of one model serves every model. One without segments serves all rows only.
    """

    def __init__(
        self, grouped: GroupedScores, plan: Plan, prevalence: float | None = None, name: str = ""
    ) -> None:
        """`plan` is that of the later rows, and `prevalence` serves if the baseline has none."""
        own, self.name = grouped.plan, name
        self.periods, self._labels = own.periods, grouped.labels
        #: The positive rate at which its figures are taken, if that is not the observed one.
        self.prevalence = grouped.prevalence or prevalence
        lone = len(own.models) == 1 and not plan.classes
        self._models = {model: own.models[0] if lone else model for model in plan.models}
        shared = {*map(frozenset, own.breakdowns)} & {*map(frozenset, plan.breakdowns)}
        self._lacking = [by for by in plan.breakdowns if frozenset(by) not in shared]
        if misfit := self._misfit(grouped, plan):
            raise InputError(f"the baseline {name} {misfit}")
        self._tables = ResultTables(grouped)
        #: Its own name for each segment that the later rows may have too.
        self._segments = {
            segment_name({column: values[column] for column in plan.by if column in values}): its
            for its, values in self._tables.segments.items()
            if not values or frozenset(values) in shared
        }

    @classmethod
    def load(
        cls,
        path: StrPath,
        plan: Plan,
        prevalence: float | None = None,
        budget: Budget | None = None,
    ) -> Self:
        """Read a state that `eval --save` or `Accumulator.save` wrote."""
        grouped = load_scores(path, budget or MemoryOptions().budget())
        if not grouped.predictions:
            raise InputError(f"the baseline {path} has no rows")
        return cls(grouped, plan, prevalence, str(path))

    def check_labels(self, later: Labels) -> None:
        """Refuse later rows in which one of its labels stands for the other class."""
        mine, theirs = (x.seen | {x.pos_label} for x in (self._labels, later))
        for label in sorted(filter(None, mine & theirs)):
            if (positive := self._labels.is_positive(label)) != later.is_positive(label):
                kinds = ("positive", "negative") if positive else ("negative", "positive")
                raise InputError(
                    f"the label {label!r} is {kinds[0]} in the baseline {self.name}, and "
                    f"{kinds[1]} here: give both the same pos_label (--pos-label)"
                )

    @property
    def notes(self) -> list[str]:
        """What a reader of the comparison needs to know."""
        notes = [
            f"The baseline was not saved by {' and '.join(by)}, so those segments are not compared."
            for by in self._lacking
        ]
        if self.prevalence is not None:
            rate = formats.percent(self.prevalence)
            notes.append(f"The baseline and the change in AP are at a positive rate of {rate}.")
        return notes

    @property
    def approximate(self) -> bool:
        return any(snapshot.approximate for snapshot in self._tables.totals.values())

    @property
    def snapshots(self) -> dict[str, Snapshot]:
        """All its rows, for each model of the later ones."""
        return {model: self._tables.totals[its] for model, its in self._models.items()}

    def figures(self, request: Request) -> pl.DataFrame:
        """Its own row for each model and segment, at its own prevalence.

        The error of an expected figure includes that of the calibration, which is taken to be the
        error of the measured figure, since the same labels decide both.
        """
        frame = self._tables.summary(self._own(request), self._references)
        errors = (x for x in frame.columns if x.startswith("expected_") and x.endswith("_error"))
        return self._renamed(frame).with_columns(
            (pl.col(x) ** 2 + pl.col(x.removeprefix("expected_")) ** 2).sqrt() for x in errors
        )

    def timeline(self, request: Request) -> pl.DataFrame | None:
        """The same for each of its periods, if it has any."""
        frame = self._tables.timeline(self._own(request), self._references)
        return None if frame is None else self._renamed(frame)

    def references(self, segments: Iterable[str]) -> BaselineReferences:
        """What measuring later rows needs of it, for the segments of these names."""
        places = {name: place for place, name in enumerate(self._tables.segments)}
        # The last place stands for a segment that it lacks.
        chosen = np.array([places.get(self._segments.get(name, "\0"), -1) for name in segments])
        return {model: self._references[its][chosen] for model, its in self._models.items()}

    def with_changes(self, frame: pl.DataFrame, request: Request) -> pl.DataFrame:
        """A summary or a timeline of later rows, with the change in each area."""
        before = frame.select(_KEYS).join(
            self._renamed(self._summary), _KEYS, "left", maintain_order="left"
        )
        if self.approximate:
            frame = _as_approximate(frame, request)
        for area in AREAS:
            matched = area == "average_precision" and self.prevalence is not None
            own = f"{area}_at_baseline_rate" if matched else area
            frame = frame.with_columns(**_change(frame, own, before, area))
        return frame

    def _misfit(self, grouped: GroupedScores, plan: Plan) -> str:
        """Why the later rows cannot be compared with these, if they cannot."""
        own = grouped.plan
        if own.classes != plan.classes:
            return (
                f"was saved {'with' if own.classes else 'without'} classes (--classes), so its "
                "positives are not those of these rows"
            )
        if not set(self._models.values()) <= set(own.models):
            models = f"{list(own.models)}, not {list(plan.models)}"
            return f"has the models {models}: name the same score columns"
        if own.by and plan.by and len(self._lacking) == len(plan.breakdowns):
            return f"is by {list(own.by)}, not by {list(plan.by)}"
        if plan.group is not None and own.group is None:
            return (
                "was saved without group (--group), so its errors take rows as independent: save "
                "it again with --group"
            )
        if own.group is not None and self.prevalence != grouped.prevalence:
            return (
                "was saved with --group, so its errors are known only at its own prevalence: save "
                "it again with --prevalence"
            )
        return ""

    def _own(self, request: Request) -> Request:
        return replace(request, prevalence=self.prevalence)

    def _renamed(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = pl.DataFrame(
            [(a, b, c, d) for a, b in self._models.items() for c, d in self._segments.items()],
            ["new_model", "model", "new_segment", "segment"],
            orient="row",
        )
        joined = frame.join(names, _KEYS, maintain_order="left_right")
        return joined.with_columns(model="new_model", segment="new_segment").select(frame.columns)

    @cached_property
    def _summary(self) -> pl.DataFrame:
        """Its sizes and areas, under its own names."""
        return self._tables.summary(self._own(Request(given=frozenset({"unlabelled"}))))

    @cached_property
    def _references(self) -> dict[str, BaselineReference]:
        return {model: self._reference(model) for model in self._tables.totals}

    def _reference(self, model: str) -> BaselineReference:
        sizes = self._summary.filter(model=model)
        rates = np.append(sizes["positive_rate"].to_numpy(), np.nan)
        rates[(rates == 0) | (rates == 1)] = np.nan
        rates = np.where(np.isnan(rates), rates[0], rates)
        calibration = None
        if not np.isnan(rates[0]):
            rates[:] = self.prevalence or rates
            calibration = fit_calibration(_as_runs(self._tables.totals[model].ranked), rates[0])
        cuts = np.full((len(psi.QUANTILES), len(rates)), np.nan)
        shares = np.full((len(cuts) + 1, len(rates)), np.nan)
        compared = sizes["segment"].is_in(list(self._segments.values()))
        for place in (compared & (sizes["predictions"] >= psi.FEWEST_ROWS)).arg_true():
            snapshot = self._tables.snapshot(model, sizes["segment"][place])
            cuts[:, place], shares[:, place] = _bins(snapshot, self.prevalence)
        return BaselineReference(calibration, cuts, shares, rates, np.arange(len(rates)))


def _bins(snapshot: Snapshot, prevalence: float | None) -> tuple[Floats, Floats]:
    """The cuts of the stability index, and the share of the rows in each bin."""
    parts = [_as_runs(part) for part in (snapshot.ranked, snapshot.unlabelled) if part is not None]
    traffic = Mixture(list(map(Sample, parts)), prevalence)
    cuts = psi.cuts_of(traffic, parts)
    return cuts, psi.bin_shares(traffic, cuts)


def _as_runs(ranked: Ranked) -> SortedRuns:
    """A grid has few enough cells to be one run of each class."""
    if isinstance(ranked, SortedRuns):
        return ranked
    [runs] = ranked.map(lambda scores: SortedRuns([scores.positives.run], [scores.negatives.run]))
    return runs


def _change(now: pl.DataFrame, own: str, before: pl.DataFrame, area: str) -> dict[str, Floats]:
    """Each end of the interval joins the margins on its side (Zou and Donner's MOVER)."""
    value, former = now[own].to_numpy(), before[area].to_numpy()
    change = {"": value - former}
    for sign, end, other_end in ((-1, "_low", "_high"), (1, "_high", "_low")):
        margin = np.hypot(
            now[own + end].to_numpy() - value, before[area + other_end].to_numpy() - former
        )
        change[end] = value - former + sign * margin
    change["_standard_error"] = np.hypot(
        now[f"{own}_standard_error"].to_numpy(), before[f"{area}_standard_error"].to_numpy()
    )
    if "approximate" in now:
        for end, other_end in (("_at_least", "_at_most"), ("_at_most", "_at_least")):
            own_end = now.get_column(own + end, default=now[own].set(now["approximate"], None))
            their_end = before.get_column(area + other_end, default=before[area])
            change[end] = (own_end - their_end).to_numpy()
    return {f"{area}_change{end}": column for end, column in change.items()}


def _as_approximate(frame: pl.DataFrame, request: Request) -> pl.DataFrame:
    """Nothing is certain about a figure that rests on the pooled scores of a baseline."""
    for figure in request.bounded:
        for name in (f"{figure.name}_at_least", f"{figure.name}_at_most"):
            known = pl.col(name if name in frame else figure.name)
            frame = frame.with_columns(
                (pl.lit(np.nan) if "baseline" in figure.needs else known).alias(name)
            )
    return frame.with_columns(approximate=True)
