"""An evaluation's scores as a state file. The totals are laid out as an accumulator's."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, cycle
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.common.atomic import StrPath
from streampr.evaluation.grouped_scores import Breakdown, GroupedScores
from streampr.evaluation.periods import Periods
from streampr.evaluation.plan import Plan
from streampr.evaluation.rowwise.group_figures import GroupFigures
from streampr.scores.budget import Budget, Spillable
from streampr.scores.grid import Grid
from streampr.scores.grid_groups import GridGroups
from streampr.scores.run import Run
from streampr.stream import state
from streampr.stream.archive import Archive, ArchivePiece, read_archive
from streampr.stream.row_store import Contents
from streampr.values.labels import Labels
from streampr.values.spelling import spell_segment

_UNLABELLED, _GROUP_FIGURES = "unlabelled", "group_figures"
_CLASS_NAMES = {True: "positives", False: "negatives"}


def save_scores(grouped: GroupedScores, path: StrPath) -> None:
    plan, periods = grouped.plan, grouped.plan.periods
    header: dict[str, Any] = {
        "by": plan.by,
        "breakdowns": plan.breakdowns,
        "periods": periods and [*periods.lengths(), periods.timezone],
        "classes": plan.classes,
        "group": plan.group,
        "prevalence": grouped.prevalence,
        "left_out": dict(grouped.left_out),
    }
    for name, breakdown in _breakdowns(grouped):
        header[name] = {"keys": breakdown.index.keys.rows(), "grids": _describe_grids(breakdown)}
    pieces = [_pieces(_breakdowns(grouped))]
    if grouped.group_figures:
        pieces.append((_GROUP_FIGURES, piece) for piece in grouped.group_figures.pieces())
    if unlabelled := grouped.unlabelled:
        contents = list(_contents(unlabelled).values())
        header[_UNLABELLED] = list(map(state.describe, contents))
        for name, breakdown in _breakdowns(unlabelled, _UNLABELLED):
            header[name] = {"grids": _describe_grids(breakdown)}
        pieces += [state.pieces_of(c, f"{_UNLABELLED}/{n}") for n, c in enumerate(contents)]
        pieces.append(_pieces(_breakdowns(unlabelled, _UNLABELLED)))
    state.save(path, _contents(grouped), chain(*pieces), evaluation=header)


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

        def restore_totals(scores: GroupedScores, descriptions: list[Any], series: str) -> None:
            for number, model in enumerate(scores.plan.models):
                scores.totals[model] = state.restore(
                    archive,
                    descriptions[number],
                    f"{series}/{number}",
                    lambda total: make_room(total.store),
                )

        restore_totals(grouped, archive.header["models"], "models")
        if not (header := archive.header.get("evaluation")):
            return grouped
        # Version 1 counted only the dropped rows.
        left_out = header["left_out"] if "left_out" in header else {"dropped": header["dropped"]}
        grouped.left_out.update({name: int(rows) for name, rows in left_out.items()})
        grouped.prevalence = header.get("prevalence")
        codes = _restore_keys(grouped, header["segments"]["keys"], header["timeline"]["keys"])
        breakdowns = _breakdowns(grouped)
        if _UNLABELLED in header:
            restore_totals(grouped.unlabelled_scores(), header[_UNLABELLED], _UNLABELLED)
            breakdowns += _breakdowns(grouped.unlabelled_scores(), _UNLABELLED)
        for (name, breakdown), own_codes in zip(breakdowns, cycle(codes)):
            _restore_groups(archive, name, breakdown, own_codes, make_room)
        if plan.group is not None:
            sizes = len(grouped.segments.index) + 1, len(grouped.period_numbers())
            figures = GroupFigures.undefined(grouped.plan.models, *sizes, grouped.prevalence)
            figures.restore(archive.pieces(_GROUP_FIGURES))
            grouped.group_figures = figures
    return grouped


def _contents(grouped: GroupedScores) -> dict[str, Contents]:
    return {model: grouped.contents(model) for model in grouped.plan.models}


def _breakdowns(grouped: GroupedScores, kind: str = "") -> list[tuple[str, Breakdown]]:
    """Each breakdown, with the name of its series and of its entry in the header."""
    prefix = kind and f"{kind}_"
    return [(f"{prefix}segments", grouped.segments), (f"{prefix}timeline", grouped.timeline)]


def _plan(archive: Archive) -> Plan:
    models, header = archive.header["models"], archive.header.get("evaluation", {})
    periods, grid = header.get("periods"), models[0]["grid"]
    return Plan(
        models=tuple(model["name"] for model in models),
        by=tuple(header.get("by", ())),
        periods=periods and Periods.of(*periods),
        classes=header.get("classes", False),
        max_scores=grid and grid["max_scores"],
        breakdowns=tuple(map(tuple, header.get("breakdowns", ()))),
        group=header.get("group"),
    )


def _grids(store: GridGroups) -> Iterator[tuple[int, Contents]]:
    return ((code, Contents(Labels(), grid)) for code, grid in store.grids().items())


def _describe_grids(breakdown: Breakdown) -> list[list[tuple[int, dict[str, Any]]]]:
    return [
        [(code, state.describe(contents)) for code, contents in _grids(store)]
        for store in breakdown.stores.values()
        if isinstance(store, GridGroups)
    ]


def _pieces(breakdowns: list[tuple[str, Breakdown]]) -> Iterator[ArchivePiece]:
    for name, breakdown in breakdowns:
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


def _restore_keys(
    grouped: GroupedScores, segments: list[list[Any]], slots: list[list[int]]
) -> tuple[Ints, Ints]:
    """The code of each saved segment and slot. Version 1 kept some spellings apart."""
    saved = GroupedScores(grouped.plan)
    spelt = [[None if value is None else spell_segment(value) for value in key] for key in segments]
    for index, keys in ((saved.segments.index, spelt), (saved.timeline.index, slots)):
        try:
            index.keys = pl.DataFrame(keys, index.keys.schema, orient="row") if keys else index.keys
        except pl.exceptions.PolarsError as error:
            raise ValueError("its keys are not valid") from error
    return grouped.absorb_keys(saved)


def _restore_groups(
    archive: Archive,
    name: str,
    breakdown: Breakdown,
    own_codes: Ints,
    make_room: Callable[[], None],
) -> None:
    for number, store in enumerate(breakdown.local_stores.values()):
        if isinstance(store, GridGroups):
            for code, description in archive.header["evaluation"][name]["grids"][number]:
                held = state.restore(
                    archive, description, f"{name}/{number}/{code}", lambda _: None
                )
                if not isinstance(grid := held.store.freeze(), Grid):
                    raise ValueError("its groups are not valid")
                store.add_grid(int(own_codes[code]), grid)
        for positive, class_name in _CLASS_NAMES.items():
            for columns in archive.pieces(f"{name}/{number}/{class_name}"):
                codes = columns.pop("groups").repeat(columns.pop("sizes"))
                if len(codes) != len(columns["scores"]) or codes.min() < 0:
                    raise ValueError("its groups are not valid")
                store.add(positive, Run(**state.checked(columns)), own_codes[codes])
                make_room()
