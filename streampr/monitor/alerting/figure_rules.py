"""Rules on figures, such as 'roc_auc<0.8', and how each reads its evidence from a table."""

import math
from dataclasses import dataclass

import polars as pl

from streampr.common.errors import InputError
from streampr.common.options import as_tuple
from streampr.figures.catalogue import FIGURES
from streampr.figures.conditions import Condition
from streampr.figures.figure import Figure
from streampr.monitor.alerting.options import AlertOptions
from streampr.monitor.alerting.spans import FEWEST, Scale
from streampr.monitor.estimating.weighted_figures import AT_BASELINE_RATE
from streampr.monitor.observation import BaselineFigures

_WITH_A_BASELINE = ("roc_auc<baseline", "average_precision<baseline")
# Figures that are means over one kind of row. Any other that needs labels needs both classes.
_MEAN_OVER = {
    "precision": "flagged",
    "recall": "positives",
    "fpr": "negatives",
    **dict.fromkeys(("positive_rate", "flagged", "brier_score", "log_loss"), "rows"),
}
_PSI_BINS = 12


@dataclass(frozen=True)
class Rule:
    """A figure that must not be clearly beyond a `limit`, or else its baseline plus `margin`.

    `sign` is 1 if the rule fires below that level, and -1 if above.
    """

    name: str
    figure: Figure
    sign: int
    limit: float | None
    margin: float = 0.0

    @classmethod
    def parse(cls, text: str) -> "Rule":
        condition = Condition.parse(text)
        figure, limit, margin = condition.figure, condition.limit, 0.0
        if condition.column != figure.name:
            raise InputError(
                f"an alert allows for a figure's error by itself: write {figure.name} in {text!r}"
            )
        if figure.name.endswith("_change"):
            figure, limit, margin = FIGURES[figure.name.removesuffix("_change")], None, limit or 0.0
        figure = FIGURES[figure.name.removeprefix("estimated_")]
        if figure.limits == (0, 1) and limit is not None and not 0 < limit < 1:
            raise InputError(
                f"an alert on {figure.name} needs a limit between 0 and 1, unlike {text!r}"
            )
        return cls(str(condition), figure, 1 if "<" in condition.operator else -1, limit, margin)

    @property
    def needs_labels(self) -> bool:
        return "labels" in self.figure.needs or self.figure.name == "labelled_share"

    @property
    def is_count(self) -> bool:
        return self.figure.style == "count"

    @property
    def scale(self) -> Scale:
        if self.figure.limits == (0, 1):
            return "area" if self.counted_in is None else "share"
        positive = self.figure.limits == (0, math.inf) and self.figure.name != "psi"
        return "ratio" if positive and not self.is_count else "plain"

    @property
    def counted_in(self) -> str | None:
        """The rows that the figure is a mean over, or None if it needs both classes."""
        if "labels" not in self.figure.needs or self.is_count:
            return "predictions"
        return _MEAN_OVER.get(self.figure.name)

    def evidence(self, table: pl.DataFrame, *, of_baseline: bool = False) -> pl.DataFrame:
        """The table with the columns that a test needs, from estimates wherever it has them.

        Those are `value`, `variance`, `weight`, `positives`, `negatives` and `estimated`. Rows
        that say nothing of this figure are left out. An undefined value has no weight.
        """
        column = self.figure.name
        if column == "average_precision" and self.limit is None and AT_BASELINE_RATE in table:
            column = AT_BASELINE_RATE
        positives, negatives = self._sizes(table)
        value = pl.col(column).cast(pl.Float64) if column in table else pl.lit(0.0)
        found = {
            "value": value,
            "variance": self._variance(table, column, pl.min_horizontal(positives, negatives)),
            "weight": pl.lit(1.0) if self.is_count else positives,
            "positives": positives,
            "negatives": negatives,
        }
        estimate, estimated = f"estimated_{column}", pl.lit(False)
        if f"{estimate}_weight" in table:
            estimated, weight = pl.col(estimate).is_not_null(), pl.col(f"{estimate}_weight")
            sizes = [pl.col("estimated_positives"), pl.col("estimated_negatives")]
            if self.counted_in:
                sizes = [weight if self.counted_in == "flagged" else sizes[0]] * 2
            others = (pl.col(estimate), pl.col(f"{estimate}_standard_error") ** 2, weight, *sizes)
            found = {
                name: pl.when(estimated).then(other).otherwise(measured)
                for (name, measured), other in zip(found.items(), others, strict=True)
            }
        if not of_baseline:
            table = table.filter(estimated | self._says_something(table))
        keys = [name for name in ("period", "model", "segment") if name in table]
        found = {name: each.cast(pl.Float64).fill_null(math.nan) for name, each in found.items()}
        table = table.select(*keys, estimated=estimated, **found)
        defined = pl.col("value").is_finite() & ~pl.col("variance").is_infinite()
        return table.with_columns(
            pl.when(defined & pl.col(name).is_finite()).then(name).otherwise(0.0).cast(pl.Float64)
            for name in ("weight", "positives", "negatives")
        )

    def _says_something(self, table: pl.DataFrame) -> pl.Expr:
        if self.figure.section == "expected" and "expected_withheld" in table:
            return pl.col("expected_withheld").is_null()
        if not self.needs_labels:
            return pl.col("predictions") > 0
        if self.counted_in == "predictions":  # a count of labels is too low until they are in
            return ~pl.col("provisional") & (pl.col("predictions") > 0)
        return pl.col("withheld").is_null() & (pl.col("rows") > 0)

    def _sizes(self, table: pl.DataFrame) -> tuple[pl.Expr, pl.Expr]:
        """Uneven weights make rows count for fewer."""
        if self.is_count:
            return (pl.lit(float(FEWEST)),) * 2
        positives, negatives = pl.col("effective_positives"), pl.col("effective_negatives")
        if self.counted_in is None:
            return positives, negatives
        rows = positives.fill_nan(0) + negatives.fill_nan(0)
        size = {
            "positives": positives,
            "negatives": negatives,
            "rows": rows,
            "flagged": rows * pl.col("flagged"),
            "predictions": pl.col("predictions" if "predictions" in table else "rows"),
        }[self.counted_in].cast(pl.Float64)
        return size, size

    def _variance(self, table: pl.DataFrame, column: str, rows: pl.Expr) -> pl.Expr:
        """A figure without a standard error gets a generous one, if its kind allows."""
        if f"{column}_standard_error" in table:
            return pl.col(f"{column}_standard_error") ** 2
        if column not in table:
            return pl.lit(0.0)
        value = pl.col(column).cast(pl.Float64)
        if column == "psi":  # by chance alone it is about the number of bins over the rows
            return (_PSI_BINS / rows) ** 2 + 4 * value / rows
        if self.is_count:
            return value.clip(1)
        if self.figure.limits in ((0, 1), (-1, 1)):
            return (value - self.figure.limits[0]) * (1 - value) / rows
        return value**2 / rows


def rules_of(options: AlertOptions, baseline: BaselineFigures | None) -> list[Rule]:
    """The rules of `--alert` and of `--baseline`, each once."""
    texts = [*as_tuple(options.alert), *(_WITH_A_BASELINE if baseline else ())]
    rules = {rule.name: rule for rule in map(Rule.parse, texts)}
    for name, rule in rules.items():
        if rule.limit is None and baseline is None:
            raise InputError(f"the alert {name!r} needs --baseline")
        if rule.limit is None and rule.is_count and baseline and baseline.timeline is None:
            raise InputError(
                f"the alert {name!r} compares counts, so it needs a baseline that was saved "
                "with the monitor's --every"
            )
    return list(rules.values())
