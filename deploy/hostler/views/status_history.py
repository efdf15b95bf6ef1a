"""The last figures of each service and GPU, as the graphs of `status --watch`."""

from collections import deque

from ..console import graphs
from .status import HostStatus

LENGTH = 12


class History:
    def __init__(self, levels: str) -> None:
        self._levels = levels
        self._hosts: dict[str, deque[HostStatus]] = {}

    def add(self, host: str, status: HostStatus) -> None:
        self._hosts.setdefault(host, deque(maxlen=LENGTH)).append(status)

    def requests(self, host: str, service: str) -> str:
        """Running and waiting together."""
        rows = [each.services.get(service) for each in self._hosts.get(host, ())]
        return self._graph(
            [
                row.requests_running + (row.requests_waiting or 0) if row and row.requests_running is not None else None
                for row in rows
            ]
        )

    def tokens(self, host: str, service: str) -> str:
        rows = [each.services.get(service) for each in self._hosts.get(host, ())]
        return self._graph([row.tokens_per_second if row else None for row in rows])

    def gpu(self, host: str, pci: str) -> str:
        shares = [{gpu["pci"]: gpu["busy_share"] for gpu in each.gpus}.get(pci) for each in self._hosts.get(host, ())]
        return self._graph(shares, top=1)

    def _graph(self, values: list[float | None], top: float | None = None) -> str:
        return graphs.sparkline(values, LENGTH, self._levels, top)
