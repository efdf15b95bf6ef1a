"""What `--vary` makes of what people type."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostler.config import layers, variants, yaml_writer
from hostler.errors import Invalid


def values(listed):
    return [variant.values["env.X"] for variant in variants.of([f"env.X={listed}"], {})]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("512,1024", ["512", "1024"]),
        (" 512 , 1024 ", ["512", "1024"]),
        ("1.10,1.1,1.10", ["1.10", "1.1"]),
        ("true,false,null", [True, False, None]),
        ("\"1,1\",'2,1'", ["1,1", "2,1"]),
        ("'it''s, so',\"\"", ["it's, so", ""]),
        ("[0],[0, 1]", [["0"], ["0", "1"]]),
        ('{hub: a/b, file: "x],y"},{path: /m}', [{"hub": "a/b", "file": "x],y"}, {"path": "/m"}]),
        ("it's,a=b,#c: d,$(e),x[", ["it's", "a=b", "#c: d", "$(e)", "x["]),
    ],
)
def test_a_comma_parts_values_except_in_quotes_and_brackets(listed, expected):
    assert values(listed) == expected


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8) | st.text("'\",[]{}\\ a", max_size=6)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(TEXT | st.lists(TEXT, max_size=2), min_size=1, max_size=3, unique_by=repr))
def test_the_values_that_a_table_shows_can_be_typed_again(typed):
    assert values(",".join(map(yaml_writer.flow, typed))) == typed


def test_several_keys_give_every_combination_as_one_layer():
    found = variants.of(["model.file=a,b", "model.hub=org/m", "args.n=1,2"], {})
    assert [str(each) for each in found[:2]] == [f"model.file=a, model.hub=org/m, args.n={n}" for n in "12"]
    assert len(found) == 4
    assert found[-1].nested() == {"model": {"file": "b", "hub": "org/m"}, "args": {"n": "2"}}


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        (["args.chunk"], "lacks a value"),
        (["args.chunk=1,"], "lacks a value"),
        (["arg.chunk=1"], "Did you mean args?"),
        (["services.chat.args.chunk=1"], "as within the service"),
        (["args..chunk=1"], "no such key"),
        (["=1"], "no such key"),
        (["state=stopped"], "not a setting of the server"),
        (["args.ctx_size=1", "args.ctx-size=2"], "sets what --vary args.ctx_size sets"),
        (["model={path: /m}", "model.file=a"], "sets what --vary model sets"),
        (["gpus=[0,1"], "not valid YAML"),
        ([f"env.V{n}=1,2,3,4,5,6,7,8,9" for n in range(30)], "at most 64"),
    ],
)
def test_a_mistake_is_named(pairs, words):
    with pytest.raises(Invalid) as refusal:
        variants.of(pairs, {})
    assert words in refusal.value.message


def declared(**keys):
    return layers.merge([layers.from_python({"services": {"chat": keys}}, "all")])["services"]["chat"]


def test_the_configs_own_values_are_found_under_any_spelling():
    config = declared(args={"ctx-size": 2048}, port=8001)
    (variant,) = variants.of(["args.ctx_size=1", "args.chunk=1", "port=1", "image.ref=a"], config)
    assert str(variant.as_in(config)) == "args.ctx_size=2048, args.chunk=null, port=8001, image.ref=null"


def test_a_name_with_a_dot_that_the_config_has_stays_whole():
    config = declared(args={"spec.num_tokens": 3, "compile": {"level": 1}}, files={"/etc/a.jinja": {"upload": "a"}})
    (variant,) = variants.of(["args.spec.num_tokens=5", "args.compile.level=2", "files./etc/a.jinja.upload=b"], config)
    assert variant.nested() == {
        "args": {"spec.num_tokens": "5", "compile": {"level": "2"}},
        "files": {"/etc/a.jinja": {"upload": "b"}},
    }


def test_a_host_keeps_no_likely_credential_and_a_table_shows_no_certain_one():
    pairs = ["env.PROXY=http://me:hunter2@proxy", "env.MY_KEY=abc", "args.kv=add_bos_token=false", "port=8001"]
    (variant,) = variants.of(pairs, {})
    assert list(variant.for_display().values.values()) == [
        "http://[hidden]@proxy",
        "abc",
        "add_bos_token=false",
        "8001",
    ]
    assert variant.for_the_record().count("[hidden]") == 3 and variant.for_the_record().endswith("port=8001")
