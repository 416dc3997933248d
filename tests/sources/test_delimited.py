import bz2
import gzip
import json
import lzma
import tracemalloc

import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from xopen import xopen

CLEAN = "label,score\n1,0.9\n0,0.25\n1,0.5\n"


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nlabel;score\n1;0,9\n0;0,25\n1;0,5\n",
        "Report,,\nRows,3,\n,,\nlabel,score,\n1,0.9,\n0,0.25,\n1,0.5,\n,,\n",
        "# a comment\n" * 500 + CLEAN,
        "# label,score\n1,0.9\n0,0.25\n1,0.5\n",
        '"label" "score"\n"9" 1 0.9\n"4" 0 0.25\n"7" 1 0.5\n',
        '"label","score"\n"9",1,0.9\n"4",0,0.25\n"7",1,0.5\n',
        "label,score\n1,0.9,\n0,0.25,\n1,0.5,\n",
        "label,score,\n1,0.9\n0,0.25\n1,0.5\n",
        'label, score\n "1", "0.9" \n"0", 0.25\n1 ,0.5 \n   \n',
        "label,score\r\r\n1,0.9\r\r\n0,0.25\r1,0.5\n",
        "label,score\n1,0.9\n# resumed\nlabel,score\n0,0.25\n\ufefflabel,score\n1,0.5\n",
        "标签,分数\n正,0.9\n负,0.25\n正,0.5\n",
        "Y True;Y-Score;prediction\n1,0;90 %;1\n0,0;25 %;0\n1,0;5e1%;1\n",
        'note,label,score\n5" x,1,0.9\n"open,0,0.25\n"a"b,1,0.5\n',
        'note\tlabel\tscore\n"Hello\t1\t0.9\nthere\t0\t0.25\nbye"\t1\t0.5\n',
        "# label score\n1e0 9e-1\n0e0 2.5e-1\n1e0 5e-1\n",
        "# label,score\n1,0.9\n# label,score\n0,0.25\n1,0.5\n",
        '"label","score"\n1,0.9\n\ufeff"label","score"\n0,0.25\n1,0.5\n',
        "id,label,score\n#1,1,0.9\n#2,0,0.25\n#3,1,0.5\n",
        'note,label,score\n"5\\", big",1,0.9\n"5\\"",0,0.25\n"C:\\",1,0.5\n',
        'note,label,score\n"a, b, c\nd",1,0.9\n"a,b,3\nd",0,0.25\n,1,0.5\n',
        "x,x,label,score\nx^,1,1,0.9\nx^,2,0,0.25\nx^,3,1,0.5\n",
    ],
)
@pytest.mark.parametrize("size", [5, 1 << 20])
def test_an_untidy_file_reads_as_the_clean_one(read, file, chunks_of, text, size):
    with chunks_of(size if len(text) < 200 else 1000):
        found = read(file(text))
    assert (found.positive, found.scores, found.dropped) == ([1, 0, 1], [0.9, 0.25, 0.5], 0)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("1,0.5,a,b", "line 7: too many fields: the row has 4 and the header has 3"),
        ("1,0.5", "line 7: too few fields"),
        ("1,0.5,a,b\n1,0.5", "line 7: too many fields"),
        ("2,0.5,a", "line 7, column 'label': the label '2' is a third class"),
        ("1,high,a", "line 7, column 'score': 'high' is not a number"),
        ("1,\x1b[2J,a", r"line 7, column 'score': '\x1b[2J' is not a number"),
        (",0.5,a", "line 7, column 'label': the value is missing. To skip"),
        ("1,NaN,a", "line 7, column 'score': the value is missing ('NaN')"),
        (",,a", "line 7, column 'score': the value is missing"),
        ("1,9007199254740993,a", "line 7, column 'score': the integer '9007199254740993'"),
        ('1,0.5,"a\n0,0.5,b\n1,0.5,15"', "line 7: a quote opens on this line and closes on a"),
        ("1,oops,a\n1,0.5", "line 7, column 'score'"),
    ],
)
@pytest.mark.parametrize("size", [11, 1 << 20])
def test_a_refusal_names_the_file_and_line(refusal, file, chunks_of, row, expected, size):
    path = file(
        f'Title\nlabel,score,note\n1,0.5,"two\nlines"\n\n0,0.5,a\n{row}\n0,0.1,a\n0,0.1,a\n'
    )
    with chunks_of(size):
        assert refusal(path).startswith(f"{path}, {expected}")


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ("", {}, "the file is empty"),
        ("\ufeff\r\n \n", {}, "the file is empty"),
        ("label,score\n", {}, "it has no rows"),
        ("label,score,score\n1,0.5,0.6\n", {}, "duplicate column name 'score'"),
        (CLEAN, {"scores": ("scroe",)}, "no column 'scroe'. Did you mean 'score'?"),
        ("A, title\na,b\n1,0.5\n", {}, "name it with --label. The columns are 'a', 'b'."),
        ("y,prob,score\n1,0.5,2\n", {}, "several columns could be the score ('prob', 'score')"),
        ("y,y_pred,y_pred_prob\n1,1,0.6\n", {}, "could be the score ('y_pred', 'y_pred_prob')"),
        ("0,0.3\n" + CLEAN, {}, "line 1: a row of data stands above the header, which is on"),
        ("False,0.1\nlabel,score\nTrue,0.5\n", {}, "line 1: a row of data stands above"),
        ("id,score,label\n1,0.9,1,0\n2,0.2,0,1\n", {}, "line 2: too many fields"),
        ("id,y,score\n#1,1,0.9\n#2,0,0.2\n#3", {}, "line 4: too few fields"),
        ('a|y|score\n"|1|0.9\n"|0|0.2\n', {}, "line 2: a quote opens"),
        ("1,0.9\n0,0.2\n", {}, "--no-header"),
        ("label,score\n1,0.9\n0,0.", {}, "line 3: the last number looks cut off"),
        ("label,score\n1,0,9\n0,0,25\n", {}, "line 2: too many fields"),
        ("id,label,score\n1,1,0,9\n2,0,1,25\n", {}, "A decimal comma"),
        ("score,label\n0.9,1,1\n0.2,0,0\n", {}, "line 2: too many fields"),
        ("label,score\ncat,0.9\ndog,0.2\n", {}, "--pos-label"),
        ("label,score\ncat,0.9\ndog,0.2\n", {"pos_label": "cow"}, "line 3, column 'label'"),
        ("label,score\n正,0.9\n".encode("gbk"), {}, "line 2: the bytes are not utf-8 text"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        (CLEAN.encode("utf-16-le"), {}, "--encoding"),
        (CLEAN.encode("utf-16")[:-1], {"encoding": "utf-16"}, "--encoding"),
        (CLEAN.encode() + b"\x81,1\n", {"encoding": "cp1252"}, "line 5: the bytes are not cp1252"),
        (b"y,score,x\n" + b"1,1,a\n" * 20_000 + b"1,1,\xff\n", {}, "line 20002: the bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_what_to_do(refusal, file, content, settings, expected):
    assert expected in refusal(file(content), **settings)


@pytest.mark.parametrize("rows", ["a,1,0,0.5", "a,1,0,0.5\na,1", "a,1,0,0.5\n", "a,1,0,\na,1"])
def test_an_extra_field_is_noticed_when_only_some_columns_are_read(refusal, file, rows):
    path = file(f"name,label,score\na,1,0.5\na,0,0.5\na,0,0.5\n{rows}\n")
    assert "line 5: too many fields" in refusal(path, missing="drop")


def test_missing_words_are_dropped_for_every_model_and_counted(read, file):
    words = ["", "NA", "NaN", "null", "None", "?", r"\N"]
    rows = [f"{word},1,1" for word in words] + [f"1,1,{word}" for word in words]
    path = file("\n".join(["label,a,b", "0,0.1,0.2", *rows, ",,", "1,inf,-inf"]))
    found = read(path, scores=("a", "b"), missing="drop")
    assert found.models == {"a": [0.1, float("inf")], "b": [0.2, float("-inf")]}
    assert (found.positive, found.dropped) == ([0, 1], 14)


def test_dropping_missing_rows_does_not_hide_text_in_a_score(refusal, file):
    assert "'high' is not a number" in refusal(file(CLEAN + "NA,high\n"), missing="drop")


def test_ids_and_segments_stay_text(read, file):
    path = file("id,by,y,score\n007,NA,1,1\n9007199254740993123, 01 ,0,2\n7,,0,2\n8,a\xa0b,0,2\n")
    found = read(path, label="y", id="id", by=("by", "y"))
    assert found.ids == ["007", "9007199254740993123", "7", "8"]
    assert found.by == [("NA", "1"), ("01", "0"), ("", "0"), ("a b", "0")]


@pytest.mark.parametrize("late", ["0.7", "0,7", "70%"])
def test_scores_may_look_like_integers_for_a_million_rows(read, file, late):
    assert read(file("label;score\n" + "0;1\n" * 10**6 + f"1;{late}\n")).scores[-2:] == [1, 0.7]


def test_columns_of_a_file_without_header_go_by_number(read, file):
    path = file("# made by hand\n0.9:1\n0.2:0\n")
    found = read(path, header=False, separator=":", label="2", scores=("column_1",))
    assert (found.positive, found.scores) == ([1, 0], [0.9, 0.2])


def test_a_first_row_that_starts_like_a_comment_is_kept(read, file):
    path = file("# id,label,score\n#1,1,0.9\n2,0,0.2\n")
    assert read(path, header=False, label="2", scores=("3",)).scores == [0.9, 0.2]


def test_stray_and_backslashed_quotes_stay_in_their_text(read, file):
    for written in (['5" x', 'a""b"', "c"], [r'"5\" x"', r'"a\"\"b\""', "c"]):
        path = file("y,score,by\r\n" + "".join(f"1,1,{text}\r\n" for text in written))
        assert read(path, by=("by",)).by == [('5" x',), ('a""b"',), ("c",)]


@pytest.mark.parametrize("kind", ["gz", "zst", "bz2", "xz"])
def test_an_archive_is_read_whole_or_refused(read, refusal, file, kind):
    path = file("", f"data.csv.{kind}")
    with xopen(path, "w", threads=0) as archive:
        archive.write("label,score\n" + "".join(f"1,{row}\n" for row in range(1000)))
    packed = path.read_bytes()
    assert read(file(packed, "unnamed")).scores == list(range(1000))
    for length in (len(packed) // 2, len(packed) - 2):
        assert "cut.csv: the file is cut off or damaged" in refusal(
            file(packed[:length], "cut.csv")
        )


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_archives_joined_with_cat_lose_no_rows(read, file, module):
    assert len(read(file(module.compress(CLEAN.encode()) * 2)).scores) == 6


@pytest.mark.parametrize(
    ("start", "line"),
    [("", 1), (CLEAN, 5), (CLEAN + '1,"', 5), ('{"y":1,"score":1}\n' * 9000, 9001), ("[{", 1)],
    ids=["first", "later", "quoted", "json", "array"],
)
def test_an_endless_line_is_refused_in_bounded_memory(refusal, file, start, line):
    path = file(gzip.compress(start.encode()) + gzip.compress(b"a" * 10**7, 1) * 100)
    tracemalloc.start()
    try:
        assert f"line {line}: the line is longer than 16 MB" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


def test_the_line_limit_is_16_mb(read, refusal, file):
    rows = "label,score,note\n" + "1,1,a\n" * 20_000
    assert read(file(rows + "0,2," + "a" * 15_900_000 + "\n")).scores[-1] == 2
    assert "line 20002: the line is longer" in refusal(
        file(rows + "0,2," + "a" * 16_100_000 + "\n")
    )


@pytest.mark.parametrize(
    ("name", "dropped"), [("cr_line_ends.csv", 0), ("mlnet_question_marks.txt", 16)]
)
def test_real_files_that_polars_misreads_give_the_reference_values(
    read, shared_data, name, dropped
):
    about = json.loads((shared_data / "published.json").read_text())[name]
    columns = {"label": about["label"], "scores": tuple(about["scores"])}
    found = read(shared_data / name, pos_label=about["positive"], missing="drop", **columns)
    metrics = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
    assert found.dropped == dropped
    for value in about["values"]:
        computed = metrics[value["metric"]](found.positive, found.scores)
        expected = value.get("published") or value["scikit_learn"]
        assert computed == pytest.approx(float(expected), abs=5e-7)
