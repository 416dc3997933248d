"""Refuse a file that cannot be written, or must not be, before any data is read."""

import os
from collections.abc import Iterable
from pathlib import Path

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.common.units import parse_size
from streampr.evaluation.curves import curve_format
from streampr.evaluation.options import MemoryOptions, OutputOptions
from streampr.scores.budget import Budget


def check_outputs(options: OutputOptions, inputs: Iterable[StrPath | int] = ()) -> None:
    """`inputs` are the paths, or the descriptors, of the files that will be read."""
    if options.report is not None:
        from streampr.charts.report import report_format

        report_format(options.report)
    if options.curve is not None:
        curve_format(options.curve)
    paths = [
        Path(path) for path in (options.report, options.curve, options.save) if path is not None
    ]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("report, curve and save must each have a file of their own")
    for path in paths:
        _check_folder(path.resolve().parent, f"cannot write {path}")
    existing = [path for path in paths if path.exists()]
    for path in existing:
        if not path.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file")
    for source in inputs if existing else ():
        for path in existing:
            if os.path.samestat(os.stat(source), path.stat()):  # noqa: PTH116
                raise InputError(f"cannot write {path}: it is also an input")


def budget_of(options: MemoryOptions) -> Budget:
    if options.spill_dir is not None:
        _check_folder(Path(options.spill_dir), "cannot spill scores")
    return Budget(parse_size(options.memory, name="memory"), options.spill_dir)


def _check_folder(folder: Path, refusal: str) -> None:
    if not folder.is_dir():
        raise InputError(f"{refusal}: there is no folder {folder}")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{refusal}: the folder {folder} is not writable")
