"""The one spelling of a segment's value or an id, whatever its type and its way in.

`columns.categories` spells whole columns. It has quick paths for the usual types, and leaves the
rest to this module.
"""

import re
import unicodedata
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import numpy as np

from streampr.common.errors import InputError
from streampr.values.arrays import single

# pandas writes True, R and spreadsheets TRUE, and JSON and Polars true.
BOOLEAN_WORDS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
# What joins the parts of an id, and how a part that holds that character stays apart.
KEY_SEPARATOR = "\x1f"
KEY_ESCAPES = {"\x1e": "\x1e\x1e", "\x1f": "\x1e\x1f"}
# pandas writes the id 7 as 7.0 in every file in which some id is missing.
WHOLE_FLOAT = r"^(0|-?[1-9][0-9]*)\.0$"
# Unicode's white space, which Polars strips. Python's `strip` takes control characters too.
_SPACES = (
    " \t\n\v\f\r\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)


def spell_segment(value: object) -> str:
    """The text under which a value of a `by` column is kept. It is empty if there is no value.

    >>> [spell_segment(each) for each in (True, "True", 7.0, " 007 ", None)]
    ['true', 'true', '7', '007', '']
    """
    text = (plain_text(value) or "").strip(_SPACES)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.replace("\xa0", " "))
    return BOOLEAN_WORDS.get(text, text)


def spell_id(value: object) -> str:
    """The key by which a prediction meets its label. A tuple stands for several columns.

    >>> spell_id(7) == spell_id(7.0) == spell_id(" 7") == spell_id("7.0")
    True
    """
    given = value if isinstance(value, tuple) else (value,)
    parts = list(map(_id_part, given))
    if not parts or not all(parts):
        raise InputError(f"the id is missing ({value!r})")
    if len(parts) == 1:
        return parts[0]
    return KEY_SEPARATOR.join(part.translate(str.maketrans(KEY_ESCAPES)) for part in parts)


def _id_part(value: object) -> str:
    text = (plain_text(value) or "").strip(_SPACES)
    return re.sub(WHOLE_FLOAT, r"\1", text) if text.endswith(".0") else text


def plain_text(value: Any) -> str | None:
    """A value as a CSV file would hold it, or None if it is missing."""
    if type(value) is str:  # UTF-8 cannot hold half of a surrogate pair
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if type(value) is int:
        return str(value)
    if isinstance(value, Enum) and isinstance(value, str | int):
        return plain_text(value.value)
    if isinstance(value, list | dict) or (isinstance(value, np.ndarray) and value.ndim):
        return str(_builtin(value))
    if is_missing(value := single(value, "a segment or an id")):
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):  # pandas turns the id 7 into 7.0 beside a gap
        return np.format_float_positional(value, trim="-") if value else "0"
    if isinstance(value, bytes | bytearray):
        return _bytes_text(bytes(value))
    if isinstance(value, np.datetime64):
        value = (value if value.dtype == "datetime64[D]" else value.astype("datetime64[us]")).item()
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat(" ", "microseconds")
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _builtin(value: Any) -> Any:
    """A list or a dict without NumPy's types, which print with fewer digits."""
    if isinstance(value, dict):
        return {key: _builtin(each) for key, each in value.items()}
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return list(map(_builtin, value)) if isinstance(value, list) else value


def _bytes_text(value: bytes) -> str:
    """Parquet keeps a UUID as 16 bytes, and some writers keep text as bytes too."""
    is_uuid = len(value) == 16
    if not (is_uuid and UUID(bytes=value).version in range(1, 8)):
        try:
            if (text := value.decode()).isprintable() or not is_uuid:
                return text
        except UnicodeDecodeError:
            pass
    return str(UUID(bytes=value)) if is_uuid else f"0x{value.hex()}"
