"""The job that `make demo` shows: real llama.cpp, built from git, with a model from the Hub."""


def llamacpp_service(lab, host):
    source, model = lab.engines.llamacpp_repo(host), lab.models.smollm2_gguf()
    return {
        "engine": "llamacpp",
        "image": {"git": source.url, "ref": source.ref},
        "model": {"hub": model.repo, "revision": model.revision, "file": model.file},
        "args": {"ctx-size": 512},
    }
