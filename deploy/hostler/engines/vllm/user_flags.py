"""The flags that the user has set, through `args` or `settings`."""

from ..api.flag_lookup import FlagLookup
from ..api.launch import Launch
from . import settings
from .spellings import among


def flags_of(launch: Launch) -> FlagLookup:
    return among({**settings.to_args(launch), **launch.service.args}, launch.answer)
