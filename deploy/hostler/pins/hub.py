"""Asks the Hugging Face Hub what a revision holds."""

import os
from urllib.parse import quote

from ..config.values import is_inner_path
from ..console.credentials import hide_tokens
from ..errors import HostlerError, Invalid
from .errors import Gone
from .lockfile import COMMIT, DIGEST, Pin, PinnedFile

_SECONDS = 30


def endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def file_url(repo: str, commit: str, name: str) -> str:
    return f"{endpoint()}/{repo}/resolve/{commit}/{quote(name)}"


def token() -> str | None:
    """From HF_TOKEN, or from `hf auth login`."""
    from huggingface_hub import get_token

    return get_token() or None


def resolve(repo: str, revision: str) -> Pin:
    from huggingface_hub import HfApi, errors
    from huggingface_hub.hf_api import RepoFile

    api = HfApi(endpoint=endpoint(), token=token() or False)
    try:
        commit = api.model_info(repo, revision=revision, timeout=_SECONDS).sha or ""
        entries = [
            each for each in api.list_repo_tree(repo, revision=commit, recursive=True) if isinstance(each, RepoFile)
        ]
    except errors.GatedRepoError:
        raise Invalid(
            f"{repo} is gated. Accept its terms on the Hub, and set HF_TOKEN to that account's token."
        ) from None
    except errors.RevisionNotFoundError:
        raise Gone(f"{repo} has no revision {revision}. Check `revision`.") from None
    except errors.RepositoryNotFoundError:
        raise Invalid(
            f"The Hub has no {repo} that you may read. Check the name; a private repo needs HF_TOKEN."
        ) from None
    except Exception as error:  # The HTTP library's own errors differ between huggingface_hub's versions.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        # A token that is no valid header is quoted in the error.
        raise HostlerError(hide_tokens(f"The controller cannot list {repo} at {endpoint()}: {cause}")) from None
    files: dict[str, PinnedFile] = {
        each.path: {
            "size": each.size,
            "digest": f"sha256:{each.lfs.sha256}" if each.lfs else f"git-sha1:{each.blob_id}",
        }
        for each in entries
    }
    for name, file in files.items():
        if not is_inner_path(name):
            raise HostlerError(f"{repo} lists a file {name!r}, which would land outside the store. It is refused.")
        if not DIGEST.fullmatch(file["digest"]):
            raise HostlerError(f"The Hub hides the hash of {name} in {repo}. If it is gated, set HF_TOKEN.")
    if not COMMIT.fullmatch(commit):
        raise HostlerError(f"{endpoint()} gave no commit for {repo}. Check HF_ENDPOINT.")
    return {"id": commit, "files": files}
