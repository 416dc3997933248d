import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampr.common.errors import InputError
from streampr.monitor.following.classes import ClassVote
from streampr.monitor.following.decoding import BlockParser
from streampr.sources.options import Columns, ReadingOptions

COLUMNS = Columns(id="id", time="time", by=("place",))
HEADER = b"id,time,label,score,place\n"


class Log(BlockParser):
    def __init__(self, head, columns=None, **options):
        super().__init__(head, columns or Columns(), ReadingOptions(**options))
        self.vote = ClassVote(ReadingOptions(**options), {}, frozenset())

    def parse(self, block):
        self.vote.count(rows := self.rows(block))
        return self.check(block, rows, self.vote.labels)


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
    parser = Log(head, COLUMNS, neg_label=0)
    lines = [each if isinstance(each, bytes) else write(n, **each) for n, each in enumerate(plan)]
    used, rejected = [], []
    for start in range(0, len(lines), block_lines):
        block = b"".join(line + b"\n" for line in lines[start : start + block_lines])
        batch, refused = parser.parse(block)
        used += zip(
            batch.lines + start, batch.ids, batch.positive, batch.scores["score"], strict=True
        )
        rejected += [(each.place + start, each.record) for each in refused if each.reason]

    assert used == [(n, str(n), n % 2, n / 8) for n, each in enumerate(plan) if not each]
    assert rejected == [(n, lines[n] + b"\n") for n, each in enumerate(plan) if each]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("-1", {"0", "1"}),
        ("-1 1 -1", {"-1", "1"}),
        ("-1 -1 -1 -1 1 0", {"0", "1"}),
        ("0 1" + " -1" * 50, {"-1", "1"}),
        ("yes maybe maybe maybe 0 1 1", {"0", "1"}),
        ("n p", {"p", "n"}),
    ],
)
def test_the_commonest_usual_pair_are_the_classes_in_any_blocks(labels, classes):
    lines = [f"{label},1\n".encode() for label in labels.split()]
    for blocks in (lines, [b"".join(lines)]):
        log = Log(b"label,score\n")
        for block in blocks:
            log.parse(block)
        assert log.vote.labels.seen == classes


def test_other_labels_need_both_classes_named():
    head, log = b"label,score\n", b"frud,1\nok,1\nFraud,1\n"
    with pytest.raises(InputError, match="--neg-label"):
        Log(head, pos_label="fraud")
    named = Log(head, pos_label="fraud", neg_label="ok")
    assert named.parse(log)[0].positive.tolist() == [False, True]
    flipped = Log(head, pos_label=0)
    assert flipped.parse(b"junk,1\n1,1\n0,1\n")[0].positive.tolist() == [False, True]


def test_labels_and_scores_can_come_from_separate_logs():
    labels, scores = b'{"id": 7, "y": true}\n', b'{"id": "7", "prob": 0.5}\n'
    labelled, _ = Log(labels, Columns(id="id", scored=False)).parse(labels)
    scored, _ = Log(scores, Columns(id="id", labelled=False)).parse(scores)
    assert labelled.ids.to_list() == scored.ids.to_list() == ["7"]
    assert (labelled.positive.tolist(), labelled.scores) == ([True], {})
    assert (len(scored), scored.scores["prob"].tolist()) == (1, [0.5])


def test_missing_values_are_dropped_on_request_and_not_rejected():
    parser = Log(json_line(0), missing="drop")
    batch, rejected = parser.parse(json_line(0, score=float("nan")) + b"\n" + json_line(1))
    assert (len(batch), batch.dropped, rejected) == (1, 1, [])


def test_the_header_is_measured_in_the_bytes_of_the_log():
    header, body = "报告\r\n标签;分数\r\n".encode("gbk"), "正;0,5\r\n".encode("gbk")
    parser = Log(header + body, encoding="gbk")
    assert parser.header_bytes == len(header)
    assert parser.parse(body)[0].scores["分数"].tolist() == [0.5]


def test_an_open_quote_holds_back_its_record_only_while_more_may_come():
    parser = Log(b"label,score,note\n")
    data = b'1,1,a\n0,1,"two\n1,1,b\n1,'
    assert parser.layout.take(data, False).used == len(b"1,1,a\n")
    assert parser.layout.take(data, True).used == len(data) - len(b"1,")


def test_a_line_over_the_limit_is_rejected():
    parser = Log(json_line(0))
    batch, (rejected,) = parser.parse(b"a" * 16_100_000 + b"\n" + json_line(1))
    assert (len(batch), rejected.place) == (1, 0)
    assert "16 MB" in rejected.reason
