"""A report's names, times and values as text, which all of its sentences and tables use."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import polars as pl

from streampr.charts.content import ReportContent
from streampr.charts.drawing import vega
from streampr.charts.names import distinct_labels, shorten, without_folders
from streampr.charts.wording import ordering
from streampr.charts.wording.falls import Fall, Falls, falls_over_time, weighed_periods
from streampr.figures import formats
from streampr.figures.conditions import Condition
from streampr.figures.figure import Figure, Row

_LONGEST_REASON = 24  # that stands in the place of a value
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
    """A report's content, with what every format needs to put it into words."""

    def __init__(self, content: ReportContent) -> None:
        self.content = content
        self.title, self.source = shorten(content.title), without_folders(content.source)
        self.noun = "Model" if content.class_averages is None else "Class"
        self.approximate = any(snapshot.approximate for snapshot in content.models.values())
        self.overall = {row["model"]: row for row in ordering.all_rows(content.summary).to_dicts()}
        #: Whether there are predictions and no label, so that only some figures can be known.
        self.unlabelled = self._any("predictions") and not self._any("rows")
        #: Whether a monitor holds back the measured figures, as too few labels have come.
        self.withheld = self._any("withheld")
        self.focus = ordering.model_in_focus(content)
        monitor = content.monitor
        alerts = [*monitor.alerts, *monitor.past_alerts] if monitor else []
        frames = [frame for frame in (content.summary, content.timeline) if frame is not None]
        segments = [name for frame in frames for name in frame["segment"].unique().sort()]
        self._segments = distinct_labels([*segments, *(a.segment for a in alerts)], _SEGMENT_WIDTH)
        self._models = distinct_labels([*content.models, *(alert.model for alert in alerts)])
        self._limits: dict[tuple[str, str, str], list[float]] = {}
        for check in content.checks:
            # The check of a class average has "macro" or the like as its model and as a prefix.
            column = Condition.parse(check.condition).column.removeprefix(f"{check.model}_")
            self._limits.setdefault((column, check.model, check.segment), []).append(check.limit)
        self.limit_charts(len(vega.COLOURS))

    def limit_charts(self, most_models: int) -> None:
        """Choose the models that get charts, and start the report's text afresh."""
        chosen = ordering.chosen_models(self.content, most_models)
        #: The model that the curves' controls and the segments' strips start with.
        self.first_charted = next(iter(chosen), None)
        #: The label of each model that has a colour and curves.
        self.charted = {m: self._models[m] for m in self.content.models if m in chosen}
        #: Their rows, by those labels.
        self.snapshots = {label: self.content.models[m] for m, label in self.charted.items()}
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
            return "withheld" if self.why_withheld(figure, row) else figure.reason(row)
        subject = figure.name, row.get("model", row.get("average", "")), row["segment"]
        limits = filter(formats.defined, self._limits.get(subject, ()))
        limit = min(limits, key=lambda limit: abs(limit - value), default=None)
        about = "≈ " if self.approximate and figure.bounds != "exact" else ""
        return about + figure.text(value, limit=limit)

    def why_withheld(self, figure: Figure, row: Row) -> str:
        """The reason for a missing value, if it is too long to take the value's place."""
        reason = "" if formats.defined(row[figure.name]) else figure.reason(row)
        return reason if len(reason) > _LONGEST_REASON else ""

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
        reason, model = figure.reason(lacking[0]), self.model(lacking[0]["model"])
        return f"undefined: {reason} in {model}{others}"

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
    def periods(self) -> pl.DataFrame | None:
        """The timeline's `weighed_periods`, if it has labelled rows."""
        timeline = self.timeline
        return None if timeline is None or not timeline["rows"].sum() else weighed_periods(timeline)

    @cached_property
    def falls(self) -> Falls:
        return {} if self.periods is None else falls_over_time(self.periods)

    @cached_property
    def weakest_segments(self) -> pl.DataFrame:
        return ordering.weakest_segments_first(self.content.summary)

    def fall(self, fall: Fall) -> str:
        before, after = formats.metric(fall.before), formats.metric(fall.after)
        if fall.since is None:
            return f"fell from {before} in the baseline to {after}"
        return f"fell from {before} to {after} {self.since(fall)}"

    def since(self, fall: Fall) -> str:
        assert fall.since is not None
        return f"since {'about ' * fall.roughly}{self.when(fall.since)}"

    def _any(self, column: str) -> bool:
        return any(row.get(column) for row in self.overall.values())

    def _noted(self, name: Name) -> Name:
        if name.label != name.full:
            self.shortened[name] = None
        return name
