"""An entry of the catalogue: all that any output needs to know about one figure."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from streampr.figures import formats

if TYPE_CHECKING:
    from streampr.figures.context import FigureContext

# One result: a row of a summary or a timeline, or its record in JSON.
Row = Mapping[str, Any]
# Gives a number for one set of rows, and an array for a block of groups.
Formula = Callable[["FigureContext"], Any]

#: What a figure may need, and how a user provides it. Rows provide "labels" and "probabilities".
NEEDS = {
    "threshold": "--threshold",
    "goal": "a goal such as --maximize",
    "partial_auc": "--partial-auc",
    "baseline": "--baseline",
    "group": "--group",
    "classes": "--classes",
    "monitor": "streampr monitor",
}
AVERAGES = ("macro", "weighted", "micro")
# The limits of figures that are no shares.
ANY, NOT_NEGATIVE, SIGNED = (-math.inf, math.inf), (0.0, math.inf), (-1.0, 1.0)


class Section(NamedTuple):
    """Figures that are shown together, and what must be said wherever they are."""

    title: str
    caveat: str = ""


SECTIONS = {
    "sizes": Section("Rows"),
    "main": Section("Quality"),
    "threshold": Section("At the threshold"),
    "best": Section("Best threshold"),
    "traffic": Section("All predictions, with or without a label"),
    "change": Section("Change from the baseline"),
    "expected": Section(
        "Expected from the scores alone",
        "Expected figures take a score to mean what it did in the baseline. They see a change in "
        "who is scored, and never a change in what a score means.",
    ),
    "estimated": Section("Estimated, allowing for the labels still to come"),
    "classes": Section("Averages over classes"),
}


def lacking_class(row: Row, otherwise: str = formats.UNDEFINED) -> str:
    """The class that a result has no weight of."""
    sizes = [row.get(f"{kind}_weight", row.get(f"{kind}s", 1)) for kind in ("positive", "negative")]
    return otherwise if all(sizes) else formats.why_undefined(*sizes)


@dataclass(frozen=True, eq=False)
class Figure:
    """A figure, which has this one name in frames, JSON, options, pages and Prometheus."""

    name: str
    heading: str
    meaning: str
    #: None for one that another part computes, as it needs more than one set of sorted scores.
    compute: Formula | None = None
    section: str = "main"
    better: Literal["higher", "lower"] | None = None
    limits: tuple[float, float] = (0.0, 1.0)
    style: Literal["metric", "share", "count", "score", "signed"] = "metric"
    needs: frozenset[str] = frozenset({"labels"})
    #: "always" once its needs are met, if some rows are "unlabelled", or only if "named".
    included: Literal["always", "unlabelled", "named"] = "always"
    #: Whether frames and JSON have it and tables for people leave it out.
    detail: bool = False
    #: Whether it has the columns NAME_low, NAME_high and NAME_standard_error.
    interval: bool = False
    #: Gives the `Interval` if it has one, or else the standard error.
    error: Formula | None = None
    #: What is certain under `max_scores`. An "exact" figure stays so. A "monotone" one moves only
    #: one way as the scores of a class rise. Any other may give its extreme values.
    bounds: Literal["exact", "monotone"] | Formula | None = None
    #: Says why it is undefined in a result that has rows.
    undefined: Callable[[Row], str] = lacking_class
    #: For narrow columns.
    abbreviation: str = ""

    @property
    def short(self) -> str:
        return self.abbreviation or self.heading

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that a condition may name."""
        return self.name, *(self.name + end for end in ("_low", "_high") if self.interval)

    def text(self, value: float | None, decimals: int = 3, limit: float | None = None) -> str:
        """A value as it is shown. It never looks to be on the wrong side of `limit`."""
        if self.style in ("count", "score"):
            return formats.count(value) if self.style == "count" else formats.score(value)
        if self.style == "signed":
            text = formats.metric(value, decimals, limit) if limit is not None else ""
            return formats.signed(value, len(text.partition(".")[2]) or decimals)
        if self.style == "share" and limit is None:
            return formats.percent(value)
        return formats.metric(value, decimals, limit)

    def cell(self, row: Row, decimals: int = 3) -> str:
        """Its value in a result as it is shown, or why it has none."""
        value = row.get(self.name)
        return self.text(value, decimals) if formats.defined(value) else self.reason(row)

    def reason(self, row: Row) -> str:
        """Why it is undefined in a result."""
        for column in (f"{self.name}_withheld", f"{self.section}_withheld"):
            if row.get(column):
                return str(row[column])
        if "labels" in self.needs and row.get("withheld"):
            return str(row["withheld"])
        rows = row.get("rows", math.inf)
        if not (rows or row.get("predictions")):
            return "no rows"
        if "labels" in self.needs and not rows:
            return "no labels"
        weightless = rows and row.get("positive_weight") == row.get("negative_weight") == 0
        if weightless and ("labels" in self.needs or row.get("labelled_share") == 1):
            return "no weight"
        return self.undefined(row)
