"""What `eval` and `merge` print, and how they exit."""

import json
import re
from dataclasses import fields
from pathlib import Path

import polars as pl
import pytest
from rich.cells import cell_len

from streampr import evaluate
from streampr.cli.app import run
from streampr.cli.evaluate import EvalFlags
from tests.evaluation.predictions import MODELS, predictions

FRAME = predictions()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line beside rows.csv. Returns its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    FRAME.write_csv("rows.csv")
    Path("tiny.csv").write_text("y,score,g\n1,0.9,a\n0,0.6,a\n1,0.4,b\n0,0.1,c\n,0.3,c\n")

    def call(line, *more):
        return run([*line.split(), *more]), *capsys.readouterr()

    return call


def test_flags_pass_the_check_that_cyclopts_adds_once_pydantic_is_loaded(command):
    pytest.importorskip("pydantic")
    assert command("eval rows.csv --score a")[0] == 0
    assert "no column 'none'" in command("eval rows.csv --score a --weight none")[2]


def test_the_table_has_each_segment_and_says_why_a_value_is_undefined(command):
    status, out, err = command("eval tiny.csv --by g --missing drop")
    assert (status, err) == (0, "")
    rows = [re.split(r"\s{2,}", re.sub(r" \[.*?]", "", line)) for line in out.splitlines()]
    assert rows[0] == [
        *("Model", "Segment", "Rows", "Positives", "ROC AUC", "Avg precision", "Break-even")
    ]
    assert rows[2:6] == [
        ["score", "all rows", "* 4", "2", "0.7500", "0.8333", "0.5000"],
        ["score", "g=a", "* 2", "1", "1.0000", "1.0000", "1.0000"],
        ["score", "g=b", "* 1", "1", "no negatives", "1.0000", "1.0000"],
        ["score", "g=c", "* 1", "0", "no positives", "no positives", "no positives"],
    ]
    assert "* Uncertain" in out
    assert "dropped for a missing value: 1." in out


def test_json_is_the_librarys_result_for_the_same_options(command):
    flags = "--by plan --time time --every 2d --threshold -0.5 --max-fpr 0.1 --metric ks --json"
    _, out, _ = command(f"eval rows.csv --score a --score b {flags}")
    options = {"every": "2d", "threshold": -0.5, "max_fpr": 0.1, "metric": "ks"}
    assert (
        json.loads(out)
        == evaluate(FRAME, score=MODELS, by="plan", time="time", **options).to_dict()
    )


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--threshold 0.5", r"Flagging score >= 0.5\nModel +TP +FP +FN +TN"),
        ("--maximize f2", r"Best threshold\nModel +Threshold"),
        ("--min-precision 1 --min-recall 1", "unreachable"),
        ("--metric log_loss", "not probabilities"),
        ("--partial-auc 0.1 --metric break_even_threshold", "Partial AUC +Break-even at"),
        ("--prevalence 0.01", "positive rate of 1.0%"),
        ("--max-scores 8", r"(?s)certain to lie within.*0\.\d{6} to 0\.\d{6}.*approximate"),
        ("--every 500", r"(?s)Timeline: every 500 rows.*501-1,000 +(\* )?100 "),
        ("--time time --every 90m --timezone Asia/Tokyo", r"2026-03-26 01:30\+09:00"),
        ("--time time --every 1h --by b", "of all rows"),
        ("--every 300 --threshold 0.5", r"(?s)every 300 rows. Flagging score >= 0.5.*Flagged"),
        ("--metric eer --metric mean_score", r"(?s)EER.*with or without a label.*Mean score"),
        ("--every 1000", r"^(?!(?s:.*)Timeline)(?s:.*)All rows lie in one period: 1-1,000"),
        ("--check rows>=600", r"rows>=600 +b +600 +passed"),
    ],
)
def test_each_option_shows_in_the_tables(command, flags, expected):
    status, out, _ = command(f"eval rows.csv --score b {flags}")
    assert status == 0
    assert re.search(expected, out)


def test_classes_are_followed_by_their_averages(command):
    Path("pets.csv").write_text("label,cat,dog\ncat,0.8,0.2\ndog,0.3,0.7\n")
    _, out, _ = command("eval pets.csv --classes --score cat --score dog")
    assert re.match(r"(?s)Class .*macro +1.0000.*weighted.*micro", out)


def test_a_failed_check_exits_with_1_and_still_writes_every_file(command):
    outputs = "--report r.html --curve c.csv --save s.state"
    status, out, err = command(f"eval rows.csv --score b --check roc_auc>=0.99 {outputs}")
    assert (status, err) == (1, "streampr: 1 of 1 checks failed\n")
    assert "FAILED" in out
    assert "roc_auc&gt;=0.99" in Path("r.html").read_text()
    assert len(pl.read_csv("c.csv")) == FRAME["b"].n_unique()
    assert command("merge s.state --check roc_auc>=0.99") == (status, out, err)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval", "name a file"),
        ("merge", "name one saved state"),
        ("evaluate rows.csv", "eval"),
        ("eval rows.csv --scor a", "--score"),
        ("eval rows.csv --threshold high", "--threshold"),
        ("eval rows.csv --score a --missing skip", "drop"),
        ("eval absent.csv", "absent.csv"),
        ("eval tiny.csv", "line 6"),
        ("eval rows.csv --score a --time time --timezone Mars", "Mars"),
        ("eval rows.csv --score a --curve ./rows.csv", "also an input"),
        ("eval r*.csv --score a --save rows.csv", "also an input"),
        ("merge rows.csv", "not a streampr state"),
    ],
)
def test_bad_input_or_usage_exits_with_2_and_one_line(command, line, message):
    status, out, err = command(line)
    assert (status, out) == (2, "")
    assert re.fullmatch(f"streampr: .*{message}.*\n", err)


def test_users_text_is_neither_markup_nor_an_escape_code(command):
    name = "[red]\x1b[2Jx"
    pl.DataFrame({"y": 1, name: 0.5, "g": ["\x1b]0;t\x07\nfake"]}).write_parquet("odd.parquet")
    for line in ("--by g", "--by g --json", "--label \x1b[2J", "--\x1b[2J"):
        _, out, err = command(f"eval odd.parquet {line} --score", name)
        assert "[2J" in out + err
        assert not re.search("[\x1b\x07]|^fake", out + err, re.MULTILINE)


def test_a_file_without_a_header_has_numbered_columns(command):
    Path("bare.csv").write_text("1,0.9\n0,0.1\n")
    _, out, _ = command("eval bare.csv --no-header --label 1 --score 2 --json")
    assert json.loads(out)["results"][0]["rows"] == 2


def test_values_that_look_like_flags_or_lists_stay_values(command):
    Path("odd.csv").write_text("y,[1]\n-1,0.9\n1,0.1\n")
    _, out, _ = command("eval odd.csv --score [1] --pos-label -1 --json")
    assert json.loads(out)["results"][0]["roc_auc"] == 1


@pytest.mark.parametrize("width", [45, 60, 80])
def test_a_narrow_terminal_loses_no_figure(width):
    frame = FRAME.with_columns(pl.col("country").replace({"US": "美国", "NA": "long " * 30}))
    result = evaluate(frame, score=MODELS, by="country", threshold=0.5)
    narrow, wide = result.to_text(width), result.to_text(1000)
    assert max(map(cell_len, narrow.splitlines())) <= width
    assert sorted(re.findall(r"\d\.\d+", narrow)) == sorted(re.findall(r"\d\.\d+", wide))
    assert len(set(map(cell_len, wide.split("\n\n")[0].splitlines()))) == 1


def test_help_and_the_manual_name_every_option(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    status, out, _ = command("eval --help")
    manual = "".join(p.read_text() for p in (Path(__file__).parents[2] / "docs").glob("*.md"))
    assert status == 0
    for field in fields(EvalFlags):
        flag = ("--no-" if field.default is True else "--") + field.name.replace("_", "-")
        assert flag in out
        assert flag in manual


def test_version(command):
    status, out, _ = command("--version")
    assert status == 0
    assert re.fullmatch(r"streampr \d+\.\d+\.\d+ \(.+\)\n", out)
