from datetime import timedelta

import pytest

from streampr import InputError
from streampr.common.units import format_span, parse_size, parse_span


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("1000", 1000),
        ("90s", timedelta(seconds=90)),
        ("1h30m", timedelta(minutes=90)),
        ("1.5d", timedelta(hours=36)),
        ("250ms", timedelta(milliseconds=250)),
        ("2w", timedelta(days=14)),
    ],
)
def test_spans_are_read_and_written_alike(text, span):
    assert parse_span(text, name="every") == span
    assert parse_span(format_span(span), name="every") == span


@pytest.mark.parametrize(
    ("text", "size"), [(64, 64), ("512MB", 512_000_000), ("1.5 gb", 1_500_000_000), ("2KiB", 2048)]
)
def test_sizes(text, size):
    assert parse_size(text, name="memory") == size


@pytest.mark.parametrize("text", ["", "0", "-1", "1M ago", "1mo", "lots"])
@pytest.mark.parametrize("parse", [parse_span, parse_size])
def test_anything_else_is_refused_by_the_options_name(parse, text):
    with pytest.raises(InputError, match="the option must"):
        parse(text, name="the option")
