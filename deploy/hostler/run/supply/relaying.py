"""The last way for a file to reach a host: through the controller, from its disk, another host or the origin."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from ...errors import HostlerError, Unreachable
from ...remote import tunnel
from ...shared import actions
from ...shared.meter import Meter
from ...shared.sizes import MIB
from ...shared.types.files import Delivery, FileTail, WantedFile
from ...shared.types.progress import Progress
from ..fleet.host import Host

if TYPE_CHECKING:
    from requests import Response

# Behind a firewall that drops packets each try takes minutes, so the rest are taken to have no route either.
HOSTS_THAT_TRY = 3
Chunks = Generator[bytes, None, None]
# Gives the files' chunks, and an empty one at each file's end.
Reader = Callable[[list[FileTail]], Chunks]
# Takes a URL and headers, and gives a streamed response.
Get = Callable[[str, dict[str, str]], "Response"]


def deliver(host: Host, label: str, files: dict[str, WantedFile], read: Reader, progress: Progress) -> None:
    """`files` are by where `read` finds them. All go in one SSH command, and one that was cut off carries on."""
    places = {file["digest"]: place for place, file in files.items()}
    unique = [files[place] for place in places.values()]
    delivery: Delivery = {"store": host.plan.snapshot["store"], "files": unique, "offsets": []}
    offsets = delivery["offsets"] = host.link.call(actions.MEASURE_DELIVERY, delivery)
    meter = Meter("upload", label, {file["digest"]: file["size"] for file in unique}, progress)

    def framed() -> Iterator[bytes]:
        for file, done in zip(unique, offsets, strict=True):
            count = meter.of(file["digest"])
            while chunk := next(chunks):
                done += len(chunk)
                count(done, file["size"])
                yield b"%d\n%b" % (len(chunk), chunk)
            yield b"0\n"

    tails = [FileTail(place=place, start=start) for place, start in zip(places.values(), offsets, strict=True)]
    with closing(read(tails)) as chunks:
        host.link.upload(actions.RECEIVE_FILES, delivery, framed())


def from_disk(wanted: list[FileTail]) -> Chunks:
    for tail in wanted:
        try:
            with open(tail["place"], "rb") as file:
                file.seek(tail["start"])
                while chunk := file.read(MIB):
                    yield chunk
        except OSError as error:
            raise HostlerError(f"{tail['place']} cannot be read: {error.strerror}.") from None
        yield b""


def from_host(holder: Host, wanted: list[FileTail]) -> Chunks:
    with (
        suppress(Unreachable),
        holder.link.reading_turns,
        closing(tunnel.open_socket(holder.link, actions.SEND_FILES, wanted)) as stream,
    ):
        stream.settimeout(120)
        with stream.makefile("rb") as frames, suppress(OSError, ValueError):
            while True:
                length = int(frames.readline())
                if len(chunk := frames.read(length)) < length:
                    break
                yield chunk
    # An end that is taken for the file's would cost the taker all that it has.
    raise HostlerError(f"{holder.name} stopped sending. Apply again to carry on.")


def with_token(token: str | None, url: str, headers: dict[str, str]) -> "Response":
    import requests

    # requests drops the token when a redirect leaves the server.
    login = {"Authorization": f"Bearer {token}"} if token else {}
    return requests.get(url, headers=headers | login, stream=True, timeout=60)


def from_origin(get: Get, wanted: list[FileTail]) -> Chunks:
    for tail in wanted:
        yield from _download(get, tail["place"], tail["start"])
        yield b""


def _download(get: Get, url: str, start: int) -> Iterator[bytes]:
    import requests

    shown = url.partition("?")[0]
    try:
        with get(url, {"Accept-Encoding": "identity", **({"Range": f"bytes={start}-"} if start else {})}) as reply:
            if reply.status_code == 416:
                return
            if not reply.ok:
                raise HostlerError(
                    f"The host cannot reach {shown}, and it answers the controller with {reply.status_code}."
                )
            surplus = start if reply.status_code == 200 else 0
            for chunk in reply.iter_content(MIB):
                if len(chunk) > surplus:
                    yield chunk[surplus:]
                surplus = max(surplus - len(chunk), 0)
    except requests.RequestException as error:
        raise HostlerError(
            f"Neither the host nor the controller can download {shown} ({type(error).__name__}). "
            "Apply again to carry on."
        ) from None
