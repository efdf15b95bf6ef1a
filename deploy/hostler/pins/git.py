"""Asks a git server what a ref means."""

import re
import subprocess
import tempfile

from ..config.problems import did_you_mean
from ..errors import HostlerError, Invalid
from ..shared import commands, git_commands
from .errors import Gone

_SECONDS = 300
_LOG_LINES = 5


def run(url: str, *words: str) -> str:
    try:
        done = subprocess.run(
            [*git_commands.PROGRAM, *git_commands.settings({"clone.defaultRemoteName": "origin"}), *words],
            env=commands.environment(git_commands.AS_USER),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
    except FileNotFoundError:
        raise HostlerError("Pinning a git ref needs git on the controller. Install it.") from None
    except subprocess.TimeoutExpired:
        raise HostlerError(f"{url} did not answer within {_SECONDS} s. Try again.") from None
    if done.returncode:
        log = done.stderr.decode(errors="replace").splitlines()[-_LOG_LINES:]
        raise HostlerError(f"git cannot read {url} from the controller. Check the URL and your access.", log)
    return done.stdout.decode(errors="replace")


def resolve(url: str, ref: str) -> str:
    listing = (line.split("\t") for line in run(url, "ls-remote", "--", url).splitlines())
    refs = {name: commit for commit, name in listing}
    # A branch that is called pull/1/head beats that pull request.
    meant = [name for name in (ref, f"refs/heads/{ref}", f"refs/tags/{ref}") if name in refs] or [f"refs/{ref}"]
    # An annotated tag's own hash is not a commit's; the line that ends in ^{} has that.
    found = {refs.get(f"{name}^{{}}", refs[name]) for name in meant if name in refs}
    if len(found) > 1:
        raise Invalid(f"{url} has both a branch and a tag {ref}. Write refs/heads/{ref} or refs/tags/{ref}.")
    if found:
        return found.pop()
    if re.fullmatch(r"[0-9a-fA-F]{7,64}", ref):
        return _expand(url, ref.lower())
    names = [name.split("/", 2)[2] for name in refs if re.fullmatch(r"refs/(heads|tags)/[^^]*", name)]
    raise Gone(f"{url} has no branch or tag {ref}.{did_you_mean(ref, names)}")


def _expand(url: str, start: str) -> str:
    with tempfile.TemporaryDirectory(prefix="hostler-") as folder:
        clone_commits(url, folder)
        matches = [
            each for each in run(url, f"--git-dir={folder}", "rev-list", "--all").split() if each.startswith(start)
        ]
    if len(matches) != 1:
        raise (Invalid if matches else Gone)(
            f"{url} has {len(matches) or 'no'} commits that start with {start}. Give the whole hash."
        )
    return matches[0]


def clone_commits(url: str, folder: str) -> None:
    run(url, "clone", "--quiet", "--bare", "--filter=tree:0", "--", url, folder)


def commits_between(url: str, pinned: str, latest: str) -> int | None:
    """None if `pinned` is no ancestor of `latest`."""
    with tempfile.TemporaryDirectory(prefix="hostler-") as folder:
        clone_commits(url, folder)
        run(url, f"--git-dir={folder}", "fetch", "--quiet", "origin", latest)  # A clone has only branches and tags.
        if pinned not in run(url, f"--git-dir={folder}", "rev-list", latest).split():
            return None
        return int(run(url, f"--git-dir={folder}", "rev-list", "--count", f"{pinned}..{latest}"))
