"""From YAML text and what a host has installed to the plan."""

import json
from functools import partial
from types import SimpleNamespace
from unittest import mock

import jinja2

from hostler.agent.switch import records
from hostler.config.project import Member
from hostler.errors import HostlerError
from hostler.pins.lockfile import Lockfile, refs_of
from hostler.plan import watching
from hostler.plan.findings import Effect, Kind
from hostler.plan.host import DeepCheck, Planner
from hostler.release import inputs, rendering, uploads
from hostler.run.fleet.fleet import Fleet
from hostler.run.fleet.secret_sources import Resolver
from hostler.run.fleet.selection import Selection
from hostler.run.rollout import rollback
from hostler.shared import actions, installed_files
from hostler.shared.smoke.patience import Busy

from . import projects, releases, snapshots

_FACTS = {"id": "1e" * 32, "architecture": "amd64", "env": {}, "command": ["/serve"]}
_UNIT = {"load": "loaded", "active": "active", "sub": "running", "restarts": 0, "result": "success"}
_COMPILED = {}


def local_yaml(**services):
    """Services that need no pin. Each keyword is a name, with its further keys as YAML on one line."""
    usual = "engine: custom, image: {local: engine}, command: [serve]"
    return "services:\n" + "".join(f"  {name}: {{{usual}, {keys}}}\n" for name, keys in services.items())


def declared_with_inputs(root, text):
    project = projects.load(root, text)
    return project.hosts["alpha"], inputs.gather(project, Lockfile(root), uploads.Hashes(trust_cache=False))["alpha"]


def plan(root, text, host):
    """`host` is a snapshot. It gains the images, so that each release is complete."""
    declared, gathered = declared_with_inputs(root, text)
    host["local_images"] = {each.service.image.local: _FACTS for each in gathered.values() if each.service.image}
    for name in gathered:
        host["services"].setdefault(name, snapshots.service_status())
    secrets = {name: Resolver(root).of(each.service) for name, each in gathered.items()}
    arguments = declared, gathered, secrets, host, DeepCheck()
    planner = Planner(rendering.Templates(root), whole_hosts=True)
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
    return {str(finding.kind) for finding in found.findings}


def compiling_once(compile=jinja2.Environment.compile):
    """Within this, a template's text is compiled once. That is most of the time that a run takes here."""

    def cached(environment, *source):
        if source not in _COMPILED:
            _COMPILED[source] = compile(environment, *source)
        return _COMPILED[source]

    return mock.patch.object(jinja2.Environment, "compile", cached)


def every_kind():
    return set(map(str, Kind))


def first_dialect():
    """Within this, plans are those of the first released Hostler."""
    return mock.patch("hostler.plan.upgrades.DIALECT", 1)


def work(found):
    """What an apply would do with this plan, as a set of words."""
    for effect, word in ((Effect.INVALID, "invalid"), (Effect.BLOCKS, "blocked")):
        if found.with_effect(effect):
            return {word}
    words = set()
    for each in found.services.values():
        supplies = each.supplies
        steps = {
            "pin": each.inputs.unpinned,
            supplies.image: supplies.image,
            "download": supplies.downloads,
            "hash": supplies.hashed_bytes or supplies.paths_to_hash,
            "link": supplies.trees and not (supplies.downloads or supplies.hashed_bytes),
            "stop": each.stops,
        }
        words |= {word for word, is_due in steps.items() if is_due}
    for change in (change for group in found.switches() for change in group):
        words.add("restart" if change["restart"] else "recheck" if change["recheck"] else "write")
    if found.with_effect(Effect.UNHEALED):
        words.add("fail")
    return words or {"mend-host" if found.has_work else "advise" if found.drifts else "nothing"}


class Site:
    """Hosts that run `services`, as snapshots. A test changes either side and plans again."""

    def __init__(self, root, services, names=("alpha",), settings=None, **facts):
        self.root = root
        # The rest of all.yaml, the selected hosts, and what gateways say of their replicas.
        self.settings, self.limit, self.replicas = settings or {}, names, []
        self.addresses = {name: f"192.0.2.{number}" for number, name in enumerate(names, start=1)}
        self.services = json.loads(json.dumps(services))
        self.hosts = {name: snapshots.snapshot(**json.loads(json.dumps(facts))) for name in names}
        self.host = self.hosts[names[0]]
        # Set to "fails" or "busy" for a deep check, with a stand-in for the smoke check's request.
        self.smoke = None
        # What the request to a stalled server shows.
        self.is_wedged = False
        self.deploy()

    def status(self, name="chat"):
        return self.host["services"][name]

    def pin(self, commit=releases.COMMIT):
        lockfile = Lockfile(self.root)
        files = {"model.bin": {"size": 9, "digest": "sha256:" + commit[:2] * 32}}
        pins = {"git": {"id": commit}, "pull": {"id": releases.DIGEST}, "hub": {"id": commit, "files": files}}
        for name, service in (
            each for host in self.selection().load().hosts.values() for each in host.services.items()
        ):
            for ref in refs_of(service).values():
                lockfile.set(name, ref, pins[ref.kind])
        lockfile.save()

    def deploy(self):
        self.pin()
        for name, found in self.plans().items():
            for each in found.services.values():
                _supply(self.hosts[name], each.wanted)
        for name, found in self.plans().items():
            self._set_up_watchdogs(name)
            if (rotation := self.selection().load().hosts[name].rotation) and rotation.listen:
                self.hosts[name]["rotation"] = {"listen": rotation.listen, "is_sound": True}
            for service, each in found.services.items():
                release, host = each.wanted.release, self.hosts[name]
                install(host, release)
                host["services"][service]["unit"] = dict(_UNIT)
                record = host["services"][service]["record"]
                record["inputs"] = dict.fromkeys([*release["trees"], *release["paths"]], "0")
                record["used_secrets"] = list(release["secrets"].values())

    def _set_up_watchdogs(self, name):
        declared, host = self.selection().load().hosts[name], self.hosts[name]
        wanted = watching.wanted(declared, host, Resolver(self.root).of_hook(declared.config))
        if wanted["services"] or wanted["hook"]:
            host["watching"] = {**wanted, "damage": None, "hook_error": None}
            host["secrets"] |= {wanted["hook"]: "intact"} if wanted["hook"] else {}

    def plan(self):
        return self.plans()[next(iter(self.hosts))]

    def plans(self):
        return {surveyed_host.name: surveyed_host.plan for surveyed_host in self._survey()}

    def rollback(self, pasts, to=None):
        """The release that each host would go to, given what each says of its past."""
        surveyed_hosts = self._survey()
        for surveyed_host in surveyed_hosts:
            surveyed_host.pasts = pasts[surveyed_host.name]
        orders = rollback.orders(surveyed_hosts, to)
        return [change["release"]["id"] for order in orders.values() for change in order.changes]

    def _survey(self):
        with compiling_once():
            fleet = self.fleet(deep=bool(self.smoke), checking=True)
        verdict = Busy("It is busy.") if self.smoke == "busy" else HostlerError("It answers wrongly.")
        with mock.patch("hostler.remote.http.check_server", side_effect=verdict):
            for name, surveyed_host in fleet.hosts.items():
                surveyed_host.link = SimpleNamespace(call=partial(self._call, self.hosts[name]))
                fleet.survey(surveyed_host)
        return list(fleet.hosts.values())

    def fleet(self, **how):
        return Fleet(self.selection(), lambda name: SimpleNamespace(host_name=self.addresses[name]), **how)

    def _call(self, host, action, request, **how):
        if action is actions.FIND_WEDGE:
            return self.is_wedged
        return {"replicas": self.replicas} if action is actions.READ_GATEWAY else _answer(host, request)

    def selection(self):
        projects.write(self.root, {"group_data/all.yaml": json.dumps({**self.settings, "services": self.services})})
        members = {name: Member(name) for name in self.hosts}
        return Selection(self.root, [members[name] for name in self.limit], inventory=members)


def _answer(host, request):
    """The snapshot, with what it has never heard of: no such service or tree, and the user's own files in place."""
    for name in request["services"]:
        host["services"].setdefault(name, snapshots.service_status())
    for tree, wanted in request["trees"].items():
        problems = {name: snapshots.file_problem("missing") for name in wanted["digests"]}
        host["trees"].setdefault(tree, snapshots.tree_status(problems=problems, borrowed=None))
    for path, digest in request["paths"].items():
        host["paths"].setdefault(path, {"fingerprint": "0", "digest": digest})
    return host


def _supply(host, wanted):
    probes = {each["key"]: {"binary": each["binaries"][0], "flags": []} for each in wanted.image["probes"]}
    record = {"facts": _FACTS, "probes": probes}
    host["images"][wanted.image["tag"]] = {"record": record, "tagged": _FACTS["id"], "present": True}
    host["trees"] |= {tree: snapshots.tree_status() for tree in wanted.release["trees"]}
