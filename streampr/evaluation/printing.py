"""The tables and notes of a printed evaluation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cache, partial

import polars as pl

from streampr.charts.content import ReportContent
from streampr.evaluation.layout import Column, TextTable, as_html, as_text
from streampr.evaluation.periods import Periods
from streampr.figures import formats
from streampr.figures.catalogue import AREAS, COMPARED, FIGURES, figures_in
from streampr.figures.conditions import Condition
from streampr.figures.figure import SECTIONS, Figure, Row
from streampr.figures.request import Request

_DECIMALS = 4
_MOST_SEGMENTED_PERIODS = 1000
_EXPLAINED = ("groups", "psi")  # their headings do not say what they are
_INCOMPLETE = (
    "Some rows have no label. While labels are still coming, figures can be biased towards those "
    "that come first; streampr monitor corrects for that."
)
_ARE_FEW = (pl.min_horizontal("positives", "negatives") < formats.FEW_ROWS) & (pl.col("rows") > 0)

# A column of values: its heading, and what gives its cell in a row.
_Value = tuple[str, Callable[[Row], str]]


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
        self._approximate = any(content.summary.get_column("approximate", default=()))
        # With a label for every row, the flag rate would only repeat the share that is flagged.
        repeats = {"flag_rate"} - request.named if "predictions" not in content.summary else set()
        self._figures = [
            figure
            for figure in figures_in(content.summary.columns)
            if (not figure.detail or figure.name in request.named)
            and (self._labelled or "labels" not in figure.needs)
            and figure.name not in repeats
        ]

    def text(self, width: int | None) -> str:
        return as_text(self._all_tables(), self._notes(), width)

    def html(self) -> str:
        return as_html(self._all_tables(), self._notes())

    def _all_tables(self) -> Iterator[TextTable]:
        content = self._content
        yield from self._by_section(content.summary, self._model, "")
        if content.class_averages is not None:
            areas = {SECTIONS["classes"].title: [_figure(FIGURES[name]) for name in AREAS]}
            yield from self._tables(content.class_averages, {"average": "Average"}, areas)
        if self._approximate:
            bounds = [
                (figure.short, partial(_bounds, figure.name))
                for figure in figures_in(content.summary.columns)
                if f"{figure.name}_at_least" in content.summary
            ]
            title = "The exact values are certain to lie within"
            yield from self._tables(content.summary, self._model, {title: bounds})
        if content.comparisons is not None:
            pair = {"model_a": "A", "model_b": "B"}
            yield from self._tables(content.comparisons, pair, dict(_tests(content.comparisons)))
        if content.timeline is not None and self._periods is not None and not self._only_period:
            frame = _named_periods(content.timeline, self._periods)
            title = f"Timeline: {self._periods}"
            if frame.height > _MOST_SEGMENTED_PERIODS and (frame["segment"] != "").any():
                frame = frame.filter(segment="")
                title += ", of all rows (--json has each segment)"
            heading = "Start" if self._periods.timed else "Period"
            yield from self._by_section(frame, {**self._model, "period": heading}, title)
        if content.checks:
            conditions = {str(each): each for each in self._request.conditions}
            outcome: Sequence[_Value] = [
                ("Value", partial(_checked, conditions)),
                ("Result", _verdict),
            ]
            keys = {"condition": "Check", **self._model}
            yield from self._tables(pl.DataFrame(content.checks), keys, {"Checks": outcome})

    def _notes(self) -> Iterator[str]:
        content = self._content
        if not self._labelled:
            advice = " If a column holds the labels, name it with --label."
            yield "No row has a label." + ("" if "unmatched_labels" in content.left_out else advice)
        if self._only_period:
            yield f"All rows lie in one period: {self._only_period}."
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
        if self._labelled and any(
            x < 1 for x in content.summary.get_column("labelled_share", default=())
        ):
            yield _INCOMPLETE
        for figure in (figure for figure in self._figures if figure.name in _EXPLAINED):
            yield f"{figure.short}: {formats.mid_sentence(figure.meaning)}."
        yield from content.notes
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

    def _by_section(
        self, frame: pl.DataFrame, keys: Mapping[str, str], lead: str
    ) -> Iterator[TextTable]:
        """A table for each section of figures. The sizes stand in that of the main ones."""
        titles = {name: section.title for name, section in SECTIONS.items()}
        titles |= {
            "sizes": "",
            "main": "",
            "threshold": f"Flagging score >= {self._request.threshold}",
        }
        tables: dict[str, Sequence[_Value]] = {}
        for section, title in titles.items():
            title = ". ".join(filter(None, (lead, title)))
            if values := [_figure(f) for f in self._figures if f.section == section]:
                tables[title] = [*tables.get(title, ()), *values]
        return self._tables(frame.with_columns(few=_ARE_FEW), keys, tables)

    def _tables(
        self, frame: pl.DataFrame, keys: Mapping[str, str], tables: Mapping[str, Sequence[_Value]]
    ) -> Iterator[TextTable]:
        """A table of a frame's rows under each title, given the headings of its key columns."""
        half, cut = (self._most_rows or 0) // 2, ""
        if self._most_rows and frame.height > 2 * half:
            cut = f" (without {frame.height - 2 * half:,} rows in the middle)"
            frame = pl.concat([frame.head(half), frame.tail(half)])
        names: list[Column] = [[heading, *frame[name]] for name, heading in keys.items()]
        if (frame["segment"] != "").any():  # a segment stands before a period
            segments = frame["segment"].replace("", "all rows")
            names.insert(len(names) - ("period" in keys), ["Segment", *segments])
        rows = frame.to_dicts()
        for title, values in tables.items():
            columns = [[heading, *map(cell, rows)] for heading, cell in values]
            yield TextTable((title + cut).strip(), names, columns)


def _figure(figure: Figure) -> _Value:
    shown = cache(partial(figure.text, decimals=_DECIMALS))  # small segments share most values

    def cell(row: Row) -> str:
        value = row[figure.name]
        text = shown(value) if formats.defined(value) else figure.reason(row)
        if figure.interval:
            return _with_interval(text, row, f"{figure.name}_")
        return f"* {text}" if figure.name == "rows" and row["few"] else text

    return figure.short, cell


def _with_interval(cell: str, row: Row, prefix: str) -> str:
    return f"{cell} {formats.interval(row.get(f'{prefix}low'), row.get(f'{prefix}high'))}".rstrip()


def _bounds(name: str, row: Row) -> str:
    ends = row[f"{name}_at_least"], row[f"{name}_at_most"]
    unknown = formats.defined(row[name]) and not formats.defined(ends[0])
    return "unknown" if unknown else formats.bounds(*ends)


def _tests(comparisons: pl.DataFrame) -> Iterator[tuple[str, Sequence[_Value]]]:
    """The title and the values of each figure that was compared."""

    def difference(prefix: str, row: Row) -> str:
        return _with_interval(formats.signed(row[f"{prefix}difference"]), row, prefix)

    def p_value(column: str, row: Row) -> str:
        return formats.p_value(row[column])

    for name, prefix in COMPARED.items():
        if f"{prefix}difference" in comparisons:
            values: list[_Value] = [
                ("Difference", partial(difference, prefix)),
                ("p-value", partial(p_value, f"{prefix}p_value")),
            ]
            if comparisons.height > 1:
                values.append(("Holm", partial(p_value, f"{prefix}holm_p_value")))
            if name == "roc_auc":
                values.append(("Curves cross", _crossing))
            heading = formats.mid_sentence(FIGURES[name].heading)
            yield f"Difference in {heading}, A minus B", values


def _crossing(row: Row) -> str:
    return f"at FPR {row['crossing_fpr']:.2g}" if row["curves_cross"] else "no"


def _checked(conditions: Mapping[str, Condition], check: Row) -> str:
    condition = conditions[check["condition"]]
    if formats.defined(check["value"]):
        return condition.figure.text(check["value"], _DECIMALS, check["limit"])
    return str(check["reason"])


def _verdict(check: Row) -> str:
    if formats.defined(check["value"]) and check["reason"]:
        return f"FAILED: {check['reason']}"
    return "passed" if check["passed"] else "FAILED"


def _named_periods(timeline: pl.DataFrame, periods: Periods) -> pl.DataFrame:
    """With each one's name as `period`. A run of periods without rows becomes one line."""
    size = pl.col("predictions" if "predictions" in timeline else "rows")
    stretch = pl.struct("model", "segment", run=pl.when(size > 0).then(pl.int_range(pl.len())))
    frame = timeline.with_columns(period=_period_names(timeline, periods), run=stretch.rle_id())
    ends = pl.format("{} to {}", pl.first("period").over("run"), pl.last("period").over("run"))
    name = pl.when(pl.col("run").is_unique()).then("period").otherwise(ends)
    return frame.with_columns(period=name).filter(pl.col("run").is_first_distinct())


def _period_names(frame: pl.DataFrame, periods: Periods) -> pl.Series:
    if not isinstance(periods.every, timedelta):
        rows = zip(frame["start"], frame["end"], strict=True)
        return pl.Series([f"{start + 1:,}-{end:,}" for start, end in rows])
    pattern = "%Y-%m" if periods.monthly else "%Y-%m-%d"
    if periods.every % timedelta(days=1):
        pattern += " %H:%M" + (":%S%.f" if periods.every % timedelta(minutes=1) else "")
        pattern += "" if periods.timezone == "UTC" else "%:z"
    return frame["start"].dt.to_string(pattern)
