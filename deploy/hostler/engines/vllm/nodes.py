"""vLLM's own multi-node mode."""

from collections.abc import Iterator

from ...config.schema import Service
from ...config.validation import KeyProblem
from ..api.launch import Launch
from .spellings import DATA, PIPELINE, PREFILL, TENSOR, among
from .user_flags import flags_of

_DERIVED = {
    **dict.fromkeys(["--nnodes", "--node-rank", "--headless"], "nodes"),
    "--master-addr": "node_address",
    "--master-port": "node_port",
}


def args(launch: Launch) -> dict[str, object]:
    node = launch.node
    if node is None:
        return {}
    flags, here = flags_of(launch), max(len(launch.gpus), 1)
    ranks = here * len(node["hosts"]) // (flags.size(DATA) * flags.size(PREFILL))
    if launch.machine is None and launch.service.gpus != "none":
        sizes = {}  # They follow from the GPUs, and no host has been asked.
    elif flags.flag(PIPELINE):
        sizes = {} if flags.flag(TENSOR) else {TENSOR: ranks // flags.size(PIPELINE)}
    elif flags.flag(TENSOR):
        sizes = {PIPELINE: ranks // flags.size(TENSOR)}
    else:
        # Tensor parallelism talks at every layer, so it stays inside a host.
        sizes = {TENSOR: min(here, ranks), PIPELINE: ranks // here}
    return {
        **{flag: str(max(size, 1)) for flag, size in sizes.items()},
        "--nnodes": str(len(node["hosts"])),
        "--node-rank": str(node["rank"]),
        "--master-addr": node["head_address"],
        "--master-port": str(node["port"]),
        **({"--headless": True} if node["rank"] else {}),
    }


def env(launch: Launch) -> dict[str, str]:
    node = launch.node
    if node is None:
        return {}
    return {
        "VLLM_HOST_IP": node["address"],
        **dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], node["interface"]),
    }


def problems(service: Service) -> Iterator[KeyProblem]:
    flags = among(service.args)
    for name, key in _DERIVED.items():
        if service.nodes and (flag := flags.flag(name)):
            yield ("args", flag), f"follows from `{key}`. Remove it."
