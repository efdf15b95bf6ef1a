"""What SGLang's flags promise."""

from ..api.proof_terms import ProofTerms

TERMS = ProofTerms(
    promising={"tools": ["--tool-call-parser"], "vision": ["--enable-multimodal"]},
    retracting={"gpu": {"--device": ("cpu",)}},
    fixes={
        "draft": "Use a draft that was trained for this model, and check `speculative-algorithm`.",
        "tools": "Set the model's own `tool-call-parser`, and if need be a `chat-template`.",
        "context": "Raise `context-length`.",
    },
)
