"""What a step is called while it runs."""

from ..shared.types.progress import Step

# Each leads the step's own detail. Where it is empty, the detail is a whole sentence.
LEADS: dict[Step, str] = {
    "note": "",
    "attach": "",
    "reconnect": "reconnecting:",
    "resume": "",
    "wait": "waiting:",
    "prepare": "preparing",
    "set up": "setting up",
    "install": "installing:",
    "fetch": "fetching",
    "check out": "checking out",
    "build": "building:",
    "pull": "pulling:",
    "inspect": "",
    "export": "exporting",
    "load": "loading",
    "rehearse": "rehearsing",
    "download": "downloading",
    "upload": "uploading",
    "verify": "verifying:",
    "hash": "hashing",
    "listening": "sharing:",
    "save": "saving",
    "check": "checking:",
    "drain": "draining",
    "reload": "reloading",
    "stop": "stopping",
    "release": "",
    "start": "starting",
    "smoke": "testing",
    "prove": "testing",
    "busy": "busy:",
    "soak": "watching",
    "commit": "making the change permanent:",
    "restore": "going back:",
    "remove": "removing",
    "measure": "measuring",
    "trial": "trying",
    "before": "",
    "after": "",
    "gate-stop": "",
    "gate-commit": "",
}


def in_words(step: Step, detail: str) -> str:
    # While the previous server comes back, the detail is one of its own steps, as in `load: chat`.
    inner, _, rest = detail.partition(": ")
    if step == "restore" and inner in LEADS:
        detail = in_words(inner, rest)
    return f"{LEADS[step]} {detail}".strip() if detail else LEADS[step].removesuffix(":")
