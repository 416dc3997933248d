"""Durations, sizes and instants as people write them. Time is kept in whole microseconds."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from streampr.common.errors import InputError

MICROSECOND = timedelta(microseconds=1)
MICROS_PER_SECOND = 1_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)

_NUMBER = r"(\d+(?:\.\d+)?)"
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "min": 60, "s": 1, "ms": 0.001}
_DURATION_PART = rf"{_NUMBER}\s*(ms|min|[wdhms])\s*"
_MOST_SECONDS = 1e11  # 3,000 years: sums of times and durations stay within int64
_SIZE_PREFIXES = " kmgt"


def parse_duration(value: str | timedelta, *, name: str) -> timedelta:
    """Read a positive length of time, such as "90s", "1h30m" or "7d"."""
    if isinstance(value, str) and re.fullmatch(f"(?:{_DURATION_PART})+", value.strip()):
        parts = re.findall(_DURATION_PART, value)
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
        duration = timedelta(seconds=min(seconds, _MOST_SECONDS))
    elif isinstance(value, timedelta):
        duration = min(value, timedelta(seconds=_MOST_SECONDS))
    else:
        raise InputError(f"{name} must be a duration such as 30s, 15m, 1h, 7d or 2w, not {value!r}")
    if duration < MICROSECOND:
        raise InputError(f"{name} must be longer than zero, not {value!r}")
    return duration


def parse_span(value: int | str | timedelta, *, name: str) -> int | timedelta:
    """Read a number of rows (1000, "1000") or a length of time ("1h")."""
    if isinstance(value, str) and re.fullmatch(r"\d+(_\d+)*", value.strip()):
        value = int(value)
    if isinstance(value, str | timedelta):
        return parse_duration(value, name=name)
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise InputError(f"{name} must be 1 row or more, or a duration such as 1h, not {value!r}")
    return int(value)


def format_span(span: int | timedelta) -> str:
    """Write a span the way `parse_span` reads it."""
    if isinstance(span, int):
        return str(span)
    for unit in ("d", "h", "m", "s"):
        whole, rest = divmod(span, timedelta(seconds=_SECONDS[unit]))
        if not rest:
            return f"{whole}{unit}"
    return f"{span.total_seconds():f}".rstrip("0") + "s"


def parse_size(value: int | str, *, name: str) -> int:
    """Read a number of bytes, such as 4096, "512MB" (powers of 1000) or "2GiB" (of 1024)."""
    if size := _bytes(str(value)):
        return size
    raise InputError(f"{name} must be a size such as 512MB or 2GB, not {value!r}")


@lru_cache(maxsize=16)  # every new accumulator asks
def _bytes(text: str) -> int:
    match = re.fullmatch(rf"{_NUMBER}\s*(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        return 0
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** _SIZE_PREFIXES.index(prefix or " "))


def to_micros(instant: datetime) -> int:
    """Microseconds since 1970. A time without a zone is UTC."""
    age = instant - (_NAIVE_EPOCH if instant.tzinfo is None else EPOCH)
    # This runs for every event of a time window, and dividing timedeltas takes twice as long.
    return (age.days * 86_400 + age.seconds) * 1_000_000 + age.microseconds


def from_micros(micros: int) -> datetime:
    """The UTC time of microseconds since 1970."""
    return EPOCH + micros * MICROSECOND
