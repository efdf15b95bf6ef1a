"""The address at which SSH reaches a host. No host is contacted for it."""

import socket

from ...errors import HostlerError
from ...remote.commands import Connection


def of(connection: Connection) -> str | None:
    """None if its name does not resolve here. Of several, the same one every time."""
    try:
        found = socket.getaddrinfo(connection.host_name, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError, HostlerError):
        return None
    return min((family != socket.AF_INET, str(place[0])) for family, _, _, _, place in found)[1]
