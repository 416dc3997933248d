"""How a snapshot or an accumulator shows itself at a prompt and in a notebook."""

import math
from typing import Protocol


class Measured(Protocol):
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
        if math.isnan(value):
            return f"undefined (no {lacking})"
        return f"{value:.4f}" + (" (approximate)" if measured.approximate else "")

    return {
        "rows": f"{measured.positives + measured.negatives:,}",
        "positives": f"{measured.positives:,}",
        "ROC AUC": shown(measured.roc_auc()),
        "average precision": shown(measured.average_precision()),
    }
