"""Users who talk at the same time, each in a conversation of their own under one long system prompt."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

TURNS, ANSWER_TOKENS = 5, 6
TOPICS = ["bread", "bicycles", "gardens", "chess", "violins", "volcanoes"]
SYSTEM = "You are the assistant of a public library. " + " ".join(
    f"Rule {number}: when a reader asks about {topic}, answer in plain words, and name shelf {number * 7} as well."
    for number, topic in enumerate(TOPICS * 2, 1)
)


def hold(doors):
    """Each user's answers, in order. There is a door for each topic."""
    with ThreadPoolExecutor(len(TOPICS)) as pool:
        return list(pool.map(_talk, doors, TOPICS))


def _question(topic, turn):
    # Well over 32 tokens. The lab's llama.cpp takes a smaller batch without BLAS, at 27 times the cost of each token.
    draft = " ".join(f"Note {turn}.{line} says what I have read about {topic} so far." for line in range(1, 9))
    return f"Here is part {turn} of my article on {topic}. {draft} What should I add?"


def _talk(door, topic):
    # Seeded, so that every proxy gets the same pauses. Without any, users would keep in step with a round robin.
    pauses = random.Random(topic)
    messages, answers = [{"role": "system", "content": SYSTEM}], []
    for turn in range(1, TURNS + 1):
        time.sleep(pauses.uniform(2, 14))
        messages.append({"role": "user", "content": _question(topic, turn)})
        options = {"max_tokens": ANSWER_TOKENS, "temperature": 0, "stream_options": {"include_usage": True}}
        with door.connect() as connection:
            answers.append(connection.stream("chat", messages, **options))
        messages.append({"role": "assistant", "content": answers[-1].text})
    return answers
