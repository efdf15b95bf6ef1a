"""What real podman makes of logins and certificates is what `hostler lock` makes of them."""

import json
from contextlib import closing

import pytest

from driving import standin, standin_service
from lab.authority import issue_certificates, server_context
from lab.oldest_python import python_overlay
from lab.registry import Registry, basic
from lab.serving import Server
from lab.standin import weights

pytestmark = pytest.mark.long
HELPER = """#!/bin/sh\ncat >/dev/null; echo '{"Username": "me", "Secret": "helper"}'\n"""


def entry(password):
    return {"auth": basic("me", password).split()[1]}


@pytest.mark.parametrize("tls", [True, False])
def test_a_pin_needs_what_a_pull_needs_and_sends_the_same_login(lab, project, new_host, tmp_path, tls):
    host = new_host(images=False)
    # The controller gets the very files that podman has.
    home = host.folder / "home/op"
    project.env |= {"HOME": str(home), "XDG_RUNTIME_DIR": str(tmp_path), "PATH": f"{home}/bin:{project.env['PATH']}"}
    project.use(host)
    host.write("bin/docker-credential-lab", HELPER, 0o755)
    issue_certificates(tmp_path, lab.address)

    def pulls():
        pull = f"PATH=~/bin:$PATH podman pull --retry=0 {image}"
        return host.run(pull, check=False).returncode == 0

    def first_login(ask):
        registry.requests.clear()
        assert ask()
        return next(filter(None, (each.headers["Authorization"] for each in registry.requests)))

    def pins():
        (project.folder / "hostler.lock").unlink(missing_ok=True)
        done = project.hostler("lock", code=None)
        return done.returncode == 0 and registry.digest(image) in (project.folder / "hostler.lock").read_text()

    with closing(Registry(lab.address, server_context(tmp_path) if tls else None)) as registry:
        at, image = registry.address, registry.push_standin("team/engine:1")
        project.services = {"chat": standin_service(image={"pull": image})}
        assert not pulls() and not pins()
        if tls:
            host.write(f".config/containers/certs.d/{at}/ca.crt", (tmp_path / "ca.crt").read_text())
        else:
            host.write(".config/containers/registries.conf", f'[[registry]]\nlocation = "{at}"\ninsecure = true\n')
        assert pulls() and pins()

        registry.login = ("me", "team")
        assert not pulls() and not pins()
        host.run(f"podman login --authfile ~/.config/containers/auth.json -u me -p team {at}/team")
        assert pulls() and pins()

        for password, podman, docker in [
            ("team", {"auths": {at: entry("all"), f"{at}/team": entry("team"), f"{at}/b": entry("b")}}, {}),
            ("podman", {"auths": {at: entry("podman")}}, {"auths": {f"{at}/team": entry("docker")}}),
            ("url", {}, {"auths": {f"https://{at}/v1/": entry("url")}}),
            ("helper", {}, {"auths": {at: entry("file")}, "credHelpers": {at: "lab"}}),
        ]:
            host.write(".config/containers/auth.json", json.dumps(podman))
            host.write(".docker/config.json", json.dumps(docker))
            registry.login = ("me", password)
            assert first_login(pulls) == first_login(pins) == basic("me", password)


def test_python_3_9_follows_a_308(lab, project, new_host):
    host = new_host(overlay=python_overlay())
    source = lab.origin(weights.gguf()).source
    moved = Server(lab.address, lambda exchange: exchange.send(308, b"", {"Location": source["url"]}), [])
    project.use(host)
    project.services = {"chat": standin_service(model={**source, "url": f"{moved.url}/m.gguf"})}
    with closing(moved):
        assert "through the controller" not in project.apply().stderr
    assert host.address in {each.client for each in moved.requests} and standin(host)["files"]
