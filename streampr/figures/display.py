"""The text and HTML with which a snapshot or an accumulator shows itself."""

from typing import Protocol

from streampr.figures import formats
from streampr.figures.catalogue import FIGURES


class Measured(Protocol):
    """The members of a snapshot or an accumulator that are shown."""

    @property
    def positives(self) -> int: ...
    @property
    def negatives(self) -> int: ...
    @property
    def positive_weight(self) -> float: ...
    @property
    def approximate(self) -> bool: ...
    def roc_auc(self) -> float: ...
    def average_precision(self) -> float: ...


def as_text(measured: Measured) -> str:
    return ", ".join(f"{name} {value}" for name, value in _facts(measured).items())


def as_html(measured: Measured, title: str) -> str:
    facts = _facts(measured).items()
    rows = "".join(f"<tr><th>{name}</th><td>{value}</td></tr>" for name, value in facts)
    return f"<table><caption>{title}</caption>{rows}</table>"


def _facts(measured: Measured) -> dict[str, str]:
    lacking = "negatives" if measured.positive_weight else "positives"

    def shown(value: float) -> str:
        if not formats.defined(value):
            return f"undefined (no {lacking})"
        return formats.metric(value, 4) + (" (approximate)" if measured.approximate else "")

    return {
        "rows": f"{measured.positives + measured.negatives:,}",
        "positives": f"{measured.positives:,}",
        FIGURES["roc_auc"].heading: shown(measured.roc_auc()),
        FIGURES["average_precision"].heading.lower(): shown(measured.average_precision()),
    }
