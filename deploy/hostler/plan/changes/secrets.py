"""Which secrets have come, gone or got another value. A release knows only the names of their versions."""

from ...config.gateway_service import OWN_KEY, TLS_VARIABLES
from ...release.assembly import UNKNOWN_ID
from ...shared.types.releases import Release
from .comparison import Comparison


def name_of(variable: str, *releases: Release) -> str:
    """By the key in the config, as the first of these releases that knows it has it."""
    for release in releases:
        if "gateway" in release and (key := _gateways_keys(release).get(variable)):
            return key
        if "gateway" not in release and "settings" in release and (key := release["settings"]["secrets"].get(variable)):
            return key if key.endswith(variable) else f"{key} ({variable})"
    return f"secret {variable}"


def _gateways_keys(release: Release) -> dict[str, str]:
    routing = release["gateway"]["routing"]
    return {
        OWN_KEY: "the gateway's own key",
        **{variable: f"gateway.tls.{key}" for key, variable in TLS_VARIABLES.items()},
        **{variable: f"gateway.keys.{name}" for name, variable in routing["clients"].items()},
        **{key: f"the gateway's key for {each['service']}" for each in routing["replicas"] for key in each["keys"][:1]},
    }


def secrets(both: Comparison) -> None:
    old, new = both.old["secrets"], both.new["secrets"]
    # A version's name is made of the service's too.
    can_compare = both.old["service"] == both.new["service"]
    for variable in old | new:
        name = name_of(variable, both.new, both.old)
        if variable in old and variable in new:
            if can_compare and new[variable] not in (old[variable], UNKNOWN_ID):
                both.say(name, "has a new value", cause="secret")
        elif not both.is_gateway or name.startswith("gateway."):  # An engine's key comes and goes with its route.
            both.say(name, "added" if variable in new else "removed")
    both.claim(r"unit Secret=.*,type=env,target=\w+$")
