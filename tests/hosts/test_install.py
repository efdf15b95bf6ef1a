"""Hostler installed outside the checkout, and a project from `hostler init`. The engine and model are stand-ins."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest
import yaml

from driving import REPOSITORY, answer, standin_service
from driving.project import BIN
from lab.standin import weights

INVENTORY = "inventories/hosts.py"


def run(*argv, env=os.environ, cwd="/"):
    env = {name: value for name, value in env.items() if name != "PYTHONPATH"}
    done = subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in ("deploy", "templates"):
        leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(REPOSITORY / name, folder / name, symlinks=True, ignore=leftovers)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, folder)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=lab", "-c", "user.email=lab@example.org", "commit", "-qm", "Copy", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    """Built from the sdist, which lies beside it."""
    run(sys.executable, "-m", "build", "--no-isolation", source)
    return next(source.glob("dist/*.whl"))


def test_the_wheel_has_a_helper_that_ssh_can_run(wheel):
    with zipfile.ZipFile(wheel) as archive:
        assert archive.getinfo("hostler/remote/ssh/askpass").external_attr >> 16 & 0o111


def python_of(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    return found[0] or pytest.skip(f"There is no Python {version}.")


def main_job(lab, host, hostler, pyinfra, folder):
    env, project = lab.env(), folder / "my fleet"
    assert "hostler apply" in run(*hostler, "init", project, "--host", host.name, env=env)
    # The lab has no ghcr.io, so the image comes from git. The rest is as `init` wrote it.
    repo = lab.git.repo(f"lab/{folder.name}")
    repo.commit(lab.standin.source("llamacpp"))
    lab.hub.publish("bartowski/SmolLM2-135M-Instruct-GGUF", {"SmolLM2-135M-Instruct-Q8_0.gguf": weights.gguf()})
    data = project / "group_data/servers.yaml"
    data.write_text(re.sub(r"\{pull: .*\}", f'{{git: "{repo.url}", ref: main}}', data.read_text()))

    assert "Paris" in run(*pyinfra, INVENTORY, "deploy.py", "-y", env=env, cwd=project)
    data.write_text(data.read_text().replace("port: 8000", "port: 8001"))
    run(*hostler, "apply", project / INVENTORY, "-y", env=env, cwd=folder)
    assert "Paris" in answer(host, 8001)
    assert "No drift" in run(*hostler, "check", INVENTORY, env=env, cwd=project)
    assert [path.parent for path in folder.glob("**/hostler.lock")] == [project]


def test_the_wheel_and_the_sdist_hold_every_file_of_the_package(wheel):
    wanted = {
        str(Path(folder, name).relative_to(REPOSITORY / "deploy"))
        for folder, _, names in os.walk(REPOSITORY / "deploy/hostler", followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }
    assert "hostler/templates/gateway/haproxy.cfg.j2" in wanted
    with zipfile.ZipFile(wheel) as built, tarfile.open(next(wheel.parent.glob("*.tar.gz"))) as sdist:
        assert wanted <= set(built.namelist())
        assert wanted <= {each.name.partition("/deploy/")[2] for each in sdist if each.isfile()}


def test_from_the_wheel_to_a_server_that_answers(lab, new_host, wheel, tmp_path):
    venv = tmp_path / "venv"
    python = venv / "bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    # The dependencies are borrowed, so that this needs no registry. The long tests install them.
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import hostler; print(hostler.__file__)").startswith(str(venv))
    main_job(lab, new_host(), [venv / "bin/hostler"], [python, BIN / "pyinfra"], tmp_path)


@pytest.mark.long
def test_from_a_git_url_with_pip_on_python_3_12(lab, new_host, source, tmp_path):
    venv = tmp_path / "venv"
    run(python_of("3.12"), "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-compile", f"git+file://{source}")
    main_job(lab, new_host(), [venv / "bin/hostler"], [venv / "bin/pyinfra"], tmp_path)


@pytest.mark.long
def test_with_uv_on_python_3_13(lab, new_host, source, wheel, tmp_path):
    venv = tmp_path / "venv"
    uv = [BIN / "uv", "--native-tls", "--cache-dir", tmp_path / "cache"]
    run(*uv, "venv", "--python", python_of("3.13"), venv)
    run(*uv, "pip", "install", "--python", venv, f"git+file://{source}")
    assert run(venv / "bin/hostler", "init", tmp_path / "from-git").count("wrote") == 7
    run(*uv, "pip", "install", "--python", venv, "--reinstall-package", "hostler", wheel)
    main_job(lab, new_host(), [venv / "bin/hostler"], [venv / "bin/pyinfra"], tmp_path)


@pytest.mark.long
def test_installed_on_the_host_itself(new_host, wheel, tmp_path):
    host = new_host()
    # The lab's hosts have Python 3.13 and no registry, so the packages are installed here and copied.
    uv = [BIN / "uv", "--native-tls", "--cache-dir", tmp_path / "cache"]
    run(*uv, "pip", "install", "--python", python_of("3.13"), "--target", tmp_path / "site", wheel)
    host.run("tar x", input=subprocess.check_output(["tar", "c", "-C", tmp_path, "site"]))
    hostler = "PYTHONPATH=site python3 site/bin/hostler"
    host.run(f"{hostler} init fleet --host @local")
    host.write("fleet/group_data/servers.yaml", yaml.safe_dump({"services": {"chat": standin_service()}}))
    host.run(f"{hostler} apply fleet/{INVENTORY} -y")
    assert "Paris" in answer(host)
