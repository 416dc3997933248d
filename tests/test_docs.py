"""The manual's code blocks run, page by page, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.conftest import lacking

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: [^\n]*-->\n)?```(python|sh)\n(.*?)```", re.DOTALL)


def runnable(page):
    return [(kind, code) for skip, kind, code in BLOCK.findall(page.read_text("utf-8")) if not skip]


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path, program):
    if "import torch" in page.read_text("utf-8") and not find_spec("torch"):
        lacking("PyTorch is not installed")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shell = [program("bash"), "-euo", "pipefail", "-c"]
    # One Python process runs the page, so that its blocks share names and files, in order.
    script = "\n".join(
        code if kind == "python" else f"__import__('subprocess').check_call({[*shell, code]!r})"
        for kind, code in runnable(page)
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
