"""What the user has set, through `args`, `settings`, `env` or `secrets`."""

from ..api.flag_lookup import FlagLookup
from ..api.launch import Launch
from . import settings
from .spellings import among


def flags_of(launch: Launch) -> FlagLookup:
    return among({**settings.to_args(launch), **launch.service.args}, launch.answer)


def variable_of(launch: Launch, *names: str) -> str | None:
    return next((name for name in names if name in launch.service.env or name in launch.service.secrets), None)
