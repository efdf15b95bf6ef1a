"""Recognises what is probably a credential in text that Hostler did not write."""

import re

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


def names_one(name: str) -> bool:
    return bool(_NAME.search(name)) and name not in ("PWD", "OLDPWD")


def hide(text: str) -> str:
    text, shown, done = _TOKEN.sub("[hidden]", text), [], 0
    for found in _SETTING.finditer(text):
        name = found["name"] or found["flag"] or found["key"]
        # `Secret=` is Quadlet's key, and names a secret without holding it.
        if found.start() < done or not names_one(name) or name == "Secret":
            continue
        if value := (_JSON_VALUE if found["key"] else _VALUES[found["quote"]]).match(text, found.end()):
            shown += [text[done : found.end()], "[hidden]"]
            done = value.end()
    return "".join([*shown, text[done:]])
