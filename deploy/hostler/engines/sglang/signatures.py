"""What SGLang's log says when a start fails. It prints some of these texts as mere warnings too."""

from ..api.log_signatures import Signature

SIGNATURES = (
    Signature(
        r"Error: Not enough host memory",
        "HiCache asks for more RAM than is free",
        "Lower `tuning.kv_offload_fraction`, or --hicache-size, which is for each rank.",
    ),
    Signature(
        r"Failed to build or load the HiCache native hash|HiCache native hash is only supported",
        "HiCache could not compile its hash",
        "Add g++, ninja, python3-dev and libssl-dev to the image, or drop --hicache-storage-backend.",
    ),
    Signature(
        r"leave no GPU memory for the KV cache|Not enough memory\. Please try to increase",
        "the weights leave no GPU memory for the KV cache",
        "Raise --mem-fraction-static, add GPUs, or choose a smaller model.",
    ),
    Signature(
        r"Capture cuda graph failed: .*out of memory",
        "too little GPU memory is left for SGLang's CUDA graphs",
        "Lower --mem-fraction-static.",
    ),
    Signature(
        r"RuntimeError: The memory capacity is unbalanced",
        "another process holds memory on one of the GPUs",
        "Stop it, or choose other `gpus`.",
    ),
    Signature(
        r"has no SG[Ll]ang implementation and",
        "neither this SGLang nor its Transformers backend can load the model's architecture",
        "Pin a commit that has it, or choose another model.",
    ),
    Signature(
        r"ValueError: .*is greater than the derived context_length",
        "the context is longer than the model allows",
        "Lower --context-length.",
    ),
    Signature(
        r"No accelerator \(.*is available",
        "SGLang sees no GPU",
        "Check `gpus`, the host's driver, and that the image is built for this vendor.",
    ),
)
