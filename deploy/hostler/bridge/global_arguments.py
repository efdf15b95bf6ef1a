"""Sorts pyinfra's global arguments into those that an operation honours, and those that it refuses by name."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from pyinfra import logger
from pyinfra.api import Config
from pyinfra.api.arguments import all_argument_meta
from pyinfra.context import ctx_config

from ..config.schema import HostConfig
from ..errors import Invalid

# What an operation honours that acts on the whole fleet, and what one does that acts on each host alone.
FOR_FLEET = frozenset(["name", "_if", "_ignore_errors", "_continue_on_error", "_sudo", "_sudo_user", "_sudo_password"])
FOR_EACH_HOST = FOR_FLEET | {"_serial", "_parallel", "_run_once", "_retries", "_retry_delay"}

_ACCOUNT = "Hostler changes its account only through sudo."
_INSTEAD = {
    **dict.fromkeys(["_serial", "_parallel"], "Use `rollout:` for the order of hosts."),
    **dict.fromkeys(["_su_user", "_doas", "_doas_user", "_dzdo", "_dzdo_user"], _ACCOUNT),
    **dict.fromkeys(["_retries", "_retry_delay", "_retry_until"], "Builds and downloads resume by themselves."),
    "_run_once": "Use `_if` or --limit to choose hosts.",
    "_timeout": "Its work runs on the host, and would go on. A service has `load_timeout` and `smoke.timeout`.",
    "_env": "Use `env`, or `build_args` for a build.",
}
_NO_SHELL = "It runs no shell command."
_DEFAULTS = Config()


class GlobalArguments:
    def __init__(self, operation: str, host: Any, given: Mapping[str, Any]) -> None:
        self._operation, self._host, self._given = operation, host, given
        self._config = ctx_config.get() or host.state.config

    def value(self, key: str) -> Any:
        if key in self._given:
            return self._resolved(key, self._given[key])
        of_deploy = self._host.current_deploy_kwargs or {}
        return self._resolved(key, of_deploy[key]) if key in of_deploy else self._for_all_operations(key)

    def _for_all_operations(self, key: str) -> Any:
        """From the host's data, `config.py` or the command line."""
        return self._resolved(key, self._host.data.get(key, all_argument_meta[key].default(self._config)))

    def _resolved(self, key: str, value: Any) -> Any:
        handler = all_argument_meta[key].handler
        return handler(self._config, value) if handler else value

    def _is_meant_for_it(self, key: str) -> bool:
        return key in self._given or self.value(key) != self._for_all_operations(key)

    def require_only(self, honoured: Collection[str]) -> None:
        for key, meta in all_argument_meta.items():
            # pyinfra fills PARALLEL in, and it does limit how many hosts Hostler connects to at once.
            unset = meta.default(self._config if key == "_parallel" else _DEFAULTS)
            if key not in honoured and self.value(key) != unset and (self.value(key) or unset):
                self._object_to(key, _INSTEAD.get(key, _NO_SHELL))

    @property
    def account(self) -> str | None:
        """None for the SSH user."""
        return (self.value("_sudo_user") or "root") if self.value("_sudo") else None

    def require_sudo_for_its_user(self) -> None:
        if self.value("_sudo_user") and not self.value("_sudo"):
            self._object_to("_sudo_user", "Add `_sudo=True`.")

    def require_account_of(self, config: HostConfig) -> None:
        """Every command has to find the services where a deploy has put them, so only the config can say where."""
        own, user = "root" if config.rootful else config.run_as, self.value("_sudo_user")
        advice = "The services' account is set with `rootful` or `run_as`, and this one differs."
        if user and user != own:
            self._object_to("_sudo_user", advice)
        elif not user and self.account != own and (self.account or "_sudo" in self._given):
            self._object_to("_sudo", advice)

    def _object_to(self, key: str, advice: str) -> None:
        """A setting for all operations may be there for the deploy's others, so it is only warned of."""
        if self._is_meant_for_it(key):
            raise Invalid(f"{self._operation} cannot take `{key}`. {advice} Nothing was changed.")
        _warn_once(f"`{key}` is set for all operations, and does not apply to Hostler's. {advice}")


@cache
def _warn_once(text: str) -> None:
    logger.warning(text)
