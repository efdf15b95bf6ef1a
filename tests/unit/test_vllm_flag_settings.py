"""RunPod's settings beyond the table are vLLM's flags of the same name."""

import json

import pytest

from hostler.release import command
from unit_support import case, complaints, service_yaml, verdicts, wanted

OPTIONS = {
    "--enable-auto-tool-choice --no-enable-auto-tool-choice": ["0", ""],
    "--async-scheduling --no-async-scheduling": ["0", ""],
    "--api-server-count": ["1", "int"],
    **{f"--{name}": ["1", ""] for name in ("tool-call-parser", "reasoning-parser", "limit-mm-per-prompt")},
    **{f"--{name}": ["1", ""] for name in ("chat-template", "code-revision", "speculative-config")},
}
FLAGS = [flag for spellings in OPTIONS for flag in spellings.split()]


def words(root, settings, **keys):
    """What follows the port, for a vLLM with those options."""
    made = wanted(root, service_yaml(settings=settings, **keys))
    [probe] = made.image["probes"]
    answer = {"binary": "vllm", "flags": FLAGS, "options": OPTIONS}
    argv = command.compose(made.inputs, None, {"probes": {probe["key"]: answer}}).argv
    return argv[argv.index("--port") + 2 :]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            "{TOOL_CALL_PARSER: hermes, REASONING_PARSER: qwen3, ENABLE_AUTO_TOOL_CHOICE: 'True'}",
            ["--enable-auto-tool-choice", "--reasoning-parser", "qwen3", "--tool-call-parser", "hermes"],
        ),
        ("{ASYNC_SCHEDULING: 1, API_SERVER_COUNT: 1}", ["--api-server-count", "1", "--async-scheduling"]),
        ("{ASYNC_SCHEDULING: 'off'}", ["--no-async-scheduling"]),
        ("{TOOL_CALL_PARSER: '', REASONING_PARSER: None}", []),
        ("{LIMIT_MM_PER_PROMPT: '{\"image\":2}'}", ["--limit-mm-per-prompt", '{"image":2}']),
        ("{LIMIT_MM_PER_PROMPT: {image: 2}}", ["--limit-mm-per-prompt", '{"image": 2}']),
        ("{CHAT_TEMPLATE: '{{ a }}', CODE_REVISION: true}", ["--chat-template", "{{ a }}", "--code-revision", "true"]),
    ],
)
def test_the_pinned_parser_tells_a_switch_from_a_value(tmp_path, settings, expected):
    assert words(tmp_path, settings) == expected


def test_with_no_image_the_name_and_the_value_do(tmp_path):
    text = service_yaml(settings="{ENABLE_AUTO_TOOL_CHOICE: 1, API_SERVER_COUNT: 1, ASYNC_SCHEDULING: 'true'}")
    argv = wanted(tmp_path, text, built=False).command.argv
    assert argv[-4:] == ["--api-server-count", "1", "--async-scheduling", "--enable-auto-tool-choice"]


def test_json_is_merged_with_the_draft_and_with_the_tables_settings(tmp_path):
    settings = '{SPECULATIVE_CONFIG: \'{"method": "mtp"}\', NUM_SPECULATIVE_TOKENS: 5}'
    _, merged = words(tmp_path, settings, draft="{hub: a/x-eagle3}")
    assert json.loads(merged) == {"model": "/models/draft", "method": "mtp", "num_speculative_tokens": 5}


@pytest.mark.parametrize(
    ("name", "hint"),
    [("TOOL_CALL_PARSR", "Did you mean TOOL_CALL_PARSER?"), ("TOOL_CALL", "--tool-call "), ("NCCL_DEBUG", "`env`")],
)
def test_a_typo_is_refused_by_the_pinned_vllm(tmp_path, name, hint):
    found = case(tmp_path, service_yaml(settings=f"{{{name}: x}}"), release={"flags": FLAGS})
    assert hint in verdicts(found, "refuse")["setting-unknown"]
    # Only a new release is examined, so even one that is switched off has to change the command line.
    assert words(tmp_path, f"{{{name}: false}}") != []


@pytest.mark.parametrize(
    ("settings", "keys", "text"),
    [
        ("{MAX_NUM_SEQ: 1}", {}, "Did you mean MAX_NUM_SEQS?"),
        ("{tool_call_parser: a}", {}, "in capitals"),
        ("{VLLM_EXTRA_ARGS: --a}", {}, "flags in `args`"),
        ("{REVISION: a}", {}, "under `model`"),
        ("{UDS: /a}", {}, "off plain HTTP"),
        ("{HF_OVERRIDES: '[1'}", {}, "must be a mapping"),
        ("{TOOL_CALL_PARSER: a}", {"args": "{tool_call_parser: a}"}, "in `args` as well"),
        ("{CHAT_TEMPLATE: a, CUSTOM_CHAT_TEMPLATE: b}", {}, "what CUSTOM_CHAT_TEMPLATE sets"),
        ("{ENABLE_LOG_REQUESTS: 1, DISABLE_LOG_REQUESTS: 1}", {}, "what DISABLE_LOG_REQUESTS sets"),
        ("{HF_OVERRIDES: {rope_parameters: 1}, ROPE_THETA: 2}", {}, "what ROPE_THETA sets"),
        ("{SPECULATIVE_CONFIG: {model: a/b}}", {"draft": "{hub: a/b}"}, "clashes with what `draft` makes"),
    ],
)
def test_mistakes(tmp_path, settings, keys, text):
    [said] = complaints(tmp_path, service_yaml(settings=settings, **keys))
    assert text in said
