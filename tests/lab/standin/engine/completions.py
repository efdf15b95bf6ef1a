"""One chat completion, in OpenAI's plain and streamed formats."""

import re
import threading
import time

from . import faults

# Longer than a smoke check's first token budget is likely to be.
THOUGHT = " ".join(f"Step {number} holds." for number in range(100))
SLOTS = threading.Semaphore(int(faults.seconds("SLOTS", 1000)))


class Completion:
    tokens_made = 0

    def __init__(self, request, fault):
        prompt = str(request["messages"][-1]["content"])
        answer = "The capital of France is Paris." if "France" in prompt else "This is a stand-in engine."
        tokens = [("reasoning_content", word) for word in _words(THOUGHT)] if fault == "reasoning" else []
        tokens += [("content", word) for word in _words(faults.ANSWERS.get(fault, answer))]
        tokens *= 1000 if request.get("ignore_eos") else 1
        self._tokens = tokens[: request.get("max_completion_tokens") or request.get("max_tokens")]
        self._finish = "stop" if self._tokens == tokens else "length"
        self._head = {"id": "chatcmpl-standin", "created": int(time.time()), "model": request.get("model")}
        asked, given = len(_words(prompt)), len(self._tokens)
        self._usage = {"prompt_tokens": asked, "completion_tokens": given, "total_tokens": asked + given}

    def whole(self):
        message = {"role": "assistant", "content": ""}
        for part, word in self._generate():
            message[part] = message.get(part, "") + word
        choice = {"index": 0, "message": message, "finish_reason": self._finish}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": self._usage}

    def chunks(self):
        head = {**self._head, "object": "chat.completion.chunk"}
        yield {**head, "choices": [{"index": 0, "delta": {"role": "assistant"}, "finish_reason": None}]}
        for part, word in self._generate():
            yield {**head, "choices": [{"index": 0, "delta": {part: word}, "finish_reason": None}]}
        yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": self._finish}]}
        yield {**head, "choices": [], "usage": self._usage}

    def _generate(self):
        with SLOTS:
            for token in self._tokens:
                time.sleep(faults.seconds("TOKEN_SECONDS"))
                while faults.current() == "wedge":
                    time.sleep(0.1)
                Completion.tokens_made += 1
                yield token


def _words(text):
    return re.findall(r"\s*\S+", text)
