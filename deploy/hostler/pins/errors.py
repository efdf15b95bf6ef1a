"""The errors that tell a ref that is not there from other mistakes, and from an origin that cannot be reached."""

from ..config.problems import BadConfig
from ..errors import Invalid


class Gone(Invalid):
    """The origin answers, and has no such ref."""


class Unpinnable(BadConfig):
    """The config is valid, and its origins cannot resolve these refs."""
