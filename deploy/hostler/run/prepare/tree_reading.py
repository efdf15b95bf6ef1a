"""Reads a working tree for `doctor`, which sends a host nothing. The host's code runs on the controller instead."""

import tempfile
from functools import partial

from ...errors import HostlerError
from ...pins import working_trees
from ...remote.channels import Channel, LocalChannel
from ...remote.link import Link
from ...shared import actions, git_shipments
from ...shared.failure import Failure
from ...shared.types.images import SourceFacts, SourceQuestion
from ...shared.types.progress import Progress
from ...shared.types.sources import MirrorAddress


class _ToController:
    reconnections = 0
    host_name = "localhost"

    def open(self, command: str) -> Channel:
        return LocalChannel(command)

    def reconnect(self) -> None:
        """There is no connection to lose."""

    def sudo_password(self) -> str:
        raise HostlerError("Reading a working tree needs no sudo.")


def read(question: SourceQuestion, progress: Progress) -> SourceFacts:
    build = question["build"]
    try:
        with tempfile.TemporaryDirectory(prefix="hostler-") as store:
            for source in working_trees.behind(build).sources:
                address = MirrorAddress(store=store, url=source.url, commit=source.commit, main_url=build["git"])
                files_alone = source._replace(shallow=[source.commit], tags={})
                ask = partial(git_shipments.holdings, address)
                if shipment := git_shipments.pack(files_alone, address, ask, f"{store}/pack"):
                    git_shipments.take(shipment, f"{store}/pack")
            here: SourceQuestion = {**question, "store": store}
            return Link(_ToController(), rootful=False).call(actions.READ_SOURCE, here, progress)
    except (Failure, HostlerError) as error:
        # Never `Unreachable`, which would be taken to be about the host.
        raise HostlerError(error.message, error.log) from None
