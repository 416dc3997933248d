"""Users' names as labels: short, printable, and never alike for two different things."""

import re
from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix

from rich.cells import cell_len, set_cell_size

_TEXT_WIDTH = 80
_LABEL_WIDTH = 32

# XML forbids most of these, and the direction overrides could reorder the numbers beside a name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# Up to the last name, or to the last one before a wildcard.
_FOLDERS = re.compile(r"^(?=[/\\~]|[A-Za-z]:[/\\])[^*?]*[/\\](?=[^/\\*?]+([/\\]|$))")
# The end of a word, so that a label can show the whole word in which names differ.
_LAST_LETTERS = re.compile(r"[^\W_]{0,4}\Z")


def shorten(text: str, width: int = _TEXT_WIDTH) -> str:
    """Printable text of at most `width` letters' width, with both of its ends."""
    text = _UNPRINTABLE.sub("\ufffd", text)
    if len(text) <= width and cell_len(text) <= width:
        return text
    half = (width - 1) // 2
    return f"{_start(text, half)}…{_start(text[::-1], half)[::-1]}"


def in_full(name: str, width: int = 400) -> str:
    r"""A name with its unprintable letters spelled out, as two names may differ only in those.

    >>> print(in_full("a\tb\x1b"))
    a\tb\x1b
    """
    return shorten(_UNPRINTABLE.sub(lambda letter: ascii(letter[0])[1:-1], name), width)


def distinct_labels(names: Iterable[str], width: int = _LABEL_WIDTH) -> dict[str, str]:
    """A short label for each name. Names that would be cut alike keep the part that differs.

    >>> names = [f"fraud_model_trained_{month}_on_all_the_cards" for month in ("march", "may")]
    >>> list(distinct_labels(names, 24).values())
    ['fraud_…march_on_a…_cards', 'fraud_…may_on_all…_cards']
    """
    labels = {name: shorten(str(name), width) for name in names}
    alike = defaultdict(list)
    for name, label in labels.items():
        alike[label].append(name)
    taken = {label for label, group in alike.items() if len(group) == 1}
    for group in (group for group in alike.values() if len(group) > 1):
        shared = commonprefix(list(map(str, group)))  # noqa: RUF071  # these are not paths
        place = len(_LAST_LETTERS.sub("", shared, count=1))
        for number, name in enumerate(group, 1):
            label = _around(str(name), place, width)
            while label in taken:
                label += f" #{number}"
            taken.add(label)
            labels[name] = label
    return labels


def without_folders(sources: str) -> str:
    """The sources without their absolute folders, which are no business of a report's reader."""
    return ", ".join(_FOLDERS.sub("", name) for name in sources.split(", "))


def _around(text: str, place: int, width: int) -> str:
    """Both ends of a long text, and the part that starts at `place`."""
    text, end = _UNPRINTABLE.sub("\ufffd", text), width // 4
    if cell_len(text) <= width:
        return text
    middle = _start(text[place:], width - 2 * end - 2)
    return f"{_start(text, end)}…{middle}…{_start(text[::-1], end)[::-1]}"


def _start(text: str, width: int) -> str:
    return set_cell_size(text[:width], width).rstrip()
