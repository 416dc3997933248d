"""Keep users' text inert: in a terminal, and in a CSV cell that a spreadsheet may open."""

import re

# Control characters start escape codes; the others break lines or reverse the text around them.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def terminal_text(text: str) -> str:
    r"""One line that a terminal shows as it is: an escape character becomes the letters `\x1b`.

    Give it to Rich as `Text`, or with markup off, so that square brackets stay text too.
    """
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def csv_text(text: str) -> str:
    """A cell that a spreadsheet shows and never runs: `=1+1` becomes `'=1+1`, and `-1` stays."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def quoted(value: object, limit: int = 60) -> str:
    """A user's value as an error message cites it: in quotes, inert and short."""
    text = str(value)
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")
