"""What vLLM's flags promise."""

from ..api.proof_terms import ProofTerms

TERMS = ProofTerms(
    promising={"tools": ["--enable-auto-tool-choice"]},
    fixes={
        "draft": "Use a draft that was trained for this model, and check `method` in `speculative-config`.",
        "vision": "Serve a model that takes images, and check `limit-mm-per-prompt` and `language-model-only`.",
        "tools": "Set `enable-auto-tool-choice`, the model's own `tool-call-parser`, and if need be a `chat-template`.",
        "context": "Raise `max-model-len`.",
    },
    slots="--max-num-seqs",
)
