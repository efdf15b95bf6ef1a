"""Installation on a host without apt. `dnf` is a stand-in that notes its arguments: no real one runs."""

import pytest

from hostler.agent.runtime import setup
from hostler.shared.failure import Failure

WORK = {"packages": ["podman", "git"], "linger": None, "store": None, "owner": "op", "cdi": False}


@pytest.fixture
def standin_dnf(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def make(script):
        (tmp_path / "dnf").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >>"$0.words"\n{script}\n')
        (tmp_path / "dnf").chmod(0o755)
        return tmp_path / "dnf.words"

    return make


def install():
    shown = []
    setup.as_root(WORK, lambda *step: shown.append(step))
    return shown


def test_dnf_installs_without_asking_and_its_progress_is_shown(standin_dnf):
    words = standin_dnf("echo Installing podman; echo; echo Complete! >&2")
    assert install() == [("install", "podman, git"), ("install", "Installing podman"), ("install", "Complete!")]
    assert words.read_text().splitlines() == ["install", "-y", "podman", "git"]


def test_a_failing_dnf_is_quoted(standin_dnf):
    standin_dnf("echo 'Error: Unable to find a match: podman' >&2; exit 1")
    with pytest.raises(Failure, match="`dnf install` failed with exit code 1") as raised:
        install()
    assert raised.value.log == ["Error: Unable to find a match: podman"]


def test_with_neither_apt_nor_dnf_the_packages_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Failure, match=r"neither apt nor dnf\. Install podman and git"):
        install()
