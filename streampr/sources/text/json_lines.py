"""The JSON Lines parser: Polars' reader, and Python's for the lines that it refuses."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Ints
from streampr.common.errors import InputError
from streampr.sources.blocks import (
    HEAD_BYTES,
    NEWLINE,
    RETURN,
    RecordSplitter,
    TextBlock,
    count,
    line_bounds,
    not_text,
    octets,
    undecodable,
    whole_lines,
)
from streampr.sources.names import ReadRequest
from streampr.sources.rows import RawRows
from streampr.sources.text.json_documents import is_document, whole_objects
from streampr.sources.text.numeric_json import read_numeric
from streampr.values.columns.lists import is_vector
from streampr.values.columns.numbers import are_plain, holds_huge

KeyPath = tuple[str, ...]

_FIRST_LINES, _SAMPLE_LINES = 100, 1000
_NOT_ROWS = (
    "this JSON is one object, not an object for each row "
    "as pandas writes with to_json(orient='records', lines=True)"
)
# Python's json module writes a bare NaN. A quote that follows a letter always closes a string.
_BARE_NAN = re.compile(rb'NaN(?:(?<=\w": NaN)|(?<=\w":NaN))')
# Values become the text that Polars makes of them, so that 1.0 is one segment on either path.
_DECODER = json.JSONDecoder(
    parse_float=lambda text: np.format_float_positional(float(text), trim="-"),
    parse_int=str,
    parse_constant=str,
    object_pairs_hook=lambda pairs: dict(pairs) | dict(reversed(pairs)),  # the first of a key
)


def _ordinary_object(depth: int = 3) -> str:
    """A pattern for the JSON that Polars is sure to accept."""
    text = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-cefA-CEF][0-9a-fA-F]{3})*"'
    number = r"-?(?:0|[1-9][0-9]{0,19})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?"
    value = scalar = f"(?:{text}|{number}|true|false|null)"
    for _ in range(depth):
        pair = f"{text} *: *{value} *"
        record = rf"\{{ *(?:{pair}(?:, *{pair})*)?\}}"
        value = rf"(?:{scalar}|{record}|\[ *(?:{scalar} *(?:, *{scalar} *)*)?\])"
    return f"^ *{record} *$"


_ORDINARY_OBJECT = _ordinary_object()


class JsonLines:
    """The keys of one JSON file, settled from its head. A key may also first appear later."""

    header_lines = 0

    def __init__(self, head: bytes, request: ReadRequest, *, by_line: bool = False) -> None:
        self.take: RecordSplitter = (
            whole_lines if by_line or not is_document(head) else whole_objects
        )
        self._encoding = request.options.encoding
        sample = self.take(head[: 16 * HEAD_BYTES] + b"\n", True).data.split(b"\n", _SAMPLE_LINES)
        records = []
        # Later lines are looked at only for their keys, so those that differ in digits are alike.
        later = {line.translate(None, b"0123456789"): line for line in sample[_FIRST_LINES:-1]}
        for line in (*sample[:-1][:_FIRST_LINES], *later.values()):
            with suppress(ValueError, RecursionError):
                records.append(dict(_leaves(_decode(line))))
        paths = list(dict.fromkeys(path for record in records for path in record))
        is_one_object = not by_line and len(records) < 2 and head.lstrip().startswith(b"{")
        if is_one_object and sum("0" in (path[0], path[-1]) for path in paths) > 1:
            raise InputError(f"{request.where}: {_NOT_ROWS}")
        self.match = request.match([".".join(path) for path in paths], open_ended=True)
        if is_one_object and not self.match.positions and (records or is_document(head)):
            problem = next(iter(self.match.awaited.values()), "")
            raise InputError(f"{request.where}: {_NOT_ROWS}. As one row, {problem}")
        self._own_paths = paths
        self._floats = {
            name
            for name in request.numbers(self.match.columns)
            if name in self._paths
            and _mostly_plain([record.get(self._paths[name]) for record in records[:_FIRST_LINES]])
        }

    @property
    def _paths(self) -> dict[str, KeyPath]:
        paths = {name: self._own_paths[index] for name, index in self.match.positions.items()}
        for name in self.match.awaited:
            whole = name.rpartition("[")[0] if name in self.match.elements else name
            paths[name] = tuple(whole.split("."))
        return paths

    def parse(self, block: TextBlock) -> RawRows:
        data = _BARE_NAN.sub(b"null", block.data) if b"N" in block.data else block.data
        broken = dict.fromkeys(undecodable(data), not_text(self._encoding))
        frame = None if broken else self._read_numeric(data)
        is_whole = frame is not None
        if not (broken or is_whole):
            frame = self._read(data, self._floats)
        if frame is not None and (is_whole or frame.height == count(data, NEWLINE)):
            offsets = np.arange(frame.height)
        else:
            frame, offsets = self._read_with_care(data, broken)
        if block.offsets is not None:
            offsets = block.offsets[offsets]
            broken = {int(block.offsets[line]): reason for line, reason in broken.items()}
        broken = {block.first_line + line: reason for line, reason in broken.items()}
        return RawRows(self.match, frame, block.first_line, lambda: offsets, broken=broken)

    def _read_numeric(self, data: bytes) -> pl.DataFrame | None:
        paths, columns = self._paths, read_numeric(data)
        if columns is None or not set(paths.values()) <= {(key,) for key in columns}:
            return None
        frame = pl.DataFrame({name: columns[key] for name, (key,) in paths.items()})
        return None if holds_huge(frame) else frame

    def _read(self, data: bytes, floats: set[str]) -> pl.DataFrame | None:
        """The wanted fields, as floats or text. None if Polars refuses a line."""
        paths = self._paths
        types = {paths[name]: pl.Float64 if name in floats else pl.String for name in paths}
        # Polars takes a leading "x^" for a sign of compression.
        source = data if data.startswith(b"{") else b"\n" + data
        try:
            table = pl.read_ndjson(source, schema=_schema(types))
        except pl.exceptions.PolarsError:
            return None
        frame = pl.DataFrame({name: _field(table, path) for name, path in paths.items()})
        return self._read(data, set()) if holds_huge(frame) else frame

    def _read_with_care(self, data: bytes, broken: dict[int, str]) -> tuple[pl.DataFrame, Ints]:
        """The rows and the line of each. Lines that are not JSON objects are added to `broken`."""
        bounds = line_bounds(data)
        frame, ordinary = self._read_ordinary(data, bounds, list(broken))
        offsets, records, paths = [], [], self._paths
        for offset in np.flatnonzero(~ordinary & (np.diff(bounds) > 1)).tolist():
            line = data[bounds[offset] : bounds[offset + 1]]
            try:
                if offset not in broken and line.strip():
                    leaves = dict(_leaves(_decode(line)))
                    records.append([_encodable(leaves.get(path)) for path in paths.values()])
                    offsets.append(offset)
            except (ValueError, RecursionError) as error:
                broken[offset] = f"the line is not a JSON object ({_json_fault(error)})"
        if frame is not None and not records:
            return frame, np.flatnonzero(ordinary)
        mended = pl.DataFrame(records, dict.fromkeys(self._paths, pl.String), orient="row")
        frame = mended if frame is None else _stacked(frame, mended)
        places = np.append(np.flatnonzero(ordinary), offsets).astype(np.int64)
        order = np.argsort(places, kind="stable")
        return frame[order], places[order]

    def _read_ordinary(
        self, data: bytes, bounds: Ints, skipped: list[int]
    ) -> tuple[pl.DataFrame | None, Bools]:
        """The rows that Polars can read, and their lines. Each screen costs more than the last."""
        view, last = octets(data), bounds[1:] - 2
        last -= view[last] == RETURN
        ordinary = (view[bounds[:-1]] == ord("{")) & (view[last] == ord("}"))
        ordinary[skipped] = False
        floats = self._floats
        frame = None if ordinary.all() else self._read(_kept(data, bounds, ordinary), floats)
        if frame is None:
            text = data.decode(errors="replace").encode() if skipped else data
            lines = pl.read_lines(b"\n" + text).to_series()[1:]
            ordinary = lines.str.contains(_ORDINARY_OBJECT).to_numpy(writable=True)
            ordinary[skipped] = False
            keys = "|".join(pl.escape_regex(self._paths[name][-1]) for name in floats)
            has_text = lines.str.contains(f'"(?:{keys})" *: *[^ 0-9n-]').to_numpy()
            # A few lines with text for a number are left to Python. With many, all is read as text.
            if has_text.mean() < 0.02:
                ordinary &= ~has_text
            else:
                floats = set()
            frame = self._read(_kept(data, bounds, ordinary), floats)
        return frame, ordinary & (frame is not None)


def _kept(data: bytes, bounds: Ints, keep: Bools) -> bytes:
    runs = bounds[np.flatnonzero(np.diff(keep, prepend=False, append=False))].reshape(-1, 2)
    view = memoryview(data)
    return b"".join([view[start:stop] for start, stop in runs.tolist()])


def _mostly_plain(values: list[str | None]) -> bool:
    return 2 * sum(are_plain([value or ""]) for value in values) >= len(values)


def _stacked(frame: pl.DataFrame, text: pl.DataFrame) -> pl.DataFrame:
    """Both frames' rows. A column of floats becomes text only if the added text needs it."""
    columns = {}
    for upper, lower in zip(frame, text, strict=True):
        dtype = upper.dtype if are_plain(lower.drop_nulls()) else pl.String
        columns[upper.name] = upper.cast(dtype).append(lower.cast(dtype, strict=False))
    return pl.DataFrame(columns)


def _decode(line: bytes) -> dict[str, Any]:
    record = _DECODER.decode(line.decode("utf-8-sig").rstrip("\r\n"))
    if not isinstance(record, dict):
        raise ValueError("Expecting '{'")
    return record


def _json_fault(error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    return f"{error.msg.removesuffix(' at')} at character {error.colno}"


def _leaves(record: dict[str, Any], prefix: KeyPath = ()) -> Iterator[tuple[KeyPath, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict) and not is_vector(list(value)):
            yield from _leaves(value, (*prefix, key))
        else:
            yield (*prefix, key), value if isinstance(value, str | None) else json.dumps(value)


def _encodable(text: str | None) -> str | None:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text and text.encode(errors="backslashreplace").decode()


def _schema(types: dict[KeyPath, Any]) -> dict[str, Any]:
    def nested(key: str) -> Any:
        below = {path[1:]: dtype for path, dtype in types.items() if path[0] == key}
        return below[()] if () in below else pl.Struct(_schema(below))

    return {path[0]: nested(path[0]) for path in types}


def _field(table: pl.DataFrame, path: KeyPath) -> pl.Series:
    column = table[path[0]]
    return _field(column.struct.unnest(), path[1:]) if path[1:] else column
