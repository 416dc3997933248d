"""What a report says in words, the same for a page, a picture and Markdown."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import polars as pl

from streampr.charts.content import ReportContent
from streampr.charts.drawing import vega
from streampr.charts.names import distinct_labels, shorten, without_folders
from streampr.charts.wording import ordering
from streampr.charts.wording.segment_history import Fall, SegmentHistory
from streampr.figures import formats
from streampr.figures.catalogue import FIGURES, figure_of
from streampr.figures.conditions import CheckResult
from streampr.figures.figure import Figure, Row

MOST_LISTED = 25  # checks, or alerts
_MOST_FALLS = 3
_SEGMENT_WIDTH = 40


@dataclass(frozen=True)
class Name:
    """A model's or a segment's name, its one label in this report, and its colour in charts."""

    full: str
    label: str
    colour: str | None = None
    is_segment: bool = False

    def __str__(self) -> str:
        return self.label


#: Our words and users' names, which each format must keep apart.
Sentence = list[str | Name]


class ReportText:
    """A report's names, values and remarks as text. Charts show at most `most_charted` models."""

    def __init__(self, content: ReportContent, most_charted: int = len(vega.COLOURS)) -> None:
        self.content = content
        self.title, self.source = shorten(content.title), without_folders(content.source)
        self.noun = "Model" if content.class_averages is None else "Class"
        self.approximate = any(snapshot.approximate for snapshot in content.models.values())
        self.overall = {row["model"]: row for row in ordering.all_rows(content.summary).to_dicts()}
        #: Whether there are predictions and no label, so that only some figures can be known.
        self.unlabelled = any(row.get("predictions") for row in self.overall.values()) and not any(
            row["rows"] for row in self.overall.values()
        )
        self.focus = ordering.model_in_focus(content)
        monitor = content.monitor
        alerts = [*monitor.alerts, *monitor.past_alerts] if monitor else []
        frames = [frame for frame in (content.summary, content.timeline) if frame is not None]
        segments = [name for frame in frames for name in frame["segment"].unique().sort()]
        self._segments = distinct_labels([*segments, *(a.segment for a in alerts)], _SEGMENT_WIDTH)
        self._models = distinct_labels([*content.models, *(alert.model for alert in alerts)])
        chosen = ordering.chosen_models(content, most_charted)
        #: The model that the curves' controls and the segments' strips start with.
        self.first_charted = next(iter(chosen), None)
        #: The label of each model that has a colour and curves.
        self.charted = {m: self._models[m] for m in content.models if m in chosen}
        #: The names that have been handed out so far under a shortened label.
        self.shortened: dict[Name, None] = {}

    def model(self, name: str) -> Name:
        colour = dict(zip(self.charted, vega.COLOURS, strict=False)).get(name)
        return self._noted(Name(name, self._models.get(name, name), colour))

    def segment(self, name: str) -> Name:
        return self._noted(Name(name, self._segments[name], is_segment=True))

    def subject(self, model: str, segment: str) -> Sentence:
        """What a check, an alert or a fall is about: " for a in country=US"."""
        of_model: Sentence = [" for ", self.model(model)] if model else []
        return [*of_model, " in ", self.segment(segment)] if segment else of_model

    def when(self, moment: datetime | int, *, exact: bool = False) -> str:
        """A time in the report's zone, as short as it can be, or a row's number."""
        if isinstance(moment, int):
            return f"row {moment + 1:,}"
        local = moment.astimezone(ZoneInfo(self.content.timezone))
        if local.time() == time() and not exact:
            return f"{local:%Y-%m-%d}"
        return local.strftime(f"%Y-%m-%d %H:%M{':%S' if local.second else ''} %Z")

    def value(self, figure: Figure, row: Row) -> str:
        """A figure with the digits that the checks on it need, or why it has no value."""
        value = row[figure.name]
        if not formats.defined(value):
            return figure.reason(row)
        limits = self._limits.get(figure.name, ())
        limit = min(limits, key=lambda limit: abs(limit - value), default=None)
        about = "≈ " if self.approximate and figure.bounds != "exact" else ""
        return about + figure.text(value, limit=limit)

    def interval(self, figure: Figure, row: Row) -> str:
        ends = row.get(f"{figure.name}_low"), row.get(f"{figure.name}_high")
        return " to ".join(map(figure.text, ends)) if formats.defined(ends[0]) else ""

    def average(self, figure: Figure, row: Row) -> str:
        """An average over classes, or the classes that leave it undefined."""
        if formats.defined(row[figure.name]):
            return self.value(figure, row)
        classes = self.content.summary.filter(segment=row["segment"]).fill_nan(None)
        lacking = classes.filter(pl.col(figure.name).is_null()).to_dicts()
        if not lacking:
            return "undefined"
        others = f" and {len(lacking) - 1} more" if lacking[1:] else ""
        return (
            f"undefined: {figure.reason(lacking[0])} in {self.model(lacking[0]['model'])}{others}"
        )

    @cached_property
    def timeline(self) -> pl.DataFrame | None:
        """The periods to draw. A single one says no more than the headline, unless it is live."""
        frame = self.content.timeline
        fewest = 1 if self.content.monitor else 2
        if frame is None or frame["start"].n_unique() < fewest:
            return None
        if self.content.prevalence is None:
            return frame
        # It is of reweighted rows, and would look like a gulf beside the observed rate.
        return frame.drop("expected_positive_rate", strict=False)

    def dates(self) -> str:
        """The periods that the rows of an evaluation fall in, if they have times."""
        frame = self.content.timeline
        if frame is None or self.content.monitor or not frame["start"].dtype.is_temporal():
            return ""
        start, end = frame.select(pl.min("start"), pl.max("end")).row(0)
        if start.time() == end.time() == time():  # whole days, of which the last is named
            end -= timedelta(days=1)
        return " to ".join(dict.fromkeys(map(self.when, (start, end))))

    @cached_property
    def history(self) -> SegmentHistory | None:
        timeline = self.timeline
        return None if timeline is None or not timeline["rows"].sum() else SegmentHistory(timeline)

    @cached_property
    def weakest_segments(self) -> pl.DataFrame:
        return ordering.weakest_segments_first(self.content.summary)

    def falls(self) -> list[Sentence]:
        """The worst lasting falls that no alert tells of. A segment is named for one model.

        A segment that only fell along with all rows is left out: it would look like the cause.
        """
        if (history := self.history) is None:
            return []
        worst: dict[str, Fall] = {}
        told = {(alert.model, alert.segment) for alert in ordering.firing(self.content)}
        for fall in history.falls.values():
            if (fall.model, fall.segment) not in told and not history.echoes_all_rows(fall):
                worst.setdefault(fall.segment, fall)
        said: list[Sentence] = []
        for fall in list(worst.values())[:_MOST_FALLS]:
            subject = self.subject(fall.model if len(self.overall) > 1 else "", fall.segment)
            said.append(["ROC AUC", *subject, f" {self.fall(fall)}."])
        return said

    def fall(self, fall: Fall) -> str:
        before, after = formats.metric(fall.before), formats.metric(fall.after)
        since = "since about" if fall.roughly else "since"
        return f"fell from {before} to {after} {since} {self.when(fall.since)}"

    def checks(self) -> list[tuple[CheckResult, Sentence]]:
        """The worst checks, each with what it was held to and what it found."""
        worst = ordering.worst_checks_first(self.content.checks)[:MOST_LISTED]
        return [(c, [*self.subject(c.model, c.segment), f": {self._found(c)}"]) for c in worst]

    def remarks(self) -> Iterator[str]:
        """What a reader must know about the rows behind the numbers."""
        content = self.content
        yield from (shorten(note, 400) for note in content.notes[:MOST_LISTED])
        if content.group_column is not None:
            groups = f"the groups of {shorten(content.group_column)}"
            yield f"Intervals and tests take {groups} as independent, and not the rows."
        elif not self.unlabelled:
            yield "Intervals and tests take the rows as independent."
        yield from content.left_out_in_words()
        if any(snapshot.weighted for snapshot in content.models.values()):
            yield "Rows are weighted: metrics use the weights, and confusion counts sum them."
        if self.overall and all(
            r["positives"] and not r["negatives"] for r in self.overall.values()
        ):
            yield "Every row is positive, so any model has a precision of 1."
        if content.prevalence is not None:
            rate = f"{100 * content.prevalence:.10g}%"
            yield f"Precision is for a positive rate of {rate}, with the negatives reweighted."

    def charts_remark(self) -> str:
        """Which models have charts, unless all do."""
        shown, total = len(self.charted), len(self.content.models)
        which = "the weakest"
        if self.noun == "Model":
            which = "the one above" + " and the weakest" * (shown > 1)
        return f"Charts show {shown} of {total:,}: {which}." if shown < total else ""

    @cached_property
    def _limits(self) -> dict[str, list[float]]:
        limits: dict[str, list[float]] = {}
        for check in {check.condition: check for check in self.content.checks}.values():
            column, limit = ordering.column_and_limit(check)
            limits.setdefault(column, []).append(limit)
        return limits

    def _noted(self, name: Name) -> Name:
        if name.label != name.full:
            self.shortened[name] = None
        return name

    def _found(self, check: CheckResult) -> str:
        column, limit = ordering.column_and_limit(check)
        figure, averages = figure_of(column), self.content.class_averages
        if not math.isnan(check.value):
            return figure.text(check.value, limit=limit) + (check.reason and f", {check.reason}")
        if figure.section == "classes" and averages is not None:
            [row] = averages.filter(average=check.model, segment=check.segment).to_dicts()
            return self.average(FIGURES[column.partition("_")[2]], row)
        return check.reason or formats.UNDEFINED
