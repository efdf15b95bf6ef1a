"""The job that every tool checks: the service that Hostler deployed, and a way to break each part of it."""

import json
import re
from pathlib import PurePosixPath

PACKAGES = ["podman", "git"]

# As the SSH user. Only one part breaks on each host, so a tool that skips a part passes a host.
BREAKAGES = {
    "packages": "sudo dpkg --remove --force-depends git",
    "linger": "sudo rm /var/lib/systemd/linger/{user}",
    "folders": "chmod 700 {folders[0]}",
    "image": "podman untag {image}",
    "model file": "chmod u+w {model} && truncate --size 100 {model} && chmod u-w {model}",
    "secret": "printf other | podman secret create --replace {secret} -",
    "unit": "echo Alias=other.service >>{unit}",
    "entrypoint": "echo true >>{entrypoint}",
    "service": "systemctl --user stop chat",
    "port": "top=$(podman inspect --format '{{{{.State.Pid}}}}' chat); kill -STOP $top $(pgrep --parent $top)",
}
# Hostler needs git only for a build, and leaves the mode of a folder to its owner.
NOT_DRIFT_TO_HOSTLER = {"packages", "folders"}


def describe(host):
    """The rivals' variables for a host. Each host names the secret, and so the release, in its own way."""
    unit = PurePosixPath(f"/home/{host.user}/.config/containers/systemd/chat.container")
    text = host.read(unit)
    models, entrypoint = map(PurePosixPath, re.findall(r"(?m)^Volume=([^:]+)", text))
    model = models / "chat.gguf"
    return {
        "user": host.user,
        "packages": PACKAGES,
        "folders": [str(unit.parent), str(models), str(entrypoint.parent)],
        "image": re.search(r"(?m)^Image=(.*)", text)[1],
        "model": str(model),
        "model_size": int(host.run(f"stat --format %s {model}").stdout),
        "secret": re.search(r"(?m)^Secret=([^,]+)", text)[1],
        "release": entrypoint.parent.name,
        "unit": str(unit),
        "entrypoint": str(entrypoint),
    }


def write(folder, hosts):
    """The variables of all hosts, and the two templates."""
    folder.mkdir()
    jobs = {host.name: describe(host) for host in hosts}
    (folder / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    job = jobs[hosts[0].name]
    for name in ("unit", "entrypoint"):
        text = hosts[0].read(job[name])
        for variable in ("image", "secret", "release"):
            text = text.replace(job[variable], f"{{{{ job.{variable} }}}}")
        (folder / f"{name}.j2").write_text(text)


def break_one_part_each(hosts):
    """{host's name: part}"""
    for host, command in zip(hosts, BREAKAGES.values(), strict=True):
        host.run(command.format(**describe(host)))
    return {host.name: part for host, part in zip(hosts, BREAKAGES, strict=True)}
