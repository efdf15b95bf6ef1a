"""The last way for a file to reach a host: through the controller, from its disk, another host or the origin."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial

from ...errors import HostlerError, Unreachable
from ...remote import tunnel
from ...shared import actions
from ...shared.meter import Meter
from ...shared.sizes import MIB
from ...shared.types.files import Delivery, FileTail, WantedFile
from ...shared.types.images import ImageParts
from ...shared.types.progress import Progress
from ..fleet.host import Host

# Behind a firewall that drops packets, each try takes minutes. After this many, no host is taken to have a route.
HOSTS_THAT_TRY = 3
_HOLDER_SILENCE_SECONDS = 120
Chunks = Generator[bytes, None, None]
# Gives the files' chunks, and an empty one at each file's end.
Reader = Callable[[list[FileTail]], Chunks]


def deliver(host: Host, label: str, files: dict[str, WantedFile], read: Reader, progress: Progress) -> None:
    """The keys of `files` say where `read` finds them. All go in one SSH command, and a cut-off one resumes."""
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


def deliver_parts(
    host: Host, tag: str, label: str, places: dict[str, WantedFile], read: Reader, progress: Progress
) -> ImageParts:
    """Returns what the host needs in order to find the files."""
    parts: ImageParts = {"store": host.plan.snapshot["store"], "tag": tag, "files": list(places.values())}
    lacking = host.link.call(actions.EXPECT_IMAGE_PARTS, parts)
    if wanted := {place: file for place, file in places.items() if file["digest"] in lacking}:
        deliver(host, label, wanted, read, progress)
    return parts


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
        stream.settimeout(_HOLDER_SILENCE_SECONDS)
        with stream.makefile("rb") as frames, suppress(OSError, ValueError):
            while True:
                length = int(frames.readline())
                if len(chunk := frames.read(length)) < length:
                    break
                yield chunk
    # Ending quietly would pass for the end of the file. Its hash would then be wrong, and all of it discarded.
    raise HostlerError(f"{holder.name} stopped sending. Apply again to carry on.")


def from_origin(token: str | None, progress: Progress, wanted: list[FileTail]) -> Chunks:
    from ...remote import patient_download

    get = partial(patient_download.with_token, token)
    for tail in wanted:
        yield from patient_download.stream(get, tail["place"], tail["start"], progress)
        yield b""
