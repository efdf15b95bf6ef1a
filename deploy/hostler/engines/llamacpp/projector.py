"""Says whether a launch of llama.cpp takes images."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...shared.sizes import amount
from ..api.verdicts import Rule, Verdict

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts

PROJECTOR = Rule("model-projector", "Which of the model's projectors (mmproj) llama.cpp gets, or why it gets none.")


def rules(facts: "LaunchFacts") -> Iterator[Verdict]:
    launch = facts.launch
    if launch.projector:
        size = amount(launch.sizes[launch.projector])
        yield PROJECTOR.inform(
            f"It gets the projector {launch.projector} ({size}), for images or sound. "
            "`no-mmproj: true` in `args` leaves that out."
        )
    elif launch.spare_projectors:
        names = ", ".join(launch.spare_projectors[:4])
        yield PROJECTOR.warn(
            f"It gets no projector, so a request with an image will fail. Beside the model there is {names}.",
            "Add the one that is this model's to `include`, or set `no-mmproj: true` in `args`.",
            ("model",),
        )
