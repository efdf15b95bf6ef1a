"""llama.cpp with no `model` is a router, if it is told where its models are."""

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


def test_without_a_folder_the_model_is_missing(tmp_path):
    [said] = complaints(tmp_path, router())
    assert "model: is missing" in said and "`models-dir`" in said


def test_it_has_no_draft_of_its_own(tmp_path):
    [said] = complaints(tmp_path, router(args="{models-dir: /m}", draft="{path: /d.gguf}"))
    assert "draft: belongs to one `model`" in said
