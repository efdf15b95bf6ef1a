"""Launches that fail and launches that work, each as what it adds to a sound service. The labels are a model's.

The lists were written before the rehearsal was, and are its measure. Mend a wrong label, but add no case to suit it.
"""

from lab.models import REPO, REVISION

TEMPLATE = """\
{% for message in messages %}<|im_start|>{{ message['role'] }}
{{ message['content'] }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
# In the project's folder.
UPLOADS = {"chat.jinja": TEMPLATE, "vllm.yaml": "max-num-seqs: 8\nseed: 1\n"}
# In the home of the host's user.
FOLDERS = ["slots"]
_WITH_TEMPLATE = {"/templates/chat.jinja": {"upload": "chat.jinja"}}
_TOKENIZER = {"hub": REPO, "revision": REVISION}

DOOMED = {
    "llamacpp": {
        "a word for a number": {"args": {"n-gpu-layers": "max"}},
        "a weight type for the cache": {"args": {"cache-type-k": "q4_k"}},
        "a template that is not mounted": {"args": {"chat-template-file": "/templates/chat.jinja"}},
        "a variable that is no number": {"env": {"LLAMA_ARG_N_PARALLEL": "four"}},
        "YAML in a string for JSON": {"args": {"chat-template-kwargs": "{enable_thinking: false}"}},
        "too many slots": {"args": {"parallel": 512}},
        "a path of the host for an adapter": {"args": {"lora-scaled": "~/loras/sql.gguf:0.5"}},
        "a folder for slots that is not there": {"args": {"slot-save-path": "/slots"}},
        "reranking with a chat model": {"args": {"reranking": True}},
        "a volume that the host lacks": {"unit": {"Container": {"Volume": "/srv/prompts:/prompts:ro"}}},
    },
    "vllm": {
        "a context beyond the model's": {"args": {"max-model-len": 32768}},
        "tool choice with no parser": {"args": {"enable-auto-tool-choice": True}},
        "a tool parser that does not exist": {"args": {"enable-auto-tool-choice": True, "tool-call-parser": "llama3"}},
        "AWQ for a plain model": {"args": {"quantization": "awq", "dtype": "float16"}},
        "a batch below the context": {"args": {"max-num-batched-tokens": 256, "enable-chunked-prefill": False}},
        "n-grams with no length": {"args": {"speculative-config": {"method": "ngram", "prompt_lookup_max": 4}}},
        "a template that is not mounted": {"args": {"chat-template": "/templates/chat.jinja"}},
        "a tokenizer on the Hub": {"args": {"tokenizer": "HuggingFaceTB/SmolLM2-360M-Instruct"}},
        "the old form of a limit": {"args": {"limit-mm-per-prompt": "image=2"}},
        "another model's reasoning parser": {"args": {"reasoning-parser": "deepseek_r1"}},
    },
}

HEALTHY = {
    "llamacpp": {
        "a quantised cache": {"args": {"cache-type-k": "q8_0", "cache-type-v": "q8_0", "flash-attn": "on"}},
        "short flags and underscores": {"args": {"-ngl": 99, "--batch_size": 256, "-np": 2}},
        "a log file and no fitting": {"args": {"log-file": "/tmp/llama.log", "fit": "off"}},
        "a built-in template": {"args": {"chat-template": "chatml", "jinja": False}},
        "a volume that it writes to": {
            "args": {"slot-save-path": "/slots", "log-file": "/slots/server.log"},
            "unit": {"Container": {"Volume": "%h/slots:/slots:Z"}},
        },
        "tensors kept on the CPU": {"args": {"override-tensor": r"blk\.\d+\.ffn_.*=CPU", "device": "none"}},
        "a stretched context": {"args": {"ctx-size": 16384, "rope-scaling": "yarn", "rope-scale": 2}},
        "a template of its own": {
            "args": {"chat-template-file": "/templates/chat.jinja", "chat-template-kwargs": {"enable_thinking": False}},
            "files": _WITH_TEMPLATE,
        },
        "a hardened container on the host's network": {
            "args": {"mmap": False},
            "network": "host",
            "unit": {"Container": {"ReadOnly": "true", "DropCapability": "all", "PodmanArgs": "--ipc=host"}},
        },
        "a named volume and no log": {
            "args": {"log-disable": True, "slot-save-path": "/state"},
            "unit": {"Container": {"Volume": "llama-state:/state", "DNS": "10.0.0.1"}},
        },
    },
    "vllm": {
        "prefixes and a level": {"args": {"max-num-batched": "1k", "--max_num_seqs": 4, "-O0": True}},
        "tools": {"args": {"enable-auto-tool-choice": True, "tool-call-parser": "hermes"}},
        "n-gram speculation": {
            "args": {"speculative-config": {"method": "ngram", "num_speculative_tokens": 2, "prompt_lookup_max": 4}}
        },
        "paths that are no files": {"args": {"root-path": "/llm", "download-dir": "/data/downloads"}},
        "a longer context that is allowed": {
            "args": {"max-model-len": 10000},
            "env": {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"},
        },
        "a template of its own": {"args": {"chat-template": "/templates/chat.jinja"}, "files": _WITH_TEMPLATE},
        "flags in a file": {"args": {"config": "/etc/vllm.yaml"}, "files": {"/etc/vllm.yaml": {"upload": "vllm.yaml"}}},
        "overrides": {
            "args": {"hf-overrides": {"max_position_embeddings": 4096}, "override-generation-config": {"top_k": 20}}
        },
        "a staged tokenizer": {"args": {"tokenizer": "/tokenizer"}, "files": {"/tokenizer": _TOKENIZER}},
        "settings and a cache volume": {
            "args": {"disable-access-log-for-endpoints": "/health,/metrics"},
            "settings": {"SEED": "1", "ENABLE_PREFIX_CACHING": "0"},
            "unit": {"Container": {"Volume": "hf-cache:/root/.cache/huggingface"}},
        },
    },
}
