"""What preflight and the recipes make of upstream's own build files. These need no host."""

import re

import pytest

from hostler.agent.images import build_files, compile_jobs
from hostler.preflight import source
from hostler.shared.builds.fitting import Fit
from lab import upstream
from unit_support import amd, case, nvidia, service_yaml, snapshot

ARM_BUILDER = "pytorch/manylinuxaarch64-builder:cuda13.2-9f3983c9d680f3cc243dfa0524efcb881be7869e"
STACK = "contexts: {stack: 'docker-image://docker.io/vllm/vllm-openai-rocm:v0.35.0-base'}"


@pytest.fixture
def examined(lab, tmp_path):
    """Gives the refusals and warnings as {id: text}, and the fitted build. `lab` is for its cache."""

    def examine(engine, target=None, architecture="x86_64", podman="5.8.0", image=""):
        gpus = [(amd if target.startswith("gfx") else nvidia)(target=target)] if target else []
        host = snapshot(gpus=gpus)
        host["podman"]["version"], host["machine"]["architecture"] = podman, architecture
        config = service_yaml(engine=engine, image=f"{{git: 'https://example.org/e', ref: main, {image}}}")
        bare, tree = case(tmp_path, config, host), upstream.source_tree(engine)
        facts = build_files.read(file := bare.build["files"][0], (tree / file).read_text())
        for name, search in bare.engine.source_searches.items():
            paths = [tree / path for path in search["paths"]]
            facts["found"][name] = [
                found for path in paths for found in re.findall(search["pattern"], path.read_text())
            ]
        verdicts = source.rules(case(tmp_path, config, host, source=facts, will_build=True))
        said = {each.id: str(each) for each in verdicts if each.level in ("refuse", "warn")}
        return said, Fit(facts, bare.build, architecture)

    return examine


@pytest.mark.parametrize(
    ("target", "version"),
    [
        ("6.1", "12.8.1"),
        ("8.9", "12.8.1"),
        ("12.0", "12.8.1"),
        ("10.3", "12.9.1"),
        ("12.1", "12.9.1"),
        ("11.0", "13.0.1"),
    ],
)
def test_llamacpp_gets_the_oldest_cuda_that_knows_the_card(examined, target, version):
    said, fit = examined("llamacpp", target)
    assert not said
    assert fit.bases[1:] == [f"docker.io/nvidia/cuda:{version}-{kind}-ubuntu24.04" for kind in ("devel", "runtime")]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (("vllm", "7.0"), "CUDA 13.2, which no longer compiles for compute capability 7.0"),
        (("vllm", "7.0", "x86_64", "5.8.0", "build_args: {CUDA_VERSION: 12.8.1}"), "BUILD_BASE_IMAGE"),
        (("llamacpp", "12.1", "aarch64", "5.8.0", "build_args: {CUDA_VERSION: 12.8.1}"), "12.1 needs 12.9"),
        (("vllm", "gfx1031", "x86_64", "5.8.0", STACK), "has no code for gfx1031"),
        (("llamacpp", "gfx1100", "aarch64"), "only for x86-64"),
    ],
)
def test_what_cannot_be_built_is_refused(examined, build, words):
    said, _ = examined(*build)
    assert list(said) == ["build-toolchain"] and words in said["build-toolchain"]


def test_vllm_on_arm_gets_the_arm_builder(examined):
    said, fit = examined("vllm", "12.1", "aarch64")
    assert not said and fit.bases[0] == ARM_BUILDER
    assert examined("vllm", "9.0")[1].adjusted == {}
    assert examined("vllm", "9.0", "aarch64", image="build_args: {BUILD_BASE_IMAGE: mine}")[1].bases[0] == "mine"


@pytest.mark.parametrize(("architecture", "platform"), [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_vllms_cpu_file_is_told_the_processor(examined, architecture, platform):
    said, fit = examined("vllm", None, architecture, "4.9.3")
    assert not said and fit.passed["TARGETARCH"] == platform and fit.bases == ["ubuntu:22.04"]


def test_vllms_rocm_file_needs_its_context_and_a_new_podman(examined):
    assert set(examined("vllm", "gfx1201", podman="5.4.2")[0]) == {"build-context", "build-podman"}
    assert not examined("vllm", "gfx1201", image=STACK)[0]


def test_vllms_cuda_build_compiles_as_many_files_at_once_as_it_is_given(examined):
    """Its setup.py runs max_jobs // nvcc_threads compilers."""
    assert compile_jobs.arguments(examined("vllm", "9.0")[1], 24) == {"max_jobs": "24", "nvcc_threads": "1"}


@pytest.mark.parametrize(("engine", "target"), [("llamacpp", None), ("llamacpp", "8.9"), ("llamacpp", "gfx1201")])
def test_llamacpp_has_a_use_for_the_compiler_cache(examined, engine, target):
    stages = examined(engine, target)[1].stages
    assert [stage["name"] for stage in stages if stage.get("runs_cmake")] == ["build"]
    assert not any(stage.get("keeps_ccache") for stage in stages)


@pytest.mark.parametrize("target", [None, "9.0", "gfx942"])
def test_vllm_keeps_its_own(examined, target):
    assert any(stage.get("keeps_ccache") for stage in examined("vllm", target)[1].stages)
