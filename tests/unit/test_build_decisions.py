"""What a host decides before it builds."""

import os

import pytest

from hostler.agent.images import build, build_files, build_guard, build_room, cache_keys, compile_jobs, short_names
from hostler.agent.images.workspaces import Workspace
from hostler.agent.runtime import podman
from hostler.agent.system import machine
from hostler.shared import commands, disk
from hostler.shared.builds.fitting import Fit
from hostler.shared.failure import Failure
from hostler.shared.sizes import GIB
from unit_support import amd, case, complaints, nvidia, service_yaml, snapshot, verdicts, wanted

PLAIN = "FROM debian\n"
TORCH = "FROM debian\nARG max_jobs=2\nARG nvcc_threads=8\n"
# The base images of lucebox's CUDA file, and its argument.
LUCEBOX = """\
ARG CUDA_VERSION=12.8.1
FROM nvidia/cuda:${CUDA_VERSION}-devel-ubuntu22.04 AS builder
ARG LUCE_CUDA_ARCHES="75;120"
FROM nvidia/cuda:${CUDA_VERSION}-runtime-ubuntu22.04
COPY --from=builder /src /src
"""


def fit(text, **build_args):
    order = {"target": None, "build_args": build_args, "default_args": {}, "contexts": {}}
    return Fit(build_files.read("Dockerfile", text), order, "x86_64")


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    """How many a host with 32 cores and 256 GiB chooses."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(32)))
    monkeypatch.setattr(build_guard, "_ZFS_CACHE", str(tmp_path / "none"))

    def choose(text, available, mapped=0, **build_args):
        figures = {"MemTotal": 256, "MemAvailable": available, "Mapped": mapped}
        monkeypatch.setattr(machine, "memory", lambda name: int(figures[name] * GIB))
        return compile_jobs.choose(fit(text, **build_args), Workspace(str(tmp_path), ""), lambda *line: None)

    return choose


@pytest.mark.parametrize(
    ("text", "available", "mapped", "expected"),
    [
        (PLAIN, 240, 0, 32),
        (PLAIN, 28, 0, 20),
        (LUCEBOX, 28, 0, 10),
        (TORCH, 28, 0, 5),
        (TORCH, 108, 40, 15),
        # frank's server maps more than there is.
        (LUCEBOX, 232, 230, 28),
        (TORCH, 0.5, 0, 1),
    ],
)
def test_jobs_follow_from_cores_and_free_ram(jobs, text, available, mapped, expected):
    assert jobs(text, available, mapped) == expected


def test_the_number_stays_while_it_is_safe_and_near_enough(jobs):
    assert [jobs(TORCH, gib) for gib in (48, 60, 40, 60, 100)] == [10, 10, 8, 8, 23]


def test_the_users_numbers_win(jobs):
    assert compile_jobs.arguments(fit(TORCH, nvcc_threads="4"), 2) == {"max_jobs": "4", "nvcc_threads": "4"}
    assert jobs(TORCH, 20, max_jobs="16") == 16


def test_what_ran_out_of_memory_is_not_tried_again_with_the_next_commit(jobs, tmp_path):
    assert jobs(TORCH, 72) == 16
    assert compile_jobs.halve(16, fit(TORCH), Workspace(str(tmp_path), "")) == 8
    assert [jobs(TORCH, 72), jobs(TORCH, 200)] == [8, 24]


def test_the_images_name_holds_the_options_and_not_the_size_of_the_host(tmp_path):
    def tag(image="", **machine):
        host = snapshot()
        host["machine"].update(machine)
        text = service_yaml(engine="vllm", image=f"{{git: 'https://example.org/e', {image}}}")
        return wanted(tmp_path, text, host, built=False).image["tag"]

    assert tag() == tag(cores=2, ram=4 * GIB) == tag("build_options: []") != tag("build_options: --squash")


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("'--shm-size 1g'", "with any value after `=`"),
        ("1g", "with any value after `=`"),
        ("-v=/a:/a", "its long form"),
        ("--build-arg=A=1", "Use `image.build_args`"),
        ("--tag=mine", "is Hostler's to pass"),
    ],
)
def test_a_bad_build_option_is_named(tmp_path, option, words):
    text = service_yaml(image=f"{{git: 'https://example.org/e', build_options: [{option}]}}")
    assert words in str(complaints(tmp_path, text))


@pytest.mark.parametrize(("target", "version"), [("8.6", None), ("10.3", "12.9.1"), ("11.0", "13.0.1")])
def test_lucebox_gets_a_cuda_that_knows_the_card_and_preflight_says_so(tmp_path, target, version):
    text = service_yaml(engine="lucebox", image="{git: 'https://example.org/e'}")
    source = build_files.read("Dockerfile", LUCEBOX)
    launch = case(tmp_path, text, snapshot(gpus=[nvidia(target=target)]), source=source, will_build=True)
    assert Fit(source, launch.build, "x86_64").passed.get("CUDA_VERSION") == version
    assert (f"CUDA_VERSION={version}" in verdicts(launch, "info").get("build-adjusted", "")) == bool(version)
    assert "build-toolchain" not in verdicts(launch)


@pytest.mark.parametrize(("driver", "is_too_old"), [("570.86.15", True), ("580.65", False)])
def test_a_driver_that_is_too_old_is_named_before_the_build(tmp_path, driver, is_too_old):
    text = service_yaml(engine="lucebox", image="{git: 'https://example.org/e', build_args: {CUDA_VERSION: 13.0.1}}")
    access = {"denied": {}, "through_groups": [], "selinux_blocks": False, "cdi_version": None, "nvidia_driver": driver}
    known = {"source": build_files.read("Dockerfile", LUCEBOX), "will_build": True, "access": access, "image": None}
    said = verdicts(case(tmp_path, text, snapshot(gpus=[nvidia()]), **known))
    assert ("will have CUDA 13, which needs driver 580" in said.get("gpu-driver", "")) == is_too_old


def test_sglang_is_refused_for_a_gpu_or_a_processor_that_its_file_has_nothing_for(tmp_path):
    text = service_yaml(engine="sglang", image="{git: 'https://example.org/e'}")
    stages = "ARG GPU_ARCH=gfx950\nFROM rocm/a AS gfx942\nFROM rocm/a AS gfx950\nFROM ${GPU_ARCH}\nARG GPU_ARCH\n"
    source = build_files.read("docker/rocm.Dockerfile", stages)
    said = verdicts(case(tmp_path, text, snapshot(gpus=[amd()]), source=source, will_build=True))
    assert "none called gfx1201" in said["sglang-gpu-stage"]
    arm = snapshot()
    arm["machine"]["architecture"] = "aarch64"
    source = build_files.read("docker/xeon.Dockerfile", PLAIN)
    assert "arm64" in verdicts(case(tmp_path, text, arm, source=source, will_build=True))["build-toolchain"]


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        ("ARG A=1-2\nARG B=${A%-*}\nFROM debian AS server\n", True),
        ("FROM a:${A#v} AS idle\nFROM debian AS server\n", True),
        ("FROM debian AS server\nENV B=${A%%.*}\n", True),
        ("FROM debian AS idle\nENV B=${A%%.*}\nFROM debian AS server\n", False),
        ("FROM debian AS server\nRUN echo ${A%-*}\nCMD echo ${A%-*}\n", False),
    ],
)
def test_trimming_a_variable_needs_podman_5_2(tmp_path, text, is_refused):
    def said(version):
        host = snapshot()
        host["podman"]["version"] = version
        config = service_yaml(engine="llamacpp", image="{git: 'https://example.org/e'}")
        return verdicts(case(tmp_path, config, host, source=build_files.read("Dockerfile", text), will_build=True))

    assert ("build-podman" in said("5.1.2"), "build-podman" in said("5.2.0")) == (is_refused, False)


def test_a_gpu_toolchain_needs_more_room_until_it_has_been_pulled(monkeypatch):
    monkeypatch.setattr(disk, "free_space", lambda folder: 2 * GIB)
    workspace, bases = Workspace("/work", "/storage"), fit(LUCEBOX).bases
    monkeypatch.setattr(commands, "attempt", lambda argv: commands.subprocess.CompletedProcess(argv, 0))
    build_room.require(bases, workspace)
    monkeypatch.setattr(commands, "attempt", lambda argv: commands.subprocess.CompletedProcess(argv, 1))
    build_room.require(["debian"], workspace)
    with pytest.raises(Failure, match=r"at least 4.5 GiB in /storage, which has 2.0 GiB"):
        build_room.require(bases, workspace)


@pytest.mark.parametrize("kills", [0, 1])
def test_a_compiler_that_the_kernel_killed_is_told_from_one_that_failed(monkeypatch, tmp_path, kills):
    monkeypatch.setattr(build_guard, "_kernel_kills", iter([7, 7 + kills]).__next__)
    monkeypatch.setattr(build_guard, "_OOM_SCORE", str(tmp_path / "score"))
    with pytest.raises(Failure) as failed, build_guard.watching([], [], []):
        raise Failure("`podman build` failed.")
    assert isinstance(failed.value, build_guard.OutOfMemory) == bool(kills)


@pytest.mark.parametrize(
    ("step", "keyed_before", "follows"),
    [
        ("RUN --mount=type=bind,from=wheels,target=/w \\\n  # Why.\n  pip install /w/*", (6,), "tag"),
        ("RUN --mount=target=/src make", (5, 4), "tag"),
        ("RUN --mount=type=bind,source=list,target=/list pip install -r /list", (5, 4), "list"),
        ("RUN <<END\nRUN --mount=from=wheels,target=/w BODY\nEND", (6,), "heredoc"),
        ("RUN --mount=type=cache,target=/c --mount=from=ghcr.io/a/uv:1,target=/uv make --mount=x", (), None),
    ],
)
def test_a_step_is_keyed_by_what_podman_leaves_out(tmp_path, step, keyed_before, follows):
    def keyed(version=(4, 9), tag="a", list="a", heredoc="a"):
        (tmp_path / "list").write_text(list)
        text = f"FROM a\r\nRUN true\n{step.replace('BODY', heredoc)}\n"
        lines = cache_keys.with_keys(text, str(tmp_path), tag, version).splitlines(keepends=True)
        key = lines.pop(2) if lines[2].startswith("ARG hostler_inputs_") else None
        assert "".join(lines) == text
        return key

    for version in [(4, 9), (5, 3), (5, 4), (5, 8), (6, 0)]:
        assert bool(keyed(version)) == (version < keyed_before)
    assert [name for name in ("tag", "list", "heredoc") if keyed(**{name: "b"}) != keyed()] == [follows] * bool(follows)


@pytest.mark.parametrize(
    ("cgroups", "options"),
    [
        (("systemd", "v2", ["cpu", "memory", "pids"]), [f"--memory={36 * GIB}b", "--cpu-shares=128"]),
        (("systemd", "v2", ["memory", "pids"]), [f"--memory={36 * GIB}b"]),
        (("cgroupfs", "v2", ["cpu", "memory"]), []),
        (("systemd", "v1", ["cpu", "memory"]), []),
    ],
)
def test_podman_is_given_the_limits_that_it_can_enforce(monkeypatch, tmp_path, cgroups, options):
    """Of the 40 GiB that are to be had, ZFS holds 30."""
    (tmp_path / "arc").write_text(f"c_min  4  {2 * GIB}\nsize   4  {32 * GIB}\nhdr_size 4 {GIB}\n")
    monkeypatch.setattr(build_guard, "_ZFS_CACHE", str(tmp_path / "arc"))
    monkeypatch.setattr(machine, "memory", {"MemTotal": 80 * GIB, "MemAvailable": 10 * GIB}.get)
    monkeypatch.setattr(podman, "cgroups", lambda: cgroups)
    assert build_guard.limits() == options


@pytest.mark.parametrize("has_selinux", [False, True])
def test_a_build_is_not_labelled_under_selinux(monkeypatch, has_selinux):
    monkeypatch.setattr(os.path, "exists", lambda path: has_selinux and path == "/sys/fs/selinux/enforce")
    assert ("--security-opt=label=disable" in build._host_options()) == has_selinux


def test_podman_6_keeps_its_own_registry_settings(monkeypatch, tmp_path):
    monkeypatch.setattr(podman, "describe", lambda: {"version": "6.0.1"})
    [(name, path)] = short_names.variables(str(tmp_path)).items()
    assert name == "CONTAINERS_REGISTRIES_CONF_OVERRIDE"
    assert disk.read(path) == 'unqualified-search-registries = ["docker.io"]\n'
