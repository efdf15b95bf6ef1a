import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hostler.config.yaml_writer import flow
from hostler.release.rendering import Templates
from unit_support import REPOSITORY, service_yaml, wanted

SHELL = shutil.which("dash") or "/bin/sh"
TEMPLATES = Templates(REPOSITORY)
ODD = [
    "",
    " ",
    "a b",
    "'",
    '"',
    "$HOME",
    "${A}",
    "%h",
    "\\",
    "a\\",
    "\\n",
    "`id`",
    "$(id)",
    "\n",
    "a\n\n",
    "\r\n",
    "\t",
]
ODD += ['{"a": [1]}', "{model}", "{{ a }}", "#", "*", "~", "~/a", "a:~", "}", "-n", "<<A", "!", "é😀", "\x01\x7f\x81"]
ODD += [
    "\u2018a\u2019",
    "\u201ca\u201d",
    "\u2013a",
    "a\xa0b",
    "a,b",
    "a=b",
    "do",
    "done",
    "if",
    "then",
    "else",
    "fi",
    "esac",
    "$'a'",
]
TEXT = st.lists(st.sampled_from(ODD) | st.characters(codec="utf-8", min_codepoint=1), max_size=5).map("".join)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("entrypoint")
    (root / "report").write_text('#!/bin/sh\nprintf "%s\\0" "$PPID" "${A-unset}" "$@"\n')
    (root / "report").chmod(0o755)
    return root


def script(root, image_env=None, **keys):
    keys = {"engine": "custom", "model": "null", "command": json.dumps([str(root / "report")]), **keys}
    found = wanted(root, service_yaml(**keys).encode(), image_env=image_env, templates=TEMPLATES)
    (root / "entrypoint.sh").write_bytes(found.release["entrypoint"].encode())
    return root / "entrypoint.sh"


def run(path, *words, **env):
    return subprocess.run([SHELL, path, *words], env=env, capture_output=True, check=False)


def received(path, *words, **env):
    """The variable A, then the arguments."""
    done = run(path, *words, **env)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode().split("\0")[1:-1]


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(words=st.lists(TEXT, max_size=4), value=TEXT, from_image=st.none() | TEXT)
@example(words=ODD, value="".join(ODD), from_image="".join(reversed(ODD)))
@example(words=[], value="", from_image=None)
@example(words=[], value="a", from_image="")
def test_any_text_reaches_the_program_byte_for_byte(root, words, value, from_image):
    image_env = {} if from_image is None else {"A": from_image}
    path = script(root, image_env, args=flow({"text": words}), env=flow({"A": value}))
    assert received(path, **image_env) == [value, "--text", *words]


@pytest.mark.parametrize("value", ["ours", "our own"])
@pytest.mark.parametrize(
    ("given_env", "expected"), [({}, None), ({"A": "image"}, None), ({"A": "x"}, "x"), ({"A": ""}, "")]
)
def test_the_operators_variable_wins_and_the_images_does_not(root, value, given_env, expected):
    path = script(root, {"A": "image"}, env=f"{{A: {value}}}")
    assert received(path, **given_env) == [value if expected is None else expected]


@pytest.mark.parametrize("key", ["Environment: A=image", "PodmanArgs: --env=A=image"])
def test_the_unit_wins_even_with_the_images_value(root, key):
    path = script(root, {"A": "image"}, env="{A: ours}", unit=f"{{Container: {{{key}}}}}")
    assert received(path, A="image") == ["image"]


def test_a_manual_run_can_change_the_binary_and_model_and_add_words(root):
    path = script(root, model="{path: /m}", command="[gone, '--model={model}']")
    env = {"HOSTLER_BINARY": str(root / "report"), "HOSTLER_MODEL": str(root)}
    assert received(path, "a b", **env) == ["unset", f"--model={root}", "a b"]


def test_the_model_can_be_the_program(root):
    path = script(root, model="{path: /m.llamafile}", command="['{model}', --server]")
    assert received(path, HOSTLER_MODEL=str(root / "report")) == ["unset", "--server"]


def test_the_program_replaces_the_shell(root):
    assert int(run(script(root)).stdout.split(b"\0")[0]) == os.getpid()


@pytest.mark.parametrize(
    ("keys", "what"),
    [
        ({"command": "[/opt/gone]"}, "binary /opt/gone"),
        ({"command": "[gone]"}, "binary gone"),
        ({"model": '{path: "/it\'s 100%.gguf"}'}, "model /models/main/it's 100%.gguf"),
        ({"draft": "{path: /d.gguf}"}, "draft model /models/draft/d.gguf"),
    ],
)
def test_what_is_missing_is_named(root, keys, what):
    done = run(script(root, **keys))
    assert (done.returncode, done.stdout, done.stderr.decode()) == (1, b"", f"chat: the {what} is missing\n")


def test_entrypoints_pass_shellcheck(root):
    odd = {f"V{index}": text for index, text in enumerate(ODD)}
    cases = [
        {},
        {"env": "{PATH: /opt/bin, HOME: /tmp, A: ''}"},
        {"model": "{path: /a b}", "draft": "{path: /d}", "command": "[s, 'a {model}', '{draft}b', 'a{model}b']"},
        {"args": flow({"text": ODD}), "env": flow(odd), "image_env": dict.fromkeys(odd, "$a")},
        {"env": flow(dict.fromkeys(odd, "a")), "image_env": odd},
    ]
    paths = [script(root, **keys).rename(root / f"{index}.sh") for index, keys in enumerate(cases)]
    paths += Path(__file__).with_name("golden").glob("*.sh")
    argv = [Path(sys.executable).with_name("shellcheck"), "--format=gcc", *paths]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (done.stdout, done.returncode) == ("", 0)
