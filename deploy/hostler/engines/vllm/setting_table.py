"""Every setting of RunPod's vLLM worker, and what has become of it in vLLM."""

from typing import Literal, NamedTuple

from .setting_values import (
    COUNT,
    INTEGER,
    LOAD_FORMAT,
    NUMBER,
    OBJECT,
    SHARE,
    TEXT,
    TOGGLE,
    TOKENS,
    WHOLE,
    WORD,
    Kind,
    one_of,
)

TODAY = "0.35"
SPECULATIVE = "--speculative-config"
OVERRIDES = "--hf-overrides"
EXECUTOR = "--distributed-executor-backend"
LOG_REQUESTS = "--enable-log-requests"


class Setting(NamedTuple):
    name: str
    kind: Kind
    # `owned` is what a key of the service decides.
    fate: Literal["kept", "moved", "removed", "runpod", "owned"] = "kept"
    # A flag, and the keys that lead to the value in its JSON.
    successor: tuple[str, ...] = ()
    advice: str = ""
    # The old flag, if the name does not spell it.
    spelling: str = ""

    @property
    def flag(self) -> str:
        return self.spelling or "--" + self.name.lower().replace("_", "-")


def _kept(kind: Kind, *names: str) -> list[Setting]:
    return [Setting(name, kind) for name in names]


def _speculative(name: str, kind: Kind, key: str) -> Setting:
    return Setting(name, kind, "moved", (SPECULATIVE, key))


def _removed(name: str, kind: Kind, advice: str = "") -> Setting:
    return Setting(name, kind, "removed", advice=advice)


def _runpod(name: str, kind: Kind, advice: str = "") -> Setting:
    return Setting(name, kind, "runpod", advice=advice)


_STREAMING = "vLLM streams tokens as it makes them."
_SETTINGS = [
    *_kept(TOGGLE, "SKIP_TOKENIZER_INIT", "TRUST_REMOTE_CODE", "RAY_WORKERS_USE_NSIGHT", "ENABLE_PREFIX_CACHING"),
    *_kept(TOGGLE, "DISABLE_SLIDING_WINDOW", "DISABLE_LOG_STATS", "ENABLE_LORA", "FULLY_SHARDED_LORAS"),
    *_kept(TOGGLE, "ENABLE_CHUNKED_PREFILL", "ENFORCE_EAGER", "DISABLE_CUSTOM_ALL_REDUCE"),
    *_kept(TEXT, "TOKENIZER", "TOKENIZER_REVISION", "DOWNLOAD_DIR"),
    *_kept(WORD, "TOKENIZER_MODE", "KV_CACHE_DTYPE", "DISTRIBUTED_EXECUTOR_BACKEND", "QUANTIZATION"),
    *_kept(TOKENS, "MAX_MODEL_LEN", "MAX_NUM_BATCHED_TOKENS"),
    *_kept(COUNT, "PIPELINE_PARALLEL_SIZE", "TENSOR_PARALLEL_SIZE", "MAX_NUM_SEQS", "BLOCK_SIZE"),
    *_kept(COUNT, "MAX_LORAS", "MAX_LORA_RANK", "MAX_CPU_LORAS"),
    *_kept(WHOLE, "MAX_PARALLEL_LOADING_WORKERS", "NUM_GPU_BLOCKS_OVERRIDE", "MAX_LOG_LEN"),
    *_kept(INTEGER, "SEED", "MAX_LOGPROBS"),
    Setting("LOAD_FORMAT", LOAD_FORMAT),
    Setting("DTYPE", one_of("auto", "half", "float16", "bfloat16", "float", "float32")),
    Setting("LORA_DTYPE", one_of("auto", "float16", "bfloat16", "float32")),
    Setting("GPU_MEMORY_UTILIZATION", SHARE),
    Setting("MODEL_LOADER_EXTRA_CONFIG", OBJECT),
    Setting("TOKENIZER_NAME", TEXT, spelling="--tokenizer"),
    Setting("CUSTOM_CHAT_TEMPLATE", TEXT, spelling="--chat-template"),
    Setting("OPENAI_RESPONSE_ROLE", WORD, spelling="--response-role"),
    Setting("DISABLE_LOG_REQUESTS", TOGGLE, "moved", (LOG_REQUESTS,)),
    Setting("DISABLE_LOGGING_REQUEST", TOGGLE, "moved", (LOG_REQUESTS,), spelling="--disable-log-requests"),
    Setting("WORKER_USE_RAY", TOGGLE, "moved", (EXECUTOR,)),
    Setting("GUIDED_DECODING_BACKEND", WORD, "moved", ("--structured-outputs-config", "backend")),
    Setting("ROPE_SCALING", OBJECT, "moved", (OVERRIDES, "rope_parameters")),
    Setting("ROPE_THETA", NUMBER, "moved", (OVERRIDES, "rope_parameters", "rope_theta")),
    _speculative("SPECULATIVE_MODEL", TEXT, "model"),
    _speculative("NUM_SPECULATIVE_TOKENS", COUNT, "num_speculative_tokens"),
    _speculative("SPECULATIVE_DRAFT_TENSOR_PARALLEL_SIZE", COUNT, "draft_tensor_parallel_size"),
    _speculative("SPECULATIVE_MAX_MODEL_LEN", COUNT, "max_model_len"),
    _speculative("NGRAM_PROMPT_LOOKUP_MAX", COUNT, "prompt_lookup_max"),
    _speculative("NGRAM_PROMPT_LOOKUP_MIN", COUNT, "prompt_lookup_min"),
    _removed("QUANTIZATION_PARAM_PATH", TEXT, "Scales for the KV cache come from the checkpoint."),
    _removed("USE_V2_BLOCK_MANAGER", TOGGLE, "There is only one block manager."),
    _removed("NUM_LOOKAHEAD_SLOTS", WHOLE),
    _removed("TOKENIZER_POOL_SIZE", WHOLE),
    _removed("TOKENIZER_POOL_TYPE", TEXT),
    _removed("TOKENIZER_POOL_EXTRA_CONFIG", OBJECT),
    _removed("LORA_EXTRA_VOCAB_SIZE", WHOLE),
    _removed("LONG_LORA_SCALING_FACTORS", TEXT),
    _removed(
        "DEVICE",
        one_of("auto", "cuda", "neuron", "cpu", "openvino", "tpu", "xpu"),
        "The image decides the platform; see `backend`.",
    ),
    _removed("SCHEDULER_DELAY_FACTOR", NUMBER),
    _removed(
        "SPECULATIVE_DISABLE_BY_BATCH_SIZE",
        WHOLE,
        f"The nearest is num_speculative_tokens_per_batch_size in {SPECULATIVE}.",
    ),
    _removed(
        "SPEC_DECODING_ACCEPTANCE_METHOD",
        one_of("rejection_sampler", "typical_acceptance_sampler"),
        f"The nearest is rejection_sample_method in {SPECULATIVE}, which has other values.",
    ),
    _removed("TYPICAL_ACCEPTANCE_SAMPLER_POSTERIOR_THRESHOLD", NUMBER),
    _removed("TYPICAL_ACCEPTANCE_SAMPLER_POSTERIOR_ALPHA", NUMBER),
    _removed("PREEMPTION_MODE", WORD),
    _removed("SWAP_SPACE", NUMBER, "`tuning.kv_offload` is related, but not the same."),
    _removed("MAX_SEQ_LEN_TO_CAPTURE", WHOLE),
    _runpod("PREEMPTION_CHECK_PERIOD", NUMBER),
    _runpod("PREEMPTION_CPU_CAPACITY", NUMBER),
    _runpod("DEFAULT_BATCH_SIZE", WHOLE, _STREAMING),
    _runpod("DEFAULT_MIN_BATCH_SIZE", WHOLE, _STREAMING),
    _runpod("DEFAULT_BATCH_SIZE_GROWTH_FACTOR", NUMBER, _STREAMING),
    _runpod("RAW_OPENAI_OUTPUT", TOGGLE, "vLLM always answers in OpenAI's format."),
    _runpod("MAX_CONCURRENCY", WHOLE, "MAX_NUM_SEQS limits how many requests run at once."),
    _runpod("BASE_PATH", TEXT, "`store` says where weights are kept."),
    Setting(
        "OPENAI_SERVED_MODEL_NAME_OVERRIDE",
        TEXT,
        "owned",
        advice="The same as `served_name`.",
        spelling="--served-model-name",
    ),
    Setting("MODEL_REVISION", TEXT, "owned", advice="Must agree with `model.revision`.", spelling="--revision"),
]
SETTINGS = {setting.name: setting for setting in _SETTINGS}

# Choices that RunPod offered and today's vLLM cannot start with.
RETIRED = {
    "TOKENIZER_MODE": "slow",
    "LOAD_FORMAT": "bitsandbytes",
    "GUIDED_DECODING_BACKEND": "lm-format-enforcer",
    "QUANTIZATION": "squeezellm",
    "LORA_DTYPE": "float32",
}
# Other variables of a RunPod template, which get pasted along with the settings.
ELSEWHERE = {
    "MODEL_NAME": "Write `model: {hub: ORG/NAME}`.",
    "MODEL": "Write `model: {hub: ORG/NAME}`.",
    "SERVED_MODEL_NAME": "Set `served_name`.",
    "HF_TOKEN": "Set it in the controller's environment.",
    "LORA_MODULES": "Set `adapters`.",
    "API_KEY": "Set `api_key`.",
    "VLLM_API_KEY": "Set `api_key`.",
    "REVISION": "Write `revision` under `model`.",
    "HELP": "Remove it.",
    "HOST": "Set `listen`.",
    "PORT": "Set `port`.",
}
