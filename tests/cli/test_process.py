"""The command as a real process: pipes, signals, terminals and what it imports."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
import time

import pytest

from tests.evaluation.predictions import predictions

COMMAND = [sys.executable, "-m", "streampr", "eval"]
ROWS = b"y,score\n1,0.9\n0,0.6\n1,0.4\n0,0.1\n"


def test_standard_input_gives_json_and_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "-", "--json"]
    done = subprocess.run(command, input=ROWS, capture_output=True, check=True)
    assert json.loads(done.stdout)["results"][0]["roc_auc"] == 0.75
    lines = done.stderr.decode().splitlines()
    assert all(line.startswith("import time:") for line in lines)
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "polars" in imported
    assert not imported & {"altair", "jinja2", "pandas", "pyarrow", "rich.console", "scipy"}


def test_a_closed_pipe_is_silent_and_keeps_the_verdict():
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "-", "--check", "roc_auc>0.9"]
    done = subprocess.run(command, input=ROWS, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"streampr: 1 of 1 checks failed\n")


def test_a_file_on_standard_input_is_not_overwritten(tmp_path):
    (path := tmp_path / "rows.csv").write_bytes(ROWS)
    with path.open() as file:
        done = subprocess.run([*COMMAND, "-", "--curve", path], stdin=file, capture_output=True)
    assert (done.returncode, path.read_bytes()) == (2, ROWS)


@pytest.mark.parametrize(
    ("number", "name"), [(signal.SIGINT, "c.csv"), (signal.SIGTERM, "c.parquet")]
)
def test_a_signal_while_writing_leaves_the_old_file_and_no_draft(number, name, tmp_path):
    predictions(20_000).with_row_index().write_parquet(source := tmp_path / "rows.parquet")
    (curve := tmp_path / name).write_text("old")
    command = [*COMMAND, source, "--score", "a", "--by", "index", "--curve", curve]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not list(tmp_path.glob(".*.tmp")):
            time.sleep(0.01)
        process.send_signal(number)
        assert process.communicate(timeout=60) == (b"", b"")
    assert process.returncode == 128 + number
    assert set(tmp_path.iterdir()) == {source, curve}
    assert curve.read_text() == "old"


def test_ctrl_c_ends_a_wait_for_standard_input():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "-"], **pipes) as process:
        # This is more than a pipe holds, so it returns only once the command is reading.
        process.stdin.write(ROWS + b"1,0.5\n" * 2_000_000)
        process.stdin.flush()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == 130
        assert process.stderr.read() == b""


@pytest.mark.parametrize("name", ["curve.csv", "curve.parquet"])
def test_a_full_disk_is_a_message_and_leaves_nothing(name, tmp_path):
    done = subprocess.run(
        [*COMMAND, "-", "--score", "a", "--curve", tmp_path / name],
        input=predictions().write_csv(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert done.returncode == 2
    assert done.stderr.startswith(f"streampr: cannot write {tmp_path / name}")
    assert not list(tmp_path.iterdir())


def test_a_terminal_shows_progress_apart_from_the_results():
    screen, terminal = pty.openpty()
    done = subprocess.run(
        [*COMMAND, "-", "--json"],
        input=ROWS,
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    assert b"Reading" in os.read(screen, 1 << 16)
    assert json.loads(done.stdout)["dropped"] == 0
    os.close(screen)
    os.close(terminal)
