"""Quoted output is bounded, and no cut leaves part of a secret."""

import pytest

from hostler.agent.runtime import kept_logs
from hostler.errors import HostlerError
from hostler.shared import commands, excerpts
from hostler.shared.concealing import conceal
from hostler.shared.failure import Failure
from hostler.shared.smoke.exchanges import excerpt

SECRET = 'Zq7 "sk"-9f8e7d6c5b4a 3210Xy'


@pytest.mark.parametrize("error", [Failure, HostlerError])
@pytest.mark.parametrize(("count", "length"), [(1, 220_000), (30, 220_000), (30, 900), (50_000, 10)])
def test_each_line_and_the_whole_are_bounded_and_keep_their_ends(error, count, length):
    log = error("It failed.", [f"{number}:{'x' * length}:end" for number in range(count)]).log
    assert len(log) <= 40 and max(map(len, log)) <= 1000 and sum(map(len, log)) <= 8000
    assert log[0].startswith("0:x") and log[-1].startswith(f"{count - 1}:x") and log[-1].endswith("x:end")
    assert error("It failed.", log).log == log


def test_an_ordinary_log_is_left_whole():
    log = ["x" * 900, *["y" * 150] * 33]
    assert Failure("It failed.", log).log == log


@pytest.mark.parametrize("run", [commands.run, lambda argv: commands.stream(argv, lambda line: None)])
def test_a_commands_output_is_bounded(run):
    with pytest.raises(Failure) as raised:
        run(["sh", "-c", "head -c 220000 /dev/zero | tr '\\0' x; exit 1"])
    assert [len(line) for line in raised.value.log] == [1000]


@pytest.mark.parametrize("cut", [excerpt, lambda text: excerpts.shorten(excerpts.shorten(text, 400), 200)])
def test_wherever_a_cut_falls_no_part_of_a_secret_is_left(cut):
    for before in range(600):
        shown = conceal(cut("." * before + SECRET + "." * (600 - before)), [SECRET])
        assert not any(SECRET[at : at + 4] in shown for at in range(len(SECRET) - 3)), shown


def test_the_pieces_of_a_kept_line_are_joined_by_stream():
    rows = ["t stderr P key=ab", "t stdout F other", "t stderr F cd", "t stdout F 1%\r2%", "t stdout P cut off"]
    assert kept_logs.parse("\n".join(rows) + "\n") == ["other", "key=abcd", "1%", "2%", "cut off"]


@pytest.mark.parametrize(
    ("options", "is_kept"), [("-d", True), ("--rm", False), ("-d --log-driver passthrough", False)]
)
def test_a_servers_own_output_never_goes_to_a_file_without_a_limit(monkeypatch, tmp_path, options, is_kept):
    monkeypatch.setattr(kept_logs, "FOLDER", str(tmp_path))
    monkeypatch.setattr(kept_logs, "journal_is_readable", lambda: False)
    definition = kept_logs.start("chat.service", f"[Service]\nExecStart=/usr/bin/podman run {options} image\n")
    assert "max-size" in definition and ("StandardOutput=" in definition) == is_kept
