"""Numbers and names as people read them."""

import math
import re
from collections.abc import Iterable
from datetime import datetime
from typing import TypeGuard

from rich.cells import cell_len, set_cell_size

TEXT_WIDTH = 80
MODEL_WIDTH = 48
LEGEND_WIDTH = 26

# XML forbids most of these, and the direction overrides could reorder the numbers beside a name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# Up to the last name, or to the last one before a wildcard.
_FOLDERS = re.compile(r"^(?=[/\\~]|[A-Za-z]:[/\\])[^*?]*[/\\](?=[^/\\*?]+([/\\]|$))")


def defined(value: float | None) -> TypeGuard[float]:
    return value is not None and not math.isnan(value)


def metric(value: float | None) -> str:
    """Three decimals, or up to six where three would make the value look like 0 or 1."""
    if not defined(value):
        return "undefined"
    decimals = next((n for n in range(3, 7) if abs(round(value, n)) not in (0, 1)), 3)
    return f"{value:.{decimals}f}"


def signed(value: float | None) -> str:
    return f"{value:+.4f}" if defined(value) else "undefined"


def bounds(low: float, high: float) -> str:
    """Rounded outward, so that what is shown still encloses the value."""
    if not defined(low):
        return "undefined"
    return f"{math.floor(low * 1e6) / 1e6:.6f} to {math.ceil(high * 1e6) / 1e6:.6f}"


def metric_or_reason(value: float | None, positives: float, negatives: float) -> str:
    """The metric, or why these class sizes leave it undefined."""
    return metric(value) if defined(value) else why_undefined(positives, negatives)


def why_undefined(positives: float, negatives: float) -> str:
    if positives and negatives:
        return "undefined"
    if positives or negatives:
        return "no negatives" if positives else "no positives"
    return "no rows"


def percent(share: float | None) -> str:
    """One decimal, or up to five where one would make the share look like none or all."""
    if not defined(share):
        return "undefined"
    decimals = next((n for n in range(1, 6) if round(100 * share, n) not in (0, 100)), 0)
    return f"{share:.{decimals}%}"


def count(value: int | str) -> str:
    return shorten(value) if isinstance(value, str) else f"{value:,}"


def p_value(value: float | None) -> str:
    if not defined(value):
        return "undefined"
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S %Z}".strip()


def shorten(text: str, width: int = TEXT_WIDTH) -> str:
    """Printable text of at most `width` letters' width. Both ends stay, as names differ there."""
    text = _UNPRINTABLE.sub("\ufffd", text)
    if len(text) <= width and cell_len(text) <= width:
        return text
    half = (width - 1) // 2
    start, end = (set_cell_size(part[:half], half).rstrip() for part in (text, text[::-1]))
    return f"{start}…{end[::-1]}"


def source(names: str) -> str:
    """Absolute paths lose their folders, which are no business of whoever is sent the report."""
    return ", ".join(_FOLDERS.sub("", name) for name in names.split(", "))


def shown_names(names: Iterable[str], width: int = MODEL_WIDTH) -> dict[str, str]:
    """Each name's short form, numbered where shortening has made two alike."""
    shown: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        short = shorten(str(name), width)
        while short in shown.values():
            short += f" #{number}"
        shown[name] = short
    return shown


def legend_names(names: Iterable[str], width: int = LEGEND_WIDTH) -> list[str]:
    return list(shown_names(names, width).values())
