"""The tables and notes of a printed evaluation."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import polars as pl

from streampr.charts.content import ReportContent
from streampr.evaluation.layout import Column, Table
from streampr.evaluation.periods import Periods
from streampr.figures import formats
from streampr.figures.catalogue import AREAS, FIGURES, figures_in
from streampr.figures.conditions import CheckResult, Condition
from streampr.figures.figure import SECTIONS, Figure, Row
from streampr.figures.request import Request

_DECIMALS = 4
_MOST_SEGMENTED_PERIODS = 1000


class Printout:
    """The tables and notes of an evaluation. With `most_rows`, a longer table loses its middle."""

    def __init__(
        self,
        content: ReportContent,
        periods: Periods | None,
        request: Request,
        most_rows: int | None = None,
    ) -> None:
        self._content, self._periods, self._request = content, periods, request
        self._most_rows = most_rows
        self._model = {"model": "Model" if content.class_averages is None else "Class"}
        self._labelled = content.summary["rows"].sum() > 0 or "predictions" not in content.summary
        # With a label for every row, the flag rate would only repeat the share that is flagged.
        repeats = {"flag_rate"} - request.named if "predictions" not in content.summary else set()
        self._figures = [
            figure
            for figure in figures_in(content.summary.columns)
            if (not figure.detail or figure.name in request.named)
            and (self._labelled or "labels" not in figure.needs)
            and figure.name not in repeats
        ]

    def tables(self) -> Iterator[Table]:
        content = self._content
        yield from self._by_section(content.summary, self._model, "")
        if (averages := content.class_averages) is not None:
            rows = self._rows(averages)
            areas = [_column(FIGURES[name], rows) for name in AREAS]
            keys = _keys(rows, {"average": "Average"})
            yield Table(SECTIONS["classes"].title, [*keys, *areas], self._skipped(averages))
        if self._approximate:
            yield self._bounds(content.summary)
        if content.comparisons is not None:
            yield from self._comparisons(content.comparisons)
        if content.timeline is not None and self._periods is not None and not self._only_period:
            frame, title = content.timeline, f"Timeline: {self._periods}"
            if frame.height > _MOST_SEGMENTED_PERIODS and (frame["segment"] != "").any():
                frame = frame.filter(segment="")
                title += ", of all rows (--json has each segment)"
            frame = frame.with_columns(period=_period_names(frame, self._periods))
            heading = "Start" if self._periods.timed else "Period"
            yield from self._by_section(frame, {**self._model, "period": heading}, title)
        if content.checks:
            yield self._checks(content.checks)

    def notes(self, baseline_rate: float | None) -> Iterator[str]:
        content = self._content
        if not self._labelled and "unmatched_labels" not in content.left_out:
            yield "No row has a label. If a column holds the labels, name it with --label."
        if self._only_period:
            yield f"All rows lie in one period: {self._only_period} ({self._periods})."
        if any(figure.interval for figure in self._figures):
            group = content.group_column
            units = "rows" if group is None else f"the groups of {group}"
            yield f"In brackets: 95% confidence intervals, which take {units} as independent."
        frames = (frame for frame in (content.summary, content.timeline) if frame is not None)
        if any(frame.select(_ARE_FEW.any()).item() for frame in frames):
            yield f"* Uncertain: fewer than {formats.FEW_ROWS} positives or negatives."
        if content.prevalence is not None:
            rate = formats.percent(content.prevalence)
            yield f"Negatives are reweighted to a positive rate of {rate}."
        if baseline_rate is not None:
            rate = formats.percent(baseline_rate)
            yield f"The baseline and the change in AP are at a positive rate of {rate}."
        yield from filter(None, dict.fromkeys(SECTIONS[f.section].caveat for f in self._figures))
        if self._approximate:
            yield "Figures are approximate: --max-scores has pooled neighbouring scores."
        yield from content.left_out_in_words()

    @property
    def _only_period(self) -> str:
        """The name of a timeline's one period, if its tables would only repeat the summary."""
        timeline, periods = self._content.timeline, self._periods
        if timeline is None or periods is None or periods.window != periods.every:
            return ""
        alone = timeline.height == self._content.summary.height
        return _period_names(timeline.head(1), periods)[0] if alone else ""

    @property
    def _approximate(self) -> bool:
        summary = self._content.summary
        return "approximate" in summary and bool(summary["approximate"].any())

    def _rows(self, frame: pl.DataFrame) -> list[dict[str, Any]]:
        if self._most_rows and self._skipped(frame):
            frame = pl.concat([frame.head(self._most_rows // 2), frame.tail(self._most_rows // 2)])
        return frame.to_dicts()

    def _skipped(self, frame: pl.DataFrame) -> int:
        return max(0, frame.height - self._most_rows // 2 * 2) if self._most_rows else 0

    def _by_section(self, frame: pl.DataFrame, keys: dict[str, str], lead: str) -> Iterator[Table]:
        """A table for each section of figures. The sizes stand in that of the main ones."""
        rows = self._rows(frame.with_columns(few=_ARE_FEW))
        titles = {name: section.title for name, section in SECTIONS.items()} | {
            "main": "",
            "threshold": f"Flagging score >= {self._content.threshold}",
        }
        key_columns = _keys(rows, keys)
        for section, title in titles.items():
            columns = [
                _column(figure, rows)
                for figure in self._figures
                if (figure.section if figure.section != "sizes" else "main") == section
            ]
            if columns:
                title = ". ".join(filter(None, (lead, title)))
                yield Table(title, [*key_columns, *columns], self._skipped(frame))

    def _bounds(self, frame: pl.DataFrame) -> Table:
        rows = self._rows(frame)
        columns = [
            Column(f.short, [_bounds(row, f.name) for row in rows])
            for f in self._request.figures
            if f"{f.name}_at_least" in frame
        ]
        title = "The exact values are certain to lie within"
        return Table(title, [*_keys(rows, self._model), *columns], self._skipped(frame))

    def _comparisons(self, frame: pl.DataFrame) -> Iterator[Table]:
        rows = self._rows(frame)
        for name in (*AREAS, "group_auc"):
            prefix = "" if name == "roc_auc" else f"{name}_"
            if f"{prefix}difference" not in frame:
                continue
            differences = [
                _with_interval(formats.signed(row[f"{prefix}difference"]), row, prefix)
                for row in rows
            ]
            columns = [
                *_keys(rows, {"model_a": "A", "model_b": "B"}),
                Column("Difference", differences),
            ]
            tests = {"p_value": "p-value"} | ({"holm_p_value": "Holm"} if frame.height > 1 else {})
            columns += [
                Column(heading, [formats.p_value(row[prefix + test]) for row in rows])
                for test, heading in tests.items()
                if prefix + test in frame
            ]
            if not prefix:
                columns.append(Column("Curves cross", list(map(_crossing, rows))))
            heading = FIGURES[name].heading
            heading = heading if heading[1].isupper() else heading[0].lower() + heading[1:]
            yield Table(f"Difference in {heading}, A minus B", columns, self._skipped(frame))

    def _checks(self, checks: Sequence[CheckResult]) -> Table:
        frame, conditions = pl.DataFrame(checks), {str(c): c for c in self._request.conditions}
        rows = self._rows(frame)
        values, verdicts = zip(
            *(_outcome(row, conditions[row["condition"]]) for row in rows), strict=True
        )
        keys = _keys(rows, {"condition": "Check", **self._model})
        columns = [*keys, Column("Value", values), Column("Result", verdicts)]
        return Table("Checks", columns, self._skipped(frame))


_ARE_FEW = (pl.min_horizontal("positives", "negatives") < formats.FEW_ROWS) & (pl.col("rows") > 0)


def _keys(rows: Sequence[Row], headings: dict[str, str]) -> list[Column]:
    """The columns that say what each row is about. A segment stands before a period."""
    columns = [
        Column(text, [row[name] for row in rows], key=True) for name, text in headings.items()
    ]
    if any(row["segment"] for row in rows):
        segments = Column("Segment", [row["segment"] or "all rows" for row in rows], key=True)
        columns.insert(len(columns) - ("period" in headings), segments)
    return columns


def _column(figure: Figure, rows: Sequence[Row]) -> Column:
    cells = [figure.cell(row, _DECIMALS) for row in rows]
    if figure.name == "rows":
        cells = [f"* {cell}" if row["few"] else cell for cell, row in zip(cells, rows, strict=True)]
    if figure.interval:
        prefix = f"{figure.name}_"
        cells = [_with_interval(cell, row, prefix) for cell, row in zip(cells, rows, strict=True)]
    return Column(figure.short, cells)


def _with_interval(cell: str, row: Row, prefix: str) -> str:
    return f"{cell} {formats.interval(row.get(f'{prefix}low'), row.get(f'{prefix}high'))}".rstrip()


def _bounds(row: Row, name: str) -> str:
    ends = row[f"{name}_at_least"], row[f"{name}_at_most"]
    return (
        "unknown"
        if formats.defined(row[name]) and not formats.defined(ends[0])
        else formats.bounds(*ends)
    )


def _crossing(row: Row) -> str:
    if row["curves_cross"] and formats.defined(row.get("crossing_fpr")):
        return f"at FPR {row['crossing_fpr']:.2g}"
    return "yes" if row["curves_cross"] else "no"


def _outcome(check: Row, condition: Condition) -> tuple[str, str]:
    """The value and the verdict."""
    if not formats.defined(check["value"]):
        return check["reason"], "FAILED"
    failed = f"FAILED: {check['reason']}" if check["reason"] else "FAILED"
    value = condition.figure.text(check["value"], _DECIMALS, condition.limit)
    return value, "passed" if check["passed"] else failed


def _period_names(frame: pl.DataFrame, periods: Periods) -> pl.Series:
    if not isinstance(periods.every, timedelta):
        rows = zip(frame["start"], frame["end"], strict=True)
        return pl.Series([f"{start + 1:,}-{end:,}" for start, end in rows])
    pattern = "%Y-%m" if periods.monthly else "%Y-%m-%d"
    if periods.every % timedelta(days=1):
        pattern += " %H:%M" + (":%S%.f" if periods.every % timedelta(minutes=1) else "")
        pattern += "" if periods.timezone == "UTC" else "%:z"
    return frame["start"].dt.to_string(pattern)
