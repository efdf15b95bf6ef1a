"""Makes a rival's virtual environment."""

import subprocess
import sys
import venv


def create(folder, packages, *options):
    print(f"Installing with pip, into {folder.with_suffix('')}: {', '.join(packages)}", file=sys.stderr, flush=True)
    venv.create(folder, with_pip=True, symlinks=True)
    pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, *options, *packages], check=True)
