"""Drafts on both builds of llama.cpp. A reply's `timings` say what was drafted."""

import pytest

from lab.engines import LLAMACPP_BUILDS

pytestmark = [pytest.mark.long, pytest.mark.parametrize("build", LLAMACPP_BUILDS)]


@pytest.fixture
def drafting(lab, workbench, build):
    """SmolLM2 is its own draft."""
    model = lab.models.smollm2_gguf()
    return workbench.llamacpp(model, {"ctx-size": 512}, build, draft=model.source)


def accepted(workbench):
    return workbench.chat("Repeat this: " + "red green blue, " * 5).json()["timings"].get("draft_n_accepted", 0)


def test_a_good_draft_drafts_with_no_further_flag(workbench, drafting):
    assert "draft: yes" in workbench.apply(drafting)
    assert accepted(workbench) > 0


def test_a_draft_with_another_vocabulary_is_not_committed(lab, workbench, drafting):
    workbench.apply(drafting)
    text = workbench.apply({**drafting, "draft": lab.models.gguf("tool-caller").source}, code=1)
    assert "vocabulary" in text
    assert accepted(workbench) > 0
