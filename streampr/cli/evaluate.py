"""The commands `eval` and `merge`."""

import json
import shutil
import sys
from typing import Annotated

from cyclopts import Parameter

from streampr.cli.app import CHECK_FAILED, DONE
from streampr.cli.flags import with_flags
from streampr.cli.progress import progress_bar
from streampr.cli.streams import say, warn
from streampr.common.errors import InputError
from streampr.common.options import flag, option_group
from streampr.evaluation import Evaluation
from streampr.evaluation.options import EvaluateOptions, MergeOptions, OutputOptions
from streampr.evaluation.running import run_evaluation


@option_group
class PrintOptions(OutputOptions):
    """The output options, with the one that only a command has."""

    json: bool = flag("Print strict JSON instead of tables.")


@option_group
class EvalFlags(EvaluateOptions, PrintOptions):
    """The flags of `streampr eval`."""


@option_group
class MergeFlags(MergeOptions, PrintOptions):
    """The flags of `streampr merge`."""


@with_flags(EvalFlags, "label score labels id by time every threshold baseline check report json")
def evaluate(
    *source: Annotated[
        str, Parameter(help="Files, folders, globs or cloud addresses; - for standard input.")
    ],
    options: EvalFlags,
) -> int:
    """Evaluate predictions in files or on standard input.

    Reads CSV, TSV, JSON Lines, Parquet, Arrow and Excel, of any size. Exits with 0 when done, 1
    when a check fails, and 2 on bad input.

    ```
    streampr eval predictions.csv --report report.html
    streampr eval logs/ --label fraud --score old --score new --compare
    streampr eval logs/ --by country --time ts --every 1d --window 7d
    streampr eval scored/ --labels outcomes.csv --id order_id
    streampr eval holdout.parquet --check 'roc_auc>=0.9' --json
    ```
    """
    if not source:
        raise InputError("name a file, a folder or a glob, or - for standard input")
    with progress_bar() as progress:
        result = run_evaluation(list(source), options, progress)
    return _present(result, options)


@with_flags(MergeFlags)
def merge(
    *state: Annotated[str, Parameter(help="Files from `eval --save` or `Accumulator.save`.")],
    options: MergeFlags,
) -> int:
    """Join saved states into one evaluation.

    The result equals that of evaluating all their rows at once. One state alone is just shown.

    ```
    streampr merge monday.state tuesday.state --report week.html --save week.state
    ```
    """
    from streampr.evaluation.merging import run_merge

    with progress_bar() as progress:
        progress("Merging", None)
        result = run_merge(state, options)
    return _present(result, options)


def _present(result: Evaluation, options: PrintOptions) -> int:
    if options.json:
        say(json.dumps(result.to_dict(), allow_nan=False))
    else:
        on_terminal = sys.stdout and sys.stdout.isatty()
        say(result.to_text(shutil.get_terminal_size().columns if on_terminal else None))
    checks = result.checks()
    if failed := sum(not check.passed for check in checks):
        warn(f"{failed:,} of {len(checks):,} checks failed")
    return CHECK_FAILED if failed else DONE
