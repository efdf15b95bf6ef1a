"""What preflight says of a launch, and launches of llama.cpp that it has to refuse."""

REHEARSAL_RULES = ("rehearsal", "launch-rejected", "container-rejected", "download-at-start", "flag-")
# What each adds to a service, and the rule, the key and the words of its refusal.
SURE_TO_FAIL = {
    "flash-attn": (
        {"args": {"flash-attn": True}},
        ("launch-rejected", "args.--flash-attn", "`true` passes --flash-attn alone. Write one of on, off, auto."),
    ),
    "v-cache": (
        {"args": {"cache-type-k": "q8_0", "cache-type-v": "q8_0", "flash-attn": "off"}},
        ("launch-rejected", "args.--flash-attn", "requires flash_attn"),
    ),
    "missing-mmproj": (
        {"args": {"mmproj": "/models/main/mmproj-F16.gguf"}},
        ("flag-path", "args.--mmproj", "names /models/main/mmproj-F16.gguf, which the container does not have"),
    ),
    "shm-and-ipc": (
        {"unit": {"Container": {"ShmSize": "1g", "PodmanArgs": "--ipc=host"}}},
        ("container-rejected", "unit.Container.", "cannot set shmsize"),
    ),
    "a wrong choice": (
        {"args": {"split-mode": "rows"}},
        ("launch-rejected", "args.--split-mode", "Did you mean row?"),
    ),
}


def assert_refused(project, rule, key, words):
    said = project.apply(code=1).stderr
    for expected in (f"[{rule}]\n", f": services.chat.{key}", words, "No server was stopped."):
        assert expected in said, said


def doubts(project, code=0):
    """What `doctor` says of the flags and the rehearsal, as {rule: "level: evidence"}."""
    (host,) = project.hostler("doctor", "--json", code=code).json["hosts"].values()
    found = [each for each in host["findings"] if each["id"].startswith(REHEARSAL_RULES)]
    return {each["id"]: f"{each['level']}: {each['evidence']}" for each in found}
