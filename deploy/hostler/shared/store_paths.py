"""Where things are in a store."""

from __future__ import annotations


def expand_home(path: str, home: str) -> str:
    return home + path[1:] if path.startswith("~/") else path


def release_folder(store: str, service: str, release: str) -> str:
    return f"{store}/releases/{service}/{release}"


def release_file(store: str, service: str, release_id: str) -> str:
    return f"{release_folder(store, service, release_id)}/release.json"


def entrypoint_file(store: str, service: str, release: str) -> str:
    return f"{release_folder(store, service, release)}/entrypoint.sh"


def tree_folder(store: str, tree: str) -> str:
    return f"{store}/files/{tree}"


def blob_file(store: str, digest: str) -> str:
    return f"{store}/blobs/{digest.replace(':', '-')}"
