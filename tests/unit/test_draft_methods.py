"""A draft gets the method that its engine needs, and the release's name does not depend on what a host has kept."""

import pytest

from hostler.agent.images import help_text
from hostler.release import assembly, command, fact_keys
from unit_support import plans, service_yaml, snapshot, wanted
from unit_support.model_files import facts_of, gguf, safetensors

LLAMA = {"architectures": ["LlamaForCausalLM"], "num_hidden_layers": 1}
WHOLE = {**LLAMA, "num_hidden_layers": 24}


def checkpoint(config):
    return facts_of({"config.json": config, "model.safetensors": safetensors({"fc.weight": 8})})


def one_gguf(architecture, tensor="token_embd.weight"):
    values = {"general.architecture": architecture, f"{architecture}.block_count": 1}
    return facts_of({"d.gguf": gguf(values, [(tensor, 0, 64, 256)])}, "d.gguf")


def with_read_draft(root, text, facts, host=None, **options):
    host = snapshot() if host is None else host
    mount = wanted(root, text, host, **options).inputs.mounts[("draft",)]
    host["preflight_facts"][fact_keys.model_key(mount, host)] = facts
    return wanted(root, text, host, **options)


@pytest.mark.parametrize(
    ("repo", "config", "vllm", "sglang"),
    [
        ("a/small", WHOLE, None, "STANDALONE"),
        ("yuhuili/EAGLE-LLaMA3-Instruct-8B", LLAMA, "eagle", "EAGLE"),
        ("a/EAGLE-3B-chat", LLAMA, "eagle", "EAGLE"),
        ("a/Qwen3-8B_eagle3", LLAMA, "eagle3", "EAGLE3"),
        ("a/EAGLE-head", {**LLAMA, "draft_vocab_size": 32000}, "eagle3", "EAGLE3"),
        ("a/small", {"architectures": ["LlamaForCausalLMEagle3"]}, "eagle3", "EAGLE3"),
        ("a/small", {"speculators_model_type": "eagle3"}, "eagle3", "EAGLE3"),
        ("a/small", {"architectures": ["DeepseekV3ForCausalLMNextN"]}, "mtp", "NEXTN"),
        ("a/GLM-MTP", WHOLE, "mtp", "NEXTN"),
        ("a/small", {"architectures": ["DFlashDraftModel"]}, "dflash", "DFLASH"),
        ("a/dspark_qwen3_8b", LLAMA, "dspark", "DSPARK"),
        ("a/small", {"medusa_num_heads": 4}, "medusa", "STANDALONE"),
        ("a/NeuralBeagle-1B", WHOLE, None, "STANDALONE"),
        ("eagle-lab/small", LLAMA, None, "STANDALONE"),
    ],
)
def test_vllm_and_sglang_are_told_what_the_draft_is(tmp_path, repo, config, vllm, sglang):
    def args(engine):
        text = service_yaml(engine=engine, draft=f"{{hub: {repo}}}")
        return with_read_draft(tmp_path, text, checkpoint(config)).command.args

    assert args("vllm")["--speculative-config"].get("method") == vllm
    assert args("sglang")["--speculative-algorithm"] == sglang


@pytest.mark.parametrize(
    ("keys", "method"),
    [({"args": "{speculative-config: {method: eagle}}"}, "eagle"), ({"args": "{spec-method: eagle}"}, None)],
)
def test_the_users_method_wins_in_vllm(tmp_path, keys, method):
    made = with_read_draft(tmp_path, service_yaml(draft="{hub: a/x-eagle3}", **keys), checkpoint(LLAMA))
    assert made.command.args["--speculative-config"].get("method") == method


def llama_method(root, facts, usage="--spec-type none,draft-simple,draft-mtp", name="d.gguf", **keys):
    text = service_yaml(engine="llamacpp", model="{path: /m.gguf}", draft=f"{{hub: a/b, file: {name}}}", **keys)
    host = snapshot()
    made = with_read_draft(root, text, facts, host, hub_files=[name])
    listing = "\n".join([usage, *(f"--other-{letter} N" for letter in "abcde")])
    [image] = host["images"].values()
    [answer] = image["record"]["probes"].values()
    answer.update(flags=sorted(help_text.mentioned(listing)), options=help_text.options(listing))
    args = command.compose(made.inputs, made.hardware, image["record"], snapshot=host).args
    return [value for flag, value in args.items() if flag.replace("_", "-") == "--spec-type"]


def test_llamacpp_gets_the_type_that_the_ggufs_header_calls_for(tmp_path):
    assert llama_method(tmp_path, one_gguf("llama")) == ["draft-simple"]
    assert llama_method(tmp_path, one_gguf("llama"), name="small-no-mtp.gguf") == ["draft-simple"]
    assert llama_method(tmp_path, one_gguf("qwen35", "blk.0.nextn.eh_proj.weight")) == ["draft-mtp"]
    assert llama_method(tmp_path, one_gguf("gemma4-assistant")) == ["draft-mtp"]
    assert llama_method(tmp_path, one_gguf("eagle3")) == ["draft-eagle3"]
    assert llama_method(tmp_path, one_gguf("dflash")) == ["draft-dflash"]


def test_llamacpp_gets_none_where_it_has_no_such_type_or_the_user_names_one(tmp_path):
    plain = one_gguf("llama")
    assert llama_method(tmp_path, plain, usage="--draft-max N") == []
    assert llama_method(tmp_path, plain, usage="--spec-type [none|ngram-cache|ngram-mod]") == []
    assert llama_method(tmp_path, plain, env="{LLAMA_ARG_SPEC_TYPE: draft-mtp}") == []
    assert llama_method(tmp_path, plain, args="{spec_type: ngram-mod}") == ["ngram-mod"]


HEAD = {"architectures": ["LlamaForCausalLMEagle3"]}
TEXT = service_yaml(draft="{hub: a/small}")


def test_a_release_has_no_name_until_its_draft_is_read_and_then_keeps_it(tmp_path):
    host = snapshot()
    assert wanted(tmp_path, TEXT, host, tried_draft=False).release["id"] == assembly.UNKNOWN_ID
    first = with_read_draft(tmp_path, TEXT, checkpoint(HEAD), host).release
    assert first["id"] != assembly.UNKNOWN_ID and "eagle3" in first["entrypoint"]
    plans.install(host, first)
    host["preflight_facts"].clear()
    assert wanted(tmp_path, TEXT, host, tried_draft=False).release == first
    assert "eagle3" in wanted(tmp_path, f"{TEXT}    port: 8001\n", host).release["entrypoint"]
    assert not wanted(tmp_path, service_yaml(draft="{hub: a/other}"), host, tried_draft=False).complete


def test_a_draft_that_cannot_be_read_goes_by_its_name_for_good(tmp_path):
    host = snapshot()
    first = with_read_draft(tmp_path, TEXT, {}, host).release
    plans.install(host, first)
    assert first["id"] == with_read_draft(tmp_path, TEXT, checkpoint(HEAD), host).release["id"] != assembly.UNKNOWN_ID


def test_a_stopped_service_waits_for_no_reading(tmp_path):
    text = f"{TEXT}    state: stopped\n"
    unread = wanted(tmp_path, text, tried_draft=False)
    assert unread.complete and unread.release == with_read_draft(tmp_path, text, checkpoint(HEAD)).release


@pytest.mark.parametrize("engine", ["vllm", "sglang", "llamacpp"])
def test_earlier_dialects_know_nothing_of_it(tmp_path, engine):
    text = service_yaml(engine=engine, draft="{hub: a/x-eagle3}")
    old = wanted(tmp_path, text, dialect=4, tried_draft=False, flags=["--spec-type"])
    assert old.complete and "draft" not in old.release
    assert not any("eagle3" in word.lower() for word in old.command.argv)
    assert any("eagle3" in word.lower() for word in wanted(tmp_path, text, flags=["--spec-type"]).command.argv)
