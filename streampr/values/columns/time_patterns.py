"""The strptime pattern of a time, derived from one that is written out."""

import re
from contextlib import suppress
from datetime import date

# A date whose first number could be the day, the month or a year of two digits.
ORDERED_DATE = r"^([0-9]{1,2})([-/.] ?)([0-9]{1,2})([-/.] ?)([0-9]{4}|[0-9]{1,2})\b"

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
# Each part of a time in turn, with what stands for it. %B and %A also read short names.
_PARTS = (
    (r"^\d{8}(?=[T ])", "%Y%m%d"),
    (r"(?<=T)\d{6}(?!\d)", "%H%M%S"),
    (r"^\d{4}([-/.年] ?)\d{1,2}([-/.月] ?)\d{1,2}", r"%Y\1%m\2%d"),
    (rf"^{_WEEKDAY}", "%A"),
    (rf"\d{{1,2}}(\.?[-/ ]?){_MONTH}(\.?,?[-/ ]?)\d{{4}}", r"%d\1%B\2%Y"),
    (rf"\d{{1,2}}([- ]){_MONTH}([- ])\d\d\b", r"%d\1%B\2%y"),
    (rf"{_MONTH}(\.? +)\d{{1,2}}(.*?)\b\d{{4}}\b", r"%B\1%d\2%Y"),
    (r"\d{1,2}:\d\d(?=[:.\d]*\s?[ap]m)", "%I:%M"),
    (r"(?<![\d+-])(?<![\dM]:)\d{1,2}([:时])\d\d", r"%H\1%M"),
    (r"(?<=%M)([:分])\d\d", r"\1%S"),
    (r"(?<=%S)\.\d+", "%.f"),
    (r"[ap]m\b", "%p"),
    (r"(%[MSp]|%\.f) ?(?:z|[+-]\d\d(?::?\d\d)?)$", r"\1%#z"),
)
_DIRECTIVES = re.compile(r"%[.#]?.|[T年月日时分秒]")


def pattern_of(text: str, order: str | None) -> str | None:
    """None if the text is no usual time, or needs an order of day and month that is unknown."""
    if "%" in text or len(text) > 60:
        return None
    if (match := re.match(ORDERED_DATE, text)) and order is not None:
        first, second, third = (
            "%Y" if (part, len(match[5])) == ("y", 4) else f"%{part}" for part in order
        )
        text = f"{first}{match[2]}{second}{match[4]}{third}{text[match.end() :]}"
    for shape, directive in _PARTS:
        text = re.sub(shape, directive, text, count=1, flags=re.IGNORECASE)
    unexplained = re.search(r"\w", _DIRECTIVES.sub("", text))
    return text if "%d" in text and not unexplained else None


def fixed_width(pattern: str, text: str) -> str:
    """Narrow a pattern to the text's own zone and decimals, which Polars parses far faster."""
    if zone := pattern.endswith("%#z") and re.search(r" ?([zZ]|[+-][\d:]+)$", text):
        pattern = pattern.replace("%#z", zone[0])
    if decimals := re.search(r":\d\d\.((?:\d{3}){1,3})(?!\d)", text):
        pattern = pattern.replace("%.f", f".%{len(decimals[1])}f")
    return pattern


def possible_orders(text: str) -> set[str]:
    """The orders of day, month and year in which an `ORDERED_DATE` is a real date."""
    numbers = re.findall(r"\d+", text)
    orders = set()
    for order in ("dmy", "mdy", "ymd"):
        parts = dict(zip(order, numbers, strict=True))
        with suppress(ValueError):
            if len(parts["y"]) > 1:
                date(2000 + int(parts["y"]) % 400, int(parts["m"]), int(parts["d"]))
                orders.add(order)
    return orders
