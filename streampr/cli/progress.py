"""A progress bar, on a terminal only."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from streampr.evaluation.reading import Progress, no_progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show progress on standard error, and leave no trace of it."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield no_progress
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns()[:3], progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        shown = bar.add_task("Opening", total=None)

        def report(task: str, share: float | None) -> None:
            nonlocal shown
            if task != bar.tasks[0].description:
                bar.remove_task(shown)
                shown = bar.add_task(task, total=None if share is None else 1)
            bar.update(shown, completed=share)

        yield report
