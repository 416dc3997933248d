"""Numbers as people read them, in a terminal, a report or an alert."""

import math
from typing import TypeGuard

UNDEFINED = "undefined"
#: With fewer rows of either class, a result is marked as uncertain.
FEW_ROWS = 30
_MOST_DECIMALS = 17
# Anything smaller is what rounding has left of 0.
_ROUNDING = 1e-12


def defined(value: float | None) -> TypeGuard[float]:
    return value is not None and not math.isnan(value)


def metric(value: float | None, decimals: int = 3, limit: float | None = None) -> str:
    """With more decimals if it is small, or would look like 1 or like the `limit` of a check.

    >>> [metric(0.5), metric(0.001046), metric(0.99996), metric(0.99596, limit=0.996)]
    ['0.500', '0.00105', '0.99996', '0.99596']
    """
    if not defined(value):
        return UNDEFINED
    if limit is None and 0.1 <= value <= 0.9:  # most cells of a long table
        return f"{value:.{decimals}f}"
    if abs(value) < _ROUNDING and limit is None:
        value = 0.0
    if not math.isfinite(value) or abs(value) >= 1e9 or 0 < abs(value) < 1e-9:
        return f"{value:.{decimals}g}"
    places = decimals
    if 0 < abs(value) < 0.1:
        places = max(places, _places(value, 3))
    while places < 6 and abs(round(value, places)) == 1:
        places += 1
    while defined(limit) and places < _MOST_DECIMALS and _misleads(value, places, limit):
        places += 1
    whole, _, fraction = f"{value:.{places}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(decimals, '0')}"


def signed(value: float | None, decimals: int = 4) -> str:
    """A difference, with more decimals if it would have under two digits.

    >>> signed(0.25, 3), signed(-0.00042, 3)
    ('+0.250', '-0.00042')
    """
    if not defined(value):
        return UNDEFINED
    if 1e-9 < abs(value) < 1:
        decimals = max(decimals, _places(value, 2))
    return f"{value:+z.{decimals}f}"


def percent(share: float | None) -> str:
    """One decimal, or more where the share is small or would look like all.

    >>> [percent(0.5), percent(0.0005), percent(0.99996), percent(1)]
    ['50.0%', '0.05%', '99.996%', '100%']
    """
    if not defined(share):
        return UNDEFINED
    value = 100 * share
    if 0 < abs(value) < 1:
        digits = f"{value:.{min(_places(value, 3), 9)}f}"
        return f"{digits.rstrip('0').rstrip('.')}%"
    decimals = next((n for n in range(1, 6) if round(value, n) not in (0, 100)), 0)
    return f"{value:.{decimals}f}%"


def count(value: float | None) -> str:
    """A number of rows, or a sum of their weights."""
    if not defined(value):
        return UNDEFINED
    return format(value, "," if isinstance(value, int) else ",.6g" if value < 1e3 else ",.0f")


def score(value: float | None) -> str:
    """In full, since a rounded threshold would flag other rows."""
    return str(float(value)) if defined(value) else UNDEFINED


def interval(low: float | None, high: float | None, decimals: int = 3) -> str:
    """Such as "[0.951, 0.973]", or "" if it is undefined."""
    if not (defined(low) and defined(high)):
        return ""
    if 0 < (size := max(abs(low), abs(high))) < 0.01:
        decimals = min(max(decimals, _places(size, 2)), 9)
    return f"[{low:.{decimals}f}, {high:.{decimals}f}]"


def bounds(low: float | None, high: float | None) -> str:
    """Rounded outward, so that what is shown still encloses the value."""
    if not (defined(low) and defined(high)):
        return UNDEFINED
    if not math.isfinite((high - low) * 1e6):
        return f"{low} to {high}"
    return f"{math.floor(low * 1e6) / 1e6:.6f} to {math.ceil(high * 1e6) / 1e6:.6f}"


def p_value(value: float | None) -> str:
    if not defined(value):
        return UNDEFINED
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def why_undefined(positives: float, negatives: float) -> str:
    """The class that is lacking, given the size of each."""
    if positives and negatives:
        return UNDEFINED
    if positives or negatives:
        return "no negatives" if positives else "no positives"
    return "no rows"


def mid_sentence(heading: str) -> str:
    """A heading as it stands inside a sentence: "average precision", but "ROC AUC"."""
    return heading if heading[1].isupper() else heading[0].lower() + heading[1:]


def _places(value: float, digits: int) -> int:
    """The decimals that show so many significant digits."""
    return digits - 1 - math.floor(math.log10(abs(value)))


def _misleads(value: float, places: int, limit: float) -> bool:
    shown = round(value, places)
    return (shown < limit, shown > limit) != (value < limit, value > limit)
