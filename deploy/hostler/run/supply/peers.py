"""Lets a host that has files serve them to the others, with a certificate and a token made for this run."""

import datetime
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache

import gevent
import gevent.event

from ...console.activity import ACTIVITY
from ...errors import HostlerError
from ...remote import jobs
from ...shared import actions
from ...shared.types.files import Listening, Offer, Peer
from ...shared.types.progress import Step
from ..fleet.host import Host


@cache
def _identity() -> tuple[str, str]:
    """The certificate and its key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "hostler")])
    # Wide, since hosts' clocks may be wrong. Nobody trusts it after this run.
    now, margin = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=30)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - margin, now + margin
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem).decode(), private.decode()


@contextmanager
def offered(holder: Host, files: dict[str, str]) -> Iterator[Peer | None]:
    """`files` has each one's path by its digest. Gives None if the holder does not or cannot listen."""
    config = holder.declared.config
    if not config.sharing:
        yield None
        return
    certificate, key = _identity()
    job, token = f"share-{secrets.token_hex(4)}", secrets.token_urlsafe(32)
    listening = gevent.event.AsyncResult()

    def on_progress(step: Step, detail: str) -> None:
        if step == "listening":
            listening.set(json.loads(detail))

    def serve(port: int) -> None:
        offer: Offer = {"job": job, "files": files, "port": port, "token": token, "identity": certificate + key}
        try:
            jobs.run(holder.link, job, actions.SHARE_FILES, offer, on_progress, background=True)
        except HostlerError as error:
            ACTIVITY.say(holder.name, error.message, "yellow")
        if not listening.ready():
            listening.set(None)

    # A fixed port serves one offer at a time.
    with holder.sharing_turn if config.sharing_port else nullcontext(), holder.link.offer_turns:
        serving = gevent.spawn(serve, config.sharing_port or 0)
        try:
            place: Listening | None = listening.get()
            if place is None:
                yield None
            else:
                addresses, port = place["addresses"], place["port"]
                yield {
                    "name": holder.name,
                    "addresses": addresses,
                    "port": port,
                    "token": token,
                    "certificate": certificate,
                }
        finally:
            with suppress(HostlerError):
                holder.link.call(actions.STOP_SHARING, job)
            serving.join(5)
            serving.kill()
