"""What llama.cpp's flags promise."""

from ..api.proof_terms import ProofTerms

TERMS = ProofTerms(
    promising={
        "vision": ["--mmproj", "-mm", "LLAMA_ARG_MMPROJ"],
        "draft": ["--model-draft", "-md", "--spec-draft-model"],
    },
    retracting={
        "gpu": {
            **dict.fromkeys(["--n-gpu-layers", "--gpu-layers", "-ngl", "LLAMA_ARG_N_GPU_LAYERS"], ("0",)),
            **dict.fromkeys(["--device", "-dev", "LLAMA_ARG_DEVICE"], ("none",)),
        },
        "vision": dict.fromkeys(["--no-mmproj", "--no-mmproj-auto"], ("",)),
        "draft": {"--spec-type": ("none",)},
    },
    fixes={
        "draft": "Use a draft with the model's own vocabulary, and see what its log says of the draft and `spec-type`.",
        "vision": "Give it the model's own projector, as `mmproj` in `args`, and a context that holds an image.",
        "tools": "Leave `jinja` on, and use a model whose template has tools, or name one in `chat-template-file`.",
        "context": "Raise `ctx-size`, which the slots share, or lower `parallel`, or set `kv-unified: true`.",
    },
    batch_fix="It reads a text in one batch. Set `ubatch-size` and `batch-size` to the context, or lower `ctx-size`.",
)
