"""The command as a real process: kills, signals, pipes and a second copy of itself."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

from tests.monitor.support import (
    COMMAND,
    JOINED,
    START,
    append,
    assert_figures,
    counts,
    latest,
    lines,
    once,
    only,
    outcome,
    scored,
    untidy_streams,
    until,
)

LIVE = ["--out", "out", "--refresh", "50ms"]


def run(*arguments, **options):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **options)


def checkpoint_stamp():
    path = Path("out/checkpoint.state")
    return path.exists() and path.stat().st_mtime_ns


def in_turns(predictions, labels, count):
    """What a service would have written to both logs in each stretch of time, bad lines too."""
    turns = [["", ""] for _ in range(count)]
    for side, events in enumerate((predictions, labels)):
        clock = START
        for index, event in enumerate(events):
            clock = max(clock, event["time"])
            turn = min(int(clock - START) * count // len(predictions), count - 1)
            turns[turn][side] += lines([event]) + "bad\n" * (not side and index % 500 == 7)
    return turns


def test_kills_at_random_moments_and_rotations_end_with_the_numbers_of_an_unbroken_run(spawn):
    predictions, labels = untidy_streams(3, 12_000, 200)
    for prediction in predictions[4000:7000]:
        prediction["score"] *= -1
    turns = in_turns(predictions, labels, 8)
    options = {"every": "20m", "window": "3000", "label_wait": "200s", "by": "group", **JOINED}
    options |= {"labels": "labels.jsonl", "alert": "roc_auc<0.7", "keep_reports": 4}
    append("whole.jsonl", "".join(piece for piece, _ in turns))
    append("labels.jsonl", labels)
    once("whole.jsonl", "unbroken", **options)
    assert len(outcome("unbroken")["alerts"]) == 6  # each of three fires and resolves

    os.truncate("labels.jsonl", 0)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    chance = random.Random(0)
    for turn, (log_piece, label_piece) in enumerate(turns):
        append("log.jsonl", log_piece)
        append("labels.jsonl", label_piece)
        before = checkpoint_stamp()
        process = spawn(*COMMAND, "log.jsonl", *flags, *LIVE, stderr=subprocess.DEVNULL)
        until(lambda before=before: checkpoint_stamp() != before)
        time.sleep(chance.uniform(0, 0.1))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        if turn % 3 == 1:
            Path("log.jsonl").rename(f"log.jsonl.2026-{turn}")
    assert run("log.jsonl", *flags, *LIVE, "--once").returncode == 0
    assert outcome("out") == outcome("unbroken")
    assert not list(Path("out").rglob("*.tmp"))


def test_a_second_monitor_is_refused_and_a_signal_ends_the_first_in_good_order(spawn):
    rows = scored(300)
    append("log.jsonl", rows)
    first = spawn(*COMMAND, "log.jsonl", *LIVE, stdout=subprocess.PIPE, text=True)
    until(lambda: counts()["predictions"] == 300)
    second = run("log.jsonl", *LIVE, "--once")
    assert (second.returncode, second.stdout) == (2, "")
    assert second.stderr == "streampr: another monitor is already running in out\n"
    first.terminate()
    assert "on 300 rows" in first.communicate()[0]
    assert first.returncode == 0


def test_standard_input_is_followed_and_a_kill_leaves_a_gap(spawn):
    rows = scored(300)
    process = spawn(*COMMAND, "-", *LIVE, stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(lines(rows[:100]).encode())
    until(lambda: counts()["predictions"] == 100)
    process.kill()
    process.wait()
    rest = "label,score\n" + "\n".join(f"{row['label']},{row['score']}" for row in rows[100:])
    done = run("-", *LIVE, input=rest)
    assert done.returncode == 0
    assert "standard input cannot be read again" in done.stderr
    assert_figures(latest()["results"][0], rows)
    assert counts()["gaps"] == 1


def test_once_waits_for_a_slow_pipe_instead_of_letting_the_labels_run_ahead(spawn):
    rows = scored(2000)
    append("labels.jsonl", only(rows, "id", "time", "label"))
    flags = ["--labels=labels.jsonl", "--id=id", "--time=time", "--label-wait=1m", "--once"]
    process = spawn(*COMMAND, "-", *flags, *LIVE, stdin=subprocess.PIPE, text=True)
    until(latest)
    process.communicate(lines(only(rows, "id", "time", "score")))
    assert_figures(latest()["results"][0], rows)
