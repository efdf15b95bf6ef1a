"""Preflight and releases know an engine only by what its own folder says."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from hostler import engines
from hostler.engines.api.engine import Engine
from hostler.engines.api.model_flags import ModelFlags
from hostler.preflight import model_flags
from hostler.release import smoke_kind
from unit_support import case, model_facts, service_yaml


class MadeUp(Engine):
    name = "madeup"
    model_flags = ModelFlags(context=["--window"], slots=["--lanes"], needed_for={"embedding": "--vectors"})

    def kind_by_flags(self, flags, env):
        return "embedding" if "--vectors" in flags else None


@pytest.mark.parametrize(
    ("args", "facts", "fixes"),
    [
        ("{window: 4096}", {}, []),
        ("{window: 4097}", {}, ["Set it to 4096 or less, or configure rope scaling."]),
        ("{window: 9000, lanes: 2}", {}, ["Set it to 8192 or less, or configure rope scaling."]),
        ("{}", {"kind": "embedding"}, ["Add `vectors: true` to `args`, or set `smoke.kind` if it is to generate."]),
        ("{vectors: true}", {"kind": "embedding"}, []),
    ],
)
def test_a_new_engine_has_its_own_flags_held_against_the_model(tmp_path, args, facts, fixes):
    model = model_facts(context_length=4096, **facts)
    text = service_yaml(engine="llamacpp", model="{hub: org/name}", gpus="none", args=args)
    candidate = replace(case(tmp_path, text, models={("model",): model}), engine=MadeUp())
    assert [verdict.fix for verdict in model_flags.rules(candidate, model)] == fixes


@pytest.mark.parametrize("name", engines.NAMES)
def test_an_engine_names_the_flags_that_preflight_needs(name):
    engine = engines.named(name)
    assert bool(engine.model_flags.context) == bool(engine.binaries)
    assert bool(engine.parallel_flags) == ("nodes" in engine.extra_keys)


@pytest.mark.parametrize(
    ("args", "env", "kind"),
    [
        ({"--is_embedding": True}, {}, "embedding"),
        ({"--embeddings": False}, {}, None),
        ({"--embeddings": True, "--task": "generate"}, {}, "chat"),
        ({"--runner": "pooling"}, {"LLAMA_ARG_RERANKING": "1"}, "rerank"),
    ],
)
def test_a_custom_server_may_take_the_flags_of_any_engine(args, env, kind):
    assert smoke_kind.of_flags(engines.named("custom"), args, env) == kind


def test_no_code_for_all_engines_asks_which_one_it_has():
    source = Path(engines.__file__).parent.parent
    files = [
        file for folder in ("engines/api", "preflight", "release", "plan") for file in (source / folder).rglob("*.py")
    ]
    quoted_name = re.compile("|".join(f'"{name}"' for name in engines.NAMES))
    assert files
    assert [file.name for file in files if quoted_name.search(file.read_text())] == []
