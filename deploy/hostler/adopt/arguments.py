"""`args` for an engine that Hostler knows, and `command` for any other."""

import posixpath
import re

from ..config.layers import flag_of
from ..config.yaml_loader import Plain
from ..errors import Invalid
from . import command_line, variables
from .command_line import CommandLine, Flag
from .proposal import Proposal
from .words import Word

# The flag that keeps an engine on one GPU.
_ONE_GPU = {"vllm": "tensor-parallel-size", "sglang": "tp-size"}
# The flags that spread an engine over several GPUs. Engines accept abbreviations of them.
_SPLIT = re.compile(r"--?(tp|pp|dp|pcp)(-size)?|--(tensor|pipeline|data|prefill-context)-par[a-z-]*|--config")
_NAMES_A_REPO = re.compile(r'(?:^|"model":\s*")\w[\w.-]*/[\w.-]+(?:"|$)')
_ACCESS = {
    "--api-key-file": "The smoke check needs one of these keys. Add it as `api_key`.",
    "--nnodes": "One server on several hosts needs `nodes`, or its workers fail the smoke check.",
    "--config": "This file was not read. Move its model, host, port, API key and served name to the service's keys.",
    **dict.fromkeys(
        ["--ssl-certfile", "--ssl-cert-file"],
        "The smoke check speaks plain HTTP. Remove the TLS flags, and give the certificate to `gateway.tls`.",
    ),
}
_NO_SECRET_FLAGS = "holds a credential, and `args` cannot. If a variable does the same, put that in `secrets`."


def notice_credentials(argv: list[Word], proposal: Proposal) -> None:
    for flag in command_line.as_flags(argv):
        for value in flag.values:
            proposal.secrecy.notice(flag.name, value.text)


def key_variable(proposal: Proposal) -> str:
    return re.sub(r"\W|^(?=\d)", "_", proposal.name).upper() + "_API_KEY"


def carry_over(line: CommandLine, model: Word, proposal: Proposal) -> None:
    _served_name(line, model, proposal)
    if line.binary and line.binary.text not in line.engine.binaries:
        if line.binary.is_known and not line.binary.text.startswith("."):
            proposal.put(("binary",), line.binary.text, line.binary.places)
        else:
            name = posixpath.basename(line.binary.text)
            proposal.leave(
                line.binary.places, f"the folder of {name}", "is not known here. Set `binary` if it is unusual."
            )
    keys = [Word(value.text, flag.all_places) for flag in line.take_for("api_key") for value in flag.values]
    keys = [key for key in keys if key.text]
    _api_keys(keys, line.engine.takes_several_keys, proposal)
    if token := command_line.last_value(line.take("--hf-token", "-hft")):
        variables.refer(("secrets", "HF_TOKEN"), "HF_TOKEN", token, proposal)
    put_flags(line.flags, proposal)
    doubt_access(line.flags, proposal)
    _doubt_repos(line.flags, proposal)
    one_gpu, gpus = _ONE_GPU.get(line.engine.name), proposal.service["gpus"]
    is_split = any(_SPLIT.fullmatch(flag.name.replace("_", "-")) for flag in line.flags)
    if one_gpu and (gpus == "all" or (gpus != "none" and len(gpus) > 1)) and not is_split:
        proposal.put(("args", one_gpu), Plain(1))
        proposal.note(("args", one_gpu), "The engine used one GPU. Remove this to have it span all of `gpus`.")


def _api_keys(keys: list[Word], takes_several: bool, proposal: Proposal) -> None:
    variable = key_variable(proposal)
    if len(keys) > 1 and takes_several:
        names = [variable, *(f"{variable}_{number}" for number in range(2, len(keys) + 1))]
        proposal.put(("api_key",), [{"env": name} for name in names], [place for key in keys for place in key.places])
        proposal.doubt(("api_key",), f"Before you apply, set {', '.join(names)} on this machine, each to one key.")
    elif keys:
        variables.refer(("api_key",), variable, keys[0], proposal)
        for extra in keys[1:]:
            proposal.leave(extra.places, "a second API key", "This engine takes one.")


def doubt_access(flags: list[Flag], proposal: Proposal) -> None:
    """Flags that may keep the smoke check from the server."""
    for flag in flags:
        if why := _ACCESS.get(flag.name.replace("_", "-")):
            proposal.doubt(("args", _key(flag.name)), why)


def _doubt_repos(flags: list[Flag], proposal: Proposal) -> None:
    for flag in flags:
        name, text = flag.name.replace("_", "-"), " ".join(value.text for value in flag.values)
        if name.startswith(("--tokenizer", "--speculative")) and _NAMES_A_REPO.search(text):
            why = "The server downloads nothing. Unless a volume caches this repo, stage it with `draft` or `files`."
            proposal.doubt(("args", _key(flag.name)), why)


def _key(flag: str) -> str:
    """The flag as a key of `args`. It loses its dashes only if Hostler would add the same ones again."""
    return flag[2:] if flag.startswith("--") and flag_of(flag[2:]) == flag else flag


def _served_name(line: CommandLine, model: Word, proposal: Proposal) -> None:
    flags = line.take_for("served_name")
    # vLLM takes the words of the flag's last use, and llama.cpp those of each.
    used = flags if line.engine.name == "llamacpp" else flags[-1:]
    names = {value.text: value.is_known for flag in used for value in flag.values}
    proposal.secrecy.paths += [*names, model.text]
    if len(names) > 1 and line.engine.takes_several_names and all(names.values()):
        return proposal.put(("served_name",), list(names), [place for flag in flags for place in flag.all_places])
    for flag in flags:
        if flag.values[1:]:
            why = "Add them to `served_name`." if line.engine.takes_several_names else "This engine has one name."
            proposal.leave(flag.all_places, f"the further names of {flag.name}", why)
    name = command_line.last_value(flags)
    if name is None and line.engine.name in _ONE_GPU:
        # These engines answer only to the model as it was typed.
        name = model if model.is_known else None
    if name is None:
        proposal.doubt(("engine",), f"The API now lists the model as {proposal.name}. `served_name` changes that.")
    elif not name.is_known:
        proposal.leave(name.places, "the served name", name.why_unknown())
    elif name.text != proposal.name:
        proposal.put(("served_name",), name.text, name.places if flags else ())


def put_flags(flags: list[Flag], proposal: Proposal) -> None:
    uses: dict[str, list[Flag]] = {}
    for flag in flags:
        if _can_be_carried(flag, proposal):
            if flag.name:
                uses.setdefault(flag.name, []).append(flag)
            elif flag.values:
                proposal.leave(flag.all_places, "a word that follows no flag", "`args` holds only flags.")
    for name, same in uses.items():
        rows = [[Plain(value.text) for value in flag.values] for flag in same]
        proposal.put(("args", _key(name)), _shortest_form(rows), [place for flag in same for place in flag.all_places])


def _shortest_form(rows: list[list[Plain]]) -> list[list[Plain]] | list[Plain] | Plain | bool:
    """The value of a flag in `args`. Each row holds the words after one use of the flag."""
    if len(rows) > 1:
        return rows
    (words,) = rows
    if len(words) > 1:
        return words
    return words[0] if words else True


def _can_be_carried(flag: Flag, proposal: Proposal) -> bool:
    what = flag.name or "an argument"
    if any(proposal.secrecy.notice(flag.name, value.text) for value in flag.values):
        proposal.leave(flag.all_places, what, _NO_SECRET_FLAGS)
    elif unknown := [value for value in flag.values if not value.is_known]:
        proposal.leave(flag.all_places, what, unknown[0].why_unknown())
    else:
        return True
    return False


def put_command(argv: list[Word], proposal: Proposal) -> None:
    """Keeps the words as they were typed, except for the port and the API key."""
    command: list[str] = []
    key_flag = ""
    starts = [index for index, word in enumerate(argv) if not index or re.match(r"--?[A-Za-z]", word.text)]
    for start, end in zip(starts, [*starts[1:], len(argv)], strict=False):
        words = argv[start:end]
        flag, *others = command_line.as_flags(words)
        if flag.name.replace("_", "-") == "--api-key" and any(value.text for value in flag.values):
            key_flag = flag.name
            variables.refer(("api_key",), key_variable(proposal), Word("", flag.all_places), proposal)
        elif flag.name == "--port" and flag.values:
            command += ["--port={port}"] if "=" in words[0].text else ["--port", "{port}"]
            if _can_be_carried(following := Flag("", flag.values[1:]), proposal):
                command += [Plain(word.text) for word in following.values]
        elif flag.name == "-c" and any(proposal.secrecy.is_in(value.text) for value in flag.values):
            why = "holds a credential, which is not printed. Put it in a variable of the container."
            raise Invalid(f"{flag.all_places[0].name}: the shell's command {why}")
        elif _can_be_carried(flag, proposal):
            command += [Plain(word.text) for word in words[: len(words) - sum(len(each.values) for each in others)]]
        for other in others:
            proposal.leave(other.all_places, "an argument", other.values[0].why_unknown())
    # A shell adds the key, which Hostler hands over as a variable.
    with_key = ["sh", "-c", f'exec "$@" {key_flag} "$API_KEY"', "sh"] if key_flag else []
    if command:
        proposal.put(("command",), with_key + command, [place for word in argv for place in word.places])
