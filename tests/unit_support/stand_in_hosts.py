"""Runs `hostler` commands in this process, against hosts that are temporary folders.

The commands and the host-side code are real. SSH, podman, systemd, Quadlet and the servers are stand-ins.
"""

import errno
import hashlib
import importlib
import importlib.util
import itertools
import json
import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path
from subprocess import CompletedProcess
from types import SimpleNamespace
from unittest import mock

from click.testing import CliRunner

import hostler
from hostler.cli import main
from hostler.config.project import Member
from hostler.errors import HostlerError
from hostler.run.apply import Apply
from hostler.run.fleet.fleet import Fleet
from hostler.run.fleet.host import on_each
from hostler.run.fleet.selection import Selection
from hostler.shared import actions, store_paths
from unit_support import plans, snapshots, write

# What a snapshot would read from the machine that runs the tests.
_MACHINE_FACTS = (
    "set_up",
    "linger",
    "machine",
    "ram_available",
    "id_problem",
    "is_asleep",
    "selinux",
    "wsl",
    "naming_key",
)


def service(version, **keys):
    """Each version is an image of its own, so that a host can say which one runs."""
    return {"engine": "custom", "command": ["serve"], "image": {"local": f"localhost/{version}:1"}, **keys}


def output(command, *words, code=0):
    """For a command that takes no `--yes`."""
    with plans.compiling_once():
        result = CliRunner().invoke(main, [command, "hosts.py", *words])
    assert result.exit_code == code and "Unexpected error" not in result.output, result.output
    return result.output


class Project:
    def __init__(self, tmp_path_factory, monkeypatch, names=("alpha",)):
        self.root = tmp_path_factory.mktemp("project")
        self.hosts = {name: Host(tmp_path_factory.getbasetemp() / "stand-ins" / name, monkeypatch) for name in names}
        self.host = self.hosts[names[0]]
        self.settings = {}
        for target, stand_in in {
            "hostler.cli.scope.Scope.session": lambda scope, **how: self._session(scope, **how),
            "hostler.remote.jobs.run": lambda link, name, action, request, *_, **how: link.call(action, request),
            "hostler.remote.http.check_server": lambda *_: None,
            "signal.signal": lambda *_: None,
            "os.fsync": lambda _: None,
            # Nothing may reach this machine's own podman or systemd.
            "subprocess.Popen": mock.Mock(side_effect=AssertionError("a program has no stand-in")),
        }.items():
            monkeypatch.setattr(target, stand_in)

    def apply(self, *words, code=0, **services):
        write(self.root, {"group_data/all.yaml": json.dumps({**self.settings, "services": services})})
        for host, each in itertools.product(self.hosts.values(), services.values()):
            if "image" in each:
                host.load(each["image"]["local"])
        return self.run("apply", *words, code=code)

    def run(self, command, *words, code=0):
        """Each host's `events` are then those of this command."""
        for host in self.hosts.values():
            host.events.clear()
        with plans.compiling_once():
            result = CliRunner().invoke(main, [command, "hosts.py", "--yes", *words])
        assert result.exit_code == code and not re.search("Unexpected error|Traceback", result.output), result.output
        return result.output

    def _session(self, scope, applying=False, **how):
        members = {name: Member(name) for name in self.hosts}
        chosen = [members[name] for name in scope.limit or members]
        fleet = Fleet(
            Selection(self.root, chosen, (), scope.services, members),
            lambda name: None,
            applying,
            deep=how.get("deep", False),
        )
        for name, host in fleet.hosts.items():
            host.link.call = self.hosts[name].call
        hosts = list(fleet.hosts.values())
        apply = Apply(fleet, hosts, shows_plan=True, asks=False, shows_diffs=how.get("shows_diffs", False))
        return SimpleNamespace(
            fleet=fleet, hosts=hosts, apply=apply, connect=lambda then: on_each(hosts, then), reach=lambda host: None
        )


@cache
def _host_code(root):
    """A copy of the package whose folders are all under `root`. It fixes them as it is imported."""
    name = f"stand_in_{hashlib.sha256(bytes(root)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, hostler.__file__)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    with mock.patch("os.geteuid", return_value=1000), mock.patch.dict(os.environ, HOME="/home/ops"):
        layout = importlib.import_module(f"{name}.agent.state.layout")
    for key, value in vars(layout).items():
        if key.isupper() and isinstance(value, list):
            value[:] = [f"{root}{each}" for each in value]
        elif key.isupper() and str(value).startswith("/"):
            setattr(layout, key, f"{root}{value}")
    return name


class Host:
    def __init__(self, root, monkeypatch):
        shutil.rmtree(root, ignore_errors=True)
        self._package = _host_code(root)
        self._layout = layout = self.module("agent.state.layout")
        self._generated = Path(layout.RUNTIME, "systemd/generator")
        for folder in (self._generated, layout.STATE, layout.QUADLETS, f"{layout.RUNTIME}/systemd/private"):
            os.makedirs(folder)
        self._root, self._numbers = root, itertools.count(1)
        self._units, self._containers, self._tags, self._versions = {}, {}, {}, {}
        self.secrets, self.timers, self.crashes = {}, set(), 0
        # The versions that start, and fail the smoke check.
        self.broken = set()
        # By version, the state of each ability. What is owed and not named here works.
        self.abilities = {}
        # By version, the model that answers where the config names none.
        self.listed = {}
        # Such as "stop chat v1", "start chat v2" and "prove chat v2".
        self.events = []
        for target, stand_in in {
            "shared.commands.attempt": self._attempt,
            "shared.commands.which": lambda name: None,
            "shared.disk.free_space": lambda path: 900 * snapshots.GIB,
            "agent.system.gpus.together_with": list,
            "agent.system.gpus.nvidia": lambda: ([], None),
            "agent.system.own_code.as_job_program": str,
            "agent.system.own_code.as_watchdog_program": str,
            "agent.observe.last_lines.of": lambda *_: [],
            "agent.state.layout.user": lambda: "ops",
            "agent.observe.local_http.SmokeClient": self._smoke_client,
            "agent.proofs.survey.of": self._survey,
            "agent.runtime.podman.describe": lambda: snapshots.snapshot()["podman"],
            "agent.runtime.podman.generator": lambda: "quadlet",
            "agent.runtime.podman.generator_mask": lambda: None,
            "agent.system.ports.bind_error": lambda _, port: (
                OSError(errno.EADDRINUSE, "In use") if self._on(port) else None
            ),
            "agent.system.ports.connections_accepted": lambda pid: next(self._numbers),
            "agent.observe.answering.serves": lambda checks, *_: bool(self._on(checks["port"])),
            "agent.observe.stalls.is_stalled": lambda *_: False,
            "agent.runtime.prerequisites.missing_init": lambda: None,
        }.items():
            module, _, name = target.rpartition(".")
            monkeypatch.setattr(self.module(module), name, stand_in)

    def module(self, name):
        return importlib.import_module(f"{self._package}.{name}")

    def call(self, action, request, *_, **how):
        def progress(step, detail):
            if step == "note":
                print(detail)

        (reply,) = self.module("agent.dispatch").perform(action.name, json.loads(json.dumps(request)), progress)
        if "error" in reply:
            raise HostlerError(reply["error"], reply["log"], reply["kind"])
        if action is actions.TAKE_SNAPSHOT:
            reply["result"] |= {key: snapshots.snapshot()[key] for key in _MACHINE_FACTS}
        return json.loads(json.dumps(reply["result"]))

    @property
    def serving(self):
        return {name: each["version"] for name, each in self._containers.items() if each["running"]}

    @property
    def containers(self):
        return list(self._containers)

    def record(self, name="chat"):
        return self.module("agent.state.deployed").record(name)

    def edit_record(self, edit, name="chat"):
        edit(record := self.record(name))
        self.module("shared.documents").save(self.module("agent.state.ledgers").path_of(f"services/{name}"), record)

    def history(self, name="chat"):
        return self.call(actions.READ_HISTORY, [name])[name]["entries"]

    def prune(self, release, name="chat"):
        shutil.rmtree(store_paths.release_folder(self._layout.DEFAULT_STORE, name, release))

    def load(self, image):
        image_id = self._tags[image] = hashlib.sha256(image.encode()).hexdigest()
        self._versions[image_id] = re.search(r"/(.*):", image)[1]
        return image_id

    def kill(self, name):
        self._stop(f"{name}.service")

    def crash(self, name):
        """systemd starts it again."""
        self.kill(name)
        self.crashes += 1
        self._start(f"{name}.service")

    def untag(self, version):
        self._tags = {tag: each for tag, each in self._tags.items() if self._versions[each] != version}

    def remove_image(self, version):
        self.untag(version)
        self._versions = {key: each for key, each in self._versions.items() if each != version}

    def run_own_unit(self, name, version, port=8000):
        self.load(image := f"localhost/{version}:1")
        text = f"[Container]\nContainerName={name}\nImage={image}\nPublishPort=127.0.0.1:{port}:{port}\n"
        Path(self._layout.unit_file(name)).write_text(text)
        self._reload()
        self._start(f"{name}.service")

    def make_own_container(self, name, version, running, port=8000):
        self._create(name, self.load(f"localhost/{version}:1"), port, {})["running"] = running

    def _create(self, name, image, port, labels):
        image_id = self._tags.get(image, image)
        self._containers[name] = {
            "id": f"id-{next(self._numbers)}",
            "running": True,
            "port": port,
            "labels": labels,
            "image": image,
            "image_id": image_id,
            "version": self._versions[image_id],
        }
        return self._containers[name]

    def _on(self, port):
        return next((name for name in self.serving if self._containers[name]["port"] == port), None)

    def _note(self, verb, name):
        self.events.append(f"{verb} {name} {self._containers[name]['version']}")

    def _smoke_client(self, checks, *_):
        def smoke_check():
            self._note("prove", name := self._on(checks["port"]))
            if self.serving[name] in self.broken:
                raise self.module("shared.failure").Failure("It answers wrongly.")
            figures = {"answer": "Paris", "ready_seconds": None, "first_token_seconds": 0.1, "tokens_per_second": 9.0}
            return (
                {**figures, "model": self.listed[self.serving[name]]} if self.serving[name] in self.listed else figures
            )

        return SimpleNamespace(smoke_check=smoke_check, require_ready=lambda timeout: None)

    def _survey(self, server, figures, owed, *_):
        states = {**dict.fromkeys(owed, "works"), **self.abilities.get(self.serving[server["container"]], {})}
        found = {ability: {"state": state, "detail": f"It is {state}."} for ability, state in states.items()}
        return {"context": None, "slots": None, "found": found}

    def _attempt(self, argv, stdin=b"", timeout=None, env=None):
        """Each stand-in returns its output, if any, or False to fail."""
        words = [word for word in argv[1:] if not word.startswith("-")]
        programs = {
            "podman": lambda: self._podman(words, argv, stdin),
            "systemctl": lambda: self._systemctl(*words),
            "quadlet": lambda: self._dry_run(env.get("QUADLET_UNIT_DIRS", self._layout.QUADLETS)),
            # What it runs besides podman is the sender of events, which then stay in the outbox.
            "systemd-run": lambda: "podman" in words and self._podman(words[words.index("podman") + 1 :], argv, stdin),
            "journalctl": lambda: "a line",
            "sync": str,
        }
        output = programs[argv[0]]()
        return CompletedProcess(argv, int(output is False), output or "", "")

    def _podman(self, words, argv, stdin):
        match words:
            case ["inspect", *names]:
                return json.dumps([*filter(None, map(self._inspect, names))])
            case ["info"]:
                return str(self._root)
            case ["ps"]:
                return self._of_unit(re.search(r"UNIT=(\S+)", " ".join(argv))[1])
            case ["start", name]:
                self._containers[name]["running"] = True
                self._note("start", name)
            case ["tag", image_id, tag]:
                self._tags[tag] = image_id
            case ["rename", old, new]:
                self._containers[new] = self._containers.pop(self._name_of(old))
            case ["stop", container]:
                if container in self._containers or "--ignore" not in argv:
                    self._halt(self._name_of(container))
            case ["secret", "inspect", *names]:
                return json.dumps([self.secrets[name] for name in names if name in self.secrets])
            case ["secret", "create", name]:
                self.secrets[name] = {"Spec": {"Name": name}, "ID": name, "UpdatedAt": 0, "SecretData": stdin.decode()}
            case ["secret", "rm", name]:
                self.secrets.pop(name, None)
            case _:
                raise AssertionError(f"podman {words} has no stand-in")

    def _name_of(self, reference):
        return next(name for name, each in self._containers.items() if reference in (name, each["id"]))

    def _inspect(self, name):
        if each := self._containers.get(name):
            bindings = {"tcp": [{"HostPort": str(each["port"]), "HostIp": "127.0.0.1"}]}
            return {
                "Id": each["id"],
                "Name": name,
                "Image": each["image_id"],
                "ImageName": each["image"],
                "State": {"Running": each["running"], "Paused": False, "Pid": os.getpid()},
                "Config": {"Labels": each["labels"]},
                "HostConfig": {"PortBindings": bindings},
            }
        image_id = self._tags.get(name, name)
        tags = [tag for tag, each in self._tags.items() if each == image_id]
        found = {"Id": image_id, "RepoTags": tags, "Architecture": "amd64", "Config": {"Cmd": ["/serve"]}}
        return found if image_id in self._versions else None

    def _halt(self, name):
        if name in self.serving:
            self._note("stop", name)
            self._containers[name]["running"] = False

    def _converted(self, folder):
        """Quadlet's keys stay, for `_start` to read."""
        texts = {f"{path.stem}.service": path.read_text() for path in Path(folder).glob("*.container")}
        return {unit: re.sub("(?m)^Image=", "ExecStart=podman run ", text) for unit, text in texts.items()}

    def _dry_run(self, folder):
        return "".join(f"---{unit}---\n{text}" for unit, text in self._converted(folder).items())

    def _reload(self):
        generated = self._converted(self._layout.QUADLETS)
        for unit, text in generated.items():
            (self._generated / unit).write_text(text)
        paths = [*(self._generated / unit for unit in generated), *Path(self._layout.OVERRIDES).glob("*.service")]
        self._units = {path.name: (path, path.read_text()) for path in paths}

    def _systemctl(self, verb, *units):
        if verb == "show":
            return "\n\n".join(map(self._show, units))
        if units and units[0].endswith(".timer"):
            return {"restart": self.timers.add, "stop": self.timers.discard}[verb](units[0])
        verbs = {"daemon-reload": self._reload, "start": self._start, "stop": self._stop, "reset-failed": str}
        return verbs[verb](*units)

    def _of_unit(self, unit):
        names = [name for name, each in self._containers.items() if each["labels"].get("PODMAN_SYSTEMD_UNIT") == unit]
        return next(iter(names), None)

    def _show(self, unit):
        name, is_loaded = self._of_unit(unit), unit in self._units
        values = {
            "LoadState": "loaded" if is_loaded else "not-found",
            "ActiveState": "active" if name in self.serving or unit in self.timers else "inactive",
            "SubState": "running" if name in self.serving else "dead",
            "Result": "success",
            "NRestarts": self.crashes,
            "FragmentPath": self._units[unit][0] if is_loaded else "",
            "SourcePath": self._layout.unit_file(unit.removesuffix(".service")) if is_loaded else "",
            "InvocationID": self._containers[name]["id"] if name else "",
        }
        return "\n".join(f"{key}={value}" for key, value in values.items())

    def _start(self, unit):
        if self._of_unit(unit) in self.serving:
            return None
        text = self._units[unit][1]
        name, image = re.search("ContainerName=(.*)", text)[1], re.search(r"podman run (\S+)", text)[1]
        port = int(re.search(r"PublishPort=.*:(\d+)", text)[1])
        if self._on(port) or self._tags.get(image, image) not in self._versions:
            return False
        self._create(name, image, port, {"PODMAN_SYSTEMD_UNIT": unit, **dict(re.findall("Label=(.*)=(.*)", text))})
        return self._note("start", name)

    def _stop(self, unit):
        if name := self._of_unit(unit):
            self._halt(name)
            del self._containers[name]
