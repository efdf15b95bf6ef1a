"""Rehearsals on the real engines, where the service has stand-in GPUs that no rehearsal gets."""

import os

import pytest

from driving.refusals import SURE_TO_FAIL, assert_refused, doubts
from lab.engines import LLAMACPP_BUILDS, VLLM_ENV
from lab.machine import run

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def host(lab):
    host = lab.host("rehearsed", gpus="frank", images=False)
    yield host
    host.remove()


@pytest.fixture
def declare(lab, host, project):
    gguf, folder = lab.models.smollm2_gguf(), lab.models.smollm2()
    project.use(host)

    def declare(engine, *build, **keys):
        model = gguf if engine == "llamacpp" else folder
        image = getattr(lab.engines, f"{engine}_image")(host, *build)
        source = {"hub": model.repo, "revision": model.revision}
        project.services = {"chat": {"engine": engine, "image": image, "model": source, "gpus": [0], **keys}}
        return project

    return declare


def assert_not_refused(project):
    project.hostler("prepare", "-y")


@pytest.mark.parametrize("name", SURE_TO_FAIL)
def test_newer_llamacpp_refuses_what_is_sure_to_fail(declare, name):
    keys, expected = SURE_TO_FAIL[name]
    assert_refused(declare("llamacpp", "newer", **keys), *expected)


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_llamacpp_is_not_asked_about_devices_and_still_about_the_rest(declare, build):
    args = {"device": "ROCm0", "override-tensor": "exps=ROCm0", "n-gpu-layers": 99, "main-gpu": 1, "split-mode": "row"}
    assert_not_refused(project := declare("llamacpp", build, args=args))
    assert not doubts(project)
    project = declare("llamacpp", build, args={**args, "parallel": 512})
    assert_refused(project, "launch-rejected", "args", "n_seq_max must be <= 256")
    project = declare("llamacpp", build, args={"device": "ROCm0"}, gpus="none")
    assert_refused(project, "launch-rejected", "args.--device", "invalid device: ROCm0")


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
@pytest.mark.parametrize("args", [{}, {"fit": "off", "log-disable": True, "verbosity": 0}], ids=["plain", "silent"])
def test_llamacpp_reads_no_weights(host, declare, build, args):
    assert_not_refused(project := declare("llamacpp", build, args=args))
    (file,) = host.folder.glob("home/op/.local/share/hostler/files/*/*.gguf")
    with file.open("rb") as opened:
        os.fsync(opened.fileno())
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert not doubts(project)
    cached = int(run("fincore", "--bytes", "--noheadings", "--output=RES", file))
    print(f"{cached / 2**20:.1f} of {file.stat().st_size / 2**20:.1f} MiB were read")
    # Its header, and what the kernel reads ahead.
    assert 0 < cached < file.stat().st_size / 8


@pytest.mark.parametrize(
    "args",
    [
        {"enable-sleep-mode": True},
        {"quantization": "fp8", "kv-cache-dtype": "fp8_e5m2", "attention-backend": "TRITON_ATTN"},
        {"max-num-seqs": 4096},
    ],
    ids=lambda args: next(iter(args)),
)
def test_vllm_is_not_refused_for_what_only_a_gpu_can_do(declare, args):
    assert_not_refused(declare("vllm", args=args, env=VLLM_ENV))


def test_vllm_still_judges_its_config_where_it_lacks_the_gpu(declare):
    args = {"speculative-config": {"method": "ngram", "prompt_lookup_max": 4}}
    project = declare("vllm", args=args, env=VLLM_ENV)
    assert_refused(project, "launch-rejected", "args.--speculative-config", "num_speculative_tokens")


@pytest.mark.parametrize(
    ("args", "key", "words"),
    [
        ({"schedule-policy": "fastest"}, "--schedule-policy", "invalid choice: 'fastest'"),
        ({"context-length": True}, "--context-length", "`true` passes --context-length alone"),
        ({"disable-cuda-graph": True}, "--disable-cuda-graph", "use --disable-decode-cuda-graph"),
    ],
)
def test_sglangs_parser_refuses(declare, args, key, words):
    assert_refused(declare("sglang", args=args), "launch-rejected", f"args.{key}", words)


def test_sglang_is_not_refused_for_the_missing_gpu(declare):
    project = declare("sglang", args={"schedule-policy": "lpm"}, api_key={"env": "KEY"})
    project.env["KEY"] = "k3y-0f-the-first-kind"
    assert_not_refused(project)
    assert doubts(project)["rehearsal"].startswith("unknown: ")


def test_sglang_checks_its_settings_on_the_cpu(host, declare):
    # A stand-in, as the lab's image has none.
    host.write("lscpu", "#!/bin/sh\necho 0,0,0,0\n", 0o755)
    keys = {"gpus": "none", "files": {"/usr/bin/lscpu": {"path": "~/lscpu"}}}
    assert_not_refused(project := declare("sglang", **keys))
    assert not doubts(project)
    project = declare("sglang", args={"chunked-prefill-size": 1000, "page-size": 64}, **keys)
    assert_refused(project, "launch-rejected", "args.--chunked-prefill-size", "divisible by page_size")
