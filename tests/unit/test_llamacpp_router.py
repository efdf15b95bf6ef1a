"""llama.cpp with no `model` is a router, if it is told where its models are."""

import subprocess

import pytest

from unit_support import complaints, service_yaml, wanted


def router(**keys):
    return service_yaml(engine="llamacpp", model="null", **keys)


@pytest.mark.parametrize(
    "keys",
    [{"args": "{models-dir: /m}"}, {"args": "{models_preset: /p.ini}"}, {"env": "{LLAMA_ARG_MODELS_DIR: /m}"}],
)
def test_it_gets_no_model_and_no_alias(tmp_path, keys):
    made = wanted(tmp_path, router(**keys))
    assert made.complete and not {"--model", "--alias"} & set(made.command.argv)
    assert made.release["checks"]["model"] is None
    assert wanted(tmp_path, router(served_name="smol", **keys)).release["checks"]["model"] == "smol"


@pytest.mark.parametrize(("env", "home"), [({}, "/tmp"), ({"HOME": "/root"}, "/root")])
def test_it_always_has_a_home(tmp_path, env, home):
    (tmp_path / "server").write_text('#!/bin/sh\necho "$HOME" "$@"')
    (tmp_path / "server").chmod(0o755)
    script = wanted(tmp_path, router(args="{models-dir: /m}", binary=tmp_path / "server")).release["entrypoint"]
    done = subprocess.run(["/bin/sh", "-c", script], env=env, capture_output=True, text=True, check=True)
    assert done.stdout == f"{home} --host 0.0.0.0 --port 8000 --models-dir /m\n"


def test_without_a_folder_the_model_is_missing(tmp_path):
    [said] = complaints(tmp_path, router())
    assert "model: is missing" in said and "`models-dir`" in said


def test_it_has_no_draft_of_its_own(tmp_path):
    [said] = complaints(tmp_path, router(args="{models-dir: /m}", draft="{path: /d.gguf}"))
    assert "draft: belongs to one `model`" in said
