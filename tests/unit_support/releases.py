"""From YAML text to the release that a host should run."""

import hashlib
from dataclasses import replace

from hostler.pins.lockfile import Lockfile, refs_of
from hostler.release import assembly, fact_keys, inputs, rendering, uploads

from . import projects, snapshots

COMMIT = "c0" * 20
DIGEST = "sha256:" + "d1" * 32
HUB_FILES = ("README.md", "config.json", "model.safetensors", "tokenizer.json", "model.gguf")


def wanted(
    root,
    text,
    snapshot=None,
    *,
    pinned=True,
    commit=COMMIT,
    digest=DIGEST,
    hub_files=HUB_FILES,
    built=True,
    image_env=None,
    image_command=("/serve",),
    binary=None,
    flags=(),
    features=(),
    secrets=None,
    templates=None,
    dialect=None,
    tried_draft=True,
):
    """The first service's `Wanted`. `snapshot` gains that service and, if `built`, its image, ready for a plan.

    `hub_files` is names, or a mapping of names to contents. `binary`, `flags` and `features` are the probe's answer.
    With `tried_draft`, preflight has tried to read the draft and learnt nothing.
    """
    snapshot = snapshots.snapshot() if snapshot is None else snapshot
    project = projects.load(root, text)
    name, service = next(iter(project.hosts["alpha"].services.items()))
    lockfile = Lockfile(root)
    pins = {"git": {"id": commit}, "pull": {"id": digest}, "hub": {"id": commit, "files": _listing(hub_files)}}
    for ref in refs_of(service).values() if pinned else ():
        lockfile.set(name, ref, pins[ref.kind])
    gathered = inputs.gather(project, lockfile, uploads.Hashes(trust_cache=False))["alpha"][name]
    gathered = replace(gathered, dialect=dialect) if dialect else gathered
    snapshot["services"].setdefault(name, snapshots.service_status())
    for mount in (mount for mount in gathered.mounts.values() if mount.tree):
        snapshot["trees"].setdefault(
            mount.tree, {"problems": {}, "fingerprint": "0", "borrowed": [], "partly_fetched": 0}
        )
    if tried_draft and (draft := gathered.mounts.get(("draft",))):
        snapshot["preflight_facts"].setdefault(fact_keys.model_key(draft, snapshot), {})
    arguments = gathered, snapshot, secrets or {}, templates or rendering.Templates(root)
    preview = assembly.assemble(*arguments)
    if not (built and preview.image):
        return preview
    facts = {"id": "1e" * 32, "architecture": "amd64", "env": image_env or {}, "command": list(image_command)}
    probes = {
        probe["key"]: {
            "binary": binary or next(iter(probe["binaries"]), None),
            "flags": list(flags),
            "features": list(features),
        }
        for probe in preview.image["probes"]
    }
    record = {"facts": facts, "probes": probes}
    snapshot["images"][preview.image["tag"]] = {"record": record, "tagged": facts["id"], "present": True}
    return assembly.assemble(*arguments)


def _listing(files):
    contents = files if isinstance(files, dict) else {name: name for name in files}
    return {
        name: {"size": len(content), "digest": f"sha256:{hashlib.sha256(content.encode()).hexdigest()}"}
        for name, content in contents.items()
    }
