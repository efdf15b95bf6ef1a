import random

import pytest

from hostler.agent.images import build_files
from hostler.preflight import source
from hostler.shared.builds import stages
from unit_support import amd, case, model_facts, nvidia, service_yaml, snapshot

ROCM = 'FROM rocm AS server\nARG ROCM_DOCKER_ARCH="gfx1100"\nARG JOBS\n'
CUDA = "ARG CUDA_VERSION=12.8\nFROM cuda AS server\nARG CUDA_DOCKER_ARCH=default\n"
STAGED = """\
ARG REMOTE=0
FROM base AS fetch_0
FROM base AS fetch_1
COPY --link . .
FROM --platform=linux/amd64 fetch_${REMOTE} AS fetch
FROM base AS wheels
FROM base AS tools
FROM base AS tests
ARG TEST_ARCH=gfx942
COPY --parents a b
from fetch as server
ARG ROCM_DOCKER_ARCH
COPY --chmod=755 \\
  # A comment inside an instruction.
  --from=3 /a /a
RUN --mount=type=bind,from=tools,target=/t true
FROM server AS other
"""


@pytest.fixture
def said(tmp_path):
    """What the source's rules say, as {id: "level: text"}."""

    def examine(text, image="", gpus=None, podman="5.4.2", found=None, **known):
        host = snapshot(gpus=[amd()] if gpus is None else gpus)
        host["podman"]["version"] = podman
        facts = text and {**build_files.read("Dockerfile", text), "found": found or {}}
        config = service_yaml(engine="llamacpp", image=f"{{git: 'https://example.org/e', ref: main, {image}}}")
        launch = case(tmp_path, config, host, **{"source": facts, "will_build": True, **known})
        return {each.id: f"{each.level}: {each}" for each in source.rules(launch)}

    return examine


def gguf(architecture):
    return {"model": model_facts(format="gguf", architecture=architecture)}


KNOWS = {"found": {"architectures": ["llama", "deepseek4"]}}


@pytest.mark.parametrize(
    ("text", "facts", "check", "level", "words"),
    [
        (ROCM, {"image": "build_args: {JOB: 2}"}, "build-argument", "refuse", "no ARG JOB. Did you mean JOBS?"),
        (None, {}, "build-argument", "unknown", "not been read"),
        ("FROM rocm AS server\n", {}, "build-gpu-target", "warn", "declares none of ROCM_DOCKER_ARCH"),
        ("FROM rocm AS server\nARG HIP=gfx1151\n", {}, "image-hardware", "refuse", "Set HIP in `build_args`"),
        (ROCM, {"image": "build_args: {ROCM_DOCKER_ARCH: gfx942}"}, "image-hardware", "refuse", "GPU is gfx1201"),
        (CUDA, {"gpus": [nvidia()], "image": "build_args: {CUDA_DOCKER_ARCH: 120}"}, "image-hardware", "refuse", "9.0"),
        (
            "FROM debian AS server\nARG GGML_AVX512\n",
            {"gpus": [], "image": "build_args: {GGML_AVX512: 'ON'}"},
            *("image-hardware", "warn", "avx512f"),
        ),
        ("# Give it the `rocm` named context.\n" + ROCM, {}, "build-context", "refuse", "context `rocm`"),
        (ROCM, {"image": "target: serve"}, "build-stage", "refuse", "one of server"),
        (ROCM + "COPY --exclude=a . .\n", {"podman": "5.2.5"}, "build-podman", "refuse", "needs podman 5.3"),
        (ROCM + "COPY --parents a .\n", {}, "build-podman", "refuse", "needs podman 5.5"),
        (STAGED, {"image": "build_args: {REMOTE: 1}"}, "build-podman", "refuse", "--link, which needs podman 5.6"),
        (
            "FROM a AS on-amd64\nCOPY --link a .\nFROM on-${TARGETARCH} AS server\nARG ROCM_DOCKER_ARCH\n",
            *({}, "build-podman", "refuse", "--link"),
        ),
        (ROCM + "RUN <<END\ntrue\nEND\n", {"podman": "4.9.3"}, "build-podman", "warn", "a heredoc"),
        (ROCM, {**KNOWS, **gguf("deepseek41")}, "model-architecture", "refuse", "The nearest is deepseek4."),
        (ROCM, gguf("llama"), "model-architecture", "unknown", "can load llama"),
    ],
)
def test_a_check_fails(said, text, facts, check, level, words):
    found = said(text, **facts)
    assert list(found) == [check]
    assert found[check].startswith(level)
    assert words in found[check]


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (ROCM, {"image": "build_args: {JOBS: 2, https_proxy: p}"}),
        (CUDA, {"gpus": [nvidia()]}),
        (CUDA, {"gpus": [nvidia()], "image": "build_args: {CUDA_DOCKER_ARCH: 80}"}),
        ("FROM rocm AS server\nARG HIP=gfx1151\n", {"image": "build_args: {HIP: gfx1201}"}),
        ("FROM debian AS server\nARG GGML_AVX2\n", {"gpus": [], "image": "build_args: {GGML_AVX2: 'ON'}"}),
        ("FROM rocm AS server\nARG GPU_ARCH\nARG EXTRA_ARCH=gfx942\n", {}),
        (STAGED, {"podman": "4.9.3"}),
        ("# Try --build-context tools=docker-image://mine.\n" + STAGED, {}),
        ("# Give it the `rocm` named context.\n" + ROCM, {"image": "contexts: {rocm: 'docker-image://mine'}"}),
        (ROCM + "COPY --exclude=a . .\n", {"podman": "5.3.0"}),
        (ROCM + "COPY --link a .\n", {"podman": "5.6.0"}),
        (ROCM + "COPY --link a .\n", {"will_build": False}),
        (ROCM + "RUN echo 'a <<END' $((1<<n)) && cat <<<word && cp --link a b\n", {"podman": "4.9.3"}),
        (ROCM, {**KNOWS, **gguf("llama")}),
    ],
)
def test_every_check_passes(said, text, facts):
    assert said(text, **facts) == {}


def test_an_engine_that_may_load_it_anyway_only_warns(said, monkeypatch):
    monkeypatch.setattr("hostler.engines.llamacpp.ENGINE.architecture_fallback", lambda case: "It may manage.")
    assert said(ROCM, **KNOWS, **gguf("other"))["model-architecture"].startswith("warn")


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("server", ["fetch_0", "fetch", "wheels", "tools", "server"]),
        (None, ["fetch_0", "fetch", "wheels", "tools", "server", "other"]),
        ("4", ["tools"]),
        ("absent", []),
    ],
)
def test_only_what_the_target_needs_is_built(target, names):
    facts = build_files.read("Dockerfile", STAGED)
    assert [stage["name"] for stage in stages.built(facts["stages"], target, facts["arguments"])] == names


def test_a_heredocs_body_declares_nothing():
    text = "FROM a\r\nRUN python3 - <<-'PY'\r\nfrom b import c as d\r\narg = 1\r\n\tPY\r\n"
    text += "ARG ONE=1 TWO='a b'\r\nARG ONE\r\n"
    facts = build_files.read("Dockerfile", text)
    assert (len(facts["stages"]), facts["arguments"]) == (1, {"ONE": "1", "TWO": "a b"})


def test_a_mangled_build_file_is_read_without_an_error():
    chance = random.Random(5)
    pieces = [*STAGED.split(" "), "\\\n", "'", '"', "<<A", "\n", "${", "FROM", "ARG"]
    for _ in range(300):
        facts = build_files.read("Dockerfile", " ".join(chance.choices(pieces, k=40)))
        built = stages.built(facts["stages"], None, facts["arguments"])
        assert built[-1:] == facts["stages"][-1:]
