"""Requests to one repository of a registry, with whichever of the controller's logins it accepts."""

import re
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from urllib.parse import urlsplit

import requests
from requests import Response

from ..console.activity import ACTIVITY
from . import registry_logins
from .registry_logins import Login
from .registry_settings import Settings
from .registry_tls import Session

_SECONDS = 30
_REFUSED = (401, 403)
_NO_LOGIN = Login("")


class Client:
    def __init__(self, registry: str, server: str, repository: str) -> None:
        self._server, self._repository = server, repository
        self._settings = Settings(registry, repository)
        self._insecure_in = self._settings.marked_insecure_in()
        self._authorization: dict[str, str] = {}

    @property
    def may_be_insecure(self) -> bool:
        return self._insecure_in is not None

    @property
    def problems(self) -> list[str]:
        """What was passed over or refused on the way, for the message of a failure."""
        return list(dict.fromkeys(self._settings.problems))

    @cached_property
    def _way(self) -> tuple[str, Session]:
        """The API's address and a session. The safest way that works, of those that the user's settings allow."""
        secure, verifying = f"https://{self._server}/v2/", Session(self._settings, verifies=True)
        if not self.may_be_insecure:
            return secure, verifying
        with suppress(requests.ConnectionError):
            verifying.get(secure, timeout=_SECONDS)
            return secure, verifying
        url, session, how = secure, Session(self._settings, verifies=False), "with no check of its certificate"
        try:
            session.get(url, timeout=_SECONDS)
        except requests.ConnectionError:
            url, how = f"http://{self._server}/v2/", "over plain HTTP"
            session.get(url, timeout=_SECONDS)
        _say_once(f"{self._server} is reached {how}, since {self._insecure_in} marks it insecure.")
        return url, session

    def get(self, path: str, headers: dict[str, str]) -> Response:
        """`path` is within the repository. A token is kept until it is refused, as it is when it expires."""
        api, session = self._way

        def ask(authorization: dict[str, str]) -> Response:
            url = f"{api}{self._repository}/{path}"
            return session.get(url, headers=headers | authorization, stream=True, timeout=_SECONDS)

        reply = ask(self._authorization)
        if not (challenge := self._challenge(reply)):
            return reply
        for login in chain(registry_logins.find(self._settings), [_NO_LOGIN]):
            reply.close()
            if isinstance(grant := self._authorize(challenge, login), Response):
                reply = grant
            else:
                self._authorization, reply = grant, ask(grant)
            if reply.status_code not in _REFUSED:
                break
            if login.place:
                self._settings.problems.append(f"The login from {login.place} was refused.")
        return reply

    def _challenge(self, reply: Response) -> str | None:
        """How the registry wants a login, if one could help. A server that it redirects to gets none."""
        api, session = self._way
        if urlsplit(reply.url)[:2] != urlsplit(api)[:2] or reply.status_code not in (*_REFUSED, 404):
            return None
        if challenge := reply.headers.get("WWW-Authenticate"):
            return challenge
        # Some registries hide a private repository from strangers, and say only at their root that they take logins.
        return session.get(api, timeout=_SECONDS, allow_redirects=False).headers.get("WWW-Authenticate")

    def _authorize(self, challenge: str, login: Login) -> dict[str, str] | Response:
        """The header for this login, or the answer of a token server that gave no token."""
        # A registry may offer several ways, each with a realm of its own.
        if not (bearer := re.search(r"(?i)(?:^|,)\s*bearer\s(.*)", challenge)):
            return login.headers
        pairs = re.findall(r'(\w+)=(?:"([^"]*)"|([^\s,]*))', bearer[1])
        given = {name.lower(): quoted or bare for name, quoted, bare in reversed(pairs)}
        realm, session = given.get("realm", ""), self._way[1]
        query = {"service": given.get("service"), "scope": f"repository:{self._repository}:pull"}
        if login.place and not (realm.lower().startswith("https://") or self.may_be_insecure):
            self._settings.problems.append("Its token server has no TLS, so no login was sent there.")
            login = _NO_LOGIN
        if login.identity_token:
            form = query | {
                "grant_type": "refresh_token",
                "refresh_token": login.identity_token,
                "client_id": "hostler",
            }
            # A redirect would take the form, and the token in it, anywhere.
            reply = session.post(realm, form, timeout=_SECONDS, allow_redirects=False)
            if reply.status_code == 400:  # OAuth's answer to an expired token.
                reply.status_code = 401
        else:
            reply = session.get(realm, params=query, headers=login.headers, timeout=_SECONDS)
        if reply.status_code in (*_REFUSED, 429) or reply.status_code >= 500:
            return reply
        return {"Authorization": f"Bearer {_token_in(reply)}"}


def _token_in(reply: Response) -> str:
    grant = reply.json() if reply.status_code == 200 else None
    token = isinstance(grant, dict) and (grant.get("token") or grant.get("access_token"))
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
        raise NoToken
    return token


class NoToken(requests.RequestException):
    """The token server neither refused nor gave a token."""


@cache
def _say_once(text: str) -> None:
    ACTIVITY.say(None, text, "yellow")
