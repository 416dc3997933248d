"""The arrays of .npy and .npz files as columns. Pickled objects are never loaded."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from streampr.common.errors import InputError
from streampr.sources.frames import column_chunks, table_chunks
from streampr.sources.names import ReadRequest
from streampr.sources.rows import UnparsedChunk


def is_archive_of_arrays(file: BinaryIO) -> bool:
    """Whether a zip archive is NumPy's, and not a workbook: its first entry's name tells."""
    start = file.read(1024)
    file.seek(0)
    return start[30 : 30 + int.from_bytes(start[26:28], "little")].endswith(b".npy")


def numpy_chunks(file: Path | BinaryIO, request: ReadRequest) -> Iterator[UnparsedChunk]:
    """The named arrays of an archive, the fields of a structured array, or a plain array."""
    try:
        loaded = np.load(file, "r" if isinstance(file, Path) else None, allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            with loaded:
                yield from table_chunks(loaded, request)
        elif loaded.dtype.names:
            yield from table_chunks(loaded, request)
        else:
            columns = _plain_columns(np.atleast_1d(loaded), request)
            yield from column_chunks(columns, list(columns.values()).__getitem__, request)
    except InputError:
        raise
    except ValueError as error:
        if "object" not in str(error).lower():
            raise
        raise InputError(
            f"{request.where} holds Python objects, which only pickle could read, and that would "
            "run any code in the file: save arrays of numbers or of text (astype(str))"
        ) from None


def _plain_columns(array: Any, request: ReadRequest) -> dict[str, Any]:
    """Where only labels or only scores are wanted, the array is those. Else its columns are."""
    columns = request.columns
    if not columns.scored and array.size == len(array):
        return {columns.label or "label": array.reshape(-1)}
    is_whole = not columns.labelled or ("label" in columns.optional and columns.label is None)
    if is_whole and columns.scored and not any(name.isdigit() for name in columns.scores):
        return {"score": array}
    return {f"column_{index + 1}": each for index, each in enumerate(np.atleast_2d(array.T))}
