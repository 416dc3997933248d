"""One table, written in many ways and read in chunks of many sizes, gives one answer."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

TEXTS = [
    "007",
    "NA",
    "1234567890123456789",
    "北京",
    "x^",
    "a,b",
    "a;b|c",
    '5" x',
    '"',
    "a\nb",
    "{[\\",
]
START = datetime(2024, 1, 1, tzinfo=UTC)

tables = st.lists(
    st.fixed_dictionaries(
        {
            "label": st.booleans(),
            "score": st.integers(-999, 999).map(float) | st.floats(-1e9, 1e9),
            "place": st.sampled_from(TEXTS),
            "time": st.integers(0, 10**8).map(lambda seconds: START + timedelta(seconds=seconds)),
        }
    ),
    min_size=2,
    max_size=12,
)
chunk_sizes = st.sampled_from([3, 17, 64, 150, 1 << 20])
label_pairs = st.sampled_from(
    [("0", "1"), ("FALSE", "True"), ("负", "正"), (" no", "Yes "), ("-1", "1.0")]
)
time_spellings = st.sampled_from(
    [
        lambda time: time.isoformat(),
        lambda time: time.astimezone(timezone(timedelta(hours=time.second % 9 - 4))).isoformat(),
        lambda time: f"{time:%Y/%m/%d %H:%M:%S}",
        lambda time: int(time.timestamp()),
        lambda time: int(time.timestamp()) * 10**9,
    ]
)


def assert_same(found, table):
    assert found.positive == [row["label"] for row in table]
    assert found.scores == [row["score"] for row in table]
    assert found.by == [(row["place"],) for row in table]
    assert found.times == [row["time"].timestamp() * 10**6 for row in table]


def spelled_number(score, mark, percent):
    text = f"{Decimal(repr(score)).scaleb(2):f}" if percent else repr(score)
    # With three decimals alone, "1,234" would be refused as ambiguous.
    text += "0" if len(text.partition(".")[2]) == 3 and "e" not in text else ""
    return text.replace(".", mark) + "%" * percent


@settings(max_examples=150)
@given(tables, chunk_sizes, label_pairs, time_spellings, st.data())
def test_csv_in_any_spelling(read, file, chunks_of, table, size, labels, spell_time, data):
    def any_of(*choices):
        return data.draw(st.sampled_from(choices))

    separator, mark, percent = any_of(*",;\t|"), any_of(".", ","), any_of(False, True)
    order = data.draw(st.permutations(["label", "score", "place", "time"]))
    spell_name = any_of(str, str.upper, " {} ".format)
    gap = any_of([], [[]], [[""] * 4])
    index = any_of(None, "pandas", "R" if separator != "," else None)
    lines = [*any_of([], [["Model report"], []], [["# run 7", "by nobody"]])]
    lines.append([""] * (index == "pandas") + [spell_name(name) for name in order])
    for number, row in enumerate(table):
        cells = {
            "label": labels[row["label"]],
            "score": spelled_number(row["score"], mark, percent),
            "place": row["place"],
            "time": spell_time(row["time"]),
        }
        lines += [[number] * bool(index) + [cells[name] for name in order], *gap]
    text = io.StringIO()
    ending = any_of("\n", "\r\n", "\r")
    quoting = any_of(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(lines)
    written = text.getvalue().replace("\r\n", ending).removesuffix(any_of("", ending))
    encoding = any_of("utf-8", "utf-8-sig", "utf-16", "gbk")
    path = file(any_of(bytes, gzip.compress)(written.encode(encoding)))

    with chunks_of(size):
        named = "utf-8" if encoding == "utf-8-sig" else encoding
        assert_same(read(path, by=("place",), time="time", encoding=named), table)


@settings(max_examples=80)
@given(tables, chunk_sizes, time_spellings, st.data())
def test_json_in_any_spelling(read, file, chunks_of, table, size, spell_time, data):
    def any_of(*choices):
        return data.draw(st.sampled_from(choices))

    nested, escaped = any_of(False, True), any_of(False, True)
    records = []
    for row in table:
        score = any_of(float, repr)(row["score"])
        record = {"label": any_of(bool, int, float, str)(row["label"]), "place": row["place"]}
        record |= {"model": {"score": score}} if nested else {"model.score": score}
        record |= {"time": spell_time(row["time"])} | any_of({}, {"x": [{"y": float("nan")}]})
        records.append(dict(any_of(list, reversed)(record.items())))
    indent = any_of(None, 2)
    joiner = any_of(None, "\n", "\r\n", "\n\n")
    dumped = [json.dumps(record, indent=indent, ensure_ascii=escaped) for record in records]
    text = joiner.join(dumped) if joiner else json.dumps(records, indent=indent)

    with chunks_of(size):
        found = read(file(text, "data"), scores=("model.score",), by=("place",), time="time")
    assert_same(found, table)
