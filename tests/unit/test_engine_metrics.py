"""Engines that serve metrics only on request are asked for them."""

import pytest

from unit_support.projects import service_yaml
from unit_support.releases import wanted

FLAGS = {"llamacpp": "--metrics", "sglang": "--enable-metrics"}
each_engine = pytest.mark.parametrize(("engine", "flag"), FLAGS.items())


def uses(root, engine, **keys):
    flag = FLAGS[engine]
    return wanted(root, service_yaml(engine=engine, **keys), flags=[flag], secrets={"ON": "1"}).command.argv.count(flag)


@each_engine
def test_they_are_on_only_where_the_image_has_the_flag(tmp_path, engine, flag):
    assert uses(tmp_path, engine) == 1
    assert flag not in wanted(tmp_path, service_yaml(engine=engine), flags=["--port"]).command.argv


@each_engine
@pytest.mark.parametrize(("value", "times"), [("true", 1), ("false", 0)])
def test_args_decide(tmp_path, engine, flag, value, times):
    assert uses(tmp_path, engine, args=f"{{{flag[2:]}: {value}}}") == times


@pytest.mark.parametrize("value", ["0", "1"])
def test_the_variable_of_llamacpp_is_not_overruled(tmp_path, value):
    assert uses(tmp_path, "llamacpp", env=f"{{LLAMA_ARG_ENDPOINT_METRICS: {value}}}") == 0


def test_a_router_has_them_too(tmp_path):
    assert uses(tmp_path, "llamacpp", model="null", args="{models-dir: /models}") == 1


@each_engine
def test_an_earlier_dialect_has_none(tmp_path, engine, flag):
    assert flag not in wanted(tmp_path, service_yaml(engine=engine), flags=[flag], dialect=5).command.argv
