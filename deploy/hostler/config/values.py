"""The kinds of value in a config. Each reads what people type, or says what it expected."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Discriminator, PlainValidator, Tag, WithJsonSchema

from ..shared.switch_terms import DOCKER
from .yaml_loader import Plain

T = TypeVar("T")

# What may follow the colon in `hub: REPO:Q4_K_M`.
QUANTISATION_NAME = re.compile(r"(?a)\w[\w.+-]*")
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
# The shell that runs the entrypoint sets or acts on these itself.
_SHELL_NAMES = {"_", "IFS", "OPTIND", "PPID", "PWD", "OLDPWD", "LINENO", "RANDOM", "SECONDS", "SHLVL", "UID", "EUID"}
_SHELL_NAMES |= {"GROUPS", "SHELLOPTS", "BASHOPTS", "BASHPID", "PS1", "PS2", "PS4", "FUNCNAME", "HISTCMD", "SRANDOM"}
_SCALAR = {"type": ["string", "number", "boolean"]}

_OWN_BUILD_OPTIONS = {
    "--file": "Use `image.file`.",
    "--target": "Use `image.target`.",
    "--build-arg": "Use `image.build_args`.",
    "--build-arg-file": "Use `image.build_args`.",
    "--build-context": "Use `image.contexts`.",
    "--tag": "An image is named by what goes into it; `operations.image` gives one a further name.",
    **dict.fromkeys(["--platform", "--arch", "--os"], "An image is built for its host's processor."),
}


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        raise ValueError("must be a single value. If it is meant as text, put it in quotes.")
    return str(value)


Text = Annotated[str, PlainValidator(_text), WithJsonSchema(_SCALAR)]


def _matching(pattern: str, expected: str) -> AfterValidator:
    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {expected}.")
        return text

    return AfterValidator(validate)


def _build_option(text: str) -> str:
    if not re.fullmatch(r"--[a-z][a-z0-9-]*(=[^\x00-\x1f\x7f]*)?", text):
        raise ValueError("must be one option in its long form, with any value after `=`, as in --shm-size=1g.")
    if advice := _OWN_BUILD_OPTIONS.get(text.partition("=")[0]):
        raise ValueError(f"is Hostler's to pass. {advice}")
    return text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | bool) else value


def _one_or_more(value: Any) -> Any:
    """A list of one becomes its item, so that both spellings make one edition."""
    if not isinstance(value, list):
        return value
    if not value:
        raise ValueError("is an empty list. Put something in it, or remove it.")
    if any(item in value[:index] for index, item in enumerate(value)):
        raise ValueError("has the same entry twice. Keep one.")
    return value[0] if len(value) == 1 and not isinstance(value[0], list) else value


def _whole(value: Any) -> Any:
    if isinstance(value, bool) or not re.fullmatch(r"\s*\d{1,18}\s*", str(value), re.ASCII):
        raise ValueError("must be a whole number.")
    return int(value)


def _number(value: Any) -> float:
    if not re.fullmatch(r"\s*(\d{1,15}(\.\d*)?|\.\d+)\s*", str(value), re.ASCII):
        raise ValueError("must be a number, such as 2.5.")
    return float(value)


def seconds_in(value: Any) -> float:
    parts = re.findall(r"(\d{1,9}(?:\.\d+)?)\s*(min|[smh]?)\s*|(.)", str(value).strip().lower(), re.ASCII | re.DOTALL)
    if not parts or any(stray or (len(parts) > 1 and not unit) for _, unit, stray in parts):
        raise ValueError("must be a time: seconds, or with a unit as in 90s, 15m or 2h.")
    return sum(float(number) * _SECONDS[unit] for number, unit, _ in parts)


def _share(value: Any) -> float:
    text = str(value).strip()
    share = _number(text[:-1]) / 100 if text.endswith("%") else _number(text)
    if not 0 < share < 1:
        raise ValueError("must be a share between 0 and 1, such as 0.3 or 30%.")
    return share


def _batch(value: Any) -> str:
    text = str(value).replace(" ", "")
    if not re.fullmatch(r"[1-9]\d{0,5}|([1-9]\d?|100)%", text, re.ASCII):
        raise ValueError("must be a number of hosts or a percentage, such as 2 or 25%.")
    return text


def _address(text: str) -> str:
    try:
        return str(ipaddress.ip_address("127.0.0.1" if text == "localhost" else text.strip("[]").replace("%", "?")))
    except ValueError:
        raise ValueError("must be an IP address with no port, such as 127.0.0.1 or 0.0.0.0.") from None


def _network(text: str) -> str:
    try:
        ipaddress.IPv4Network(text, strict=False)
    except ValueError:
        raise ValueError("must be an IPv4 address or network, such as 10.1.0.5 or 10.1.0.0/24.") from None
    return text


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("is not a variable name. Use letters, digits and underscores, with no digit first.")
    if name in _SHELL_NAMES or name.startswith(("hostler_", "BASH_")):
        raise ValueError("is a name that the entrypoint's shell keeps for itself. Choose another.")
    return name


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    if parts.password or (parts.username and parts.scheme.startswith("http")):
        raise ValueError("holds credentials, which would end up in the lock file. Leave them to git's own settings.")
    return url


def _repository(url: str) -> str:
    if found := re.fullmatch(r"(https://github\.com/[^/]+/[^/]+)/(?:tree|commit|releases/tag)/(.+?)/?", url):
        raise ValueError(f"is the address of a page. Write `git: {found[1]}`, `ref: {found[2]}`.")
    return _without_credentials(url)


def hub_address(text: str) -> tuple[str, str | None, str | None]:
    """The repo with any `:QUANT`. Also the revision and the path, if it is the address of one of the repo's pages."""
    repo = re.sub(r"^(?:hf://|(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/)", "", text.strip())
    repo = (re.sub(r"[?#].*", "", repo) if repo != text.strip() else repo).rstrip("/")
    page = re.fullmatch(r"([\w.-]+/[\w.-]+)/(?:tree|blob|resolve)/([^/]+)(?:/([^?]+))?.*", repo)
    return (page[1], page[2], page[3]) if page else (repo, None, None)


def _hub_repo(text: str) -> str:
    named, revision, path = hub_address(text)
    if revision:
        file = f", `file: {path}`" if path else ""
        raise ValueError(f"names more than a repo. Write `hub: {named}`, `revision: {revision}`{file}.")
    repo, colon, quantisation = named.partition(":")
    is_repo = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", repo, re.ASCII) and ".." not in repo
    if not is_repo or (colon and not QUANTISATION_NAME.fullmatch(quantisation)):
        raise ValueError(
            "must be a repo id, such as Qwen/Qwen3-8B, or one with a quantisation, such as Qwen/Qwen3-8B-GGUF:Q4_K_M. "
            "A revision goes in `revision`, a file in `file`."
        )
    if quantisation.endswith(".gguf"):
        raise ValueError(f"names a file after the colon. Write `hub: {repo}`, `file: {quantisation}`.")
    return named


def is_inner_path(name: str) -> bool:
    """Whether a name stays inside the folder that it is relative to."""
    return name.isprintable() and all(part not in ("", ".", "..") for part in name.split("/"))


def _inner_path(name: str) -> str:
    if not is_inner_path(name := name.removeprefix("./")):
        raise ValueError("must be a relative path that stays inside the source, with no `..`.")
    return name


def _absolute(home: bool) -> Callable[[str], str]:
    def validate(path: str) -> str:
        path = re.sub("/+", "/", path).rstrip("/")
        inner = path.removeprefix("~") if home else path
        if not inner.startswith("/") or not is_inner_path(inner[1:]):
            raise ValueError(f"must be a path that starts with {'/ or ~/' if home else '/'} and has no `..`.")
        return path

    return validate


def _gpus(value: Any) -> str | list[str]:
    if value in ("all", "none", False, []):
        return "all" if value == "all" else "none"
    items = value if isinstance(value, list) else [value]
    names = [word.strip() for item in items for word in str(item).split(",")]
    pattern = r"\d{1,3}|([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]|(gpu|mig)-[0-9a-f-]+"
    if not all(re.fullmatch(pattern, name.lower(), re.ASCII) for name in names):
        raise ValueError("must be all, none, or a list of GPU indexes, PCI addresses or UUIDs.")
    return names


def _argument(value: Any) -> Any:
    if isinstance(value, list):
        rows = value if value and all(isinstance(row, list) for row in value) else [value]
        if not all(isinstance(word, str | bool | dict) for row in rows for word in row):
            raise ValueError("must be a list of words, or a list of such lists to repeat the flag.")
    elif not isinstance(value, str | bool | dict):
        raise ValueError("must be text, true, false, a list or a mapping.")
    for word in _in_json(value):
        if isinstance(word, Plain) and word.lower() in ("true", "false"):
            raise ValueError(f"has {word}, which would be text in its JSON. Write {word.lower()}, or put it in quotes.")
    return value


def _in_json(value: Any, is_inside: bool = False) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _in_json(item, is_inside or isinstance(value, dict))
    elif is_inside:
        yield value


def _variable_value(value: Any) -> str:
    if isinstance(value, dict) and len(value) == 1 and value.keys() & {"env", "file", "command"}:
        raise ValueError("is a secret reference. Move it from `env` to `secrets`.")
    return _text(value)


def _unit_line(text: str) -> str:
    final_backslashes = len(text.rstrip()) - len(text.rstrip().rstrip("\\"))
    # An odd number would join the unit's next line to this one.
    if re.search(r"[\n\r]", text) or final_backslashes % 2:
        raise ValueError("must be one line that does not end in a backslash. Use a list for several lines.")
    return text


def _service_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", name):
        raise ValueError(
            "is not a safe name for a unit and a container. Use up to 63 letters, digits, `_`, `.` and `-`, "
            "and put any other name in `served_name`."
        )
    if name.startswith("hostler-") or name.endswith((".service", ".container")):
        raise ValueError("must not start with `hostler-` or end in `.service` or `.container`. Rename it.")
    return name


def _replaced(name: str) -> str:
    if name.startswith(DOCKER):
        return name
    return name.removesuffix(".container").removesuffix(".service") + ".service"


_NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})
Many = Annotated[list[T], BeforeValidator(_listed)]
# Pydantic puts these into an error's path, where they are no keys.
ONE, MORE = "[one]", "[more]"
OneOrMore = Annotated[
    Annotated[T, Tag(ONE)] | Annotated[list[T], Tag(MORE)],
    Discriminator(lambda value: MORE if isinstance(value, list) else ONE),
    BeforeValidator(_one_or_more),
]
Whole = Annotated[int, BeforeValidator(_whole)]
Number = Annotated[float, BeforeValidator(_number)]
Seconds = Annotated[float, BeforeValidator(seconds_in), _NUMBER_OR_TEXT]
Share = Annotated[float, BeforeValidator(_share), _NUMBER_OR_TEXT]
Batch = Annotated[str, PlainValidator(_batch), _NUMBER_OR_TEXT]
Gpus = Annotated[str | list[str], PlainValidator(_gpus), WithJsonSchema({"type": ["string", "integer", "array"]})]
Argument = Annotated[Any, PlainValidator(_argument), WithJsonSchema({})]
VariableValue = Annotated[str, PlainValidator(_variable_value), WithJsonSchema(_SCALAR)]
Address = Annotated[Text, AfterValidator(_address)]
Network = Annotated[Text, AfterValidator(_network)]
Variable = Annotated[str, AfterValidator(_variable)]
ServiceName = Annotated[str, AfterValidator(_service_name)]
HubRepo = Annotated[Text, AfterValidator(_hub_repo)]
InnerPath = Annotated[Text, AfterValidator(_inner_path)]
HostPath = Annotated[Text, AfterValidator(_absolute(home=True))]
ContainerPath = Annotated[str, AfterValidator(_absolute(home=False))]
UnitLine = Annotated[Text, AfterValidator(_unit_line)]
Line = Annotated[Text, _matching(r"[^\x00-\x1f\x7f]+", "one line of text")]
BuildOption = Annotated[Text, AfterValidator(_build_option)]
Name = Annotated[Text, _matching(r"(?a)\w[\w.-]*", "a name of letters, digits, `_`, `.` and `-`")]
Account = Annotated[Text, _matching(r"(?a)[A-Za-z_][\w.@-]*", "the name of an account, such as llm")]
OwnVariable = Annotated[
    Text, _matching(r"(?a)(?!hf_[A-Za-z]{30})[A-Za-z_]\w*", "the name of a variable, with no $, and not its value")
]
Flag = Annotated[str, _matching(r"--?[^\s=-][^\s=]*", "one flag, with its value after the colon")]
UnitWord = Annotated[str, _matching(r"(?a)[A-Z][\w-]*", "spelt as in a unit file, such as Container or Volume")]
Replaced = Annotated[
    Text,
    _matching(
        rf"(?a)\w[\w.@-]*|{DOCKER}[A-Za-z0-9][\w.-]*",
        f"a unit's name, such as old.service, or a Docker container's, such as {DOCKER}vllm",
    ),
    AfterValidator(_replaced),
]
UrlPath = Annotated[Text, _matching(r"/[!-\"$-~]*", "a path such as /health, with other characters written as %20")]
GitUrl = Annotated[Text, _matching(r"[^\s-]\S*", "a git URL"), AfterValidator(_repository)]
Ref = Annotated[Text, _matching(r"[^\s~^:?*\[\\-][^\s~^:?*\[\\]*", "a branch, a tag or a commit")]
Url = Annotated[Text, _matching(r"https?://[^\s/]+/.+", "an http or https URL"), AfterValidator(_without_credentials)]
ImageName = Annotated[
    Text,
    _matching(r"(?a)(?!.*//)[a-z0-9][\w.:/@-]*", "an image's name, such as docker.io/org/name:tag"),
    _matching(r"[^@]+(@sha256:[0-9a-f]{64})?", "a name with a whole digest after its @: sha256: and 64 digits"),
]
Sha256 = Annotated[
    Text,
    AfterValidator(lambda text: text.lower().removeprefix("sha256:")),
    _matching(r"[0-9a-f]{64}", "64 hexadecimal digits, as `sha256sum` prints them"),
]
