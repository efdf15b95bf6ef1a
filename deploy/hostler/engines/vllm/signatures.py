"""What vLLM's log says when a start fails."""

from ..api.log_signatures import Signature

SIGNATURES = (
    Signature(
        r"is less than desired [GC]PU memory utilization",
        "less memory is free than vLLM claims",
        "Lower --gpu-memory-utilization, or stop what else uses the memory.",
    ),
    Signature(
        r"is less than requested memory for kv",
        "less RAM is free than the KV cache is to take",
        "Lower VLLM_CPU_KVCACHE_SPACE or --gpu-memory-utilization, or stop what else uses the memory.",
    ),
    Signature(
        r"larger than the available KV cache|No available memory for the cache blocks",
        "the weights leave too little memory for the KV cache",
        "Lower --max-model-len, or raise --gpu-memory-utilization.",
    ),
    Signature(
        # With VLLM_ALLOW_LONG_MAX_MODEL_LEN it is only a warning.
        r"[Ee]rror[:,] User-specified max_model_len",
        "the context is longer than the model allows",
        "Lower --max-model-len.",
    ),
    Signature(
        r"Model architecture \S+ (was supported in vLLM until|is not supported in-tree anymore)",
        "this vLLM has dropped the model's architecture",
        "Pin an older one, or choose another model.",
    ),
)
