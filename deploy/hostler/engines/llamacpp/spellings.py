"""The options that Hostler reads, under each of their flags and as the variable that stands for them."""

from typing import Any, Final

from ...config.schema import Service
from ..api.flag_lookup import FlagLookup

FLAG_FORMS: Final = ("underscores",)
PROJECTOR = "--mmproj"
METHOD = "--spec-type"
METRICS = "--metrics"
_TRUE, _FALSE = ("1", "true", "on", "enabled"), ("0", "false", "off", "disabled")


def option(service: Service, *spellings: str) -> Any:
    """What the user has set, or None. The first spelling names the variable. A secret's value is just True."""
    flags = FlagLookup(service.args, None, FLAG_FORMS, {})
    if flag := flags.flag(*spellings):
        return service.args[flag]
    variable = "LLAMA_ARG_" + spellings[0][2:].upper().replace("-", "_")
    return True if variable in service.secrets else service.env.get(variable)


def is_router(service: Service) -> bool:
    """With no model, llama.cpp starts a server for each model of a folder or a preset that a request names."""
    return service.model is None and bool(option(service, "--models-dir") or option(service, "--models-preset"))


def sleeps(service: Service) -> bool:
    seconds = option(service, "--sleep-idle-seconds")
    return bool(seconds) and str(seconds) != "-1"


def own_metrics(service: Service) -> bool | None:
    """Whether the user has turned them on or off, or None. The variable is not named after the flag."""
    if METRICS in service.args:
        return service.args[METRICS] is not False
    variable = "LLAMA_ARG_ENDPOINT_METRICS"
    if variable in service.secrets:
        return True
    return service.env[variable].lower() in _TRUE if variable in service.env else None


def own_projector(service: Service) -> str | None:
    """The path that the user gives. It is empty if they want none, and None if they leave it to Hostler."""
    if (path := option(service, PROJECTOR, "-mm")) is not None:
        return path if isinstance(path, str) else ""
    refused = str(option(service, "--no-mmproj", "--no-mmproj-auto")).lower() in _TRUE
    is_off = refused or str(option(service, "--mmproj-auto")).lower() in _FALSE
    return "" if is_off or option(service, "--mmproj-url") else None
