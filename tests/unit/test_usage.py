"""Which deploys count as able to use Hostler, and what installing Hostler does to the others."""

import ast
import importlib.metadata
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from unit_support import write

REPOSITORY = Path(__file__).parents[2]
USES = "from hostler import operations"
DEPLOYS = {
    "a comment": ({"deploy.py": "# import hostler\nname = 'hostler'"}, False),
    "a like name": ({"deploy.py": "import hostler_notes"}, False),
    "an unrelated include": ({"deploy.py": "local.include('a.py')", "a.py": "local.include('deploy.py')"}, False),
    "a file that is only beside it": ({"deploy.py": "import os", "other.py": USES}, False),
    "a syntax error": ({"deploy.py": "import hostler ("}, False),
    "an import": ({"deploy.py": "def later():\n    import os, hostler.facts as facts"}, True),
    "a BOM and CRLF": ({"deploy.py": f"\ufeff{USES}\r\n"}, True),
    "an include": (
        {"deploy.py": "local.include(filename='t/a.py')", "t/a.py": "include('./b.py')", "t/b.py": USES},
        True,
    ),
    "a computed include": ({"deploy.py": "local.include(f'{role}.py')"}, True),
    "a package": (
        {"deploy.py": "from site_code import a", "site_code/a.py": "from . import b", "site_code/b.py": USES},
        True,
    ),
}
ASKING = """
import os, sys
from hostler.bridge import usage
for folder in sys.argv[1:]:
    os.chdir(folder)
    print(usage.may_use_hostler(["deploy.py"]))
"""


def python(*words):
    return subprocess.check_output([sys.executable, "-c", *words], text=True).split()


def test_imports_count_and_words_do_not(tmp_path):
    for name, (files, _) in DEPLOYS.items():
        write(tmp_path / name, files)
    answers = python(ASKING, *(tmp_path / name for name in DEPLOYS))
    assert dict(zip(DEPLOYS, answers, strict=True)) == {name: str(uses) for name, (_, uses) in DEPLOYS.items()}


def test_loading_the_connector_changes_nothing():
    script = (
        "import sys, gevent.monkey; from pyinfra.api import Inventory;"
        "hosts = Inventory((['a', '@openssh/b'], {}));"
        "print(*(host.connector_cls.__name__ for host in hosts), gevent.monkey.is_anything_patched());"
        "print('pydantic' in sys.modules, 'hostler.bridge' in sys.modules)"
    )
    assert python(script) == ["SSHConnector", "OpenSSHConnector", "False", "False", "False"]


def plain(name):
    return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")


@pytest.fixture(scope="module")
def imported():
    # A probe runs in an engine's image.
    files = [path for path in (REPOSITORY / "deploy/hostler").rglob("*.py") if path.name != "probe.py"]
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_text()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def test_what_is_imported_is_declared(imported):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    declared = set(map(plain, project["dependencies"] + project["optional-dependencies"]["plot"]))
    packages = importlib.metadata.packages_distributions()
    assert {plain(packages.get(module, [module])[0]) for module in imported} == declared
