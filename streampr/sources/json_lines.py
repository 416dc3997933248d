"""Parse blocks of JSON Lines with Polars, leaving to Python only the lines that it refuses."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.common.errors import InputError
from streampr.sources.blocks import (
    HEAD_BYTES,
    NEWLINE,
    Block,
    Take,
    count,
    not_text,
    undecodable,
    whole_lines,
)
from streampr.sources.json_documents import is_document, whole_objects
from streampr.sources.names import Request
from streampr.sources.numbers import are_plain, holds_huge
from streampr.sources.rows import Rows

KeyPath = tuple[str, ...]

_SAMPLE_LINES = 1000
# Python's json module writes a bare NaN. A quote that follows a letter always closes a string.
_BARE_NAN = re.compile(rb'NaN(?:(?<=\w": NaN)|(?<=\w":NaN))')
# Numbers are kept as they were spelled.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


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

    def __init__(self, head: bytes, request: Request, *, by_line: bool = False) -> None:
        self.take: Take = whole_lines if by_line or not is_document(head) else whole_objects
        self._encoding = request.options.encoding
        sample = self.take(head[: 16 * HEAD_BYTES] + b"\n", True).data.split(b"\n", _SAMPLE_LINES)
        records = []
        for line in sample[:-1]:
            with suppress(ValueError, RecursionError):
                records.append(dict(_leaves(_decode(line.decode()))))
        paths = list(dict.fromkeys(path for record in records for path in record))
        if not by_line and len(records) == 1 and sum(path[-1] == "0" for path in paths) > 1:
            raise InputError(
                f"{request.where}: this JSON has an object for each column, not for each row. "
                "In pandas, write it with to_json(orient='records', lines=True)"
            )
        self.match = request.match([".".join(path) for path in paths], open_ended=True)
        self._paths = {name: paths[index] for name, index in self.match.positions.items()}
        self._paths |= {name: tuple(name.split(".")) for name in self.match.awaited}
        self._floats = {
            name
            for name in request.numbers(self.match.columns)
            if name in self._paths
            and are_plain([record.get(self._paths[name]) or "" for record in records[:100]])
        }

    def parse(self, block: Block) -> Rows:
        data = _BARE_NAN.sub(b"null", block.data) if b"N" in block.data else block.data
        broken = dict.fromkeys(undecodable(data), not_text(self._encoding))
        frame = None if broken else self._read(data)
        if frame is not None and frame.height == count(data, NEWLINE):
            return Rows(self.match, frame, block.first_line, block.offsets)
        frame, offsets = self._read_line_by_line(data, broken)
        if block.offsets is not None:
            offsets = block.offsets[offsets]
            broken = {int(block.offsets[line]): reason for line, reason in broken.items()}
        broken = {block.first_line + line: reason for line, reason in broken.items()}
        return Rows(self.match, frame, block.first_line, offsets, broken=broken)

    def _read(self, data: bytes) -> pl.DataFrame | None:
        """The wanted fields, as floats where they all are. None if Polars refuses a line."""
        paths = self._paths
        for floats in (self._floats, set()) if self._floats else (set(),):
            types = {paths[name]: pl.Float64 if name in floats else pl.String for name in paths}
            try:
                # Polars takes a leading "x^" for a sign of compression.
                source = data if data.startswith(b"{") else b"\n" + data
                table = pl.read_ndjson(source, schema=_schema(types))
                frame = pl.DataFrame({name: _field(table, path) for name, path in paths.items()})
            except pl.exceptions.PolarsError as error:
                if "cannot parse" not in str(error):
                    break
            else:
                if not holds_huge(frame):
                    return frame
        return None

    def _read_line_by_line(self, data: bytes, broken: dict[int, str]) -> tuple[pl.DataFrame, Ints]:
        """The rows and the line of each. Lines that are not JSON objects are added to `broken`."""
        text = b"\n" + (data.decode(errors="replace").encode() if broken else data)
        lines = pl.read_lines(text).to_series()[1:]
        ordinary = lines.str.contains(_ORDINARY_OBJECT).to_numpy(writable=True)
        ordinary[list(broken)] = False
        frame = self._read(lines.filter(ordinary).str.join("\n").cast(pl.Binary).item())
        if frame is None:
            ordinary[:] = False
        others = ~ordinary & (lines.str.len_bytes() > 0).to_numpy()
        offsets, records = [], []
        for offset, line in zip(np.flatnonzero(others).tolist(), lines.filter(others), strict=True):
            try:
                if offset not in broken and line.strip():
                    leaves = dict(_leaves(_decode(line)))
                    records.append([_encodable(leaves.get(path)) for path in self._paths.values()])
                    offsets.append(offset)
            except (ValueError, RecursionError) as error:
                broken[offset] = f"the line is not a JSON object ({getattr(error, 'msg', error)})"
        if frame is not None and not records:
            return frame, np.flatnonzero(ordinary)
        mended = pl.DataFrame(records, dict.fromkeys(self._paths, pl.String), orient="row")
        frame = mended if frame is None else pl.concat([frame.cast(pl.String), mended])
        places = np.append(np.flatnonzero(ordinary), offsets).astype(np.int64)
        order = np.argsort(places, kind="stable")
        return frame[order], places[order]


def _decode(line: str) -> dict[str, Any]:
    record = _DECODER.decode(line.removeprefix("\ufeff"))
    if not isinstance(record, dict):
        raise ValueError("Expecting '{'")
    return record


def _leaves(record: dict[str, Any], prefix: KeyPath = ()) -> Iterator[tuple[KeyPath, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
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
