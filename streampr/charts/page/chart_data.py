"""The charts of a page, as its script is given them: specifications, and the tables they name."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from streampr.charts.drawing import curves, scores, timeline, vega
from streampr.charts.drawing.vega import Spec
from streampr.charts.page.strips import Strips
from streampr.charts.page.thresholds import holds_every_threshold, slider_rows
from streampr.charts.wording import ordering
from streampr.charts.wording.falls import Fall
from streampr.charts.wording.report_text import ReportText
from streampr.figures import formats
from streampr.figures.figure import Figure

_WEIGHT_DIGITS = 10
_MOST_SEGMENT_MODELS = 3


@dataclass(frozen=True)
class PageLimits:
    """The most that a page shows: charted models and segments, timeline values, and table rows."""

    models: int
    segments: int
    values: int
    table_rows: int


class PageCharts:
    """Every chart of one page.

    Attributes:
        specs: Each chart's specification, by the name that the page's markup gives it.
        tables: Each table as a packed part for each model and segment.
        sliders: For each model, where its threshold starts.
        strips: The segments' ROC AUC by period, if there are both.
        segments: The segments that have charts, worst first, each with its worst models.
        segment_timeline: Their periods, if there are any.
        curves_since: For each of them whose curves cover only the rows since a fall, that fall.
    """

    def __init__(self, report: ReportText, limits: PageLimits) -> None:
        self._report, content = report, report.content
        self.specs: dict[str, Spec] = {}
        self.tables: dict[str, list[Spec]] = {}
        self.sliders: list[Spec] = []
        labelled = {} if report.unlabelled else report.snapshots
        self._curves = curves.curves_of(labelled, content.prevalence)
        self.log_fpr = curves.needs_log_axis(self._curves)
        self.timeline = timeline.all_rows_timeline(report.timeline, report.charted, limits.values)
        self.strips: Strips | None = None
        if report.timeline is not None and report.periods is not None:
            self.strips = Strips(report.periods, report.timeline["start"])
        self.segments = self._segments_to_chart(limits.segments)
        self.segment_timeline: timeline.DrawnTimeline | None = None
        self.curves_since: dict[str, Fall] = {}
        if self._curves:
            self._add_curves()
        self._add_scores()
        if self.timeline:
            self._add_timeline(self.timeline)
        if self.segments and self._curves and content.segment_snapshot:
            self._add_segment_curves()
        if self.segments and self.timeline:
            self._add_segment_timelines(limits.values)

    def _segments_to_chart(self, most: int) -> dict[str, list[str]]:
        """Segments and their worst models: those with an alert, then by period, or else overall."""
        report = self._report
        ranked = [self.strips.worst_lines(report.falls.values())] if self.strips else []
        lines = pl.concat([*ranked, report.weakest_segments.select("model", "segment")])
        lines = lines.filter(pl.col("segment") != "", pl.col("model").is_in(list(report.charted)))
        firing = [alert.segment for alert in ordering.firing(report.content)]
        lines = lines.sort(~pl.col("segment").is_in(firing), maintain_order=True)
        models = pl.col("model").unique(maintain_order=True).head(_MOST_SEGMENT_MODELS)
        return dict(lines.group_by("segment", maintain_order=True).agg(models).head(most).rows())

    def _add(self, table: str, rows: pl.DataFrame, /, **specs: Spec) -> None:
        self.specs |= {name: spec | {"data": {"name": table}} for name, spec in specs.items()}
        keys = [name for name in ("model", "segment") if name in rows]
        self.tables[table] = [
            _packed(part) for part in (rows.partition_by(keys) if keys else [rows])
        ]

    def _add_curves(self) -> None:
        drawn, parts = self._curves, []
        for model, curve in zip(self._report.charted, drawn, strict=True):
            (start, why), complete = self._start(curve, model), holds_every_threshold(curve)
            rows = slider_rows(curve, start, with_round=not complete)
            parts.append(_counts(rows, model=curve.model))
            slider = {"model": curve.model, "complete": complete, "start": start, "why": why}
            self.sliders.append(dict(zip(slider, vega.json_values(slider.values()), strict=True)))
        self._add(
            "curves",
            pl.concat(parts),
            pr=curves.pr_spec(drawn),
            roc=curves.roc_spec(drawn),
            roc_log=curves.roc_spec(drawn, log_fpr=True),
            gain=curves.gain_spec(drawn),
            lift=curves.lift_spec(drawn),
            det=curves.det_spec(drawn),
        )

    def _start(self, curve: curves.Curve, model: str) -> tuple[float | None, str]:
        """The threshold in production, or the best for the user's goal, or for F1."""
        content = self._report.content
        if content.threshold is not None:
            return float(content.threshold), "in production"
        if (best := self._report.overall[model].get("best_threshold")) is not None:
            return best, content.goal or "best for the goal"
        if curve.snapshot.positive_weight:
            return curve.snapshot.best_threshold(prevalence=curve.prevalence).threshold, "best F1"
        return None, ""

    def _add_scores(self) -> None:
        content, snapshots = self._report.content, self._report.snapshots
        for number, (model, label) in enumerate(self._report.charted.items()):
            snapshot, histograms = snapshots[label], {}
            if self._curves:
                histograms[f"scores{number}"] = scores.class_histogram(label, snapshot)
            if model in content.baselines:
                shift = scores.baseline_histogram(label, snapshot, content.baselines[model])
                histograms[f"scores{number}_baseline"] = shift
            for name, (spec, rows) in histograms.items():
                self._add(name, rows, **{name: spec})
        if probabilities := {m: each for m, each in snapshots.items() if each.is_probability}:
            spec, rows = scores.reliability(probabilities, list(snapshots), content.prevalence)
            self._add("reliability", rows, reliability=spec)

    def _add_timeline(self, line: timeline.DrawnTimeline) -> None:
        specs = {
            f"timeline_{figure.name}": timeline.timeline_spec(
                line,
                figure,
                legend=False,
                baselines=self._baselines(figure),
                alerts=self._alerts(line, figure),
            )
            for figure in line.figures
        }
        self._add("timeline", line.rows, **specs)

    def _add_segment_curves(self) -> None:
        report, content = self._report, self._report.content
        assert content.segment_snapshot is not None
        present = set(content.summary["segment"])  # a monitor's window may lack an older one
        parts = []
        for segment, models in self.segments.items():
            fall = report.falls.get((models[0], segment))
            for model in models if segment in present else ():
                # The rows before a fall would hide it. A live page has only its window's rows.
                if fall and fall.since and content.snapshot_since and not content.monitor:
                    self.curves_since[segment] = fall
                    snapshot = content.snapshot_since(model, segment, fall.since)
                else:
                    snapshot = content.segment_snapshot(model, segment)
                names = {"model": report.charted[model], "segment": report.segment(segment).label}
                parts.append(_counts(curves.segment_curve(snapshot, content.prevalence), **names))
        if parts:
            self._add("segment_curves", pl.concat(parts), **curves.segment_specs(self._curves))

    def _add_segment_timelines(self, values: int) -> None:
        report, frame = self._report, self._report.timeline
        assert frame is not None
        lines = [(model, segment) for segment, models in self.segments.items() for model in models]
        wanted = pl.DataFrame(lines, ["model", "segment"], orient="row")
        frame = frame.join(wanted, wanted.columns, "semi")
        if frame.is_empty():
            return
        figures = list(filter(timeline.is_major, timeline.charted_figures(frame)))
        # The worse a segment, the larger its share, as that is where a reader will look.
        shares = {segment: 1 / rank for rank, segment in enumerate(self.segments, 1)}
        whole = 2 * values / sum(shares.values())
        allowed = {segment: round(whole * share) for segment, share in shares.items()}
        line = timeline.drawn_timeline(frame, report.charted, figures, allowed)
        labels = {segment: report.segment(segment).label for segment in self.segments}
        line = replace(line, rows=line.rows.with_columns(pl.col("segment").replace(labels)))
        specs = {
            f"segment_{figure.name}": timeline.timeline_spec(
                line,
                figure,
                legend=False,
                alerts=self._alerts(line, figure, labels),
                behind=None if figure.bounds == "exact" else "all_rows",
            )
            for figure in figures
        }
        self.segment_timeline = line
        self._add("segment_timeline", line.rows, **specs)

    def _baselines(self, figure: Figure) -> dict[str, float]:
        rows = {label: self._report.overall[model] for model, label in self._report.charted.items()}
        change = f"{figure.name}_change"
        changed = {label: row for label, row in rows.items() if formats.defined(row.get(change))}
        return {label: round(row[figure.name] - row[change], 7) for label, row in changed.items()}

    def _alerts(
        self, line: timeline.DrawnTimeline, figure: Figure, segments: dict[str, str] | None = None
    ) -> list[Spec]:
        """The spans to shade on a figure's chart: of any segment, or of these by their labels.

        An alert on nothing that has a chart in view is shaded on that of the rows.
        """
        content, spans = self._report.content, []
        in_view = {each.name for each in line.figures if timeline.is_major(each)}
        past = content.monitor.past_alerts if content.monitor else ()
        for alert in (*ordering.firing(content), *past):
            homes = alert.figure, alert.figure if alert.figure in in_view else "rows"
            if figure.name in homes and (span := timeline.alert_span(alert, line)):
                if segments is None:
                    spans.append(span)
                elif alert.segment in segments:
                    spans.append(span | {"segment": segments[alert.segment]})
        return list({str(span): span for span in spans}.values())[:40]


def _counts(rows: pl.DataFrame, **keys: str) -> pl.DataFrame:
    """A curve as thresholds and two counts. The script works out the rest, to save room."""
    counts = pl.col("tp", "fp").cast(pl.Float64)
    is_whole = counts == counts.round()
    rounded = pl.when(is_whole).then(counts).otherwise(counts.round_sig_figs(_WEIGHT_DIGITS))
    return rows.select("threshold", rounded, **{name: pl.lit(text) for name, text in keys.items()})


def _packed(rows: pl.DataFrame) -> Spec:
    """A table in the form that the script's `unpack` reads."""
    return {
        "length": len(rows),
        "columns": {column.name: _packed_column(column) for column in rows},
    }


def _packed_column(column: pl.Series) -> Any:
    """A column as one value, as whole steps from a first value, or as a list."""
    values = column.to_list()
    if values.count(values[0]) == len(values):
        return vega.json_values(values[:1])[0]
    if column.dtype.is_numeric():
        numbers = column.to_numpy()
        if ((numbers == numbers.round()) & (abs(numbers) < 2**53)).all():
            steps = np.diff(numbers.astype(np.int64), prepend=int(numbers[0]))
            unit = int(np.gcd.reduce(steps))
            return {"first": int(numbers[0]), "unit": unit, "steps": (steps // unit).tolist()}
    return vega.json_values(values)
