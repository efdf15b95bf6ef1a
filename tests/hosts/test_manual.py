"""The manual's commands, run on a lab host in a project from `hostler init`. The engine and model are stand-ins."""

import re
import shlex

import pytest

from driving import REPOSITORY
from driving.newcomer import STARTER_FILE, STARTER_REPO
from lab.standin import weights

INVENTORY = "inventories/hosts.py"
# The walk-through has a test of its own, in tests/real_engines.
PAGES = [REPOSITORY / "README.md", *sorted(set(REPOSITORY.glob("docs/**/*.md")) - {REPOSITORY / "docs/walkthrough.md"})]
ASKING = ("apply", "prepare", "rollback", "restart", "stop", "start", "try", "prune", "uninstall")
# After these the host differs from the config, so they come last, in this order.
LAST = {"rollback": 1, "uninstall": 2}
# These two have tests of their own, in test_install.py and test_adopt.py.
NO_INVENTORY = ("hostler init", "hostler adopt")


def commands():
    lines = [
        line for page in PAGES for line in re.findall(r"(?m)^\s*(?:\$ )?((?:hostler|pyinfra) .*)", page.read_text())
    ]
    found = (
        shlex.split(re.sub(r"\[-n N\] \[-f\]|[][]", "", line), comments=True)
        for line in lines
        if not line.startswith(NO_INVENTORY)
    )
    return list(dict.fromkeys(map(tuple, found)))


@pytest.mark.long
def test_every_command_and_the_timer(lab, project, new_host):
    host = new_host("gpu1")
    for name in ("deploy.py", "config.py"):
        (project.folder / name).unlink()
    project.run("hostler", "init", ".", "--host", "gpu1")
    repo = lab.git.repo("lab/manual")
    repo.commit(lab.standin.source("llamacpp"))
    lab.hub.publish(STARTER_REPO, {STARTER_FILE: weights.gguf()})
    data = project.folder / "group_data/servers.yaml"
    written = re.sub(r"\{pull: .*\}", f'{{git: "{repo.url}", ref: main}}', data.read_text())
    for size in ("1024", "2048"):  # Two releases, so that there is one to roll back to.
        data.write_text(written.replace("2048", size))
        project.run("hostler", "apply", INVENTORY, "-y")

    # A watch never ends.
    found = [words for words in commands() if "--watch" not in words]
    assert len(found) > 12
    for words in sorted(found, key=lambda words: LAST.get(words[1], 0)):
        project.run(*words, *(["-y"] if words[1] in ASKING else []))
        if words[1] == "rollback":  # So that the next one has a release to go back to.
            project.run("hostler", "apply", INVENTORY, "-y")

    units = re.findall(r"(?s)```ini\n# ~/(\S+)\n(.*?)```", (REPOSITORY / "docs/drift.md").read_text())
    for path, text in units:
        host.write(path, text)
    host.write(".venvs/hostler/bin/hostler", '#!/bin/sh\necho "$PWD $*" > ~/ran\n', 0o755)
    host.run("mkdir fleet")
    host.run("systemctl --user enable --now hostler-check.timer && systemctl --user start hostler-check.service")
    assert host.read("ran") == f"/home/op/fleet check {INVENTORY}\n"
