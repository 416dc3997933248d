import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampr.common.errors import InputError
from streampr.sources import BlockParser, Columns, ReadOptions

COLUMNS = Columns(id="id", time="time", by=("place",))
HEADER = b"id,time,label,score,place\n"


def json_line(number, **changes):
    row = {"id": number, "time": 1_700_000_000 + number, "label": number % 2, "score": number / 8}
    return json.dumps(row | {"place": "NA"} | changes).encode()


def csv_line(number, **changes):
    return ",".join(map(str, json.loads(json_line(number, **changes)).values())).encode()


BAD_VALUES = [
    {"label": 2},
    {"label": "yes"},
    {"score": "high"},
    {"score": float("nan")},
    {"score": 2**53 + 1},
    {"time": "03/04/2024"},
    {"time": "2024-01-31 pm"},
    {"time": 2e9},
    {"id": ""},
]
BAD_LINES = [
    b"\xff\xfe",
    b"\x1f\x8b",
    b"x^",
    b'{"id": 1, "sc',
    b'"open',
    b"null",
    b"\0",
    b'"a"\rb',
    b"1,2",
]


@settings(max_examples=60)
@given(
    st.sampled_from([json_line, csv_line]),
    st.lists(st.sampled_from([{}] * 8 + BAD_VALUES + BAD_LINES), min_size=1, max_size=20),
    st.integers(1, 20),
)
def test_each_bad_line_costs_that_line_alone(write, plan, block_lines):
    head = HEADER * (write is csv_line) + write(0) + b"\n" + write(1) + b"\n"
    parser = BlockParser(head, COLUMNS, ReadOptions())
    lines = [each if isinstance(each, bytes) else write(n, **each) for n, each in enumerate(plan)]
    used, rejected = [], []
    for start in range(0, len(lines), block_lines):
        block = b"".join(line + b"\n" for line in lines[start : start + block_lines])
        batch, refused = parser.parse(block, start, latest=1_800_000_000 * 10**6)
        used += zip(batch.lines, batch.ids, batch.positive, batch.scores["score"], strict=True)
        rejected += [(each.line, each.text) for each in refused if each.reason]

    assert used == [(n, str(n), n % 2, n / 8) for n, each in enumerate(plan) if not each]
    texts = [line.decode(errors="backslashreplace") for line in lines]
    assert rejected == [(n, texts[n]) for n, each in enumerate(plan) if each]


def test_a_bad_line_teaches_no_class():
    parser = BlockParser(b"label,score\n", Columns(), ReadOptions())
    batch, rejected = parser.parse(b"-1,high\nmaybe,1\n0,1\n1,1\n-1,1\n")
    assert [each.line for each in rejected] == [1, 2, 5]
    assert (batch.positive.tolist(), parser.labels.seen) == ([False, True], {"0", "1"})


def test_an_odd_first_line_does_not_displace_the_usual_labels():
    log = b'ore": 1}\n' + b"\n".join([json_line(0, label="yes"), *map(json_line, range(4))])
    batch, rejected = BlockParser(log, Columns(), ReadOptions()).parse(log)
    assert (len(batch), [each.line for each in rejected]) == (4, [1, 2])


def test_classes_carry_over_to_a_new_parser():
    first = BlockParser(b"label,score\n1,1\n0,1\n", Columns(), ReadOptions())
    second = BlockParser(b"label,score\n-1,1\n", Columns(), ReadOptions(), labels=first.labels)
    assert len(second.parse(b"-1,1\n")[1]) == 1


def test_other_labels_need_both_classes_named():
    head, log = b"label,score\n", b"frud,1\nok,1\nFraud,1\n"
    with pytest.raises(InputError, match="--neg-label"):
        BlockParser(head, Columns(), ReadOptions(pos_label="fraud"))
    options = ReadOptions(pos_label="fraud", neg_label="ok")
    assert BlockParser(head, Columns(), options).parse(log)[0].positive.tolist() == [False, True]
    flipped = BlockParser(head, Columns(), ReadOptions(pos_label=0))
    assert flipped.parse(b"junk,1\n1,1\n0,1\n")[0].positive.tolist() == [False, True]


def test_labels_and_scores_can_come_from_separate_logs():
    labels, scores = b'{"id": 7, "y": true}\n', b'{"id": "7", "prob": 0.5}\n'
    labelled, _ = BlockParser(labels, Columns(id="id", scored=False), ReadOptions()).parse(labels)
    scored, _ = BlockParser(scores, Columns(id="id", labelled=False), ReadOptions()).parse(scores)
    assert labelled.ids.to_list() == scored.ids.to_list() == ["7"]
    assert (labelled.positive.tolist(), labelled.scores) == ([True], {})
    assert (len(scored), scored.scores["prob"].tolist()) == (1, [0.5])


def test_missing_values_are_dropped_on_request_and_not_rejected():
    parser = BlockParser(json_line(0), Columns(), ReadOptions(missing="drop"))
    batch, rejected = parser.parse(json_line(0, score=float("nan")) + b"\n" + json_line(1))
    assert (len(batch), batch.dropped, rejected) == (1, 1, [])


def test_the_header_is_measured_in_the_bytes_of_the_log():
    header, body = "报告\r\n标签;分数\r\n".encode("gbk"), "正;0,5\r\n".encode("gbk")
    parser = BlockParser(header + body, Columns(), ReadOptions(encoding="gbk"))
    assert (parser.header_bytes, parser.header_lines) == (len(header), 2)
    assert parser.parse(body)[0].scores["分数"].tolist() == [0.5]


def test_an_open_quote_holds_back_its_record_only_while_more_may_come():
    parser = BlockParser(b"label,score,note\n", Columns(), ReadOptions())
    data = b'1,1,a\n0,1,"two\n1,1,b\n1,'
    assert parser.whole_bytes(data) == len(b"1,1,a\n")
    assert parser.whole_bytes(data, more=False) == len(data) - len(b"1,")


def test_a_line_over_the_limit_is_rejected_with_only_its_start():
    parser = BlockParser(json_line(0), Columns(), ReadOptions())
    batch, (rejected,) = parser.parse(b"a" * 16_100_000 + b"\n" + json_line(1))
    assert (len(batch), rejected.line) == (1, 1)
    assert "16 MB" in rejected.reason
    assert len(rejected.text) < 10_000
