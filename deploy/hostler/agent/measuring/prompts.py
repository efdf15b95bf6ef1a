"""What a load test asks. Only the few words that defeat a prefix cache differ from one run to the next."""

from __future__ import annotations

import random
import secrets
from typing import TYPE_CHECKING, Any, NamedTuple

from ...shared.smoke.replies import text_of

if TYPE_CHECKING:
    from ...shared.types.measurements import Workload

# A base model can go on from each, too.
QUESTIONS = (
    "Name the planets of the solar system, in order from the sun.\n",
    "Write a Python function that reverses a string.\n",
    "What is 17 times 23? Work it out step by step.\n",
)
# One token each in the usual vocabularies.
_WORDS = """
time year people way day man thing woman life child world school state family student group country problem hand part
place case week company system program question work night point home water room mother area money story fact month
book eye job word business side kind head house service friend father power hour game line end member law car city
name team minute idea body back face level office door health person art war history party result change morning
reason girl moment air teacher force foot boy age music market sense plan interest death effect class control care
field role rate heart show leader light voice wife mind price report son view town road arm value building action
model season player record paper space ground form event matter center table court oil cost figure street image phone
""".split()  # noqa: SIM905
# So that a server which cannot be made to go on has a reason to.
_TASK = "Now write a very long story with these words"
_SALT_WORDS = 5
_CHARACTERS_PER_TOKEN = 4


class Prompt(NamedTuple):
    messages: list[dict[str, Any]]
    # A guess, without the template.
    tokens: int


def plain(text: str) -> Prompt:
    return Prompt([{"role": "user", "content": text}], len(text.split()))


def nth(workload: Workload, length: int | None, number: int) -> Prompt:
    """`length` is None for a file's prompts, which are taken in turn."""
    is_cached = workload["load"]["uses_prefix_cache"]
    salt = [] if is_cached else [secrets.choice(_WORDS) for _ in range(_SALT_WORDS)]
    if length is None:
        messages = workload["prompts"][number % len(workload["prompts"])]
        guess = len(text_of(messages)) // _CHARACTERS_PER_TOKEN + len(salt)
        return Prompt(_led_by(" ".join(salt) + "\n", messages) if salt else messages, max(guess, 1))
    seeded = random.Random(f"{length} {0 if is_cached else number}")
    words = seeded.choices(_WORDS, k=max(length - len(salt) - len(_TASK.split()), 0))
    return plain(" ".join([*salt, *words, _TASK]))


def _led_by(text: str, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    content = messages[0].get("content") or ""
    led = text + content if isinstance(content, str) else [{"type": "text", "text": text}, *content]
    return [{**messages[0], "content": led}, *messages[1:]]
