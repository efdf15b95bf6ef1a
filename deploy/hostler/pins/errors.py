"""The error that lets a review of pins tell a deleted ref from an origin that cannot be reached."""

from ..errors import Invalid


class Gone(Invalid):
    """The origin answers, and has no such ref."""
