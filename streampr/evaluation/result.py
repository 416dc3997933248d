"""An evaluation: the answers for every model, segment and period, and the ways to hand them on."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

import polars as pl
import polars.selectors as cs

from streampr.charts.content import CheckResult, ReportContent
from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.evaluation import tables
from streampr.evaluation.checks import run_checks
from streampr.evaluation.curves import write_curves
from streampr.evaluation.grouped_scores import ALL_ROWS, GroupedScores
from streampr.evaluation.options import OutputOptions
from streampr.evaluation.questions import Questions
from streampr.evaluation.records import records, strict_number
from streampr.evaluation.segments import Segment, display_order, segment_name
from streampr.figures.options import AnswerOptions
from streampr.figures.snapshot import Snapshot

_COUNTS = cs.matches("^(best_)?[tf][pn]$")


class Evaluation:
    """The result of `evaluate`. Each table is computed once, when it is first asked for.

    In tables, `segment` is a name such as "country=US", or "" for all rows, and an undefined
    value is NaN. Intervals are at 95%.
    """

    def __init__(
        self,
        grouped: GroupedScores,
        options: AnswerOptions | None = None,
        *,
        source: str = "",
    ) -> None:
        self.grouped, self.source = grouped, source
        #: What `comparisons` shows, once a second pass has found it.
        self.paired_tests: pl.DataFrame | None = None
        self.options = options or AnswerOptions()
        plan = grouped.plan
        self._questions = Questions.of(
            self.options, classes=plan.classes, max_scores=plan.max_scores
        )
        self._totals = {
            model: Snapshot(held.store.freeze()) for model, held in grouped.totals.items()
        }
        #: The values of the `by` columns for each segment's name, all rows first.
        self.segments: dict[str, Segment] = {"": {}}
        self._codes = {"": ALL_ROWS}
        if plan.by:
            keys = grouped.segments.index.keys
            order = display_order(keys)
            for code, values in zip(order.tolist(), keys[order].iter_rows(), strict=True):
                segment = dict(zip(plan.by, values, strict=True))
                name = segment_name(segment)
                self.segments[name], self._codes[name] = segment, code

    @property
    def models(self) -> tuple[str, ...]:
        """The names of the score columns."""
        return self.grouped.plan.models

    @property
    def dropped(self) -> int:
        """The rows that `missing="drop"` left out."""
        return self.grouped.dropped

    @property
    def approximate(self) -> bool:
        """Whether `max_scores` has put different scores together."""
        return any(snapshot.approximate for snapshot in self._totals.values())

    @property
    def passed(self) -> bool:
        """Whether every check holds."""
        return all(check.passed for check in self.checks())

    def snapshot(
        self, model: str | None = None, segment: Mapping[str, object] | str = ""
    ) -> Snapshot:
        """The rows of one model: all, or those of a segment such as {"country": "US"}."""
        if model is None and len(self.models) == 1:
            [model] = self.models
        if model not in self._totals:
            raise InputError(f"choose one of the models {list(self.models)}, not {model!r}")
        by, name = self.grouped.plan.by, segment
        if not isinstance(name, str):
            values = {column: "" if value is None else str(value) for column, value in name.items()}
            name = segment_name({c: values[c] for c in by} if set(values) == set(by) else values)
        if not name:
            return self._totals[model]
        if name not in self._codes:
            raise InputError(f"there is no segment {name!r} of the columns {list(by)}")
        return Snapshot(self.grouped.segments.stores[model].freeze([self._codes[name]]))

    def summary(self) -> pl.DataFrame:
        """A row for each segment and model, all rows first. Each `by` column is there too."""
        return self._with_by_columns(self._summary)

    def timeline(self) -> pl.DataFrame:
        """A row for each model, segment and period, if `every` or `time` asked for periods.

        A period without rows has NaN figures.
        """
        if self._timeline is None:
            return self.summary().clear().with_columns(start=None, end=None)
        return self._with_by_columns(self._timeline)

    def comparisons(self) -> pl.DataFrame:
        """A row for each pair of models and segment, with the ROC AUC of a minus that of b."""
        if self.paired_tests is None:
            raise InputError("the models were not compared: ask for that with compare=True")
        return self._with_by_columns(self.paired_tests)

    def class_averages(self) -> pl.DataFrame:
        """The macro, weighted and micro averages over classes, for each segment."""
        if self._class_averages is None:
            raise InputError("there are no classes to average: ask for them with classes=True")
        return self._with_by_columns(self._class_averages)

    def checks(self) -> list[CheckResult]:
        """The outcome of each `check` for each model."""
        conditions, segments = self._questions.conditions, self.options.check_segments
        return list(run_checks(conditions, self._summary, self._class_averages, segments=segments))

    def to_dict(self) -> dict[str, Any]:
        """Everything, as `--json` prints it."""

        def listed(frame: pl.DataFrame | None) -> list[dict[str, Any]]:
            return [] if frame is None else records(frame, self.segments)

        return {
            "results": listed(self._summary),
            "dropped": self.dropped,
            "approximate": self.approximate,
            "prevalence": self.options.prevalence,
            "class_averages": listed(self._class_averages),
            "comparisons": [
                {"models": [pair.pop("model_a"), pair.pop("model_b")], **pair}
                for pair in listed(self.paired_tests)
            ],
            "timeline": listed(self._timeline),
            "checks": [
                asdict(check)
                | {
                    "segment": dict(self.segments[check.segment]),
                    "value": strict_number(check.value),
                }
                for check in self.checks()
            ],
        }

    def report_content(self, title: str = OutputOptions.title) -> ReportContent:
        """What a report, or the command's tables, are made from."""
        periods = self.grouped.plan.periods
        return ReportContent(
            title=title,
            source=self.source,
            models=self._totals,
            summary=self._summary,
            segment_columns=self.grouped.plan.by,
            timeline=self._timeline,
            comparisons=self.paired_tests,
            class_averages=self._class_averages,
            checks=self.checks(),
            threshold=self.options.threshold,
            prevalence=self.options.prevalence,
            dropped=self.dropped,
            notes=[f"The timeline has a point {periods}."] if periods else [],
        )

    def write_report(self, path: StrPath, *, title: str = OutputOptions.title) -> None:
        """Write charts and tables to one offline .html page, or to a .png or .svg picture."""
        from streampr.charts.report import write_report

        write_report(self.report_content(title), path)

    def write_curve(self, path: StrPath) -> None:
        """Write the counts at every threshold of each model and segment, to .csv or .parquet."""
        write_curves(path, self._curves())

    def save(self, path: StrPath) -> None:
        """Write all rows to one file, for `merge_states`, `load` or a monitor's baseline."""
        from streampr.evaluation.saving import save_scores

        save_scores(self.grouped, path)

    def write(self, outputs: OutputOptions) -> None:
        """Write the files that options ask for, the one that can make the others again first."""
        if outputs.save is not None:
            self.save(outputs.save)
        if outputs.curve is not None:
            self.write_curve(outputs.curve)
        if outputs.report is not None:
            self.write_report(outputs.report, title=outputs.title)

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self._overview()}"

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>{self._overview()._repr_html_()}"

    @cached_property
    def _summary(self) -> pl.DataFrame:
        rate = self.options.prevalence
        frame = tables.summary_table(self.grouped, self._totals, self._codes, rate)
        if not self._questions:
            return frame
        keys = frame.select("model", "segment").iter_rows()
        rows = [self._questions.answers(self.snapshot(*key)) for key in keys]
        answers = pl.DataFrame(rows, dict.fromkeys(rows[0], pl.Float64))
        if rate is None and not any(snapshot.weighted for snapshot in self._totals.values()):
            answers = answers.with_columns(_COUNTS.fill_nan(None).cast(pl.Int64))
        return frame.hstack(answers)

    @cached_property
    def _timeline(self) -> pl.DataFrame | None:
        if not self.grouped.period_numbers():
            return None
        return tables.timeline_table(self.grouped, self._codes, self.options.prevalence)

    @cached_property
    def _class_averages(self) -> pl.DataFrame | None:
        if not self.grouped.plan.classes:
            return None
        pools = (
            tables.pooled([self.snapshot(c, name) for c in self.models]) for name in self._codes
        )
        micro = [pool.summary(prevalence=self.options.prevalence) for pool in pools]
        return tables.class_average_table(self._summary, micro)

    def _curves(self) -> Iterator[tuple[dict[str, str | bool], pl.DataFrame]]:
        plan = self.grouped.plan
        for name in self._codes:
            for model in self.models:
                snapshot = self.snapshot(model, name)
                keys: dict[str, str | bool] = {"model": model}
                if plan.by:
                    keys["segment"] = name
                if plan.max_scores is not None:
                    keys["approximate"] = snapshot.approximate
                for piece in snapshot.curve_chunks(prevalence=self.options.prevalence):
                    yield keys, piece

    def _with_by_columns(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A `by` column that is named like one of the frame's own becomes `by_NAME`."""
        frame = frame.clone()
        for place, column in enumerate(self.grouped.plan.by, frame.get_column_index("segment") + 1):
            values = [self.segments[name].get(column) for name in frame["segment"].to_list()]
            while column in frame.columns:
                column = f"by_{column}"
            frame.insert_column(place, pl.Series(column, values, pl.String))
        return frame

    def _heading(self) -> str:
        return "Evaluation" + (" (approximate)" if self.approximate else "")

    def _overview(self) -> pl.DataFrame:
        keys = ("model", "segment") if self.grouped.plan.by else ("model",)
        return self._summary.select(*keys, "rows", "positives", *tables.AREAS, "break_even")
