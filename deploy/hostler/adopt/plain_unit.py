"""The containers that a plain `.service` starts."""

import re
from collections.abc import Mapping

from ..errors import Invalid
from . import env_files, unit_file, unit_syntax
from .container import Candidate
from .host_script import HostScript
from .host_variables import HostVariables
from .launch_file import LaunchFile, absolute
from .proposal import Proposal
from .unit_file import Entry
from .unit_keys import KEYS
from .words import HOME, Word

_READ = {"Environment", "EnvironmentFile", "WorkingDirectory", "User", "ExecStartPre", "ExecStart", "WantedBy"}
_KEPT = re.compile(
    r"Description|Documentation|After|Before|Wants|Requires|Conflicts|\w+MountsFor|(Condition|Assert)\w+"
)
_HOSTLERS_OWN = re.compile(
    r"Type|(Restart|ExecStop|Timeout|Kill|Notify|StartLimit|Standard)\w*|RemainAfterExit|PIDFile"
)
_OF_THE_RUNTIME = re.compile(r"(snap\.)?(docker|containerd|podman)[\w.]*\.(service|socket)|%t/containers")
_USERS_VOLUME = rf"{HOME}/.local/share/containers/storage/volumes/\g<0>/_data"
# The account that Ollama's installer makes.
_HOMES = {"root": "/root", "ollama": "/usr/share/ollama"}


def read(file: LaunchFile, proposal: Proposal) -> list[Candidate]:
    name = file.path.stem
    if name.endswith("@"):
        raise Invalid(f"{file.path.name} is a template. Name an instance: a link called {name}NAME.service.")
    entries = _in_force(unit_file.read_plain(file.path, proposal))
    own = {key: [each for each in entries if (each.section, each.key) == ("Service", key)] for key in _READ}
    if not own["ExecStart"]:
        raise Invalid(f"{file.path}: has no ExecStart under [Service], so it starts nothing. Check the name.")
    is_system = _is_a_system_unit(file, unit_file.wanted_by(entries), bool(own["User"]), proposal)
    user = own["User"][-1].value if own["User"] else "root"
    typed = unit_syntax.specify(own["WorkingDirectory"][-1].value, name) if own["WorkingDirectory"] else ""
    folder = absolute(typed.removeprefix("-"), "/") if typed else "/" if is_system else HOME
    env = _environment(own, name, file, proposal)
    script = HostScript(file, HostVariables(env, file.variables, folder, proposal), proposal)
    script.unit = f"{name}.service"
    script.beside = file.host_folder if file.folder or not typed else folder
    for entry in own["ExecStartPre"] + own["ExecStart"]:
        if argv := _command(entry, name, env):
            script.run(argv, True)
    candidates = script.finish()
    for each in candidates:
        container = each.container
        container.units.append(script.unit)
        container.name = container.name if candidates[1:] else name
        container.home = _HOMES.get(user, f"/home/{user}") if is_system else None
        if container.runtime == "podman" and is_system and user != "root" and not each.proposal.rootful:
            container.has_image = not container.image or container.image.text.startswith("localhost/")
            container.options["volume"] = [
                word.saying(re.sub(r"^\w[\w.-]*(?=:)", _USERS_VOLUME, word.text)) for word in container.all("volume")
            ]
            each.proposal.doubt(
                ("image",), f"Only root can replace this unit, and root's podman lacks {user}'s images."
            )
        if container.runtime == "docker" and not is_system:
            why = "Only a rootless service can replace a user's unit, and it cannot write to files that root owns."
            each.proposal.doubt((), f"{why} If Docker made such files in a volume, `chown` them.")
        # Only a service of the same manager can stop the unit.
        each.proposal.rootful = is_system
        each.proposal.places[:0] = proposal.places
        _other_keys(entries, each.proposal)
    return candidates


def _in_force(entries: list[Entry]) -> list[Entry]:
    """An empty value clears the earlier ones."""
    cleared = {(entry.section, entry.key): index for index, entry in enumerate(entries) if not entry.value}
    return [entry for index, entry in enumerate(entries) if index > cleared.get((entry.section, entry.key), -1)]


def _is_a_system_unit(file: LaunchFile, wanted_by: set[str], names_user: bool, proposal: Proposal) -> bool:
    if not wanted_by:
        proposal.doubt((), "The unit does not start at boot, and the service will.")
    if found := re.search(r"/systemd/(system|user)(/|$)", file.host_folder):
        return found[1] == "system"
    if names_user or "default.target" not in wanted_by:
        proposal.doubt((), "This is taken to be a unit of the system. If `systemctl --user` runs it, remove `rootful`.")
        return True
    proposal.doubt((), "If the unit is in /etc/systemd/system, add `rootful: true` above `services`.")
    return False


def _environment(own: Mapping[str, list[Entry]], unit: str, file: LaunchFile, proposal: Proposal) -> dict[str, Word]:
    env: dict[str, Word] = {}
    for entry in own["Environment"]:
        for word in _split(entry):
            name, equals, value = unit_syntax.specify(word.text, unit).partition("=")
            if equals:
                proposal.secrecy.notice(name, value)
                env[name] = word.saying(value)
            else:
                proposal.leave(word.places, "a word of Environment", "is not NAME=VALUE, so systemd ignores it.")
    for entry in own["EnvironmentFile"]:
        path = Word(unit_syntax.specify(entry.value.removeprefix("-"), unit), entry.places)
        if copy := file.copy_of(path, file.host_folder, proposal):
            env |= env_files.quoted(copy, proposal)
        else:
            why = "this file is not here, so its variables are missing. Copy it beside the unit."
            proposal.doubt((), f"{entry.place.name}: {why}")
    return env | env_files.given(file, proposal)


def _split(entry: Entry) -> list[Word]:
    try:
        return entry.as_words(unit_syntax.split_plain(entry.value))
    except unit_syntax.BadEscape:
        raise Invalid(f"{entry.place.name}: has an escape that stands for no character. Remove it.") from None


def _command(entry: Entry, unit: str, env: Mapping[str, Word]) -> list[Word]:
    words, variables = _split(entry), {name: word.text for name, word in env.items()}
    words[:1] = [word.saying(word.text.lstrip("-+!:@")) for word in words[:1]]
    # The service gets none of this unit's variables, so systemd could not fill one in later.
    return [
        word.saying(re.sub(r"\0\$\{(\w+)\}\0", "\0?$\\1\0", text))
        for word in words
        for text in unit_syntax.expand(word.text, unit, variables)
    ]


def _other_keys(entries: list[Entry], proposal: Proposal) -> None:
    for entry in entries:
        if entry.section == "Unit" and _KEPT.fullmatch(entry.key):
            if names := [name for name in entry.value.split() if not _OF_THE_RUNTIME.fullmatch(name)]:
                proposal.keep("Unit", entry.key, " ".join(names), entry.places)
        elif entry.key not in _READ:
            shown = entry.key if entry.key in KEYS.get(entry.section, ()) else "this line"
            fix = "" if _HOSTLERS_OWN.fullmatch(entry.key) else " Add it under `unit` if it matters."
            proposal.leave(entry.places, shown, f"Hostler writes its own unit.{fix}")
