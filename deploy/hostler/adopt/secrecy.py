"""Remembers every credential that was seen, so that it is not printed wherever else it turns up."""

import re

from ..console import credentials
from .words import UNKNOWN

_SWITCHES = {"0", "1", "true", "false", "yes", "no", "on", "off"}
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)=["']?([^\s"']+)""")
# The ways that people write a credential in a sentence, in a header and for curl.
_PROSE = re.compile(
    r"(?i)((?:key|token|secret|passw(?:or)?d|passphrase)[\"']?(?:\s*:\s*|\s+=\s*|\s+(?:is|was):?\s+(?=\S*[\d_-])"
    r"|\s+(?=\S*\d)(?=\S{8}))|authorization:\s*(?:basic |bearer |token )?|(?:\s-u|--user|--creds)[ =](?=\S+:\D)"
    r"|login\b.{0,80}\s-p\s+)"
    r"(?!\[hidden\])(?:\"[^\"]*\"|'[^']*'|[^\s\"']+)"
)
# In a shell's text, this says where a credential is and does not hold it.
_BY_REFERENCE = re.compile(r"""(?<![\w-])[\w-]+[= ]("?)\$(?:\w+|\{\w+\}|\((?:cat |< ?)[\w./-]+\))\1(?![^\s;])""")
_NAMED_WITHIN = re.compile(r"(^|_)(TOKEN|API_?KEY|BEARER|PASSWORD|HEADERS)(_(?!.*(FILE|PATH|URL|MAP)$)|$)|basicauth")
_LOGIN = re.compile(r"(?:^|=)[\w.-]+:[^\s/@:]+@(?!sha256:)\w")
# Below this length, a value is likely to be part of other text by chance.
_DISTINCT_LENGTH = 6


class Secrecy:
    def __init__(self) -> None:
        self._values: set[str] = set()
        # Names that are printed anyway. A dummy API key such as `ollama` must not hide the image `ollama/ollama`.
        self.public: list[str] = []
        # Volumes and names of models, in which a password that is a plain word may turn up by chance.
        self.paths: list[str] = []

    def _private(self) -> list[str]:
        return [value for value in self._values if not any(value in name for name in self._printed(value))]

    def _printed(self, value: str) -> list[str]:
        return self.public + self.paths if re.fullmatch(r"[a-z]{1,12}", value) else self.public

    def notice(self, name: str, value: str) -> bool:
        """Whether the value is a credential, or holds one."""
        if not value or value.lower() in _SWITCHES:
            return False
        if credentials.names_one(name) or (_NAMED_WITHIN.search(name) and re.match(r"(?![/.]|[\d.]+$).{8}", value)):
            self._values.update(part for part in UNKNOWN.split(value)[::2] if part.strip())
            return True
        return self.is_in(value)

    def notice_all(self, text: str) -> None:
        for name, value in _ASSIGNMENT.findall(text):
            if name != "Secret" and not value.startswith("$"):
                self.notice(name, value)
            if "=" in value:
                self.notice(*value.split("=", 1))

    def is_in(self, value: str) -> bool:
        literal = _BY_REFERENCE.sub("", value)
        return (
            credentials.hide(literal) != literal
            or bool(_LOGIN.search(value))
            or any(secret in value for secret in self._private() if len(secret) >= _DISTINCT_LENGTH)
            or bool(re.search(r"(?i)(?:authorization|api-key):\s*\S|curl\b.*\s(?:-u|--user)[ =]\S+:", value))
        )

    def hide(self, text: str) -> str:
        """For the user's own prose, in which hiding too much does no harm."""
        text = _PROSE.sub(r"\1[hidden]", credentials.hide(text))
        return self.hide_seen(text)

    def hide_seen(self, text: str) -> str:
        for secret in sorted(self._private(), key=len, reverse=True):
            pattern = (
                re.escape(secret) if len(secret) >= _DISTINCT_LENGTH else rf"(?<![\w-]){re.escape(secret)}(?![\w-])"
            )
            text = re.sub(pattern, "[hidden]", text)
        return credentials.hide(text)
