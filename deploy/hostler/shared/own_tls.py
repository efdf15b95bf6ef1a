"""TLS to a host's own gateway, from that host or through its SSH connection."""

from __future__ import annotations

import socket


def wrap(connection: socket.socket) -> socket.socket:
    """The certificate is not verified: it names the host as clients know it, and the way there is safe already."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(connection)
