"""The engine's command line and variables."""

from dataclasses import dataclass
from typing import Any

from ..engines.api import arguments
from ..engines.api.launch import DRAFT, MODEL, ROCM_ENV, Launch
from ..errors import HostlerError
from ..shared.types.hosts import Snapshot
from ..shared.types.images import ImageRecord
from ..shared.types.releases import Node
from . import drafts, image, listening
from .hardware import Hardware
from .inputs import Inputs


@dataclass(frozen=True)
class Command:
    launch: Launch
    # None while it is the command of an image that does not exist yet.
    binary: str | None
    args: dict[str, Any]
    rows: list[list[str]]
    env: dict[str, str]
    launcher: list[str]

    @property
    def argv(self) -> list[str]:
        words = [*filter(None, [self.binary]), *(word for row in self.rows for word in row)]
        return [word.replace(MODEL, self.launch.model or "").replace(DRAFT, self.launch.draft or "") for word in words]


def compose(
    inputs: Inputs,
    hardware: Hardware | None,
    record: ImageRecord | None,
    offloaders: int = 1,
    snapshot: Snapshot | None = None,
    node: Node | None = None,
) -> Command:
    """Without hardware or an image, it leaves out what depends on them. `node` is for where there is no hardware."""
    service, engine = inputs.service, inputs.engine
    inside = {key: mount.inside for key, mount in inputs.mounts.items()}
    probe = image.probe(inputs)
    answer = record["probes"].get(probe["key"]) if record and probe else None
    model = inputs.mounts.get(("model",))
    name, *other_names = engine.served_names(service) or [inputs.name]
    launch = Launch(
        service=service,
        name=name,
        other_names=other_names,
        host=listening.engine_address(inputs, snapshot),
        model=inside.get(("model",)),
        draft=inside.get(("draft",)),
        adapters={key[1]: path for key, path in inside.items() if key[0] == "adapters"},
        backend=hardware.backend if hardware else service.backend,
        gpus=hardware.gpus if hardware else (),
        machine=hardware.machine if hardware else None,
        answer=answer,
        offloaders=offloaders,
        node=hardware.node if hardware else node,
        dialect=inputs.dialect,
        draft_head=drafts.of(inputs, snapshot).head,
        projector=model.path_of(model.projector.chosen) if model and model.projector.chosen else None,
        spare_projectors=model.projector.spare if model else (),
        sizes={path: size for mount in inputs.mounts.values() for path, size in mount.sizes.items()},
    )
    rows = engine.words(launch)
    binary: str | None
    if engine.binaries:
        binary = service.binary or (answer and answer["binary"]) or engine.binaries[0]
    else:
        rows = rows or ([record["facts"]["command"]] if record else [])
        if rows and not rows[0]:
            raise HostlerError("The image has no command of its own. Give the service a `command`.")
        binary, rows = (rows[0][0], [rows[0][1:], *rows[1:]]) if rows else (None, [])
    args = arguments.with_defaults(engine.default_args(launch), service.args)
    rows += arguments.rows(args, answer["flags"].__contains__ if answer else engine.probably_has)
    defaults = {
        **engine.cache_env(service),
        **engine.env(launch),
        **(ROCM_ENV if launch.backend == "rocm" else {}),
        **(hardware.env() if hardware else {}),
    }
    env = {**{name: value for name, value in defaults.items() if name not in service.secrets}, **service.env}
    return Command(launch, binary, args, [row for row in rows if row], env, engine.launcher(service))
