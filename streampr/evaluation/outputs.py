"""The files that an evaluation writes, and the checks on them before any data is read."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from streampr.common.atomic import StrPath, check_folder, check_replaceable
from streampr.common.errors import InputError
from streampr.evaluation.curves import curve_format
from streampr.evaluation.options import OutputOptions

if TYPE_CHECKING:
    from streampr.evaluation.result import Evaluation


def check_outputs(options: OutputOptions) -> None:
    for report in options.reports():
        from streampr.charts.report import report_format

        report_format(report)
    if options.curve is not None:
        curve_format(options.curve)
    paths = _outputs(options)
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError("report, curve and save must each have a file of their own")
    for path in paths:
        check_replaceable(path)
        check_folder(Path(os.path.realpath(path)).parent, f"cannot write {path}")


def protect_inputs(options: OutputOptions, inputs: Collection[StrPath | int]) -> None:
    """`inputs` are the paths, or the descriptors, of the files that will be read."""
    for path in filter(Path.exists, _outputs(options)):
        if any(os.path.samestat(path.stat(), stat) for stat in map(os.stat, inputs)):
            raise InputError(f"cannot write {path}: it is also an input")


def write_outputs(result: "Evaluation", options: OutputOptions) -> None:
    """The state is written first, since it can make the others again."""
    if options.save is not None:
        result.save(options.save)
    if options.curve is not None:
        result.write_curve(options.curve)
    for report in options.reports():
        result.write_report(report, title=options.title)


def _outputs(options: OutputOptions) -> list[Path]:
    paths = (*options.reports(), options.curve, options.save)
    return [Path(path) for path in paths if path is not None]
