"""How many of forty launches preflight refuses, on real llama.cpp and vLLM. With -s, prints each outcome."""

import re

import pytest

from driving import Project, container_id, launches
from hostler.preflight import examiner
from lab.engines import VLLM_ARGS, VLLM_ENV

pytestmark = pytest.mark.long
ENGINES = list(launches.DOOMED)


class Site:
    def __init__(self, lab, host, project):
        self.host, self.project = host, project
        gguf, folder = lab.models.smollm2_gguf(), lab.models.smollm2()
        self._sound = {
            "llamacpp": {
                "image": lab.engines.llamacpp_image(host),
                "model": {"hub": gguf.repo, "revision": gguf.revision},
            },
            "vllm": {
                "image": lab.engines.vllm_image(host),
                "model": {"hub": folder.repo, "revision": folder.revision},
                "args": VLLM_ARGS,
                "env": VLLM_ENV,
            },
        }

    def declare(self, engine, case, **keys):
        sound = self._sound[engine]
        merged = {key: {**sound[key], **value} if key in sound else value for key, value in case.items()}
        self.project.services = {"chat": {"engine": engine, **sound, **merged, **keys}}

    def refusal(self, engine, name, case):
        """`prepare` is an apply up to the stop."""
        self.declare(engine, case)
        done = self.project.hostler("prepare", "-y", code=None)
        rules = re.findall(r"(?m)\[([a-z-]+)\]$", done.stderr.rpartition(f"\n{self.host.name}: ")[2])
        assert bool(done.returncode) == ("No server was stopped." in done.stderr), done.text
        assert rules or not done.returncode, done.text
        print(f"{engine}, {name}:", done.stderr.splitlines()[-2] if done.returncode else "not refused", flush=True)
        return bool(done.returncode)


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    host = lab.host("launches", images=False)
    project = Project(tmp_path_factory.mktemp("launches"), lab.env())
    try:
        project.use(host)
        host.run(f"mkdir {' '.join(launches.FOLDERS)}")
        for name, text in launches.UPLOADS.items():
            project.write(name, text)
        yield Site(lab, host, project)
    finally:
        project.close()
        host.remove()


def cases(listed):
    return [(engine, name, case) for engine in ENGINES for name, case in listed[engine].items()]


def each_of(listed):
    found = cases(listed)
    return pytest.mark.parametrize(("engine", "name", "case"), found, ids=[f"{each[0]}: {each[1]}" for each in found])


def test_the_figure(site):
    site.declare("llamacpp", {})
    site.project.apply()
    serving = container_id(site.host)
    missed = [each[:2] for each in cases(launches.DOOMED) if not site.refusal(*each)]
    wronged = [each[:2] for each in cases(launches.HEALTHY) if site.refusal(*each)]
    print(f"{20 - len(missed)} of 20 doomed launches are refused, and {len(wronged)} of 20 healthy ones.")
    assert site.host.run("podman ps --all --quiet --no-trunc").stdout.split() == [serving]
    assert len(missed) <= 2 and not wronged, (missed, wronged)


@each_of(launches.DOOMED)
def test_the_label_doomed(site, engine, name, case):
    """With every check waived, it is started, and fails."""
    site.declare(engine, case, ignore=list(examiner.all_rules()))
    failed = site.project.apply(code=1).stderr
    print(failed[-1500:])
    assert "] starting chat" in failed and "chat failed." in failed


@each_of(launches.HEALTHY)
def test_the_label_healthy(site, engine, name, case):
    site.declare(engine, case, ignore=["rehearsal"])
    assert "] making the change permanent: chat" in site.project.apply().stderr
