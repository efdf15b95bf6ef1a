"""Recognises what is probably a credential in text that Hostler did not write."""

import re
from typing import Any

from ..shared.concealing import conceal

HIDDEN = "[hidden]"
# A shorter one would match by chance.
_SHORTEST_SECRET = 4

_NAME = re.compile(
    r"(?i)(?:(?:^|[_-])(?:key|token|secret(?:[_-]\w{1,32}(?<!file)(?<!path))?|pass|pwd|pat|credentials?|auth)"
    r"|(?:api|auth|access|secret|hf)[_-]?(?:key|token)s?|passw(?:or)?d|passphrase|authorization|^setcredential)"
    r"(?:[_-]?\d+)?$"
)
_TOKEN = re.compile(
    r"\b(?:hf_|sk-|gh[pousr]_|glpat-|github_pat_|nvapi-)[\w-]{16,}|(?<![\w-])eyJ[\w-]{8,}\.[\w-]+\.[\w-]+"
    r"|(?<=://)(?:[^\s/:@]*:[^\s/@]+|\w{20,})(?=@)"
    r"|(?:(?<=Bearer )|(?<=uthorization: Basic )|(?<=uthorization=Basic ))[\w.~+/=-]+"
)
# What comes before a value: `NAME=` (perhaps inside quotes), `--flag ` or a JSON key.
_SETTING = re.compile(
    r"""(?P<quote>["'])?(?<![\w-])(?P<name>[\w-]+)="""
    r"""|(?<![\w-])(?P<flag>--[\w-]+)[ \t]+|"(?P<key>[\w-]+)":[ \t]*(?=")"""
)
_STRING = r'"(?:\\.|[^"\\\n])*"'
# The pattern of a value, by the quote that was opened before its name. Outside quotes a value is one shell word,
# or the rest of the line if its closing quote was cut off.
_VALUES = {
    None: re.compile(rf"""(?:{_STRING}|'[^']*'|\\.|[^\s"'\\])+|["'].*"""),
    '"': re.compile(r'(?:\\.|[^"\n])+'),
    "'": re.compile(r"(?:'\\''|[^'\n])+"),
}
_JSON_VALUE = re.compile(_STRING)
# A login or a query may be a credential, whatever it is called.
_URL_LOGIN = re.compile(r"""(?i)(https?://)[^\s/"']+@""")
_URL_QUERY = re.compile(r"""(://[^\s?"']*\?)[^\s"']+""")


def names_one(name: str) -> bool:
    return bool(_NAME.search(name)) and name not in ("PWD", "OLDPWD")


def hide_tokens(text: str) -> str:
    """Only what looks like a credential by itself, whatever it is called."""
    return _TOKEN.sub(HIDDEN, text)


def hide(text: str) -> str:
    text, shown, done = hide_tokens(text), [], 0
    for found in _SETTING.finditer(text):
        name = found["name"] or found["flag"] or found["key"]
        # `Secret=` is Quadlet's key, and names a secret without holding it.
        if found.start() < done or not names_one(name) or name == "Secret":
            continue
        if value := (_JSON_VALUE if found["key"] else _VALUES[found["quote"]]).match(text, found.end()):
            shown += [text[done : found.end()], HIDDEN]
            done = value.end()
    return "".join([*shown, text[done:]])


def hide_with_urls(text: str) -> str:
    return hide(_URL_QUERY.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(rf"\1{HIDDEN}@", text)))


def hide_in_data(value: Any, secrets: list[str], name: str = "") -> Any:
    """For a value of the config, which is under the key `name`. It also hides these known secrets."""
    is_named = names_one(name) and name != "Secret"
    if isinstance(value, dict):
        return {key: hide_in_data(item, secrets, name if is_named else key) for key, item in value.items()}
    if isinstance(value, list):
        # In a command, a flag's value is the next word.
        flags = [each if isinstance(each, str) and each.startswith("-") else "" for each in ["", *value]]
        return [
            hide_in_data(item, secrets, name if is_named else flag) for item, flag in zip(value, flags, strict=False)
        ]
    if is_named and not isinstance(value, bool | None):
        return HIDDEN
    if not isinstance(value, str):
        return value
    return hide_with_urls(conceal(value, [each for each in secrets if len(each) >= _SHORTEST_SECRET]))
