"""The checks on output files and the spill folder, which are made before any data is read."""

import os
from collections.abc import Collection
from pathlib import Path

from streampr.common.atomic import StrPath, check_replaceable
from streampr.common.errors import InputError
from streampr.common.units import parse_size
from streampr.evaluation.curves import curve_format
from streampr.evaluation.options import MemoryOptions, OutputOptions
from streampr.scores.budget import Budget


def check_outputs(options: OutputOptions) -> None:
    if options.report is not None:
        from streampr.charts.report import report_format

        report_format(options.report)
    if options.curve is not None:
        curve_format(options.curve)
    paths = _outputs(options)
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError("report, curve and save must each have a file of their own")
    for path in paths:
        check_replaceable(path)
        _check_folder(Path(os.path.realpath(path)).parent, f"cannot write {path}")


def protect_inputs(options: OutputOptions, inputs: Collection[StrPath | int]) -> None:
    """`inputs` are the paths, or the descriptors, of the files that will be read."""
    for path in filter(Path.exists, _outputs(options)):
        if any(os.path.samestat(path.stat(), stat) for stat in map(os.stat, inputs)):
            raise InputError(f"cannot write {path}: it is also an input")


def budget_of(options: MemoryOptions) -> Budget:
    if options.spill_dir is not None:
        _check_folder(Path(options.spill_dir), "cannot spill scores")
    return Budget(parse_size(options.memory, name="memory"), options.spill_dir)


def _outputs(options: OutputOptions) -> list[Path]:
    paths = (options.report, options.curve, options.save)
    return [Path(path) for path in paths if path is not None]


def _check_folder(folder: Path, refusal: str) -> None:
    if not folder.is_dir():
        raise InputError(f"{refusal}: there is no folder {folder}")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{refusal}: the folder {folder} is not writable")
