"""The header readers, on files that real exporters wrote."""

from hostler.agent.observe import model_reading
from lab import models

SHAPE = {"layers": 30, "hidden_size": 576, "heads": 9, "kv_heads": 3, "head_size": 64, "vocabulary": 49152}


def test_smollm2_is_the_same_model_in_both_formats():
    for path, architecture, dtype in [
        (models.checkpoint_folder(), "LlamaForCausalLM", "bfloat16"),
        (models.gguf_path(), "llama", "float16"),
    ]:
        facts = model_reading.of_mounted({"top": str(path), "entry": None}, None)
        assert (facts["architecture"], facts["dtype"], facts["kind"]) == (architecture, dtype, "chat")
        assert (facts["shape"], facts["context_length"], facts["defects"]) == (SHAPE, 8192, [])
        assert 269e6 < facts["weight_bytes"] < 271e6
