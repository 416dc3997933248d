"""A stream of CSV or JSON as chunks, parsed by the layout that its first lines show."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from streampr.common.errors import InputError
from streampr.sources.blocks import (
    LONGEST_LINE,
    TOO_LONG,
    after_lines,
    as_utf8,
    not_text,
    numbered_blocks,
    split_head,
    undecodable,
    with_newlines,
)
from streampr.sources.names import ReadRequest
from streampr.sources.rows import UnparsedChunk
from streampr.sources.text.delimited import Delimited
from streampr.sources.text.json_documents import is_document, is_json
from streampr.sources.text.json_lines import JsonLines

_JSON_LINES_NAME = re.compile(r"\.(jsonl|ndjson)\b[^/\\]*$", re.IGNORECASE)


def layout_of(head: bytes, request: ReadRequest, *, by_line: bool = False) -> Delimited | JsonLines:
    if is_json(head) or _JSON_LINES_NAME.search(request.where):
        return JsonLines(head, request, by_line=by_line)
    return Delimited(head, request)


def text_chunks(chunks: Iterator[bytes], request: ReadRequest) -> Iterator[UnparsedChunk]:
    head, chunks = split_head(with_newlines(as_utf8(chunks, request.options.encoding)))
    _refuse_non_text(head, request)
    layout = layout_of(head, request)
    del head
    match, skipped = layout.match, layout.header_lines
    yield UnparsedChunk.opening(match)
    for block in numbered_blocks(chunks, layout.take, request.where):
        if block.first_line <= skipped:
            data = after_lines(block.data, skipped + 1 - block.first_line)
            block = replace(block, data=data, first_line=skipped + 1)
        if block.data:
            yield UnparsedChunk(match, partial(layout.parse, block))


def _refuse_non_text(head: bytes, request: ReadRequest) -> None:
    """Say what is wrong with the bytes before they are mistaken for odd column names."""
    if not head.strip():
        raise InputError(f"{request.where}: the file is empty")
    lines = head.split(b"\n")
    for number, line in enumerate([] if is_document(head) else lines, 1):
        if len(line) > LONGEST_LINE:
            raise InputError(f"{request.where}, line {number}: {TOO_LONG}")
    if len(head) <= LONGEST_LINE and (bad := [0] if b"\0" in lines[0] else undecodable(head)):
        problem = not_text(request.options.encoding)
        raise InputError(f"{request.where}, line {bad[0] + 1}: {problem}")
