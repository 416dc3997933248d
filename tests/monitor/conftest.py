"""Each test works in a folder of its own, and leaves no process behind."""

import subprocess

import pytest

from streampr.monitor.publishing import publisher
from streampr.monitor.tuning import LIMITS


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_pages(monkeypatch):
    """Drawing is most of the cost of a small run."""
    monkeypatch.setattr(publisher, "render_html", lambda content: content.source)


@pytest.fixture
def limit(monkeypatch):
    """Change some of the monitor's sizes for one test."""

    def change(**sizes):
        for name, size in sizes.items():
            monkeypatch.setattr(LIMITS, name, size)

    return change


@pytest.fixture
def spawn():
    processes = []

    def start(*command, **options):
        processes.append(subprocess.Popen([str(part) for part in command], **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
