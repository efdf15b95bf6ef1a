import io

import pytest

from hostler.console import terminal
from hostler.errors import Invalid


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("é😀\ta\nb", "é😀\ta\nb"),
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b[2J\x1b]0;title\x07", r"\x1b[2J\x1b]0;title\x07"),
        ("\x1b\x1b[0m[2J", r"\x1b[2J"),
        ("a\rb\x08\x00\x9b", r"a\rb\x08\x00\x9b"),
        ("\u202e\u200f\u2028\udc80", r"\u202e\u200f\u2028\udc80"),
    ],
)
def test_controls_are_shown_and_not_sent(text, shown):
    assert terminal.safe(text) == shown


def test_an_ascii_pipe_gets_escapes_and_no_colour():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    terminal.say("é\x07", "red", stream)
    assert stream.buffer.getvalue() == b"\\xe9\\x07\n"


def test_a_table_keeps_each_row_on_one_line(capsys):
    terminal.table(["HOST", "STATE"], [["a", "x\n y"], ["longer", ""]])
    assert capsys.readouterr().out == "HOST    STATE\na       x y\nlonger\n"


def test_a_question_needs_a_terminal(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    with pytest.raises(Invalid, match="Add -y"):
        terminal.confirm("Apply?")
