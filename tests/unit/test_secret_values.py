import re

import pytest

from hostler.config.schema import SecretRef, Service
from hostler.release.secret_values import Unresolved, references, version_name
from hostler.run.fleet.secret_sources import Resolver
from unit_support import complaints, service_yaml, write


@pytest.mark.parametrize(
    ("reference", "value"),
    [
        ({"env": "CHAT_KEY"}, "kept as it is\n"),
        ({"file": "windows"}, "é"),
        ({"file": "~/lines"}, "a\nb\n"),
        ({"command": "cat lines | head -1"}, "a"),
        ({"command": ["echo", "$HOME"]}, "$HOME"),
    ],
)
def test_references_resolve(tmp_path, monkeypatch, reference, value):
    monkeypatch.setenv("CHAT_KEY", "kept as it is\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path, {"windows": "\ufeffé\r\n".encode(), "lines": b"a\nb\n\n"})
    assert Resolver(tmp_path).value(SecretRef(**reference)) == value


@pytest.mark.parametrize(
    ("reference", "content", "message"),
    [
        ({"env": "NEVER_EXPORTED"}, b"", "NEVER_EXPORTED is not set"),
        ({"file": "gone"}, b"", "gone cannot be read"),
        ({"file": "~no-such-user/key"}, b"", "cannot be read"),
        ({"file": "key"}, b"\n", "is empty"),
        ({"file": "key"}, "hunter2".encode("utf-16"), "Save it as UTF-8"),
        ({"file": "key"}, b"hunter2\xff", "not UTF-8"),
        ({"file": "key"}, b"\xef\xbb\xbf" + b"a" * 100_001, "over 100,000 bytes"),
        ({"command": "cat key; cat key >&2; exit 3"}, b"hunter2", "exit code 3"),
        ({"command": ["./gone", "hunter2"]}, b"", "cannot be started"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_failure_says_why_and_shows_no_value(tmp_path, capfd, reference, content, message):
    write(tmp_path, {"key": content})
    with pytest.raises(Unresolved, match=message) as caught:
        Resolver(tmp_path).value(SecretRef(**reference))
    assert "hunter2" not in f"{caught.value}{capfd.readouterr()}"


def test_a_command_runs_once(tmp_path):
    resolver = Resolver(tmp_path)
    assert [resolver.value(SecretRef(command="printf x >>runs; cat runs")) for _ in range(2)] == ["x", "x"]


def test_secrets_are_demanded_with_the_other_mistakes_and_only_of_the_selection(tmp_path):
    chat = service_yaml(api_key="{command: echo é}", secrets="{A: {file: gone}}", prot=1)
    other = service_yaml("other", port=1, api_key="{file: gone}")
    found = complaints(tmp_path, chat, other, only=["chat"], demands=Resolver(tmp_path).problems)
    assert [each.split(": ")[1] for each in found] == [
        f"services.chat.{key}" for key in ("prot", "secrets.A", "api_key")
    ]
    assert "cannot be sent in an HTTP header" in found[2]


def test_the_key_goes_to_the_engines_variable_unless_the_service_is_absent():
    keys = {"engine": "llamacpp", "api_key": {"env": "A"}}
    assert list(references(Service(**keys))) == ["LLAMA_API_KEY"]
    assert references(Service(**keys, state="absent")) == {}


def test_a_versions_name_depends_on_the_value_and_the_hosts_key():
    name = version_name("11", "chat", "KEY", "a")
    assert re.fullmatch(r"hostler.chat\.KEY\.[0-9a-f]{16}", name)
    assert name not in (version_name("11", "chat", "KEY", "b"), version_name("22", "chat", "KEY", "a"))
