"""Real llama.cpp on the CPU, serving SmolLM2-135M-Instruct."""

import pytest

from driving.refusals import SURE_TO_FAIL, assert_refused, doubts


@pytest.fixture(scope="module")
def deployed(lab, deploy):
    return deploy("llamacpp", lab.engines.llamacpp_repo, lab.models.smollm2_gguf())


def test_the_openai_client_gets_an_answer_from_what_was_pinned(deployed):
    deployed.assert_serves_as_declared()


def test_its_own_help_refuses_an_unknown_flag_while_the_server_runs_on(deployed):
    with deployed.changed(args={"ctx-length": 256}) as project:
        assert "has no flag --ctx-length." in project.apply(code=1).stderr


@pytest.mark.parametrize("name", SURE_TO_FAIL)
def test_what_is_sure_to_fail_is_refused_while_the_server_runs_on(deployed, name):
    keys, expected = SURE_TO_FAIL[name]
    with deployed.changed(**keys) as project:
        assert_refused(project, *expected)


def test_it_takes_short_flags_and_underscores(deployed):
    with deployed.changed(args={"-ngl": "all", "-fa": "on", "--ctx_size": 256, "mmap": False}) as project:
        assert not doubts(project)


def test_a_corrupt_model_ends_with_the_old_release_answering(deployed):
    """Its header and its size are right, so only the smoke check can tell."""
    service = deployed.project.services["chat"]
    deployed.host.run("cp .local/share/hostler/files/*/*.gguf corrupt.gguf && chmod u+w corrupt.gguf")
    deployed.host.run("yes 0123456789 | dd of=corrupt.gguf bs=1M seek=100 count=100 iflag=fullblock conv=notrunc")
    deployed.project.services["chat"] = {**service, "model": {"path": "~/corrupt.gguf"}}
    try:
        failed = deployed.project.apply(code=1).stderr
    finally:
        deployed.project.services["chat"] = service
    assert "] starting chat" in failed and "Restored and answering" in failed
    deployed.assert_serves_as_declared()
