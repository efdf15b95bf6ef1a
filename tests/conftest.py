import compileall
import os
from collections import Counter
from contextlib import closing

import pytest

from driving import Project
from driving.watchdogs import Hook
from lab import Lab, why_unavailable


@pytest.fixture(scope="session")
def lab(pytestconfig):
    if reason := why_unavailable():
        if os.environ.get("CI"):
            pytest.fail(f"{reason} Under CI the lab tests must run.")
        pytest.skip(reason)
    # Else each command compiles Hostler anew: this is an editable install, and pyinfra writes no bytecode.
    compileall.compile_dir(pytestconfig.rootpath / "deploy", quiet=1)
    with Lab() as lab:
        yield lab


@pytest.fixture
def new_host(lab):
    hosts = []

    def make(name="alpha", **options):
        hosts.append(lab.host(name, **options))
        return hosts[-1]

    yield make
    for host in hosts:
        host.remove()


@pytest.fixture
def project(lab, tmp_path):
    lab.hub.requests.clear()  # Earlier tests may have fetched the same content.
    project = Project(tmp_path / "project", lab.env())
    yield project
    project.close()


@pytest.fixture
def hook(lab):
    with closing(Hook(lab.address)) as made:
        yield made


def pytest_collection_modifyitems(items):
    """The real engines go first, vLLM ahead: their caches fill slowest, and idle workers steal from the end of a
    queue, so tests that share a deployed host stay on one worker."""
    items.sort(key=lambda item: (item.path.parent.name != "real_engines", item.path.name != "test_vllm.py"))


def pytest_terminal_summary(terminalreporter):
    _sum_up_walks(terminalreporter)
    _name_what_was_left_out(terminalreporter)


def _sum_up_walks(terminalreporter):
    tally = Counter()
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        tally.update(dict(report.user_properties).get("walk", {}))
    if tally:
        terminalreporter.section("random walks")
        for name, count in sorted(tally.items()):
            terminalreporter.line(f"{count:5} {name}")


def _name_what_was_left_out(terminalreporter):
    if not (reason := why_unavailable()):
        return
    reports = [report for outcome in ("skipped", "error") for report in terminalreporter.stats.get(outcome, [])]
    files = Counter(report.nodeid.partition("::")[0] for report in reports if reason in str(report.longrepr))
    if files:
        terminalreporter.section(f"lab tests left out: {files.total()}", yellow=True, bold=True)
        terminalreporter.line(f"{reason} These tests did not run:")
        for name, count in sorted(files.items()):
            terminalreporter.line(f"{count:5} in {name}")
