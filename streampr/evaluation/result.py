"""An evaluation: the figures of every model, segment and period, and the ways to hand them on."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from streampr.charts.content import ReportContent
from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.evaluation.checks import run_checks
from streampr.evaluation.curves import write_curves
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.options import OutputOptions
from streampr.evaluation.records import records
from streampr.evaluation.segments import Segment, segment_name
from streampr.evaluation.tables import BaselineReferences, ResultTables
from streampr.figures.conditions import CheckResult
from streampr.figures.figure import SECTIONS
from streampr.figures.options import ResultOptions
from streampr.figures.request import Request
from streampr.figures.snapshot import Snapshot
from streampr.values.spelling import spell_segment

if TYPE_CHECKING:
    from streampr.evaluation.baseline import Baseline
    from streampr.evaluation.printing import Printout


# What an evaluation shows of itself at a prompt and in a notebook.
_PROMPT_WIDTH, _PROMPT_ROWS = 100, 20


class Evaluation:
    """The result of `evaluate` or `merge_states`. Printing it shows the command's tables.

    Each table is a Polars frame, computed once, when it is first asked for. In it `segment` is a
    name such as "country=US", or "" for all rows, and an undefined value is NaN. Intervals are at
    95%, and take rows as independent, or with `group` the groups.

    >>> import polars as pl, streampr
    >>> rows = pl.DataFrame({"y": [1, 0, 1, 0], "score": [0.9, 0.6, 0.4, 0.1]})
    >>> result = streampr.evaluate(rows, threshold=0.5)
    >>> result.summary().select("roc_auc", "precision").row(0)
    (0.75, 0.5)
    """

    def __init__(
        self,
        grouped: GroupedScores,
        options: ResultOptions | None = None,
        *,
        source: str = "",
        baseline: "Baseline | None" = None,
        request: Request | None = None,
    ) -> None:
        self.grouped, self.source, self.baseline = grouped, source, baseline
        #: What `comparisons` shows, if the models were compared.
        self.paired_tests: pl.DataFrame | None = None
        self.options = options or ResultOptions()
        request = request or grouped.plan.request(self.options)
        present = {
            "baseline": baseline is not None,
            "unlabelled": grouped.unlabelled is not None or "unmatched_labels" in grouped.left_out,
        }
        self.request = replace(request, given=request.given | {x for x in present if present[x]})
        self._tables = ResultTables(grouped)

    @property
    def models(self) -> tuple[str, ...]:
        """The names of the score columns."""
        return self.grouped.plan.models

    @property
    def segments(self) -> dict[str, Segment]:
        """The values of the `by` columns for each segment's name, all rows first."""
        return self._tables.segments

    @property
    def dropped(self) -> int:
        """The rows that `missing="drop"` left out."""
        return self.grouped.dropped

    @property
    def left_out(self) -> dict[str, int]:
        """What was read and is in no figure: rows `dropped` or `ignored`, and a join's leavings."""
        return {"dropped": 0, "ignored": 0} | dict(self.grouped.left_out)

    @property
    def approximate(self) -> bool:
        """Whether `max_scores` has put different scores together, here or in the baseline."""
        own = any(snapshot.approximate for snapshot in self._tables.totals.values())
        return own or (self.baseline is not None and self.baseline.approximate)

    @property
    def passed(self) -> bool:
        """Whether every check holds."""
        return all(check.passed for check in self.checks())

    def snapshot(
        self, model: str | None = None, segment: Mapping[str, object] | str = ""
    ) -> Snapshot:
        """The rows of one model, for curves, thresholds and any figure that the tables lack.

        Args:
            model: A score column. It may be left out if there is only one.
            segment: The values of one, such as {"country": "US"}, or its name. By default all rows.

        >>> import polars as pl, streampr
        >>> rows = pl.DataFrame({"y": [1, 0, 0], "score": [9, 6, 4], "new": [True, True, False]})
        >>> streampr.evaluate(rows, by="new").snapshot(segment={"new": True}).at(5).precision
        0.5
        """
        if model is None and len(self.models) == 1:
            [model] = self.models
        if model not in self.models:
            raise InputError(f"choose one of the models {list(self.models)}, not {model!r}")
        by, name = self.grouped.plan.by, segment
        if not isinstance(name, str):
            columns = dict.fromkeys([*(column for column in by if column in name), *name])
            name = segment_name({column: spell_segment(name[column]) for column in columns})
        if name not in self.segments:
            raise InputError(f"there is no segment {name!r} of the columns {list(by)}")
        return self._tables.snapshot(model, name)

    def summary(self) -> pl.DataFrame:
        """A row for each segment and model, all rows first.

        Returns:
            `model`, `segment`, each `by` column, and a column for each figure: the sizes, the
            areas with `_low`, `_high` and `_standard_error`, and whatever the options asked for.

        >>> import polars as pl, streampr
        >>> rows = pl.DataFrame({"y": [1, 0, 1, 0], "score": [4, 3, 1, 2], "shop": list("aabb")})
        >>> streampr.evaluate(rows, by="shop").summary().select("shop", "roc_auc").rows()
        [(None, 0.5), ('a', 1.0), ('b', 0.0)]
        """
        return self._with_by_columns(self._summary)

    def timeline(self) -> pl.DataFrame:
        """A row for each model, segment and period, if `every` or `time` asked for periods.

        Returns:
            The columns of `summary`, with each period's `start` and `end`, and `window_start` if
            the window is of another length. A period without rows has NaN figures.

        >>> import polars as pl, streampr
        >>> rows = pl.DataFrame({"y": [1, 0, 1, 0], "score": [4, 3, 1, 2]})
        >>> streampr.evaluate(rows, every=2).timeline().select("start", "roc_auc").rows()
        [(0, 1.0), (2, 0.0)]
        """
        if self._timeline is None:
            return self.summary().clear().with_columns(start=None, end=None)
        return self._with_by_columns(self._timeline)

    def comparisons(self) -> pl.DataFrame:
        """A row for each pair of models and segment. It needs `compare=True`.

        Returns:
            `model_a`, `model_b`, `segment`, and the `difference` of a's ROC AUC less b's with its
            `low`, `high`, `standard_error`, `p_value`, and `holm_p_value`, which allows for the
            number of tests. The same six follow with the prefix `average_precision_`, and under
            `group` with `group_auc_`. If the ROC `curves_cross`, `crossing_fpr` says where, and
            `leads_at_low_fpr` names the model that is ahead until then.

        >>> import polars as pl, streampr
        >>> rows = pl.DataFrame({"y": [1, 0, 1, 0], "a": [4, 1, 3, 2], "b": [4, 3, 2, 1]})
        >>> streampr.evaluate(rows, score=["a", "b"], compare=True).comparisons()["difference"][0]
        0.25
        """
        if self.paired_tests is None:
            raise InputError("the models were not compared: ask for that with compare=True")
        return self._with_by_columns(self.paired_tests)

    def class_averages(self) -> pl.DataFrame:
        """The macro, weighted and micro averages of both areas. It needs `classes=True`.

        Returns:
            `average`, `segment`, `roc_auc` and `average_precision`.

        >>> import polars as pl, streampr
        >>> rows = pl.DataFrame({"y": ["a", "b"], "a": [0.6, 0.3], "b": [0.4, 0.7]})
        >>> result = streampr.evaluate(rows, score=["a", "b"], classes=True)
        >>> result.class_averages().select("average", "roc_auc").row(0)
        ('macro', 1.0)
        """
        if self._class_averages is None:
            raise InputError("there are no classes to average: ask for them with classes=True")
        return self._with_by_columns(self._class_averages)

    def checks(self) -> list[CheckResult]:
        """The outcome of each `check` for each model, and with `check_segments` for each segment.

        >>> import polars as pl, streampr
        >>> rows = pl.DataFrame({"y": [1, 0, 1, 0], "score": [0.9, 0.6, 0.4, 0.1]})
        >>> result = streampr.evaluate(rows, check=["auc>0.7", "ks>0.7"])
        >>> [check.passed for check in result.checks()]
        [True, False]
        """
        return list(self._checks)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as `--json` prints it, with None for what is undefined.

        Returns:
            The lists `results`, `timeline`, `comparisons`, `class_averages` and `checks`, in which
            `segment` is a dict; the counts of `left_out`; and `approximate`, `prevalence`,
            `independent` ("rows" or "groups") and the `caveats` of the figures.

        >>> import polars as pl, streampr
        >>> rows = pl.DataFrame({"y": [1, 0, 1, 0], "score": [0.9, 0.6, 0.4, 0.1]})
        >>> streampr.evaluate(rows).to_dict()["results"][0]["roc_auc"]
        0.75
        """

        def listed(frame: pl.DataFrame | None) -> list[dict[str, Any]]:
            return [] if frame is None else records(frame, self.segments)

        caveats = {SECTIONS[figure.section].caveat for figure in self.request.figures}
        return {
            "results": listed(self._summary),
            **self.left_out,
            "approximate": self.approximate,
            "prevalence": self.request.prevalence,
            "independent": "rows" if self.grouped.plan.group is None else "groups",
            "caveats": sorted(caveats - {""}),
            "class_averages": listed(self._class_averages),
            "comparisons": [
                {"models": [pair.pop("model_a"), pair.pop("model_b")], **pair}
                for pair in listed(self.paired_tests)
            ],
            "timeline": listed(self._timeline),
            "checks": listed(pl.DataFrame(self._checks)) if self._checks else [],
        }

    def report_content(self, title: str = OutputOptions.title) -> ReportContent:
        """What reports, charts and printed tables are made from, under a `title`."""
        periods, baseline = self.grouped.plan.periods, self.baseline
        return ReportContent(
            title=title,
            source=self.source,
            models=self._tables.totals,
            summary=self._summary,
            segment_columns=self.grouped.plan.by,
            segment_snapshot=self.snapshot,
            snapshot_since=self._tables.snapshot_since,
            baselines=baseline.snapshots if baseline else {},
            timeline=self._timeline,
            comparisons=self.paired_tests,
            class_averages=self._class_averages,
            checks=self._checks,
            threshold=self.request.threshold,
            goal=str(self.request.goal or ""),
            prevalence=self.request.prevalence,
            group_column=self.grouped.plan.group,
            left_out=self.left_out,
            timezone=periods.timezone if periods else "UTC",
            periods=str(periods or ""),
            notes=baseline.notes if baseline else (),
        )

    def write_report(self, path: StrPath, *, title: str = OutputOptions.title) -> None:
        """Write charts and tables to a file, as `result.write_report("report.html")`.

        Args:
            path: An .html page that works offline, .md for Markdown, or a .png or .svg picture.
            title: The report's heading.
        """
        from streampr.charts.report import write_report

        write_report(self.report_content(title), path)

    def write_curve(self, path: StrPath) -> None:
        """Write every threshold's counts and rates, as `result.write_curve("curve.parquet")`.

        Args:
            path: A .csv or .parquet file. It gets `Snapshot.curve` of each model and segment.
        """
        write_curves(path, self._curves())

    def save(self, path: StrPath) -> None:
        """Write all scores to one file, as `result.save("monday.state")`.

        Args:
            path: The state, which `merge_states`, `load` and the option `baseline` read.
        """
        from streampr.evaluation.saving import save_scores

        save_scores(self.grouped, path)

    def to_text(self, width: int | None = None, *, most_rows: int | None = None) -> str:
        """The tables that `streampr eval` prints.

        Args:
            width: Columns that do not fit in this many letters go on below. By default all fit.
            most_rows: Leave out the middle of a longer table.

        >>> import polars as pl, streampr
        >>> rows = pl.DataFrame({"y": [1, 0, 1, 0], "score": [0.9, 0.6, 0.4, 0.1]})
        >>> streampr.evaluate(rows).to_text().split()[:5]
        ['Model', 'Rows', 'Positives', 'ROC', 'AUC']
        """
        return self._printout(most_rows).text(width)

    def __repr__(self) -> str:
        return self.to_text(_PROMPT_WIDTH, most_rows=_PROMPT_ROWS)

    def _repr_html_(self) -> str:
        return self._printout(_PROMPT_ROWS).html()

    def _printout(self, most_rows: int | None) -> "Printout":
        from streampr.evaluation.printing import Printout

        return Printout(self.report_content(), self.grouped.plan.periods, self.request, most_rows)

    @cached_property
    def _references(self) -> BaselineReferences | None:
        return self.baseline.references(self.segments) if self.baseline else None

    @cached_property
    def _summary(self) -> pl.DataFrame:
        return self._compared(self._tables.summary(self.request, self._references))

    @cached_property
    def _timeline(self) -> pl.DataFrame | None:
        frame = self._tables.timeline(self.request, self._references)
        return None if frame is None else self._compared(frame)

    @cached_property
    def _class_averages(self) -> pl.DataFrame | None:
        classes = self.grouped.plan.classes
        return self._tables.class_averages(self._summary, self.request) if classes else None

    @cached_property
    def _checks(self) -> list[CheckResult]:
        conditions, before = self.request.conditions, None
        if not conditions:
            return []
        if self.baseline and any(condition.limit is None for condition in conditions):
            before = self.baseline.figures(self.request)
        tables = self._summary, self._class_averages, before
        return list(run_checks(conditions, *tables, segments=self.options.check_segments))

    def _compared(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self.baseline.with_changes(frame, self.request) if self.baseline else frame

    def _curves(self) -> Iterator[tuple[dict[str, str | bool], pl.DataFrame]]:
        plan = self.grouped.plan
        for name in self.segments:
            for model in self.models:
                snapshot = self.snapshot(model, name)
                keys: dict[str, str | bool] = {"model": model}
                if plan.by:
                    keys["segment"] = name
                if plan.max_scores is not None:
                    keys["approximate"] = snapshot.approximate
                for piece in snapshot.curve_chunks(prevalence=self.request.prevalence):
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
