"""Projects made from YAML text."""

import contextlib
import textwrap
from pathlib import Path

import pytest

from hostler.config import project
from hostler.config.problems import BadConfig
from hostler.preflight import config_rules

REPOSITORY = Path(__file__).parents[2]
_SERVICE = {"engine": "vllm", "image": "{pull: docker.io/org/engine:1}", "model": "{hub: org/model}"}


def service_yaml(name="chat", **keys):
    """One valid service. Each keyword is YAML on one line; engine, image and model are on lines 3 to 5."""
    return f"services:\n  {name}:\n" + "".join(f"    {key}: {text}\n" for key, text in {**_SERVICE, **keys}.items())


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())


def load(root, *texts, data=None, **options):
    """The host `alpha`. The first text is all.yaml, and the others are group1.yaml and so on."""
    groups = [f"group{number}" for number in range(1, len(texts))]
    write(root, {f"group_data/{name}.yaml": text for name, text in zip(["all", *groups], texts, strict=True)})
    with contextlib.chdir(root):
        return project.load(
            root, [project.Member("alpha", groups, [("host data", data or {})])], config_rules.of_service, **options
        )


def config(root, *texts, **options):
    return load(root, *texts, **options).hosts["alpha"].config


def complaints(root, *texts, **options):
    with pytest.raises(BadConfig) as caught:
        load(root, *texts, **options)
    return [str(problem) for problem in caught.value.problems]
