"""A model's files in a folder of the user's choice."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ... import engines
from ...config import values
from ...config.problems import BadConfig, Problem
from ...config.schema import Section
from ...console.activity import ACTIVITY
from ...errors import HostlerError
from ...pins.lockfile import ref_of
from ...release import mounts, naming, uploads
from ...release.mounts import Mount
from ...remote import jobs
from ...shared import actions
from ...shared.types.files import FolderQuestion, FolderStatus, Placement
from ..prepare import host_setup
from ..supply import file_supply
from .site import Site

_HASHES = uploads.Hashes()


class _Place(Section):
    dest: values.HostPath


class StandaloneModel:
    def __init__(self, site: Site, keys: Mapping[str, Any]) -> None:
        own = dict(keys)
        self._site = site
        self._dest = site.checked(_Place, {"dest": own.pop("dest")}).dest
        service = site.service(engine=own.pop("engine", "custom"), model=own)
        assert service.model is not None
        self._source, self._weights = service.model, engines.named(service.engine).weights
        if self._source.path:
            raise BadConfig([Problem(site.operation, ("path",), "is on the host already. Use hub, url or upload.")])

    def is_lacking(self, is_executing: bool) -> bool:
        mount = self._mount(is_executing)
        return not mount.files or bool(self._compare(mount, is_executing)["lacking"])

    def provide(self) -> None:
        whole = self._mount(may_pin=True)
        status = self._compare(whole, may_hash=False)
        if not status["is_writable"]:
            raise HostlerError(f"This user may not write to {self._dest}. Change its owner, or add `_sudo=True`.")
        lacking = {name: whole.files[name] for name in status["lacking"]}
        mount = replace(whole, files=lacking, tree_suffix=f"-{naming.digest(self._dest)}")
        if not mount.tree:
            return
        # Inside it, so as to be on its file system.
        host = self._site.survey(f"{self._dest}/.hostler", trees={mount.tree: mount.wanted})
        with ACTIVITY.task(host.name) as progress:
            host_setup.for_downloads(host, progress)
        file_supply.spread({host: mount}, [host])
        if host.error:
            raise host.error
        store = host.plan.snapshot["store"]
        placement = Placement(folder=self._dest, store=store, tree=mount.tree, digests=mount.digests)
        with ACTIVITY.task(host.name) as progress:
            jobs.run_resumable(host.link, f"place-{mount.tree}", actions.PLACE_FILES, placement, progress)

    def _mount(self, may_pin: bool) -> Mount:
        """It has no files while its pin is missing."""
        pin = self._site.pin(f"model {self._dest}", ref_of(self._source), may_pin)
        mount = mounts.describe(("model",), self._source, pin, self._weights, self._site.root, _HASHES)
        if may_pin:
            _HASHES.save()
        return mount

    def _compare(self, mount: Mount, may_hash: bool) -> FolderStatus:
        name = self._site.host_name
        with ACTIVITY.task(name) as progress:
            question = FolderQuestion(folder=self._dest, files=mount.files, may_hash=may_hash)
            return self._site.link_to(name).call(actions.COMPARE_FOLDER, question, progress)
