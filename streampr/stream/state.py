"""The saved state: the rows of one or more models in a file, as docs/state.md describes it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from datetime import timedelta
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.common.units import MICROSECOND
from streampr.scores.grid import Cells, Grid, GridStore
from streampr.scores.ranges import Total
from streampr.scores.run import Run
from streampr.stream.archive import Archive, ArchiveKind, ArchivePiece, write_archive
from streampr.stream.row_store import Contents, RowStore
from streampr.stream.window import Window
from streampr.values.labels import Labels
from streampr.values.rows import BFLOAT16, NO_SCORES, Rows

KIND = ArchiveKind("state", 2)
_CLASSES = ("positives", "negatives")
_CELL_COLUMNS = ("low", "high", "weight", "norm")
_COLUMN_TYPES = {
    "positive": np.bool_,
    "scores": np.float64,
    "weights": np.float64,
    "counts": np.int64,
    "times": np.int64,
}


def save(
    path: StrPath,
    models: Mapping[str, Contents],
    pieces: Iterable[ArchivePiece] = (),
    **header: Any,
) -> None:
    """Write the rows of each model, with any further series and header fields."""
    described = [{"name": name, **describe(contents)} for name, contents in models.items()]
    rows = (pieces_of(contents, model_series(i)) for i, contents in enumerate(models.values()))
    write_archive(path, KIND, {"models": described, **header}, chain(*rows, pieces))


def model_series(index: int) -> str:
    return f"models/{index}"


def model_index(archive: Archive, name: str | None) -> int:
    """The place of the named model in a state, or of its only one."""
    names = [model["name"] for model in archive.header["models"]]
    if name is None and len(names) == 1:
        return 0
    if name not in names:
        raise InputError(f"choose one of this state's models with model=: {names}")
    return names.index(name)


def describe(contents: Contents) -> dict[str, Any]:
    """What goes in a header, beside the pieces of `pieces_of`."""
    labels, window = contents.labels, contents.window
    return {
        "pos_label": labels.pos_label,
        "labels": sorted(labels.seen),
        "ignored": sorted(labels.ignored),
        "rows": contents.scores.positives.rows + contents.scores.negatives.rows,
        "score_bits": contents.score_bits,
        "window": window and _describe_window(window),
        "grid": _describe_grid(contents.scores) if isinstance(contents.scores, Grid) else None,
    }


def pieces_of(contents: Contents, series: str) -> Iterator[ArchivePiece]:
    if contents.window is not None:
        for chunk in contents.window.chunks:
            yield f"{series}/window", chunk.columns
        return
    scores = contents.scores
    if isinstance(scores, Grid):
        yield f"{series}/cells", {name: getattr(scores.cells, name) for name in _CELL_COLUMNS}
        return
    for name, positive in zip(_CLASSES, (True, False), strict=True):
        for piece in scores.pieces(positive=positive):
            yield f"{series}/{name}", piece.columns


def restore(
    archive: Archive,
    description: Mapping[str, Any],
    series: str,
    make_room: Callable[[RowStore], None],
) -> RowStore:
    """Read what `describe` and `pieces_of` wrote. `make_room` is called after each piece."""
    seen, ignored = frozenset(description["labels"]), frozenset(description.get("ignored", ()))
    labels = Labels(description["pos_label"], seen, ignored)
    window, grid = description["window"], description["grid"]
    held = RowStore(labels, window and _window_size(window), grid and grid["max_scores"])
    if isinstance(held.store, GridStore):
        [columns] = archive.pieces(f"{series}/cells")
        cells = Cells(**columns, level=grid["level"])
        positives, negatives = (Total(**grid[name]) for name in _CLASSES)
        held.absorb(Contents(labels, Grid(cells, positives, negatives, grid["max_scores"])))
    elif held.window is not None:
        held.window.late, held.window.latest = window["late"], window["latest"]
        for columns in archive.pieces(f"{series}/window"):
            held.hold(Rows(**checked(columns)), window["latest"])
    else:
        for name, scores in zip(_CLASSES, held.store, strict=True):
            for columns in archive.pieces(f"{series}/{name}"):
                run = Run(**checked(columns))
                if not (run.scores[1:] >= run.scores[:-1]).all():
                    raise ValueError("scores are out of order")
                scores.add_sorted(run)
                held.rows += run.rows
                make_room(held)
    # Version 1 did not record the width, and compared thresholds as float64.
    held.score_bits = description.get("score_bits", 64 if held.rows else NO_SCORES)
    if held.score_bits not in (NO_SCORES, BFLOAT16, 16, 32, 64):
        raise ValueError("its score_bits are not valid")
    if held.rows != description["rows"]:
        raise ValueError(f"it holds {held.rows:,} of its {description['rows']:,} rows")
    return held


def checked(columns: dict[str, NDArray[Any]]) -> dict[str, Any]:
    """Checksums catch accidents. This catches a file that another program wrote wrongly."""
    for name, column in columns.items():
        lowest = 0 if name in ("weights", "counts") else -np.inf
        fits = column.dtype == _COLUMN_TYPES[name] and column.shape == (len(columns["scores"]),)
        if not (fits and (column >= lowest).all()):
            raise ValueError(f"its {name} are not valid")
    return columns


def _describe_grid(grid: Grid) -> dict[str, Any]:
    totals = {name: asdict(getattr(grid, name)) for name in _CLASSES}
    return {"max_scores": grid.max_scores, "level": grid.cells.level, **totals}


def _describe_window(window: Window) -> dict[str, int]:
    size = window.size
    extent = {"rows": size} if isinstance(size, int) else {"microseconds": size // MICROSECOND}
    return {**extent, "latest": window.latest, "late": window.late}


def _window_size(window: Mapping[str, int]) -> int | timedelta:
    return window["rows"] if "rows" in window else window["microseconds"] * MICROSECOND
