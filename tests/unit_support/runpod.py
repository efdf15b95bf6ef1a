"""A value for each of RunPod's settings, and the words that vLLM 0.5.3 and today's vLLM should get for it."""

import shlex

from hostler.engines.api import arguments

# Passed as --the-name, then and now.
TOGGLES = """SKIP_TOKENIZER_INIT TRUST_REMOTE_CODE RAY_WORKERS_USE_NSIGHT ENABLE_PREFIX_CACHING DISABLE_SLIDING_WINDOW
DISABLE_LOG_STATS ENABLE_LORA FULLY_SHARDED_LORAS ENABLE_CHUNKED_PREFILL ENFORCE_EAGER DISABLE_CUSTOM_ALL_REDUCE"""
KEPT = """TOKENIZER=/t TOKENIZER_MODE=auto DOWNLOAD_DIR=/d LOAD_FORMAT=safetensors DTYPE=half KV_CACHE_DTYPE=fp8
MAX_MODEL_LEN=8192 DISTRIBUTED_EXECUTOR_BACKEND=mp PIPELINE_PARALLEL_SIZE=2 TENSOR_PARALLEL_SIZE=2 SEED=0
MAX_PARALLEL_LOADING_WORKERS=2 NUM_GPU_BLOCKS_OVERRIDE=100 MAX_NUM_BATCHED_TOKENS=2048 MAX_NUM_SEQS=64 MAX_LOGPROBS=5
QUANTIZATION=awq MAX_LORAS=2 MAX_LORA_RANK=16 LORA_DTYPE=float16 MAX_CPU_LORAS=4 MAX_LOG_LEN=80 TOKENIZER_REVISION=v1
MODEL_LOADER_EXTRA_CONFIG={} GPU_MEMORY_UTILIZATION=0.95 BLOCK_SIZE=16"""
REMOVED = """QUANTIZATION_PARAM_PATH=/q.json NUM_LOOKAHEAD_SLOTS=0 TOKENIZER_POOL_SIZE=0 TOKENIZER_POOL_TYPE=ray
TOKENIZER_POOL_EXTRA_CONFIG={} LORA_EXTRA_VOCAB_SIZE=256 LONG_LORA_SCALING_FACTORS=4.0,8.0 DEVICE=auto SWAP_SPACE=4
SCHEDULER_DELAY_FACTOR=0.0 SPECULATIVE_DISABLE_BY_BATCH_SIZE=8 SPEC_DECODING_ACCEPTANCE_METHOD=rejection_sampler
TYPICAL_ACCEPTANCE_SAMPLER_POSTERIOR_THRESHOLD=0.09 TYPICAL_ACCEPTANCE_SAMPLER_POSTERIOR_ALPHA=0.3 PREEMPTION_MODE=swap
MAX_SEQ_LEN_TO_CAPTURE=8192"""
RUNPOD_ONLY = """PREEMPTION_CHECK_PERIOD PREEMPTION_CPU_CAPACITY DEFAULT_BATCH_SIZE DEFAULT_MIN_BATCH_SIZE BASE_PATH
DEFAULT_BATCH_SIZE_GROWTH_FACTOR RAW_OPENAI_OUTPUT MAX_CONCURRENCY"""
OWNED = ["OPENAI_SERVED_MODEL_NAME_OVERRIDE", "MODEL_REVISION"]


def _flag(name):
    return "--" + name.lower().replace("_", "-")


def _speculative(name, value, now, before=""):
    return value, f"{before} {_flag(name)} {value}", f"--speculative-config '{{{now}}}'"


# name: (value, old words, today's words)
CASES = {
    **{name: ("1", _flag(name), _flag(name)) for name in TOGGLES.split()},
    **{
        name: (value, f"{_flag(name)} {value}", f"{_flag(name)} {value}" if group is KEPT else "")
        for group in (KEPT, REMOVED)
        for name, value in (pair.split("=") for pair in group.split())
    },
    "USE_V2_BLOCK_MANAGER": ("true", "--use-v2-block-manager", ""),
    "TOKENIZER_NAME": ("/t", "--tokenizer /t", "--tokenizer /t"),
    "CUSTOM_CHAT_TEMPLATE": ("{{ x }}", "--chat-template '{{ x }}'", "--chat-template '{{ x }}'"),
    "OPENAI_RESPONSE_ROLE": ("bot", "--response-role bot", "--response-role bot"),
    "DISABLE_LOG_REQUESTS": ("1", "--disable-log-requests", ""),
    "DISABLE_LOGGING_REQUEST": ("0", "", "--enable-log-requests"),
    "WORKER_USE_RAY": ("True", "--worker-use-ray", "--distributed-executor-backend ray"),
    "GUIDED_DECODING_BACKEND": (
        "outlines",
        "--guided-decoding-backend outlines",
        """--structured-outputs-config '{"backend": "outlines"}'""",
    ),
    "ROPE_SCALING": (
        '{"type":"yarn","factor":4.0}',
        """--rope-scaling '{"type": "yarn", "factor": 4.0}'""",
        """--hf-overrides '{"rope_parameters": {"rope_type": "yarn", "factor": 4.0}}'""",
    ),
    "ROPE_THETA": ("1e6", "--rope-theta 1e6", """--hf-overrides '{"rope_parameters": {"rope_theta": 1e6}}'"""),
    **{
        name: _speculative(name, *rest)
        for name, *rest in [
            ("SPECULATIVE_MODEL", "/draft", '"model": "/draft"'),
            ("NUM_SPECULATIVE_TOKENS", "5", '"num_speculative_tokens": 5'),
            ("SPECULATIVE_DRAFT_TENSOR_PARALLEL_SIZE", "1", '"draft_tensor_parallel_size": 1'),
            ("SPECULATIVE_MAX_MODEL_LEN", "512", '"max_model_len": 512'),
            (
                "NGRAM_PROMPT_LOOKUP_MAX",
                "4",
                '"method": "ngram", "prompt_lookup_max": 4',
                "--speculative-model [ngram]",
            ),
            (
                "NGRAM_PROMPT_LOOKUP_MIN",
                "2",
                '"method": "ngram", "prompt_lookup_min": 2',
                "--speculative-model [ngram]",
            ),
        ]
    },
}
OLD_FLAGS, NEW_FLAGS = (
    sorted({word for each in CASES.values() for word in shlex.split(each[age]) if word.startswith("--")})
    for age in (1, 2)
)


def words(args, flags):
    return [word for row in arguments.rows(args, flags.__contains__) for word in row]
