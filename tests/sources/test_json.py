import json

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampr.sources.text.numeric_json import read_numeric

GOOD = '{"label": 1, "score": 0.5}'


def test_a_key_may_first_appear_late(read, file, chunks_of):
    late = '{"label": 0, "score": 2, "user": {"country": "NA"}}'
    path = file('{"score": 1}\n' * 9000 + late, "log.jsonl")
    with chunks_of(20_000):
        found = read(path, by=("user.country",), missing="drop")
    assert (found.scores, found.by, found.dropped) == ([2], [("NA",)], 9000)


@pytest.mark.parametrize(
    "settings",
    [{"scores": ("scroe",)}, {"scores": ("scroe",), "missing": "drop"}, {"by": ("scroe",)}],
)
def test_a_key_that_never_appears_is_refused(refusal, file, settings):
    assert "no column 'scroe'. Did you mean 'score'?" in refusal(file(GOOD), **settings)


def test_values_that_python_writes_but_json_forbids_are_read(read, file):
    scores = [0.1, float("nan"), float("inf"), None, 1e300]
    rows = [{"id": 'a": NaN', "label": 1, "score": score} for score in scores]
    found = read(file("\n".join(map(json.dumps, rows))), id="id", missing="drop")
    assert (found.scores, found.dropped) == ([0.1, float("inf"), 1e300], 2)
    assert found.ids == ['a": NaN'] * 3


def test_ids_keep_every_digit(read, file):
    ids = ["9007199254740993123", '"007"', "7", "123456789012345678901234567890"]
    path = file("".join(f'{{"id": {id}, "label": 1, "score": 1}}\n' for id in ids))
    assert read(path, id="id").ids == [id.strip('"') for id in ids]


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        ('{"label": 1, "sco', "line 4: the line is not a JSON object"),
        ("[1]", "line 4: the line is not a JSON object"),
        (GOOD + GOOD, "line 4: the line is not a JSON object"),
        ('{"a":' * 5000, "line 4: the line is not a JSON object"),
        (
            '{"label": 1, "score": [0.1, 0.5]}',
            "line 4, column 'score': '[0.1, 0.5]' is neither one number nor",
        ),
        ('{"label": 1, "score": 9007199254740993}', "line 4, column 'score': the integer"),
        ('{"score": 1}', "line 4, column 'label': the value is missing"),
    ],
    ids=lambda text: text[:30],
)
@pytest.mark.parametrize("size", [9, 1 << 20])
def test_a_bad_line_is_named(refusal, file, chunks_of, bad, expected, size):
    with chunks_of(max(size, len(bad) // 5)):
        assert expected in refusal(file(f"{GOOD}\n\n{GOOD}\n{bad}\n{GOOD}\n"))


@pytest.mark.parametrize("size", [9, 1 << 20])
def test_a_bad_object_in_an_array_is_named_by_its_first_line(refusal, file, chunks_of, size):
    rows = [{"label": 1, "score": score} for score in (1, 2, "high", 3)]
    with chunks_of(size):
        assert "line 10, column 'score'" in refusal(file(json.dumps(rows, indent=1)))


def test_an_array_that_is_cut_anywhere_is_refused(refusal, file):
    text = f"[{GOOD}, {GOOD}, {GOOD}]"
    for length in range(len(text) - 35, len(text)):
        assert "cut off" in refusal(file(text[:length]))


def test_an_array_longer_than_the_line_limit_is_streamed(read, file):
    record = json.dumps({"label": 1, "score": 1, "note": "a" * 1000})
    assert len(read(file("[" + ",".join([record] * 26_000) + "]")).scores) == 26_000


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_json_that_is_one_object_is_refused_with_the_pandas_call_to_use(refusal, file, orient):
    text = pd.DataFrame({"label": [1, 0], "score": [0.5, 0.2]}).to_json(orient=orient)
    assert "orient='records'" in refusal(file(text, "frame.json"))


def test_an_earlier_result_among_the_parts_is_not_a_dropped_row(refusal, file):
    parts = [file(GOOD, "a.json"), file('{"results": [], "dropped": 0}', "out.json")]
    assert "out.json: this JSON is one object" in refusal(parts, missing="drop")


def test_a_number_is_one_segment_also_on_a_line_that_polars_refuses(read, file):
    numbers = ["1.0", "1.50", "1e-7", "1e21"]
    rows = [f'{{"y": 1, "score": {score}, "g": {g}}}' for score in (1, "Infinity") for g in numbers]
    found = read(file("\n".join(rows)), by=("g",)).by
    assert found[:4] == found[4:]
    assert found[0] == ("1",)


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_lines_of_numbers_are_read_as_csv(separators, end):
    rows = [{"id": 2**40, "p": 1}, {"id": -3, "p": 2.5e-7}]
    data = "".join(json.dumps(row, separators=separators) + end for row in rows).encode()
    columns = read_numeric(data)
    assert {key: list(each) for key, each in columns.items()} == {
        "id": [2**40, -3],
        "p": [1, 2.5e-7],
    }


ODD_NUMBERS = [
    "007",
    ".5",
    "-.5",
    "1.",
    "1.e5",
    "+1",
    "1e",
    "-",
    "",
    "1 1",
    "0x1",
    "1_0",
    "inf",
    "x",
]


@pytest.mark.parametrize(
    "line",
    [
        '{"p":1,"id":2}',
        '{"id":1}',
        '{"id":1,"p":2,"q":3}',
        '{"id":1,"p":2',
        '{"id":1,"p":"2"}',
        '{"id":1,"p":2}{"id":1,"p":2}',
        '{"id":1,"p":2}x',
        '{"id":1:"p":2}',
        '{"id",1:"p":2}',
        '{"id":1,"p":2\n}',
        '{"id":1,"p":null}',
        "",
        *(f'{{"id":{number},"p":2}}' for number in ODD_NUMBERS),
    ],
)
def test_any_other_line_leaves_the_block_to_the_general_parser(line):
    good = '{"id":1,"p":0.5}\n'
    for text in (f"{good}{line}\n{good}", f"{good}{line}\n"):
        assert read_numeric(text.encode()) is None


@settings(max_examples=150)
@given(st.integers(0, 26), st.integers(0, 2), st.text('",:{} \t\n\r01-+.eEd', max_size=2))
def test_what_is_read_as_csv_is_json_with_the_same_values(at, cut, inserted):
    good = '{"id":-10,"p": 0.5e1,"y":0}\n'
    odd = good[:at] + inserted + good[at + cut :]
    for text in (good + odd + good, odd + good, good + odd):
        if (columns := read_numeric(text.encode())) is not None:
            assert pl.DataFrame(columns).to_dicts() == list(map(json.loads, text.split("\n")[:-1]))


def test_the_first_of_two_equal_keys_stands_also_on_a_line_that_polars_refuses(read, file):
    lines = [f'{{"y": 1, "score": 1, "score": 2, "z": {z}}}\n' for z in (0, "Infinity")]
    assert read(file("".join(lines))).scores == [1, 1]


def test_large_ids_keep_their_digits_beside_a_score_that_starts_whole(read, file):
    lines = '{"id":9007199254740993,"y":1,"score":1}\n{"id":2,"y":0,"score":0.5}\n'
    assert read(file(lines), id="id").ids == ["9007199254740993", "2"]


def test_polars_splits_lines_as_the_careful_parser_expects():
    """Polars marks `read_lines` as unstable."""
    lines = pl.read_lines(b'\n{"a": 1}\r\n\nx\n').to_series()
    assert lines.to_list() == ["", '{"a": 1}', "", "x"]
