"""From YAML text and what a host has installed to the plan."""

from hostler.agent.switch import records
from hostler.pins.lockfile import Lockfile
from hostler.plan.host import Planner
from hostler.release import inputs, rendering, uploads
from hostler.run.fleet.secret_sources import Resolver
from hostler.shared import installed_files

from . import projects, snapshots

_FACTS = {"id": "1e" * 32, "architecture": "amd64", "env": {}, "command": ["/serve"]}
_UNIT = {"load": "loaded", "active": "active", "sub": "running", "restarts": 0, "result": "success"}


def local_yaml(**services):
    """Services that need no pin. Each keyword is a name, with its further keys as YAML on one line."""
    usual = "engine: custom, image: {local: engine}, command: [serve]"
    return "services:\n" + "".join(f"  {name}: {{{usual}, {keys}}}\n" for name, keys in services.items())


def plan(root, text, host):
    """`host` is a snapshot. It gains the images, so that each release is complete."""
    project = projects.load(root, text)
    gathered = inputs.gather(project, Lockfile(root), uploads.Hashes(trust_cache=False))["alpha"]
    host["local_images"] = {each.service.image.local: _FACTS for each in gathered.values() if each.service.image}
    for name in gathered:
        host["services"].setdefault(name, snapshots.service_status())
    arguments = project.hosts["alpha"], gathered, host, {}
    planner = Planner(Resolver(root), rendering.Templates(root), whole_hosts=True)
    for order in filter(
        None, (each.wanted and each.wanted.image for each in planner.plan(*arguments).services.values())
    ):
        probes = {
            probe["key"]: {"binary": next(iter(probe["binaries"]), None), "flags": []} for probe in order["probes"]
        }
        record = {"facts": _FACTS, "probes": probes}
        host["images"][order["tag"]] = {"record": record, "tagged": _FACTS["id"], "present": True}
    return planner.plan(*arguments)


def install(host, release, **overrides):
    """As after an apply: the release is committed, and answers."""
    name = release["service"]
    proof = {"container": "1", "command": None, "podman": None, "figures": None, "vram": {}}
    record = {**records.blank(host["store"]), "state": "running", "release": release["id"], "proof": proof}
    host["secrets"] |= dict.fromkeys(release["secrets"].values(), "intact")
    status = {
        "record": {**record, "generation": 1, "passed": [release["id"]]},
        "release": release,
        "unit_file": installed_files.installed_unit(release, "running"),
        "entrypoint_file": installed_files.installed_entrypoint(release),
        "unit": _UNIT,
        "container": {"id": "1", "running": True, "unit": f"{name}.service", "release": release["id"]},
        "answers": True,
        "uptime": 60,
        "genuine": True,
    }
    host["services"][name] = snapshots.service_status(**{**status, **overrides})


def deployed(root, text, **overrides):
    """The snapshot of a host that runs this config."""
    host = snapshots.snapshot(**overrides)
    for each in plan(root, text, host).services.values():
        install(host, each.wanted.release)
    return host


def kinds(found):
    return {finding.kind for finding in found.findings}
