"""The Markdown report, as a CommonMark parser with tables reads it."""

import re
from html import unescape

from markdown_it import MarkdownIt
from sklearn.metrics import roc_auc_score

import streampr
from tests.charts.contents import traffic


def rendered(path):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(path.read_text())


def rows_of(html):
    rows = re.findall("(?s)<tr>(.*?)</tr>", html)
    cells = (re.findall("<t[hd].*?>(.*)</t[hd]>", row) for row in rows)
    return [[unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in cells]


def test_merged_states_give_checks_falls_and_tables(tmp_path):
    rows, states = traffic(), [tmp_path / "a.state", tmp_path / "b.state"]
    for part, state in zip((rows[::2], rows[1::2]), states, strict=True):
        streampr.evaluate(part, score=["new", "old"], by="country", time="ts", save=state)
    streampr.merge_states(states, check="roc_auc>=0.935", threshold=0.5, report=tmp_path / "r.md")
    html = rendered(tmp_path / "r.md")
    assert "<strong>FAILED</strong> <code>roc_auc&gt;=0.935</code> for <code>old</code>" in html
    assert "<code>country=DE</code> fell from 0.9" in html
    assert "Flagging scores ≥ 0.5" in html
    weakest = next(row for row in rows_of(html) if row[0].startswith("country="))
    auc = roc_auc_score(*rows.filter(country="DE").select("label", "new"))
    assert (*weakest[:2], weakest[2].split()[0]) == ("country=DE", "new", f"{auc:.3f}")


def test_names_stay_text(tmp_path):
    names = ["a|b `c` <b>x</b>", "\\|*![i](u)* @all\n#"]
    rows = traffic(days=1, daily=50).rename(dict(zip(("new", "old"), names, strict=True)))
    title = "<img src=x> [a](b) @team https://x"
    streampr.evaluate(rows, score=names, compare=True, title=title, report=tmp_path / "r.md")
    html = rendered(tmp_path / "r.md")
    assert [row[0] for row in rows_of(html)[1:3]] == [
        name.replace("\n", "\ufffd") for name in names
    ]
    assert not re.search("<(b|img|a|em)[ >]|@team|://", html)
