"""What an engine says of itself, which costs it no token. It is known by its answers, as `custom` may run any."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ...shared.smoke.exchanges import Refused
from . import samples
from .subject import Api, at, count, lacking, offered, unknown

if TYPE_CHECKING:
    from ...shared.types.proofs import Abilities, Standing

_DROPS_TOOLS = "Its chat template leaves tools out, so the model never sees them."
_NO_IMAGES = "It says that it takes no images."


def of(subject: Api) -> Abilities:
    said: Abilities = {"context": None, "slots": None, "found": {}}
    entries = at(subject.peek("/v1/models"), "data") or []
    entry = next((each for each in entries if at(each, "id") == subject.model), None)
    said["context"] = count(at(entry, "max_model_len")) or count(at(entry, "context_length"))
    owner = at(entry, "owned_by")
    if owner == "vllm":
        _vllm(subject, said)
    elif owner == "sglang":
        _sglang(subject, said)
    elif isinstance(props := subject.peek("/props"), dict):
        (_lucebox if "speculative_mode" in props else _llamacpp)(subject, props, said)
    elif shown := subject.peek("/api/show", {"model": subject.model}):
        _ollama(subject, shown, said)
    if subject.kind != "chat":
        said["found"] = {key: each for key, each in said["found"].items() if key == "draft" and subject.kind == "base"}
    return said


def _either(has: object, otherwise: str) -> Standing:
    return offered() if has else lacking(otherwise)


def _llamacpp(subject: Api, props: Any, said: Abilities) -> None:
    query = f"?model={quote(subject.model, safe='')}" if props.get("role") == "router" else ""
    props = subject.peek(f"/props{query}") if query else props
    said["context"] = count(at(props, "default_generation_settings", "n_ctx")) or said["context"]
    said["slots"] = count(at(props, "total_slots"))
    if modalities := at(props, "modalities"):
        hears_only = at(modalities, "audio") and not at(modalities, "vision")
        said["found"]["vision"] = (
            unknown("Its projector is for audio.") if hears_only else _either(at(modalities, "vision"), _NO_IMAGES)
        )
    if (speculates := at(subject.peek(f"/slots{query}"), 0, "speculative")) is not None:
        said["found"]["draft"] = _either(speculates, "It says that it does not speculate.")
    if subject.kind != "chat":
        return
    try:
        rendered = subject.fetch("/apply-template", subject.chat_request("Hello", tools=samples.TOOLS))
    except Refused as refusal:
        if refusal.status not in (404, 405):
            said["found"]["tools"] = lacking(f"It refuses a request with tools. {refusal.message}")
    else:
        said["found"]["tools"] = _either(samples.TOOL_NAME in str(at(rendered, "prompt")), _DROPS_TOOLS)


def _lucebox(subject: Api, props: Any, said: Abilities) -> None:
    """Its flags describe the model's family, so only a yes is taken from them."""
    said["context"] = count(at(props, "default_generation_settings", "n_ctx")) or said["context"]
    said["slots"] = count(at(props, "total_slots")) or count(at(props, "load", "slots"))
    if at(props, "capabilities", "tools_supported"):
        said["found"]["tools"] = offered()
    if at(props, "speculative", "enabled"):
        said["found"]["draft"] = offered()


def _vllm(subject: Api, said: Abilities) -> None:
    metrics = subject.metrics()
    # How many requests of the whole context its cache holds.
    if fitting := re.search(r'kv_cache_max_concurrency="(\d+)', metrics):
        said["slots"] = count(int(fitting[1]))
    if "vllm:generation_tokens" in metrics:
        said["found"]["draft"] = _either("vllm:spec_decode" in metrics, "It has no counter of drafted tokens.")
    if subject.kind != "chat":
        return

    def tokens(content: object, **more: object) -> int:
        return count(at(subject.fetch("/tokenize", subject.chat_request(content, **more)), "count")) or 0

    with suppress(Refused):
        plain = tokens(samples.IMAGE_QUESTION)
        try:
            said["found"]["vision"] = _either(tokens(samples.question_with_image()) > plain, _NO_IMAGES)
        except Refused as refusal:
            said["found"]["vision"] = lacking(f"It refuses an image. {refusal.message}")
        # Whether a parser is on shows only in a real request.
        if tokens(samples.IMAGE_QUESTION, tools=samples.TOOLS) == plain:
            said["found"]["tools"] = lacking(_DROPS_TOOLS)


def sglang_settings(subject: Api) -> Any:
    return subject.peek("/server_info") or subject.peek("/get_server_info")


def _sglang(subject: Api, said: Abilities) -> None:
    settings = sglang_settings(subject)
    running = at(settings, "internal_states", 0, "effective_max_running_requests_per_dp")
    said["slots"] = count(at(settings, "max_running_requests")) or count(running)
    if isinstance(settings, dict):
        said["found"]["tools"] = _either(settings.get("tool_call_parser"), "It has no parser for tool calls.")
        said["found"]["draft"] = _either(settings.get("speculative_algorithm"), "It does not speculate.")
    model = subject.peek("/model_info") or subject.peek("/get_model_info")
    if (sees := at(model, "has_image_understanding")) is not None:
        said["found"]["vision"] = _either(sees, _NO_IMAGES)


def _ollama(subject: Api, shown: Any, said: Abilities) -> None:
    loaded = at(subject.peek("/api/ps"), "models") or []
    own = next((each for each in loaded if at(each, "name") == subject.model), None)
    said["context"] = count(at(own, "context_length")) or said["context"]
    if isinstance(capabilities := at(shown, "capabilities"), list):
        said["found"]["tools"] = _either("tools" in capabilities, _DROPS_TOOLS)
        said["found"]["vision"] = _either("vision" in capabilities, _NO_IMAGES)
