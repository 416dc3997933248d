"""The stretch of time that `since` and `until` name."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from streampr.common.errors import InputError
from streampr.common.units import from_micros, parse_duration, to_micros

Instant = str | datetime | date | timedelta

_EARLIEST, _LATEST = map(to_micros, (datetime.min, datetime.max))


def time_range_of(since: Instant | None, until: Instant | None, timezone: str) -> range | None:
    """The microseconds in `[since, until)`, or None if neither is given."""
    if since is None and until is None:
        return None
    now = datetime.now(UTC if timezone == "UTC" else ZoneInfo(timezone))
    times = range(
        _EARLIEST if since is None else _micros(since, now, "since"),
        _LATEST if until is None else _micros(until, now, "until"),
    )
    if not times:
        raise InputError(f"since ({since}) must be before until ({until})")
    return times


def in_words(times: range) -> str:
    ends = (("from", times.start), ("before", times.stop))
    given = ((word, end) for word, end in ends if _EARLIEST < end < _LATEST)
    return " and ".join(f"{word} {from_micros(end):%Y-%m-%d %H:%M:%S} UTC" for word, end in given)


def _micros(value: Instant, now: datetime, name: str) -> int:
    instant: object = value
    if isinstance(value, str):
        text = value.strip()
        if day := re.fullmatch(r"today\s*-\s*(\d{1,5})d|(yesterday)|today", text.lower()):
            instant = now.date() - timedelta(days=int(day[1] or bool(day[2])))
        with suppress(ValueError):
            instant = datetime.fromisoformat(text)
        with suppress(InputError):
            instant = parse_duration(text, name=name)
    if isinstance(instant, timedelta):
        return to_micros(now) - instant // timedelta(microseconds=1)
    if not isinstance(instant, date):
        raise InputError(
            f"{name} must be a time such as 2026-05-01 or 2026-05-01T08:00, today, yesterday, "
            f"today-30d, or a length before now such as 7d, not {value!r}"
        )
    moment = instant if isinstance(instant, datetime) else datetime.combine(instant, time())
    return to_micros(moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo))
