"""Whether the host can run the image, and the service can use its GPUs."""

import ipaddress
import re
from collections.abc import Iterator

from ..config.gateway_service import GatewayService
from ..engines.api.verdicts import Rule, Verdict
from ..release import gpu_choice, listening
from ..release.hardware import VULKAN_ORDER
from ..shared import cdi_specs
from ..shared.builds import gpu_targets
from ..shared.platforms import ARCHITECTURES
from ..shared.sizes import amount
from ..shared.types.hosts import DeviceAccess
from ..shared.types.releases import Gpu
from ..shared.versions import version_numbers
from .candidate import Candidate

ACCESS = Rule("gpu-access", "The service's user cannot open a GPU's device.")
RUNTIME = Rule("gpu-runtime", "A rootless container reaches a GPU through its groups, which needs crun.")
SELINUX = Rule("gpu-selinux", "SELinux would keep the container from its GPUs.")
CDI = Rule("gpu-cdi-version", "This podman cannot read the host's CDI spec.")
MIXED = Rule("gpu-mixed", "An integrated GPU is chosen beside a discrete one.")
CHOICE = Rule("gpu-choice", "Which GPUs the service gets.")
UNSEEN = Rule("gpu-unseen", "`unit` passes a GPU that Hostler does not count.")
ORDER = Rule("gpu-order", "A variable names a Vulkan device that is none of the service's GPUs.")
HARDWARE = Rule("image-hardware", "The image was built for another processor, GPU vendor or GPU target.")
DRIVER = Rule("gpu-driver", "The NVIDIA driver is older than the image's CUDA needs.")
DISK = Rule("disk-space", "The files to download do not fit in the store.")
IDS = Rule("subordinate-ids", "The user has no subordinate IDs, without which podman cannot unpack most images.")
IPV6 = Rule("listen-ipv6", "Rootful podman cannot publish the port on this IPv6 address.")
OPEN_PORT = Rule("open-port", "The port is open to the network with no `api_key`, or a gateway's with no `keys`.")
OPEN_ROUTES = Rule("open-routes", "The port is open to the network, and some paths run the model without the key.")

_ROCM_SIGNS = ("PYTORCH_ROCM_ARCH", "AMDGPU_TARGETS", "ROCM_VERSION", "ROCM_PATH", "HIP_PATH")
_CUDA_SIGNS = ("CUDA_VERSION", "NVIDIA_REQUIRE_CUDA")
_TARGET_LISTS = {"rocm": ("PYTORCH_ROCM_ARCH", "AMDGPU_TARGETS"), "cuda": ("TORCH_CUDA_ARCH_LIST",)}
# The oldest driver for each major version of CUDA.
_DRIVERS = {11: 450, 12: 525, 13: 580}


def rules(candidate: Candidate) -> Iterator[Verdict]:
    yield from _choice(candidate)
    yield from _vulkan(candidate)
    if candidate.launch.gpus and candidate.access:
        yield from _devices(candidate, candidate.access)
        yield from _confinement(candidate, candidate.access)
        if candidate.launch.backend == "cuda":
            yield from _nvidia(candidate, candidate.access)
    elif candidate.launch.gpus:
        yield ACCESS.unknown("Access to the GPUs has not been tried.")
    yield from _image(candidate)
    yield from _disk(candidate)
    yield from _ids(candidate)
    yield from _port(candidate)
    yield from _ipv6(candidate)


def _ids(candidate: Candidate) -> Iterator[Verdict]:
    is_local = candidate.service.image and candidate.service.image.local
    if candidate.image is None and not is_local and (problem := candidate.snapshot["id_problem"]):
        cause, fix = problem
        yield IDS.refuse(f"{cause} So podman cannot unpack an image in which a file is not root's.", fix, ("image",))


def _ipv6(candidate: Candidate) -> Iterator[Verdict]:
    service, address = candidate.service, ipaddress.ip_address(candidate.service.listen)
    if address.version == 4 or service.network == "host" or not candidate.snapshot["rootful"]:
        return
    if not listening.has_own_network(service):
        evidence = "Rootful podman's default network has no IPv6, so no client would reach the server."
    elif address.is_loopback or address.is_unspecified:
        evidence = "Rootful podman does not forward ::1, at which the server would be checked."
    else:
        return
    fix = "Set `network: host`. Or name one address of the host in `listen`, and an IPv6 `Network` in `unit`."
    yield IPV6.refuse(evidence, fix, ("listen",))


def _disk(candidate: Candidate) -> Iterator[Verdict]:
    store, free = candidate.snapshot["store"], candidate.snapshot["machine"]["store_free"]
    if candidate.download_bytes > free:
        evidence = f"{amount(candidate.download_bytes)} are to be fetched, and {store} has room for {amount(free)}."
        yield DISK.refuse(evidence, "Make room, as with `hostler prune`, or name a `reuse` folder.", ("model",))


def _port(candidate: Candidate) -> Iterator[Verdict]:
    service, variable = candidate.service, candidate.engine.key_variable
    if isinstance(service, GatewayService):
        if not (ipaddress.ip_address(service.listen).is_loopback or service.gateway.keys):
            yield OPEN_PORT.warn(
                f"Whoever can reach port {service.port} can use every model.", "Set `keys`.", ("listen",)
            )
        return
    has_key = (
        service.api_key
        or variable in service.secrets
        or variable in service.env
        or candidate.value(*candidate.engine.key_flags)
    )
    if ipaddress.ip_address(service.listen).is_loopback:
        return
    if not has_key:
        fix = "Set `api_key`." if variable else f"{candidate.engine.name} has no keys, so keep the network private."
        yield OPEN_PORT.warn(f"Whoever can reach port {service.port} can use the server.", fix, ("listen",))
    elif routes := candidate.engine.unguarded_routes(service):
        yield OPEN_ROUTES.warn(
            f"The key does not guard {', '.join(routes)}, so whoever can reach port {service.port} can run the model.",
            "Keep `listen` on loopback behind a `gateway` on this host. "
            f"Or let only your gateways and proxies reach the port, and set `ignore: [{OPEN_ROUTES.id}]`.",
            ("listen",),
        )


def _choice(candidate: Candidate) -> Iterator[Verdict]:
    gpus, machine = candidate.launch.gpus, candidate.snapshot["machine"]
    cards = ", ".join(f"{gpu['target']} at {gpu['pci']} ({_size(gpu)})" for gpu in gpus)
    cpu = f"the CPU ({', '.join(machine['cpu_features']) or machine['architecture']})"
    yield CHOICE.inform(f"It is to run on {cards or cpu}, with {amount(machine['ram'])} of RAM.")
    if not gpus and gpu_choice.is_left_to_hostler(candidate.service):
        for gpu in candidate.snapshot["gpus"]:
            yield CHOICE.inform(gpu_choice.why_not_chosen(candidate.service, gpu))
    if len({gpu["integrated"] for gpu in gpus}) > 1:
        yield MIXED.warn(
            "An integrated GPU is chosen beside a discrete one, which has crashed hosts.", "Leave it out.", ("gpus",)
        )


def _size(gpu: Gpu) -> str:
    if gpu["vram"]:
        return amount(gpu["vram"])
    return "shares RAM" if gpu["integrated"] else "size unknown"


def _vulkan(candidate: Candidate) -> Iterator[Verdict]:
    gpus, container = candidate.launch.gpus, candidate.service.unit.get("Container", {})
    by_hand = " ".join([*container.get("AddDevice", []), *container.get("PodmanArgs", [])])
    could = candidate.engine.has_vulkan and any(gpu["backend"] != "cuda" for gpu in candidate.snapshot["gpus"])
    if could and not gpus and "/dev/dri" in by_hand:
        evidence = "`unit` passes /dev/dri, and the service has no GPU, so all its memory is counted against RAM."
        yield UNSEEN.warn(evidence, "Remove that and `gpus: none`, and set `backend: vulkan`.", ("unit",))
    positions = re.findall(r"[0-9]{1,9}", candidate.env.get(VULKAN_ORDER, ""))
    if candidate.launch.backend == "vulkan" and (past := [each for each in positions if int(each) >= len(gpus)]):
        evidence = f"{VULKAN_ORDER} names device {past[0]}, and the last GPU is {len(gpus) - 1}, so the CPU would work."
        yield ORDER.warn(evidence, "Remove it, and put the GPUs in order in `gpus`.", ("env", VULKAN_ORDER))


def _devices(candidate: Candidate, access: DeviceAccess) -> Iterator[Verdict]:
    user = candidate.snapshot["user"]
    # One fix serves all the devices of a group.
    for group in dict.fromkeys(access["denied"].values()):
        devices = ", ".join(device for device, its_group in access["denied"].items() if its_group == group)
        if group is None:
            yield ACCESS.refuse(f"The host has no {devices}.", "Load the GPU's driver.", ("gpus",))
            continue
        join = "" if group in access["configured_groups"] else f"`usermod -aG {group} {user}`, then "
        fix = f"As root, run {join}`systemctl restart user@{access['uid']}`, which restarts {user}'s services."
        if group == "root":
            fix = "Give the GPU to a group such as render with a udev rule, or set `rootful: true`."
        yield ACCESS.refuse(f"{user}'s systemd cannot open {devices}, of the group {group}.", fix, ("gpus",))


def _confinement(candidate: Candidate, access: DeviceAccess) -> Iterator[Verdict]:
    container = candidate.service.unit.get("Container", {})
    own_runtime = "--runtime" in str([container.get(key) for key in ("GlobalArgs", "PodmanArgs")])
    if access["through_groups"] and not (access["runtime"] or "").startswith("crun") and not own_runtime:
        device = access["through_groups"][0]
        evidence = f"podman uses {access['runtime']}, which drops the group that may open {device}."
        yield RUNTIME.refuse(evidence, "Install crun and make it podman's runtime, or set `rootful: true`.")
    unlabelled = container.get("SecurityLabelDisable") or ["true"]
    if access["selinux_blocks"] and unlabelled[-1].lower() in ("false", "no", "0", "off"):
        evidence = "SELinux is enforcing, the container is labelled, and container_use_devices is off."
        yield SELINUX.refuse(evidence, "Run `setsebool -P container_use_devices on` as root.", ("unit",))


def _nvidia(candidate: Candidate, access: DeviceAccess) -> Iterator[Verdict]:
    podman, spec = candidate.snapshot["podman"], access["cdi_version"]
    if podman and cdi_specs.is_too_new(spec, podman["version"]):
        evidence = f"The CDI spec has version {spec}, and podman {podman['version']} reads up to 0.6."
        command = f"nvidia-ctk cdi generate --feature-flag {cdi_specs.OLDER_FORMAT}"
        fix = f"Upgrade to podman 5.1, or write it with `{command}`."
        yield CDI.refuse(evidence, fix)
    if candidate.image:
        yield from for_cuda(candidate, version_numbers(candidate.image["env"].get("CUDA_VERSION", "")), "has")


def for_cuda(candidate: Candidate, cuda: tuple[int, ...], has: str) -> Iterator[Verdict]:
    driver = candidate.access["nvidia_driver"] if candidate.access and candidate.launch.backend == "cuda" else None
    if driver and cuda and version_numbers(driver) < (oldest := _DRIVERS.get(cuda[0], 0),):
        # Data-centre cards can still run it, with the compatibility libraries that some images hold.
        evidence = f"The image {has} CUDA {cuda[0]}, which needs driver {oldest}, and the host has {driver}."
        yield DRIVER.warn(evidence, "Upgrade the driver, or choose an image with an older CUDA.", ("image",))


def platform(candidate: Candidate) -> str | None:
    """The host's architecture, as images name it."""
    return ARCHITECTURES.get(candidate.snapshot["machine"]["architecture"])


def _image(candidate: Candidate) -> Iterator[Verdict]:
    if candidate.image is None:
        return
    env, backend, key = candidate.image["env"], candidate.launch.backend, ("image",)
    own = platform(candidate)
    if own and candidate.image["architecture"] not in (own, ""):
        yield HARDWARE.refuse(
            f"The image is for {candidate.image['architecture']}, and the host is {own}.", "Choose another image.", key
        )
    made_for = {name for name, signs in (("rocm", _ROCM_SIGNS), ("cuda", _CUDA_SIGNS)) if set(signs) & set(env)}
    if len(made_for) == 1 and backend not in made_for:
        evidence = f"The image's variables show a {made_for.pop()} build, and the service runs on {backend}."
        # Some engines' GPU builds also run on the CPU.
        yield (HARDWARE.warn if backend == "cpu" else HARDWARE.refuse)(
            evidence, "Choose another image, or correct `gpus`.", key
        )
    if candidate.build is None:
        listed = next((env[name] for name in _TARGET_LISTS.get(backend or "", ()) if env.get(name)), "")
        built = gpu_targets.named_in(listed, backend or "")
        yield from for_targets(candidate, built, "The image was built", "Build it from `git`, or choose another image.")


def for_targets(candidate: Candidate, built: list[str], subject: str, fix: str) -> Iterator[Verdict]:
    if not built or "HSA_OVERRIDE_GFX_VERSION" in {
        **candidate.env,
        **(candidate.image["env"] if candidate.image else {}),
    }:
        return
    for target, backend in sorted({(gpu["target"], gpu["backend"]) for gpu in candidate.launch.gpus}):
        runs = gpu_targets.runs(target, built, backend)
        if runs != "yes":
            say = HARDWARE.refuse if runs == "no" else HARDWARE.warn
            yield say(f"{subject} for {', '.join(built)}, and the GPU is {target}.", fix, ("image",))
