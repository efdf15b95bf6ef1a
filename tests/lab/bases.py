"""The Debian trees that hosts boot from."""

from lab.cache import cached
from lab.machine import run, run_contained

UIDS = {"root": 0, "op": 1000}
RENDER_GID = 990

BARE = ["systemd", "systemd-sysv", "dbus", "libpam-systemd", "openssh-server", "sudo", "python3"]
BARE += ["curl", "ca-certificates", "iproute2", "procps"]
PODMAN = [*BARE, "podman", "crun", "netavark", "aardvark-dns", "catatonit", "nftables", "uidmap"]
PODMAN += ["dbus-user-session", "git"]
BASES = {
    "podman": ("trixie", [*PODMAN, "passt"]),
    "bare": ("trixie", BARE),
    "debian12": ("bookworm", [*PODMAN, "slirp4netns"]),
    # The next podman and systemd.
    "forky": ("forky", [*PODMAN, "passt"]),
}

ACCOUNTS = f"""
getent group render || groupadd --system render
groupmod --non-unique --gid {RENDER_GID} render
useradd --uid {UIDS["op"]} --shell /bin/bash --groups render --password '*' op
"""
OPTIONS = [
    "--variant=minbase",
    "--mode=root",
    # A mirror may be a snapshot, and a sandbox's clock may be off.
    '--aptopt=Acquire::Check-Date "false"',
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "info", "locale", "man")),
    f'--customize-hook=chroot "$1" sh -ec "{ACCOUNTS}"',
    '--customize-hook=rm "$1"/etc/ssh/ssh_host_*',
]


def base_tree(base):
    suite, packages = BASES[base]
    arguments = [*OPTIONS, f"--include={','.join(packages)}", suite]
    return cached(
        f"base-{base}", arguments, lambda tree: run_contained("mmdebstrap", *arguments, tree, *mirrors(suite))
    )


def mirrors(suite):
    """The main suite on this machine's Debian mirror; with none, mmdebstrap takes its default."""
    uris = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split()
    return [f"deb {uri} {suite} main" for uri in uris if uri.startswith("http") and uri.endswith("/debian/")][:1]


def mirror_of(tree):
    """The mirror that a base tree was built from."""
    words = (tree / "etc/apt/sources.list").read_text().split()
    return next(word for word in words if "://" in word).rstrip("/")
