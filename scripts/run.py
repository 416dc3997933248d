"""Set up .venv from the lock file, then run a job in it. It needs only Python 3.11 or later.

python scripts/run.py demo             evaluate the example predictions and write report.html
python scripts/run.py setup            install all that the tests need, and no more
python scripts/run.py check            lint, types, import order and tests
python scripts/run.py benchmark [ARG]  time streampr beside its peers
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

# What each job needs installed, and its commands. Further arguments go to the last one.
JOBS = {
    "demo": (
        "--no-default-groups",
        [
            "streampr eval examples/data/breast_cancer.csv --score logistic --score forest"
            " --compare --report report.html"
        ],
    ),
    "setup": ("--all-extras", ["streampr --version"]),
    "check": (
        "--all-extras",
        ["ruff check", "ruff format --check", "mypy", "lint-imports", "pytest -n auto"],
    ),
    "benchmark": ("--all-extras --all-groups", ["python -m scripts.benchmark"]),
}


def run(command: str, *more: str) -> None:
    name, *arguments = command.split()
    environment = {**os.environ, "UV_PROJECT_ENVIRONMENT": str(ENVIRONMENT)}
    environment.pop("VIRTUAL_ENV", None)
    status = subprocess.call([PROGRAMS / name, *arguments, *more], cwd=ROOT, env=environment)
    if status:
        sys.exit(status)


def main(job: str = "", *arguments: str) -> None:
    if job not in JOBS:
        sys.exit(__doc__)
    if not shutil.which("uv", path=PROGRAMS):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        run("python -m pip install --quiet uv")
    needs, (*commands, last) = JOBS[job]
    run(f"uv sync --quiet --frozen --inexact {needs} --python", str(PROGRAMS / "python"))
    for command in commands:
        run(command)
    run(last, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
