"""Programs from conda-forge."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def install(package, prefix, scratch_parent, seen_as=None):
    """`seen_as` is where the prefix will be when its programs run."""
    # In a thread, as the caller's may already run an event loop.
    with tempfile.TemporaryDirectory(dir=scratch_parent) as scratch, ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, _install(package, prefix, Path(scratch), seen_as)).result()


async def _install(package, prefix, scratch, seen_as):
    import rattler

    gateway = rattler.Gateway(cache_dir=scratch / "index")
    virtual = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], gateway=gateway, virtual_packages=virtual)
    await rattler.install(
        records, prefix, cache_dir=scratch / "packages", show_progress=False, alternative_target_prefix=seen_as
    )
