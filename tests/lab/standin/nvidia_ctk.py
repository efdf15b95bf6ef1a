#!/usr/bin/python3
"""A stand-in nvidia-ctk. Its spec follows the GPUs and the driver that the stand-in nvidia-smi reports."""

import json
import sys
from pathlib import Path

# As in the toolkit's pkg/nvcdi: lib-wsl.go makes only `all`, and lib-csv.go has no UUID for a Jetson's one GPU.
NAMED_BY = {"linux": ("index", "uuid"), "jetson": ("index",), "wsl": ()}


def library_of(gpus):
    return f"/usr/lib/nvidia/libcuda.so.{gpus[0]['driver_version']}"


def spec(gpus):
    keys = NAMED_BY[gpus[0].get("platform", "linux")]
    devices = {str(gpu[key]): [gpu] for key in keys for gpu in gpus} | {"all": gpus}
    library = library_of(gpus)
    return {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [
            {"name": name, "containerEdits": {"deviceNodes": [{"path": f"/dev/nvidia{gpu['index']}"} for gpu in cards]}}
            for name, cards in devices.items()
        ],
        "containerEdits": {
            "deviceNodes": [{"path": "/dev/nvidiactl"}],
            "mounts": [{"hostPath": library, "containerPath": library, "options": ["ro", "nosuid", "nodev", "bind"]}],
        },
    }


def as_yaml(value, indent=""):
    if isinstance(value, dict):
        return "".join(f"\n{indent}{key}:{as_yaml(item, indent + '  ')}" for key, item in value.items())
    if isinstance(value, list):
        return "".join(f"\n{indent}- {as_yaml(item, indent + '  ').lstrip()}" for item in value)
    return f' "{value}"' if value.isdigit() else f" {value}"


def render(gpus, form="yaml"):
    return f"---{as_yaml(spec(gpus))}\n" if form == "yaml" else json.dumps(spec(gpus), indent=2) + "\n"


def main(words):
    forms = {(): "yaml", ("--format=yaml",): "yaml", ("--format=json",): "json"}
    if words[:2] != ("cdi", "generate") or words[2:] not in forms:
        sys.exit("This stand-in knows only `cdi generate [--format=yaml|json]`.")
    sys.stdout.write(render(json.loads(Path("/var/lib/lab/nvidia-gpus.json").read_text()), forms[words[2:]]))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
