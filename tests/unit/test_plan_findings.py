"""Every kind of finding: one change to a clean deployment, all that is then found, and what an apply would do."""

import copy

import pytest

from unit_support import nvidia, plans, snapshots

CHAT = {
    "engine": "custom",
    "command": ["serve"],
    "image": {"git": "https://git.invalid/engine", "ref": "main"},
    "model": {"hub": "org/model"},
    "api_key": {"env": "KEY"},
    "files": {"/own": {"path": "/own"}, "/sealed": {"path": "/sealed", "sha256": "5e" * 32}},
}
GROUP = {"engine": "vllm", "image": {"pull": "docker.io/org/engine:1"}, "model": {"path": "/m"}, "nodes": ["a", "b"]}
LIVE = {"load": "loaded", "active": "active", "enabled": "enabled"}
OUTCOME = {"services": {"chat": "1"}, "restored": [], "result": "committed", "who": "ops", "error": None}


def config(**keys):
    return lambda site: site.services["chat"].update(keys)


def host(**facts):
    return lambda site: site.host.update(facts)


def status(**facts):
    return lambda site: site.status().update(facts)


def part(name, **facts):
    return lambda site: site.status()[name].update(facts)


def within(section, name=None, **facts):
    """Changes the named entry of a section of the snapshot, or its only one."""
    return lambda site: site.host[section][name or next(iter(site.host[section]))].update(facts)


def store(**facts):
    return lambda site: site.host["store_status"].update(facts)


def foreign(kind, movable=True):
    return status(foreign=[{"path": "/x.conf", "kind": kind, "text": "Nice=5\n", "movable": movable}])


def weights(kind, **facts):
    return within("trees", problems={"model.bin": snapshots.file_problem(kind, **facts)})


def key(value):
    return lambda site: site.env.setenv("KEY", value) if value else site.env.delenv("KEY")


def smoke(verdict):
    return lambda site: setattr(site, "smoke", verdict)


def holder(watched):
    return host(holder={"who": "ops", "since": 0, "watched": watched})


def replaced_secret(site):
    site.host["secrets"] = dict.fromkeys(site.host["secrets"], "changed")


def in_docker(*problems, runner=None, neighbours=(), listening=(), drops_forwarding=False, **facts):
    """`replaces` names a container. With no `facts`, Docker does not have it."""
    container = {"state": "running", "restart": "no", "auto_remove": False, "host_network": False, **facts}
    survey = {
        "has_daemon": True,
        "problem": next(iter(problems), None),
        "containers": {"docker:old": container} if facts else {},
        "runners": {"docker:old": runner} if runner else {},
        "neighbours": {"docker:old": list(neighbours)},
        "listening": {"docker:old": list(listening)},
        "images": {"org/engine": {"id": "tagged"}},
        "copied": ["org/engine"],
        "drops_forwarding": drops_forwarding,
    }

    def change(site):
        site.services["chat"].setdefault("replaces", []).append("docker:old")
        site.host["docker"] = survey

    return change


def never_deployed(site):
    site.host["services"]["chat"] = snapshots.service_status()


def with_gateway(site):
    site.settings["gateway"] = {}
    site.deploy()


def gateway(**keys):
    return lambda site: site.settings["gateway"].update(keys)


def replica(state):
    said = {"host": "alpha", "service": "chat", "address": "127.0.0.1", "rotation_port": 4019, "is_expected": True}
    return lambda site: site.replicas.append({**said, "state": state})


def full_disk(site):
    site.host["machine"]["store_free"] = 0


def down(site):
    site.status().update(container=None, answers=None, uptime=None, genuine=False)
    site.status()["unit"].update(active="inactive", sub="dead")


def restarted(site):
    site.status()["container"]["id"] = "2"


def applied_as_stopped(site):
    """The container is left running."""
    site.services["chat"]["state"] = site.status()["record"]["state"] = "stopped"
    site.status()["release"] = release = site.plan().services["chat"].wanted.release
    site.status()["unit_file"]["text"] = release["unit"].partition("\n[Install]")[0]


def interim(**facts):
    def change(site):
        record, usual = site.status()["record"], {"until": None, "error": None, "instead_of": []}
        record["interim"] = {"state": record["state"], "who": "ops", "since": 0, **usual, **facts}

    return change


def stopped_on_request(site):
    applied_as_stopped(site)
    site.services["chat"]["state"] = "running"
    interim()(site)
    down(site)


def swapped_out(site):
    other = copy.deepcopy(site.status())
    other["record"] |= {"state": "running", "interim": {**other["record"]["interim"], "instead_of": ["chat"]}}
    site.hosts[next(iter(site.hosts))]["services"]["coder"] = other


def rejected(site):
    site.status()["record"]["rejected"][site.plan().services["chat"].wanted.release["id"]] = "failed"


def rotated_and_back(site):
    first = site.status()["record"]["used_secrets"]
    site.env.setenv("KEY", "two")
    site.deploy()
    site.status()["record"]["used_secrets"] += first
    site.env.setenv("KEY", "one")


def deployed_by_the_first_hostler(site):
    never_deployed(site)
    with plans.first_dialect():
        site.deploy()


def renamed(site):
    site.services = {"talk": {**site.services["chat"], "renamed_from": "chat"}}


def deployed_on_nvidia(site):
    site.host["gpus"] = [nvidia()]
    site.deploy()


def watchdog(**facts):
    return status(watchdog=snapshots.watchdog(**facts))


def hook(url):
    def change(site):
        site.settings["notify"] = {"env": "HOOK"}
        site.env.setenv("HOOK", url) if url else site.env.delenv("HOOK")

    return change


def with_both(site):
    site.services["chat"]["watchdog"] = True
    hook("https://hook.invalid/1")(site)
    site.deploy()


def watching(**facts):
    return lambda site: site.host["watching"].update(facts)


HAND_MADE = {"id": "9", "running": True, "unit": None, "release": None}

# The kinds that are found, what an apply would do, and the change.
FROM_CONFIG = [
    ("", "nothing"),
    ("not-installed", "restart", never_deployed),
    ("not-installed", "build download restart", never_deployed, host(images={}, trees={})),
    ("config-changed", "restart", config(port=8001)),
    ("config-changed", "pull restart", config(image={"pull": "docker.io/org/engine:1"}), plans.Site.pin),
    ("config-changed", "build download restart", lambda site: site.pin("d2" * 20)),
    ("settings-changed", "write", config(stop_timeout=7)),
    ("settings-changed", "recheck", config(smoke={"prompt": "Hello"})),
    ("state-changed", "stop write", config(state="stopped")),
    ("state-changed", "stop write", config(state="absent")),
    ("state-changed", "write", config(state="absent"), down),
    ("state-changed", "restart", applied_as_stopped, down, config(state="running")),
    ("", "nothing", applied_as_stopped, down),
    ("", "nothing", never_deployed, config(state="absent")),
    ("pin-missing", "pin", config(image={**CHAT["image"], "ref": "next"})),
    ("secret-changed", "restart", key("two")),
    ("secret-changed config-changed", "restart", key("two"), config(port=8001)),
    ("secret-unverified", "nothing", key(None)),
    ("takeover not-installed", "restart", never_deployed, status(unit=LIVE)),
    ("takeover", "write", config(replaces=["old.service"]), host(replaced={"old.service": LIVE})),
    ("undeclared", "advise", lambda site: setattr(site, "services", {"other": {"state": "absent"}})),
    ("preflight-refusal config-changed", "blocked", lambda site: site.pin("d2" * 20), full_disk),
    ("preflight-warning config-changed", "restart", config(listen="0.0.0.0", api_key=None)),
    ("store-changed config-changed", "invalid", host(store="/elsewhere")),
    ("scope-changed not-installed", "invalid", never_deployed, status(other_scope="/chat.container")),
    ("other-account", "invalid", never_deployed, status(other_account="llm")),
    ("not-installed", "restart", never_deployed, status(other_account="llm"), config(ignore=["other-account"])),
    ("brings-back config-changed", "restart", config(port=8001), rejected),
    ("brings-back secret-changed", "restart", rotated_and_back),
    ("renamed", "restart write", renamed),
    ("renamed served-name-changes", "restart write", config(command=["serve", "{name}"]), plans.Site.deploy, renamed),
    ("upgrade-waiting", "nothing", deployed_by_the_first_hostler),
]
FROM_SERVICE = [
    ("unit-edited", "write", part("unit_file", text="[Container]\n")),
    ("unit-edited", "write", status(unit_file={"link": "/elsewhere"})),
    ("unit-missing", "write", status(unit_file=None)),
    ("unit-mode", "write", part("unit_file", mode=0o600)),
    ("entrypoint-edited", "write", part("entrypoint_file", text="exit\n")),
    ("entrypoint-missing", "write", status(entrypoint_file=None)),
    ("entrypoint-mode", "write", part("entrypoint_file", mode=0o644)),
    ("quadlet-dropin", "write", foreign("quadlet-dropin")),
    ("systemd-dropin", "write", foreign("systemd-dropin")),
    ("masked", "write", foreign("mask")),
    ("overridden", "write", foreign("override")),
    ("not-movable systemd-dropin", "blocked", foreign("systemd-dropin", movable=False)),
    ("not-reloaded", "write", status(reloaded=False)),
    ("stopped", "restart", down),
    ("failed", "restart", down, part("unit", active="failed")),
    ("crash-loop", "restart", restarted, status(answers=False, crashes=2)),
    ("crash-loop", "restart", down, part("unit", active="activating"), status(crashes=1)),
    ("loading", "recheck", restarted, status(answers=False)),
    ("port-silent", "restart", status(answers=False)),
    ("port-silent", "restart", restarted, status(answers=False, uptime=10**6)),
    ("running-though-stopped", "stop write", applied_as_stopped),
    ("wrong-release", "restart", status(genuine=False), part("container", release="other")),
    ("started-by-hand", "restart", status(container=HAND_MADE, genuine=False)),
    ("started-by-hand not-installed", "restart", never_deployed, status(container=HAND_MADE)),
    ("crashed", "nothing", status(crashes=1)),
    ("crashing", "advise", status(crashes=2)),
    ("smoke-failed", "restart", smoke("fails")),
    ("busy", "nothing", smoke("busy")),
    ("secret-missing", "write", host(secrets={})),
    ("secret-replaced", "write", replaced_secret),
    ("secret-replaced", "restart", replaced_secret, restarted),
    ("image-missing", "tag", within("images", tagged=None)),
    ("image-missing", "build", within("images", tagged=None, present=False)),
    ("image-retagged", "tag", within("images", tagged="2e" * 32)),
    ("local-image-missing", "blocked", config(image={"local": "engine"})),
    ("model-missing", "download", weights("missing")),
    ("model-missing", "link", weights("missing", stored=True)),
    ("model-missing", "hash", weights("missing", nearby="/cache/model.bin")),
    ("model-truncated", "download restart", weights("truncated")),
    ("model-corrupt", "download restart", weights("corrupt")),
    ("model-touched", "hash", weights("touched")),
    ("model-touched", "hash", within("paths", "/sealed", digest=None)),
    ("model-repaired", "restart", within("trees", fingerprint="1")),
    ("path-changed", "fail", within("paths", "/own", fingerprint="1")),
    ("path-missing", "blocked", within("paths", "/own", fingerprint=None)),
    ("path-corrupt", "blocked", within("paths", "/sealed", digest="sha256:" + "00" * 32)),
]
FROM_HOST = [
    ("podman-missing", "mend-host", host(podman=None)),
    ("git-missing image-missing", "build", host(git=False), within("images", tagged=None, present=False)),
    ("", "nothing", host(git=False)),
    ("init-missing", "mend-host", host(missing_init="catatonit")),
    ("linger-off", "mend-host", host(linger=False)),
    ("cdi-stale", "mend-host", deployed_on_nvidia, host(cdi_problem="It is stale.")),
    ("", "nothing", host(cdi_problem="It is stale.")),
    ("cannot-run", "blocked", deployed_on_nvidia, host(gpus=[])),
    ("state-changed", "stop write", deployed_on_nvidia, host(gpus=[]), config(state="stopped")),
    ("cannot-install", "blocked", host(podman=None, installer_problem="/usr is read-only.")),
    ("cannot-install", "blocked", host(missing_init="/opt/init")),
    ("podman-unsupported", "blocked", host(podman={"version": "4.3.1", "stamp": "1", "quadlet": False})),
    ("podman-unsupported", "blocked", host(generator_mask="/etc/mask")),
    ("store-missing", "blocked", store(missing="It is not mounted.")),
    ("store-taken", "blocked", store(taken="It is beta's.")),
    ("store-shared", "nothing", store(sharers=["ops@beta"])),
    ("switch-running", "blocked", holder(watched=True)),
    ("switch-running", "blocked", holder(watched=True), down),
    ("switch-unfinished", "mend-host", holder(watched=False)),
    ("switch-unfinished", "mend-host", host(unfinished=True)),
    ("", "nothing", with_gateway, replica("loading")),
    ("replica-unreached", "fail", with_gateway, replica("key-refused")),
    ("rotation-socket", "mend-host", with_gateway, host(rotation=None)),
    ("rotation-socket", "mend-host", with_gateway, host(rotation={"listen": "127.0.0.1:4019", "is_sound": False})),
    ("rotation-unused state-changed", "stop write", with_gateway, gateway(state="absent")),
    # Its gateway may be in another inventory.
    ("", "nothing", host(rotation={"listen": "4019", "is_sound": True})),
    ("unreported-switch", "nothing", host(unreported=[OUTCOME])),
]
# Of two nodes: the head's kinds, the worker's, what an apply would do on each, and a change to the head.
FROM_GROUP = [
    ("", "", "nothing", host()),
    ("stopped", "group-restart", "restart", down),
    ("group-mixed group-restart", "group-restart", "restart", part("record", joint="other")),
]
FROM_WATCHING = [
    ("", "nothing", with_both, watchdog()),
    ("watchdog-changed", "mend-host", config(watchdog=True)),
    ("watchdog-changed", "mend-host", with_both, config(watchdog={"every": "30s"})),
    ("watchdog-changed", "mend-host", with_both, config(watchdog=False)),
    ("", "nothing", with_both, config(watchdog={"every": "1m", "failures": 3})),
    ("watchdog-changed notify-changed state-changed", "stop write", with_both, config(state="absent")),
    ("watchdog-changed renamed", "restart write", with_both, renamed),
    ("watchdog-damaged", "mend-host", with_both, watching(damage="its timer is stopped")),
    ("notify-changed", "mend-host", hook("https://hook.invalid/1")),
    ("notify-changed", "mend-host", with_both, hook("https://hook.invalid/2")),
    ("", "nothing", with_both, hook(" https://hook.invalid/1\n")),
    ("notify-changed", "mend-host", with_both, watching(host="former-name")),
    ("notify-changed", "mend-host", with_both, lambda site: site.settings.clear()),
    ("notify-changed secret-missing", "write", with_both, host(secrets={})),
    ("secret-unverified", "nothing", with_both, hook(None)),
    ("notify-failing", "nothing", with_both, watching(hook_error="It answered 404.")),
    ("wedged", "restart", watchdog(state="missed", misses=3, detail="No token.")),
    ("wedged", "restart", watchdog(state="failing", misses=1, detail="A restart did not help.")),
    ("wedged", "restart", watchdog(state="missed", misses=1), lambda site: setattr(site, "is_wedged", True)),
    ("", "nothing", watchdog(state="missed", misses=2, detail="No token.")),
    ("watchdog-blind", "nothing", watchdog(state="blind")),
    ("watchdog-restarted", "nothing", watchdog(restarts=1, seconds_since_restart=60)),
    ("", "nothing", watchdog(restarts=1, seconds_since_restart=10**6)),
    ("stalled", "restart", status(stalled=True), lambda site: setattr(site, "is_wedged", True)),
    # It was in one long step.
    ("", "nothing", status(stalled=True)),
]
FROM_REQUESTS = [
    ("stopped-on-request", "nothing", stopped_on_request),
    ("stopped-on-request", "nothing", stopped_on_request, interim(until=10**10)),
    ("stopped-on-request change-waiting", "nothing", stopped_on_request, config(env={"NEW": 1})),
    ("stopped-on-request change-waiting", "nothing", stopped_on_request, config(smoke={"expect": "Rome"})),
    ("stopped-on-request change-waiting", "nothing", stopped_on_request, key("two")),
    ("stopped-on-request unit-missing", "write", stopped_on_request, status(unit_file=None)),
    ("state-changed", "write", stopped_on_request, config(state="stopped")),
    ("resume-failed", "restart", stopped_on_request, interim(error="Its container exited.")),
    ("resume-failed", "restart", stopped_on_request, interim(until=1), status(is_overdue=True)),
    ("resume-failed swap-split undeclared", "blocked", stopped_on_request, interim(error="It exited."), swapped_out),
    ("started-on-request", "nothing", config(state="stopped"), interim()),
    ("started-on-request config-changed", "restart", config(state="stopped", env={"NEW": 1}), interim()),
    ("started-on-request stopped", "restart", config(state="stopped"), interim(), down),
]
LOCAL = {"image": {"local": "org/engine"}}
RETIRED = part("record", retired={"docker:old": "always"})
WITH_ITS_UNIT = config(replaces=["old.service"]), host(replaced={"old.service": LIVE})
BEHIND_DOCKERS_FIREWALL = in_docker(state="running", drops_forwarding=True)
FROM_DOCKER = [
    *(("takeover", "write", in_docker(state=state)) for state in ("running", "paused", "restarting")),
    ("takeover", "write", in_docker(state="stopped", restart="always")),
    ("", "nothing", in_docker(state="stopped")),
    ("", "nothing", in_docker(state="removing", auto_remove=True)),
    ("docker-revived", "write", RETIRED, in_docker(state="running")),
    ("docker-revived", "write", RETIRED, in_docker(state="stopped", restart="unless-stopped")),
    ("", "nothing", in_docker()),
    ("not-installed docker-absent", "restart", never_deployed, in_docker()),
    ("takeover docker-neighbours", "write", in_docker(state="running", neighbours=["web"])),
    ("takeover", "write", config(replaces=["docker:web"]), in_docker(state="running", neighbours=["web"])),
    *(
        (f"not-installed takeover {kind}", work, never_deployed, config(**keys), in_docker(**facts))
        for kind, work, keys, facts in [
            ("docker-listen", "blocked", {}, {"state": "running", "listening": [(9000, "0.0.0.0")]}),
            ("", "restart", {"listen": "127.0.0.1"}, {"state": "running", "listening": [(8000, "0.0.0.0")]}),
            ("", "restart", {}, {"state": "running", "listening": [(8000, "127.0.0.1")]}),
            ("docker-listen", "blocked", {}, {"host_network": True, "listening": [(8000, "::")]}),
            ("", "restart", {}, {"host_network": True, "listening": [(22, "0.0.0.0")]}),
            ("docker-other-image", "blocked", LOCAL, {"image_name": "org/engine:latest", "image_id": "sha256:ran"}),
            ("", "copy restart", LOCAL, {"image_name": "org/engine:latest", "image_id": "sha256:tagged"}),
        ]
    ),
    ("docker-unavailable", "blocked", in_docker("It is down.")),
    ("docker-unchecked", "nothing", RETIRED, in_docker("It is down.")),
    ("takeover docker-auto-remove", "blocked", in_docker(auto_remove=True)),
    ("takeover", "write", config(ignore=["no-way-back"]), in_docker(auto_remove=True)),
    ("takeover docker-auto-remove", "blocked", *WITH_ITS_UNIT, in_docker(auto_remove=True)),
    ("takeover", "write", *WITH_ITS_UNIT, in_docker(auto_remove=True, runner="old.service")),
    ("takeover docker-unit", "blocked", in_docker(state="running", runner="old.service")),
    ("takeover", "write", config(ignore=["docker-unit"]), in_docker(state="running", runner="cron.service")),
    # It is the system's unit, and the service is rootless.
    (
        "takeover docker-unit",
        "blocked",
        config(replaces=["old.service"]),
        host(replaced={"old.service": {**LIVE, "active": "inactive", "enabled": ""}}),
        in_docker(state="running", runner="old.service"),
    ),
    ("config-changed takeover docker-firewall", "blocked", config(listen="0.0.0.0"), BEHIND_DOCKERS_FIREWALL),
    ("config-changed takeover", "restart", config(listen="0.0.0.0", network="host"), BEHIND_DOCKERS_FIREWALL),
    (
        "config-changed takeover",
        "restart",
        config(listen="0.0.0.0", ignore=["docker-firewall"]),
        BEHIND_DOCKERS_FIREWALL,
    ),
    ("config-changed takeover", "restart", config(port=8001), BEHIND_DOCKERS_FIREWALL),
]
CASES = [*FROM_CONFIG, *FROM_SERVICE, *FROM_HOST, *FROM_WATCHING, *FROM_REQUESTS, *FROM_DOCKER]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0] or 'clean'}: {case[1]}")
def test_a_change_is_found_and_planned_for(tmp_path, monkeypatch, case):
    kinds, work, *changes = case
    monkeypatch.setenv("KEY", "one")
    site = plans.Site(tmp_path, {"chat": CHAT})
    site.env = monkeypatch
    for change in changes:
        change(site)
    found = site.plan()
    assert (plans.kinds(found), plans.work(found)) == (set(kinds.split()), set(work.split()))


@pytest.mark.parametrize(("head", "worker", "work", "change"), FROM_GROUP, ids=[each[0] for each in FROM_GROUP])
def test_the_nodes_of_a_group_restart_together(tmp_path, head, worker, work, change):
    site = plans.Site(tmp_path, {"chat": GROUP}, names="ab", gpus=[nvidia()])
    for each in site.hosts.values():
        each["services"]["chat"]["record"]["joint"] = "same"
    change(site)
    found = [(plans.kinds(each), plans.work(each)) for each in site.plans().values()]
    assert found == [(set(head.split()), {work}), (set(worker.split()), {work})]


def test_every_kind_has_a_case():
    assert {kind for case in [*CASES, *FROM_GROUP] for kind in case[0].split()} == plans.every_kind()
