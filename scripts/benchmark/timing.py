"""Run contenders in turn and keep each one's best time."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter

import numpy as np

# Does the work once. Returns the seconds that count, and an answer to check.
Contender = Callable[[], tuple[float, object]]


@dataclass(frozen=True)
class Result:
    """One line of the table. Times are seconds per `unit`."""

    key: str
    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    unit: str = ""
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return self.theirs and self.theirs / self.ours


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_bytes: int
    output: str


def timed(work: Callable[[], object], units: int = 1) -> Contender:
    def contender():
        start = perf_counter()
        answer = work()
        return (perf_counter() - start) / units, answer

    return contender


def race(
    ours: Contender, peers: Mapping[str, Contender], rounds: int, tolerance: float = 1e-9
) -> tuple[float, str, float]:
    """Our best time, the fastest peer and its best time. Turns alternate, to share the noise."""
    contenders, best = {"streampr": ours, **peers}, {}
    for _ in range(rounds):
        answers = {}
        for name, contender in contenders.items():
            seconds, answers[name] = contender()
            best[name] = min(seconds, best.get(name, seconds))
        for name, answer in answers.items():
            np.testing.assert_allclose(answers["streampr"], answer, 0, tolerance, err_msg=name)
        fastest = min(peers, key=best.get)
        # A peer that is far behind after one round would only make the run longer.
        contenders = {
            name: contender
            for name, contender in contenders.items()
            if name == "streampr" or best[name] < 2 * best[fastest]
        }
    return best["streampr"], fastest, best[fastest]


# A child inherits the peak memory of the process that starts it, so a small one does the starting.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([seconds, peak * (1 if sys.platform == "darwin" else 1024), output]))
"""


def run_python(arguments: Sequence[object]) -> Process:
    """Time a whole Python process, start-up included."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}  # as after an ordinary install
    return Process(*json.loads(subprocess.check_output(command, env=environment)))
