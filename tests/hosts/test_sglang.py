"""SGLang from its source to an answer. The engine and the GPUs are stand-ins."""

import pytest

from driving import answer, get
from lab.standin import weights

KEY = "k3y-that-ps-must-not-show"


@pytest.mark.long
def test_it_spans_the_gpus_and_enforces_a_key_that_no_command_line_shows(lab, project, new_host):
    host = new_host(gpus="frank")
    repo = lab.git.repo("lab/sglang")
    repo.commit(lab.standin.source("sglang"))
    lab.hub.publish("lab/sglang", weights.checkpoint())
    project.env["CHAT_KEY"] = KEY
    project.use(host)
    project.services["chat"] = {
        "engine": "sglang",
        "image": {"git": repo.url, "ref": "main"},
        "model": {"hub": "lab/sglang"},
        "api_key": {"env": "CHAT_KEY"},
    }

    printed = project.apply("--diff").text

    assert answer(host) is None and "Paris" in answer(host, key=KEY)
    engine = get(host, "/standin", options=f"--oauth2-bearer {KEY}")
    assert engine["build_file"] == "docker/rocm.Dockerfile"
    assert engine["build_args"] == {"BRANCH_TYPE": "local", "GPU_ARCH": "gfx1201"}
    visible = host.run("ps -eww -o args; podman inspect chat; systemctl --user cat chat").stdout
    assert "--tp-size 2" in visible
    assert KEY not in visible + printed + host.run("podman exec chat sh -c 'cat /hostler/*.sh'").stdout
    assert project.check().stdout == "No drift: 1 service on 1 host.\n"
