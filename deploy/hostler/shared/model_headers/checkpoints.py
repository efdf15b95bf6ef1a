"""What a folder in Hugging Face's, Mistral's or PEFT's format says about itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import config_json, draft_heads, weight_files
from .config_json import Config
from .files import Files, listing, mapping, positive, reasons, word

if TYPE_CHECKING:
    from ..types.models import DraftHead, ModelFacts, ModelKind

_TOKENIZERS = ("tokenizer.json", "tekken.json", "tokenizer.model")
_MOST_TEMPLATE_BYTES = 1 << 20


def describe(files: Files, facts: ModelFacts) -> None:
    # Trainers often save the base model's config beside an adapter.
    if "adapter_config.json" in files.sizes and not weight_files.named(files.sizes, weight_files.HUGGING_FACE):
        facts["format"], facts["adapter_format"] = "adapter", "peft"
        facts["adapter_rank"] = positive(mapping(files.document("adapter_config.json")).get("r"))
        weight_files.weigh(files, weight_files.choose(files, ("adapter_model",)), facts)
        return
    if "config.json" in files.sizes:
        _hugging_face(files, facts)
    elif "params.json" in files.sizes:
        _mistral(files, facts)
    if weight_files.named(files.sizes, weight_files.MISTRAL):
        facts["consolidated"] = True
    if tokenizer := next((name for name in _TOKENIZERS if name in files.sizes), None):
        files.look_for_pointer(tokenizer)


def _hugging_face(files: Files, facts: ModelFacts) -> None:
    config = mapping(files.document("config.json"))
    tokenizer = mapping(files.document("tokenizer_config.json"))
    text = config_json.text_part(config)
    template = _template(files, tokenizer)
    facts["format"] = "huggingface"
    facts["architecture"] = word(next(iter(listing(config.get("architectures"))), None))
    facts["kind"] = _kind(files, config, facts["architecture"] or "", bool(template))
    facts["reasons"] = reasons(template)
    facts["dtype"] = word(text.get("dtype")) or word(text.get("torch_dtype"))
    facts["verifier"] = word(mapping(mapping(config.get("speculators_config")).get("verifier")).get("name_or_path"))
    facts["custom_code"] = bool(config.get("auto_map") or tokenizer.get("auto_map"))
    if head := _draft_head(config):
        facts["draft_head"] = head
    _measure(files, text, facts)
    # Mistral's repos hold both formats, and people fetch one.
    is_mistral = "params.json" in files.sizes and weight_files.named(files.sizes, weight_files.MISTRAL)
    has_own = weight_files.named(files.sizes, weight_files.HUGGING_FACE)
    stems = weight_files.MISTRAL if is_mistral and not has_own else weight_files.HUGGING_FACE
    weight_files.weigh(files, weight_files.choose(files, stems), facts)


def _draft_head(config: Config) -> DraftHead | None:
    if stated := draft_heads.named_in(f"{config.get('speculators_model_type')} {config.get('model_type')}"):
        return stated
    if "medusa_num_heads" in config:
        return "medusa"
    # Of the heads that keep their model's architecture, only EAGLE-3 has a vocabulary of its own.
    return "dflash" if "dflash_config" in config else "eagle3" if "draft_vocab_size" in config else None


def _mistral(files: Files, facts: ModelFacts) -> None:
    params = mapping(files.document("params.json"))
    facts["format"] = "mistral"
    # The format names no architecture, and its tokenizer has the chat format built in.
    facts["kind"] = "chat"
    is_plain = not any(params.get(key) for key in ("moe", "vision_encoder", "multimodal", "kv_lora_rank"))
    facts["architecture"] = "MistralForCausalLM" if params and is_plain else None
    _measure(files, params, facts)
    facts["quantisation"] = word(mapping(params.get("quantization")).get("qformat_weight")) or facts["quantisation"]
    weight_files.weigh(files, weight_files.choose(files, weight_files.MISTRAL), facts)


def _measure(files: Files, config: Config, facts: ModelFacts) -> None:
    facts["shape"] = config_json.shape(config)
    _quantisation(files, config, facts)
    usual, trained, longest = config_json.context_lengths(config)
    # For a sentence-transformers model, vLLM takes this length instead.
    if embedded := positive(mapping(files.document("sentence_bert_config.json")).get("max_seq_length")):
        usual = trained = embedded
    facts["context_length"] = usual or None
    if trained > usual:
        facts["trained_context"] = trained
    if longest > trained:
        facts["longest_context"] = longest
    for conflict in config_json.rope_conflicts(config):
        files.note("rope", conflict)


def _template(files: Files, tokenizer: Config) -> str:
    for name in ("chat_template.jinja", "chat_template.json"):
        if name in files.sizes:
            data = files.attempt(lambda files, name: files.read(name, 0, _MOST_TEMPLATE_BYTES), name)
            return str(data.decode(errors="replace")) if data else ""
    template = tokenizer.get("chat_template")
    named = [mapping(each).get("template") for each in listing(template)]
    return "".join(each for each in (template, *named) if isinstance(each, str))


def _quantisation(files: Files, config: Config, facts: ModelFacts) -> None:
    stated = mapping(config.get("quantization_config")) or mapping(config.get("compression_config"))
    stated = stated or mapping(mapping(files.document("hf_quant_config.json")).get("quantization"))
    facts["quantisation"] = word(stated.get("quant_method")) or word(stated.get("quant_algo"))
    if stated.get("kv_cache_scheme") or stated.get("kv_cache_quant_algo"):
        facts["shape"]["cache_width"] = 1


def _kind(files: Files, config: Config, architecture: str, has_template: bool) -> ModelKind | None:
    if architecture.endswith(("Classification", "RewardModel", "ForQuestionAnswering")):
        labels = len(mapping(config.get("id2label"))) or positive(config.get("num_labels"))
        return "rerank" if labels == 1 and architecture.endswith("ForSequenceClassification") else None
    if architecture.endswith("ForRanking"):
        return "rerank"
    if architecture.startswith("Whisper"):
        return None
    has_no_head = architecture.endswith("Model") and "LMHead" not in architecture
    # A backbone that was cut from a chat model keeps its template. Multimodal and custom models are named freely.
    is_backbone = has_no_head and not config.get("auto_map") and not config_json.is_nested(config)
    if _pools(files) or is_backbone:
        return "embedding"
    if has_template or "tekken.json" in files.sizes:
        return "chat"
    generates = "AutoModelForCausalLM" in mapping(config.get("auto_map"))
    return "embedding" if (has_no_head and not generates) or architecture.endswith("ForMaskedLM") else "base"


def _pools(files: Files) -> bool:
    """Whether it is a sentence-transformers embedding model. Notes the modules that it lacks."""
    kinds = set()
    for module in map(mapping, listing(files.document("modules.json"))[:64]):
        kind, folder = (word(module.get("type")) or "").rpartition(".")[2], word(module.get("path"))
        kinds.add(kind)
        if kind in ("Pooling", "Dense") and folder and f"{folder}/config.json" not in files.sizes:
            files.note("module", f"modules.json names {folder}, and {folder}/config.json is missing")
    return "Pooling" in kinds
