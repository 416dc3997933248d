import pytest

from streampr.common.text import csv_text, quoted, terminal_text


def test_terminal_text_shows_control_codes_and_keeps_other_text():
    assert terminal_text("\x1b[2J\x9b北京\n\u202e[b]") == r"\x1b[2J\x9b北京\n\u202e[b]"


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "\uff1d1"])
def test_a_formula_is_written_as_text(text):
    assert csv_text(text) == "'" + text


@pytest.mark.parametrize("text", ["", "US", "a=b", "-1", "-0.5", "+1e3"])
def test_other_cells_are_unchanged(text):
    assert csv_text(text) == text


def test_a_quoted_value_is_short_and_inert():
    assert quoted("\x1b" + "a" * 100, limit=8) == r"'\x1baaaa...'"
