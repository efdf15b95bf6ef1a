"""`python -m lab.install`: install the machine packages that the lab needs and lacks."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from lab.machine import LabError, run, why_unavailable

# Each package, and a program or file that shows it is there.
PACKAGES = {
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
    "e2fsprogs": "mkfs.ext4",
    "git": "git",
    "git-lfs": "git-lfs",
    "iproute2": "ip",
    "mmdebstrap": "mmdebstrap",
    "openssh-client": "ssh-keygen",
    "systemd-container": "systemd-nspawn",
}
START_POLICY = Path("/usr/sbin/policy-rc.d")


def missing_packages():
    return [package for package, sign in PACKAGES.items() if not (Path("/", sign).is_file() or shutil.which(sign))]


@contextmanager
def no_service_starts():
    """Debian starts what it installs, unless this policy refuses. A machine's own policy is left in charge."""
    if START_POLICY.exists():
        yield
        return
    START_POLICY.write_text("#!/bin/sh\nexit 101\n")
    START_POLICY.chmod(0o755)
    try:
        yield
    finally:
        START_POLICY.unlink()


def install(packages):
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    # A source that cannot be reached matters only if the install then fails.
    run("sh", "-c", "apt-get update || true", env=environment)
    with no_service_starts():
        run("apt-get", "install", "--yes", "--no-install-recommends", *packages, env=environment)


def main():
    if reason := why_unavailable():
        print(f"{reason} Nothing was installed.")
    elif packages := missing_packages():
        print(f"Installing with apt, for the test lab: {' '.join(packages)}", flush=True)
        try:
            install(packages)
        except LabError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
