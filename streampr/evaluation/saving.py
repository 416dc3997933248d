"""An evaluation's scores as a state file. The totals are laid out as an accumulator's."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streampr.common.atomic import StrPath
from streampr.common.units import format_span
from streampr.evaluation.grouped_scores import Breakdown, GroupedScores, Plan
from streampr.evaluation.periods import Periods
from streampr.evaluation.segments import GroupIndex
from streampr.scores.budget import Budget, Spillable
from streampr.scores.grid_groups import GridGroups
from streampr.scores.run import Run
from streampr.stream import state
from streampr.stream.archive import Archive, ArchivePiece, read_archive
from streampr.stream.row_store import Contents
from streampr.values.labels import Labels

_CLASS_NAMES = {True: "positives", False: "negatives"}


def save_scores(grouped: GroupedScores, path: StrPath) -> None:
    plan, periods = grouped.plan, grouped.plan.periods
    header: dict[str, Any] = {
        "by": plan.by,
        "periods": periods
        and [format_span(periods.every), format_span(periods.window), periods.timezone],
        "classes": plan.classes,
        "dropped": grouped.dropped,
    }
    for name, breakdown in _breakdowns(grouped):
        header[name] = {"keys": breakdown.index.keys.rows(), "grids": _describe_grids(breakdown)}
    totals = {model: held.contents() for model, held in grouped.totals.items()}
    state.save(path, totals, _pieces(grouped), evaluation=header)


def read_plan(path: StrPath) -> tuple[Plan, bool]:
    """The plan of a state, and whether an evaluation wrote it: an accumulator names no model."""
    with read_archive(path, state.KIND) as archive:
        return _plan(archive), "evaluation" in archive.header


def load_scores(
    path: StrPath,
    budget: Budget,
    *,
    models: tuple[str, ...] | None = None,
    beside: GroupedScores | None = None,
) -> GroupedScores:
    """Read a state, if need be with its `models` renamed and its budget shared with `beside`."""
    with read_archive(path, state.KIND) as archive:
        plan = _plan(archive)
        grouped = GroupedScores(replace(plan, models=models or plan.models))

        def make_room(*loading: Spillable) -> None:
            budget.enforce([*loading, *grouped.stores(), *(beside.stores() if beside else ())])

        for number, model in enumerate(grouped.plan.models):
            grouped.totals[model] = state.restore(
                archive,
                archive.header["models"][number],
                state.model_series(number),
                lambda held: make_room(held.store),
            )
        if header := archive.header.get("evaluation"):
            grouped.dropped = int(header["dropped"])
            for name, breakdown in _breakdowns(grouped):
                _restore_keys(breakdown.index, header[name]["keys"])
                _restore_groups(archive, name, breakdown, make_room)
    return grouped


def _breakdowns(grouped: GroupedScores) -> list[tuple[str, Breakdown]]:
    return [("segments", grouped.segments), ("timeline", grouped.timeline)]


def _plan(archive: Archive) -> Plan:
    models, header = archive.header["models"], archive.header.get("evaluation", {})
    periods, grid = header.get("periods"), models[0]["grid"]
    return Plan(
        models=tuple(model["name"] for model in models),
        by=tuple(header.get("by", ())),
        periods=periods and Periods.of(*periods),
        classes=header.get("classes", False),
        max_scores=grid and grid["max_scores"],
    )


def _grids(store: GridGroups) -> Iterator[tuple[int, Contents]]:
    return ((code, Contents(Labels(), grid.freeze())) for code, grid in store.grids.items())


def _describe_grids(breakdown: Breakdown) -> list[list[tuple[int, dict[str, Any]]]]:
    return [
        [(code, state.describe(contents)) for code, contents in _grids(store)]
        for store in breakdown.stores.values()
        if isinstance(store, GridGroups)
    ]


def _pieces(grouped: GroupedScores) -> Iterator[ArchivePiece]:
    for name, breakdown in _breakdowns(grouped):
        for number, store in enumerate(breakdown.stores.values()):
            if isinstance(store, GridGroups):
                for code, contents in _grids(store):
                    yield from state.pieces_of(contents, f"{name}/{number}/{code}")
            store.shrink()
            for positive, entries, codes in store.entries():
                # The codes ascend, so a piece needs only its groups and the size of each.
                groups, sizes = np.unique(codes, return_counts=True)
                columns = {**entries.columns, "groups": groups, "sizes": sizes}
                yield f"{name}/{number}/{_CLASS_NAMES[positive]}", columns


def _restore_keys(index: GroupIndex, keys: list[list[Any]]) -> None:
    try:
        index.keys = pl.DataFrame(keys, index.keys.schema, orient="row") if keys else index.keys
    except pl.exceptions.PolarsError as error:
        raise ValueError("its keys are not valid") from error


def _restore_groups(
    archive: Archive, name: str, breakdown: Breakdown, make_room: Callable[[], None]
) -> None:
    for number, store in enumerate(breakdown.stores.values()):
        if isinstance(store, GridGroups):
            for code, description in archive.header["evaluation"][name]["grids"][number]:
                held = state.restore(
                    archive, description, f"{name}/{number}/{code}", lambda _: None
                )
                store.grids[code].merge(held.store.freeze())
        for positive, class_name in _CLASS_NAMES.items():
            for columns in archive.pieces(f"{name}/{number}/{class_name}"):
                codes = columns.pop("groups").repeat(columns.pop("sizes"))
                if len(codes) != len(columns["scores"]) or codes.max() >= len(breakdown.index):
                    raise ValueError("its groups are not valid")
                store.add(positive, Run(**state.checked(columns)), codes)
                make_room()
