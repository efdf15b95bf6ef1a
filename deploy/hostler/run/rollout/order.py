"""What one host is asked to switch."""

from dataclasses import dataclass, field

from ...shared.types.switches import Change, Purpose


@dataclass(frozen=True)
class Order:
    action: Purpose
    # The changes of each switch.
    switches: list[list[Change]] = field(default_factory=list)
    secrets: dict[str, str] = field(default_factory=dict)
    stops: bool = False
    # Earlier switches to take back.
    undo: list[str] = field(default_factory=list)
    undo_words: list[str] = field(default_factory=list)
    # All that it does is reload a gateway.
    only_reloads: bool = False
    # For an undo, the services that it changes.
    undone: list[str] = field(default_factory=list)

    @property
    def changes(self) -> list[Change]:
        return [change for changes in self.switches for change in changes]

    @property
    def starts_a_server(self) -> bool:
        return bool(self.undo) or any(change["restart"] and change["state"] == "running" for change in self.changes)

    @property
    def interrupts_service(self) -> bool:
        return self.starts_a_server or self.stops or any(change["replaces"] for change in self.changes)

    @property
    def takes_a_server_down(self) -> bool:
        return self.interrupts_service and not self.only_reloads

    @property
    def services(self) -> list[str]:
        changing = (each["service"] for each in self.changes if each["restart"] or each["state"] != "running")
        return list(dict.fromkeys([*changing, *self.undone]))

    @property
    def only_takes_away(self) -> bool:
        return not self.starts_a_server and (self.stops or any(change["state"] == "absent" for change in self.changes))
