"""What a report says in words, the same for a page, a picture and Markdown."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from streampr.charts import selection, vega
from streampr.charts.content import ReportContent
from streampr.charts.history import Fall, History
from streampr.charts.names import distinct_labels, shorten, without_folders
from streampr.charts.selection import Row
from streampr.figures import formats
from streampr.figures.catalogue import FIGURES, figure_of
from streampr.figures.conditions import CheckResult
from streampr.figures.figure import Figure

SIGNIFICANT = 0.05
MOST_LISTED = 25  # checks, or alerts
_MOST_FALLS = 3
_SEGMENT_WIDTH = 40
_WITHOUT_LABELS = ("psi", "expected_roc_auc", "mean_score", "flag_rate")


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


class Card(NamedTuple):
    """One headline figure."""

    heading: str
    value: str
    details: list[str]
    meaning: str = ""


class Outline:
    """A report's names, verdicts and remarks. Charts show at most `most_charted` models."""

    def __init__(self, content: ReportContent, most_charted: int = len(vega.COLOURS)) -> None:
        self.content = content
        self.title, self.source = shorten(content.title), without_folders(content.source)
        self.noun = "Model" if content.class_averages is None else "Class"
        self.approximate = any(snapshot.approximate for snapshot in content.models.values())
        self.overall = {row["model"]: row for row in selection.all_rows(content.summary).to_dicts()}
        #: Whether there are predictions and no label, so that only some figures can be known.
        self.unlabelled = any(row.get("predictions") for row in self.overall.values()) and not any(
            row["rows"] for row in self.overall.values()
        )
        self.focus = selection.model_in_focus(content)
        monitor = content.monitor
        alerts = [*monitor.alerts, *monitor.past_alerts] if monitor else []
        frames = [frame for frame in (content.summary, content.timeline) if frame is not None]
        segments = [name for frame in frames for name in frame["segment"].unique().sort()]
        self._segments = distinct_labels([*segments, *(a.segment for a in alerts)], _SEGMENT_WIDTH)
        self._models = distinct_labels([*content.models, *(alert.model for alert in alerts)])
        chosen = selection.chosen_models(content, most_charted)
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
    def history(self) -> History | None:
        timeline = self.content.timeline
        return None if timeline is None or not timeline["rows"].sum() else History(timeline)

    @cached_property
    def weakest_segments(self) -> pl.DataFrame:
        return selection.weakest_segments_first(self.content.summary)

    def cards(self) -> Iterator[Card]:
        if self.focus is None:
            return
        row, averages = self.overall[self.focus], self.content.class_averages
        areas = FIGURES["roc_auc"], FIGURES["average_precision"]
        if self.unlabelled:
            known = [FIGURES[name] for name in _WITHOUT_LABELS if name in row][:3]
            yield from (self._card(figure, row) for figure in known)
            yield Card("Predictions", f"{row['predictions']:,}", ["none has a label"])
            return
        if averages is None:
            yield from (self._card(figure, row) for figure in (*areas, FIGURES["break_even"]))
            yield Card("Rows", f"{row['rows']:,}", list(_sizes(row, self.content)))
            return
        for macro in selection.all_rows(averages).filter(average="macro").to_dicts():
            for figure in areas:
                value, _, reason = self.average(figure, macro).partition(": ")
                meaning = "The mean over classes, each against the rest"
                yield Card(f"{figure.heading}, macro", value, [reason], meaning)
        yield Card("Rows", f"{row['rows']:,}", [f"in {len(self.overall)} classes"])

    def verdict(self) -> Sentence:
        """Which model the cards show, and for a report how sure its lead is."""
        if self.focus is None or len(self.overall) < 2 or self.noun == "Class":
            return []
        if self.content.monitor:
            is_firing = self.focus in (alert.model for alert in selection.firing(self.content))
            why = (
                ", which has an alert firing." if is_firing else f", of {len(self.overall)} models."
            )
            return ["Figures for ", self.model(self.focus), why]
        first, second, *others = selection.by_roc_auc(self.content)
        if first["roc_auc"] is None:
            return ["Figures for ", self.model(self.focus), f", of {len(self.overall)} models."]
        said: Sentence = [self.model(first["model"])]
        said += [f" has the highest ROC AUC of the {len(self.overall)} models."]
        said += self._lead(first, second)
        rival = max((first, second, *others), key=lambda row: row["average_precision"] or 0)
        if rival is not first:
            values = (self.value(FIGURES["average_precision"], row) for row in (rival, first))
            said += [" ", self.model(rival["model"]), " has the higher average precision: "]
            said += [" against ".join(values) + "."]
        return said

    def falls(self) -> list[Sentence]:
        """The worst lasting falls that no alert tells of. A segment is named for one model."""
        worst: dict[str, Fall] = {}
        told = {(alert.model, alert.segment) for alert in selection.firing(self.content)}
        for fall in self.history.falls.values() if self.history else ():
            if (fall.model, fall.segment) not in told:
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
        worst = selection.worst_checks_first(self.content.checks)[:MOST_LISTED]
        return [(c, [*self.subject(c.model, c.segment), f": {self._found(c)}"]) for c in worst]

    def remarks(self) -> Iterator[str]:
        """What a reader must know about the rows behind the numbers."""
        content = self.content
        yield from (shorten(note, 400) for note in content.notes[:MOST_LISTED])
        if content.group_column is None:
            yield "Intervals and tests take the rows as independent."
        else:
            groups = f"the groups of {shorten(content.group_column)}"
            yield f"Intervals and tests take {groups} as independent, and not the rows."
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
        shown, total = len(self.charted), len(self.content.models)
        best = "the one above and " if self.noun == "Model" else ""
        return f"Charts show {shown} of {total:,}: {best}the weakest." if shown < total else ""

    @cached_property
    def _limits(self) -> dict[str, list[float]]:
        limits: dict[str, list[float]] = {}
        for check in {check.condition: check for check in self.content.checks}.values():
            column, limit = selection.parts_of(check)
            limits.setdefault(column, []).append(limit)
        return limits

    def _noted(self, name: Name) -> Name:
        if name.label != name.full:
            self.shortened[name] = None
        return name

    def _card(self, figure: Figure, row: Row) -> Card:
        shown, heading, details = figure, figure.heading, []
        if formats.defined(row.get(f"estimated_{figure.name}")):
            shown, heading = FIGURES[f"estimated_{figure.name}"], f"{heading}, estimated"
        if interval := self.interval(shown, row):
            details.append(f"95%: {interval}")
        if shown is not figure and row.get("estimates_from"):
            start, end = (
                datetime.fromisoformat(row[f"estimates_{e}"]) for e in ("from", "through")
            )
            details.append(f"from {self.when(start)} to {self.when(end)}")
        if shown is not figure and formats.defined(row[figure.name]):
            details.append(f"measured so far: {self.value(figure, row)}")
        if formats.defined(change := row.get(name := f"{figure.name}_change")):
            change += row[shown.name] - row[figure.name]
            details.append(f"{FIGURES[name].text(change)} from the baseline")
        return Card(heading, self.value(shown, row), details, figure.meaning)

    def _lead(self, first: Row, second: Row) -> Sentence:
        rival, comparisons = self.model(second["model"]), self.content.comparisons
        if first["roc_auc"] == second["roc_auc"]:
            return [" It ties with ", rival, "."]
        if comparisons is None:
            return []
        both = [first["model"], second["model"]]
        is_pair = pl.all_horizontal(pl.col("model_a", "model_b").is_in(both))
        pairs = selection.all_rows(comparisons).filter(is_pair).drop_nulls("p_value").to_dicts()
        if not pairs:
            return []
        [pair] = pairs
        p_value = pair["holm_p_value"]
        mixed = pair["curves_cross"] or second["average_precision"] > first["average_precision"]
        sure = "is real, but it is not better everywhere" if mixed else "is statistically clear"
        reading = sure if p_value < SIGNIFICANT else "could be chance"
        said: Sentence = [
            " Its lead over ",
            rival,
            f" {reading} (p-value {formats.p_value(p_value)}).",
        ]
        if pair["crossing_fpr"] is not None:
            low = pair["leads_at_low_fpr"]
            high = both[both[0] == low]
            said += [f" The ROC curves cross near a false positive rate of {crossing(pair)}: "]
            said += [self.model(low), " is better below it, and ", self.model(high), " above."]
        return said

    def _found(self, check: CheckResult) -> str:
        column, limit = selection.parts_of(check)
        figure, averages = figure_of(column), self.content.class_averages
        if not math.isnan(check.value):
            return figure.text(check.value, limit=limit) + (check.reason and f", {check.reason}")
        if figure.section == "classes" and averages is not None:
            [row] = averages.filter(average=check.model, segment=check.segment).to_dicts()
            return self.average(FIGURES[column.partition("_")[2]], row)
        return check.reason or formats.UNDEFINED


def crossing(pair: Row) -> str:
    """Where two curves cross, which is known only roughly."""
    return f"{100 * pair['crossing_fpr']:.2g}%"


def _sizes(row: Row, content: ReportContent) -> Iterator[str]:
    if row["rows"]:
        yield f"{row['positives']:,} positive ({formats.percent(row['positives'] / row['rows'])})"
    share = content.monitor.labelled_share if content.monitor else row.get("labelled_share")
    if formats.defined(share):
        predictions = "" if content.monitor else f"{row['predictions']:,} "
        yield f"{formats.percent(share)} of {predictions}predictions are labelled"
