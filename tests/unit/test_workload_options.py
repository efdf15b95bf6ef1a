"""The options of a load test, and the file of prompts as people save it."""

import json

import click
import pytest
from click.testing import CliRunner

from hostler.cli import prompt_files
from hostler.cli.workload import takes_workload
from hostler.errors import Invalid

SYSTEM, QUESTION = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Grüß\u2028dich"}
LINES = [json.dumps(each, ensure_ascii=False) for each in ({"prompt": "Hi"}, {"messages": [SYSTEM, QUESTION]})]
CHATS = [[{"role": "user", "content": "Hi"}], [SYSTEM, QUESTION]]
TEXT = "\n".join(LINES)


@click.command()
@takes_workload(30, "128,1024", "1")
def command(workload):
    print(json.dumps(workload))


def run(*words):
    return CliRunner().invoke(command, words)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "p.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / "p.jsonl")

    return save


def test_lists_are_put_in_order():
    load = json.loads(run("--concurrency", "8, 1,8", "--prefix-cache").output)["load"]
    assert load == {
        "seconds": 30,
        "prompt_tokens": [128, 1024],
        "concurrency": [1, 8],
        "output_tokens": 64,
        "uses_prefix_cache": True,
        "prompts_digest": None,
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--seconds", "0"], "Give 1 to 3600 seconds"),
        (["--seconds", "nan"], "Give 1 to 3600 seconds"),
        (["--concurrency", "1,,2"], "'' is not a whole number from 1 to 512"),
        (["--concurrency", "513"], "from 1 to 512"),
        (["--concurrency", "1,2,3,4,5,6,7,8,9"], "at most 8 values"),
        (["--prompt-tokens", "4k"], "'4k' is not a whole number"),
        (["--prompt-tokens", "9" * 5000], "not a whole number"),
        (["--prompt-tokens", "128,1024", "--prompts", "p.jsonl"], "Leave out --prompt-tokens"),
    ],
)
def test_a_bad_option_is_refused(words, message):
    result = run(*words)
    assert result.exit_code == 2 and message in result.output


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n",
        TEXT.encode("utf-16"),
        f"\n {LINES[0]} \n\t\n\ufeff{LINES[1]}\n\n",
        TEXT.replace('"prompt": "Hi"', '"id": 1, "messages": null, "prompt": "Hi"'),
        TEXT.replace("}]}", '}, {"role": "assistant", "content": "Servus"}]}'),
    ],
    ids=["plain", "Notepad", "PowerShell", "joined files", "an exported table", "a data set with answers"],
)
def test_however_it_is_saved_it_is_the_same_work(saved, content):
    found = json.loads(run("--prompts", saved(content)).output)
    assert (found["prompts"], found["load"]["prompt_tokens"]) == (CHATS, [])
    assert found["load"]["prompts_digest"] == prompt_files.digest(CHATS) != prompt_files.digest(CHATS[:1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"private words", "This is not JSON, at column 1"),
        (b'{"prompt": "private', "This is not JSON"),
        (b'["private"]', "This is not an object"),
        (b'{"text": "private"}', "It has neither `prompt` nor `messages`"),
        (b'{"prompt": " "}', "`prompt` must be a text"),
        (b'{"messages": "private"}', "`messages` must be a list"),
        (b'{"messages": [{"from": "human", "value": "private"}]}', "Message 1 needs a `role`"),
        (b'{"messages": [{"role": "assistant", "content": "private"}]}', "All of its messages are the assistant's"),
        (b'{"prompt": "private \xfc"}', "This is not UTF-8"),
        (b"[" * 10**5, "This is nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_not_quoted(saved, line, message):
    with pytest.raises(Invalid) as raised:
        prompt_files.read(saved(LINES[0].encode() + b"\r\n\r\n" + line))
    assert f"p.jsonl:3: {message}" in raised.value.message and "private" not in raised.value.message


def test_a_json_list_gets_the_command_that_converts_it(saved):
    with pytest.raises(Invalid, match="jq -c"):
        prompt_files.read(saved(json.dumps([{"prompt": "Hi"}], indent=2)))


def test_a_file_that_is_missing_empty_or_too_large_is_refused(saved, tmp_path):
    for path, message in [
        (tmp_path / "none", "No such file"),
        (tmp_path, "Is a directory"),
        (saved("\n"), "no prompts"),
    ]:
        with pytest.raises(Invalid, match=message):
            prompt_files.read(str(path))
    with open(saved(""), "wb") as file:
        file.truncate(10 << 30)
    with pytest.raises(Invalid, match="larger than 16 MiB"):
        prompt_files.read(file.name)
