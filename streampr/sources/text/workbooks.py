"""Spreadsheets, read as the CSV file that they would be saved as, with every digit kept."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, BinaryIO

from streampr.common.errors import InputError, import_extra
from streampr.common.text import quoted
from streampr.sources.names import ReadRequest
from streampr.sources.rows import UnparsedChunk
from streampr.sources.text.layout import text_chunks

_ROWS_A_CHUNK = 50_000


def workbook_chunks(file: BinaryIO, request: ReadRequest) -> Iterator[UnparsedChunk]:
    """The sheet that was asked for, or the only one that has the wanted columns."""
    calamine = import_extra("python_calamine", extra="excel")
    asked = request.options.sheet
    options = replace(request.options, separator="\t", encoding="utf-8")
    found, refusals = {}, []
    try:
        book = calamine.load_workbook(file)
        if asked not in (None, *book.sheet_names):
            names = ", ".join(map(quoted, book.sheet_names))
            raise InputError(f"{request.where} has no sheet {quoted(asked)}, only {names}")
        for name in [asked] if asked else book.sheet_names:
            sheet = replace(
                request, where=f"{request.where}, sheet {quoted(name)}", options=options
            )
            cells = book.get_sheet_by_name(name, load_merged_cells=False)
            chunks = text_chunks(_as_tsv(cells), sheet)
            try:
                found[name] = next(chunks), chunks
            except InputError as error:
                refusals.append(error)
    except calamine.CalamineError as error:
        raise InputError(
            f"{request.where} is a damaged workbook, or a zip archive to unpack first ({error})"
        ) from None
    if len(found) > 1:
        names = ", ".join(map(quoted, found))
        raise InputError(f"{request.where}: the sheets {names} all fit: choose one with --sheet")
    if not found:
        raise refusals[0]
    ((first, chunks),) = found.values()
    yield first
    yield from chunks


def _as_tsv(sheet: Any) -> Iterator[bytes]:
    rows = sheet.iter_rows() if sheet.start else iter(())
    while chunk := list(islice(rows, _ROWS_A_CHUNK)):
        text = io.StringIO()
        csv.writer(text, "excel-tab").writerows(map(_cell, row) for row in chunk)
        yield text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, str):  # so that line numbers are row numbers
        return " ".join(value.splitlines())
    return repr(value).removesuffix(".0") if isinstance(value, float) else value
