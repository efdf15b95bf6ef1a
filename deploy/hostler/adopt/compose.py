"""The `docker run` that each service of a Compose file amounts to."""

import math
import posixpath
import re
from collections.abc import Callable, Iterator
from json import dumps

from ..config.problems import did_you_mean
from ..errors import Invalid
from . import env_files, podman_options
from .compose_file import Node, Project
from .container import Candidate, Container
from .interpolation import Interpolation
from .launch_file import LaunchFile, absolute
from .proposal import Proposal
from .words import Place, Word, left_to_the_shell

# Keys that are an option of the same name, once for each value.
_SAME = """cap_add cap_drop cgroup_parent cpu_period cpu_quota cpu_shares cpus dns dns_search group_add hostname ipc
    oom_score_adj pid pids_limit platform runtime security_opt shm_size stop_signal tmpfs user uts volumes_from"""
_OPTIONS = {key: key.replace("_", "-") for key in _SAME.split()} | {
    "cgroup": "cgroupns",
    "cpuset": "cpuset-cpus",
    "device_cgroup_rules": "device-cgroup-rule",
    "dns_opt": "dns-option",
    "mem_limit": "memory",
    "mem_reservation": "memory-reservation",
    "mem_swappiness": "memory-swappiness",
    "memswap_limit": "memory-swap",
    "network_mode": "network",
    "userns_mode": "userns",
    "working_dir": "workdir",
}
_SWITCHES = {"init", "oom_kill_disable", "privileged", "read_only"}
_READ_ELSEWHERE = {"image", "build", "command", "entrypoint", "container_name", "environment", "env_file", "profiles"}
_LEFT = {
    **dict.fromkeys(["tty", "stdin_open"], podman_options.NO_TERMINAL),
    **dict.fromkeys(["networks", "links", "external_links"], podman_options.NO_DOCKER_NETWORK),
    "depends_on": "The service starts without waiting for other containers.",
    "expose": "It opens no port on the host.",
    "healthcheck": podman_options.NO_HEALTH_CHECK,
    "labels": "Programs that read Docker's labels, such as Traefik, do not see podman's.",
    "logging": podman_options.NO_LOG_DRIVER,
    "pull_policy": "Hostler runs the image that is on the host.",
    "restart": "systemd starts the service at boot, and again whenever it ends.",
}
_LIMITS = {"cpus": "cpus", "memory": "memory", "pids": "pids-limit"}
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "us": 0}
_QUOTED = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
_WORD = re.compile(rf"""\s*((?:{_QUOTED}|[^\s;&|<>'"\\])+)""", re.DOTALL)

Options = Iterator[tuple[str, Word]]


def read(file: LaunchFile, proposal: Proposal) -> list[Candidate]:
    project = Project(file, proposal)
    return [_Service(project, name, proposal.fork()).candidate() for name in project.root["services"].keys]


class _Service:
    def __init__(self, project: Project, name: str, proposal: Proposal) -> None:
        self.project, self.name, self.proposal = project, name, proposal
        self.node = project.root["services"][name]
        self.folder = project.file.host_folder
        given = project.variables.get("COMPOSE_PROJECT_NAME", Word("")).text or project.text(project.root["name"])
        self.is_named_after_folder = not given and not project.file.folder
        self.project_name = re.sub(r"[^a-z0-9_-]", "", (given or posixpath.basename(self.folder)).lower()).lstrip("_-")
        if "\0" in given:
            raise Invalid(f"{project.root['name'].place.name}: the project's name {Word(given).why_unknown()}")
        variables = {"COMPOSE_PROJECT_NAME": Word(self.project_name), **project.variables}
        self.interpolation = Interpolation(variables, proposal.secrecy)

    def candidate(self) -> Candidate:
        node, project = self.node, self.project
        is_podman = "x-podman" in project.root.keys or project.file.path.name.startswith("podman-")
        container = Container(self.name, self.folder, runtime="podman" if is_podman else "docker")
        container.image, container.command = self._image(), self._command(node["command"])
        container.is_built = "build" in node.keys
        for name, word in [*self._environment(), *self._options()]:
            podman_options.take(name, word, container, self.proposal)
        if node["entrypoint"].value is not None:
            entrypoint = self._command(node["entrypoint"])
            container.add("entrypoint", Word(dumps([word.text for word in entrypoint]), (node["entrypoint"].place,)))
        own, joiner = self._word(node["container_name"]), "_" if is_podman else "-"
        container.add("name", own if own.text else own.saying(self._of_project(f"{self.name}{joiner}1", joiner)))
        self.proposal.rootful = not is_podman
        self.proposal.defaulted += self.interpolation.defaulted
        self.proposal.places.append(node.place)
        self.proposal.doubt((), "After the apply, edit the Compose file, or `compose up` starts the old server again.")
        profiles = [self._text(each) for each in node["profiles"].items]
        active = project.variables.get("COMPOSE_PROFILES", Word("")).text.replace(" ", "").split(",")
        is_off = profiles and not {*profiles, "*"} & set(active)
        texts = [*container.command, *container.all("env"), *container.all("entrypoint")]
        aliases = [self._text(each) for network in node["networks"].keys.values() for each in network["aliases"].items]
        return Candidate(
            container,
            self.proposal,
            node.place,
            f"runs only with the profile {' or '.join(profiles)}" if is_off else "",
            [*texts, self._word(node["network_mode"])],
            aliases,
        )

    def _word(self, node: Node) -> Word:
        return node.word(self.interpolation)

    def _text(self, node: Node) -> str:
        return self._word(node).text

    def _path(self, node: Node, text: str | None = None) -> str:
        return absolute(self._text(node) if text is None else text, posixpath.join(self.folder, node.folder))

    def _of_project(self, name: str, joiner: str) -> str:
        if self.is_named_after_folder:
            self.proposal.doubt(
                (),
                f"The Compose project is taken to be {self.project_name}, after this folder. Containers and volumes "
                "are named after it. If `docker compose ls` differs, add --folder or --env COMPOSE_PROJECT_NAME=NAME.",
            )
        return f"{self.project_name}{joiner}{name}"

    def _image(self) -> Word | None:
        image, build = self._word(self.node["image"]), self.node["build"]
        if "build" not in self.node.keys:
            return image if image.text else None
        self.proposal.leave((build.place,), "build", "The image that Compose built is used. `image.path` builds again.")
        return image if image.text else Word(self._of_project(self.name.lower(), "-"), (build.place,))

    def _command(self, node: Node) -> list[Word]:
        """Text is split as a shell would split it, but no shell runs it."""
        if isinstance(node.value, list):
            return [self._word(item) for item in node.value]
        line, words, at = self._word(node), [], 0
        while found := _WORD.match(line.text, at):
            words.append(line.saying(re.sub(_QUOTED, _unquoted, found[1], flags=re.DOTALL)))
            at = found.end()
        if (rest := line.text[at:].strip()).startswith(("'", '"')):
            raise Invalid(f"{node.place.name}: the closing {rest[0]} of the command is missing. Add it.")
        if rest:
            self.proposal.leave(line.places, f"what follows {rest[0]}", "Compose runs no shell, and stops there.")
            self.proposal.doubt((), f"{node.place.name}: the command ends at its {rest[0]}, as it does for Compose.")
        if any(re.match(r"\s+(-|$)|#", word.text) for word in words):
            why = "this command has no shell, so a # or a backslash spoils the word after it. Remove them."
            self.proposal.doubt((), f"{node.place.name}: {why}")
        return words

    def _environment(self) -> Options:
        file, variables = self.project.file, self.interpolation.variables
        for entry in self.node["env_file"].items:
            path = Word(self._path(entry["path"] if entry.keys else entry), (entry.place,))
            if not (copy := file.copy_of(path, self.folder, self.proposal)):
                if self._text(entry["required"]) == "false":
                    self.proposal.doubt((), f"{entry.place.name}: this optional env_file is not here. Copy it, if any.")
                else:
                    yield "env-file", path
            elif self._text(entry["format"]) == "raw":
                yield from (("env", word) for word in env_files.literal(copy, self.proposal))
            else:
                for name, word in env_files.quoted(copy, self.proposal, variables).items():
                    yield "env", word.saying(f"{name}={word.text}")
        environment = self.node["environment"]
        if environment.value and not environment.keys:
            raise Invalid(f"{environment.place.name}: must be a list of NAME=VALUE, or a mapping. Do not mix the two.")
        for name, node in environment.keys.items():
            unset = Word(left_to_the_shell(f"${name}"))
            word = variables.get(name, node.variables.get(name, unset)) if node.value is None else self._word(node)
            name = self.interpolation.word(name, node.place).text
            yield "env", Word(f"{name}={word.text}", (node.place, *word.places))

    def _options(self) -> Options:
        readers: dict[str, Callable[[Node], Options]] = {
            "ports": self._ports,
            "volumes": self._volumes,
            "devices": self._devices,
            "gpus": self._gpus,
            "deploy": self._deploy,
            "ulimits": self._ulimits,
            "sysctls": self._sysctls,
            "extra_hosts": self._extra_hosts,
            "stop_grace_period": self._grace,
            "secrets": lambda node: self._files(node, "secrets", "/run/secrets"),
            "configs": lambda node: self._files(node, "configs", "/"),
        }
        for key, node in self.node.keys.items():
            if key in _READ_ELSEWHERE or key.startswith("x-") or node.value is None:
                continue
            if key in readers:
                yield from readers[key](node)
            elif key in _OPTIONS:
                yield from ((_OPTIONS[key], word) for word in map(self._word, node.items) if word.text)
            elif key in _SWITCHES:
                if (word := self._word(node)).text.lower() not in ("false", "no", "off", "n", ""):
                    yield key.replace("_", "-"), word.saying("" if word.is_known else word.text)
            else:
                hint = did_you_mean(key, [*_OPTIONS, *_SWITCHES, *_READ_ELSEWHERE, *readers])
                self._leave(node, key, _LEFT.get(key, f"Hostler has nothing in its place.{hint}"))

    def _leave(self, node: Node, what: str, why: str = "Hostler has nothing in its place.") -> None:
        self.proposal.leave((node.place,), what, why)

    def _ports(self, node: Node) -> Options:
        texts: dict[str, Place] = {}
        for port in node.items:
            if not port.keys:
                texts[self._text(port)] = port.place
                continue
            address, outer, inner, protocol = (
                self._text(port[key]) for key in ("host_ip", "published", "target", "protocol")
            )
            address = f"[{address.strip('[]')}]" if ":" in address else address
            texts[f"{address}:{outer}:{inner}/{protocol or 'tcp'}".lstrip(":").removesuffix("/tcp")] = port.place
        yield from (("publish", Word(text, (place,))) for text, place in texts.items())

    def _volumes(self, node: Node) -> Options:
        by_target: dict[str, tuple[str, Word]] = {}
        for entry in node.items:
            if entry.keys:
                source, target, kind = (self._text(entry[key]) for key in ("source", "target", "type"))
                flags = ["ro"] * (self._text(entry["read_only"]) == "true")
                flags += filter(None, (self._text(entry["bind"][key]) for key in ("selinux", "propagation")))
                mode = ",".join(flags)
            else:
                fields = self._text(entry).split(":", 2)
                source, target, mode = [*fields, ""][:3] if fields[1:] else ("", fields[0], "")
                kind = "bind" if re.match(r"[./~\0]", source) or "/" in source else "volume"
            if kind == "tmpfs":
                size = self._text(entry["tmpfs"]["size"])
                by_target[target] = "tmpfs", Word(f"{target}:size={size}" if size else target, (entry.place,))
            elif kind in ("bind", "volume"):
                source = self._path(entry, source) if kind == "bind" else self._named_volume(source, entry)
                by_target[target] = "volume", Word(":".join(filter(None, [source, target, mode])), (entry.place,))
            else:
                self._leave(entry, "a volume", "is not of the type bind, volume or tmpfs.")
        yield from by_target.values()

    def _named_volume(self, name: str, entry: Node) -> str:
        volume = self.project.root["volumes"][name]
        options, subpath = volume["driver_opts"], self._text(entry["volume"]["subpath"])
        if "bind" in self._text(options["o"]) and options["device"].value:
            return posixpath.join(self._path(options["device"]), subpath).rstrip("/")
        if options.value or self._text(volume["driver"]) not in ("", "local"):
            return left_to_the_shell(f"the driver of the volume {name}")
        is_external = volume["external"].keys or self._text(volume["external"]) == "true"
        own = self._text(volume["name"]) or self._text(volume["external"]["name"])
        name = own or (name if is_external or not name else self._of_project(name, "_"))
        return f"{name}/{subpath}" if subpath else name

    def _files(self, node: Node, kind: str, folder: str) -> Options:
        for entry in node.items:
            name = self._text(entry["source"] if entry.keys else entry)
            if (source := self.project.root[kind][name]["file"]).value:
                target = posixpath.join(folder, self._text(entry["target"]) or name)
                yield "volume", Word(f"{self._path(source)}:{target}:ro", (entry.place,))
            else:
                self._leave(entry, f"{kind}.{name}", "is not a file on the host. Give it with `files` or `secrets`.")

    def _devices(self, node: Node) -> Options:
        for entry in node.items:
            fields = [self._text(entry[key]) for key in ("source", "target", "permissions")] if entry.keys else []
            yield "device", Word(":".join(filter(None, fields)) or self._text(entry), (entry.place,))

    def _gpus(self, node: Node) -> Options:
        for entry in node.items:
            names = [name for each in entry["device_ids"].items for name in self._text(each).split(",")]
            driver = self._text(entry["driver"])
            if not entry.keys:
                yield "gpus", self._word(entry)
            elif driver == "cdi":
                yield from (("device", Word(name, (entry.place,))) for name in names)
            elif driver == "amd":
                yield from (("device", Word(name, (entry.place,))) for name in ("/dev/kfd", "/dev/dri"))
                self.proposal.doubt(("gpus",), f"If {entry.place.name} chooses among the GPUs, name those here.")
            elif driver in ("", "nvidia"):
                text = f"device={','.join(names)}" if names else self._text(entry["count"]) or "all"
                yield "gpus", Word(text, (entry.place,))
            else:
                self._leave(entry, "a device", "has a driver other than nvidia, amd and cdi.")

    def _deploy(self, node: Node) -> Options:
        resources = node["resources"]
        yield from self._gpus(resources["reservations"]["devices"])
        for key, limit in resources["limits"].keys.items():
            if key in _LIMITS:
                yield _LIMITS[key], self._word(limit)
            else:
                self._leave(limit, f"limits.{key}")
        for key, reserved in resources["reservations"].keys.items():
            if key == "memory":
                yield "memory-reservation", self._word(reserved)
            elif key != "devices":
                self._leave(reserved, f"reservations.{key}")
        for key, other in [*node.keys.items(), *resources.keys.items()]:
            if key not in ("resources", "limits", "reservations"):
                self._leave(other, f"deploy.{key}", "A service is one container, which systemd keeps running.")

    def _ulimits(self, node: Node) -> Options:
        for name, limit in node.keys.items():
            text = f"{self._text(limit['soft'])}:{self._text(limit['hard'])}" if limit.keys else self._text(limit)
            yield "ulimit", Word(f"{name}={text}", (limit.place,))

    def _sysctls(self, node: Node) -> Options:
        for name, value in node.keys.items():
            yield "sysctl", Word(f"{name}={self._text(value)}", (value.place,))

    def _extra_hosts(self, node: Node) -> Options:
        if not node.keys:
            yield from (("add-host", self._word(entry)) for entry in node.items)
        for name, addresses in node.keys.items():
            yield from (("add-host", Word(f"{name}:{self._text(each)}", (each.place,))) for each in addresses.items)

    def _grace(self, node: Node) -> Options:
        word = self._word(node)
        parts = re.findall(r"(\d{1,9}(?:\.\d+)?)(ms|us|[hms])", word.text)
        seconds = math.ceil(sum(float(count) * _SECONDS[unit] for count, unit in parts))
        yield "stop-timeout", word.saying(str(seconds)) if parts else word


def _unquoted(found: re.Match[str]) -> str:
    text = found[0]
    return text[1] if text[0] == "\\" else text[1:-1] if text[0] == "'" else re.sub(r"(?s)\\(.)", r"\1", text[1:-1])
