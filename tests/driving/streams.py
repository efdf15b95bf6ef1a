"""Clients that stream one answer after another, and judge each."""

import http.client
import json
import threading
import time
from collections import Counter

from driving.project import wait_until
from driving.servers import QUESTION

_SENTENCE = "The capital of France is Paris."
_WORDS = len(_SENTENCE.split())


class Streams:
    """As a context, it runs `count` clients. `ask(number)` gives each stream's verdict, which is "whole" if it is."""

    def __init__(self, ask, count):
        self.tally, self.slowest = Counter(), 0.0
        self._ask, self._done, self._mutex = ask, threading.Event(), threading.Lock()
        self._clients = [threading.Thread(target=self._run, args=[number], daemon=True) for number in range(count)]

    def __enter__(self):
        for client in self._clients:
            client.start()
        return self

    def __exit__(self, kind, *_):
        self._done.set()
        for client in self._clients if kind is None else []:
            client.join()

    def _run(self, number):
        while not self._done.is_set():
            began = time.monotonic()
            verdict = self._ask(number)
            with self._mutex:
                self.tally[verdict] += 1
                self.slowest = max(self.slowest, time.monotonic() - began)
            if verdict != "whole":
                self._done.wait(0.2)

    def await_more(self):
        """Until as many more streams have ended as there are clients."""
        wanted = self.tally.total() + len(self._clients)
        wait_until(lambda: self.tally.total() >= wanted, what="more streams")

    def assert_unharmed(self):
        assert set(self.tally) == {"whole"}, self.tally


def from_standin(address, port=4000, key=None, sentences=12, model="chat"):
    """An `ask` for the stand-in engine, which says its sentence this often. Each stream is a new conversation."""

    def ask(number):
        question = {"role": "user", "content": f"{QUESTION['messages'][0]['content']} {number} {time.monotonic()}"}
        request = {"messages": [question], "model": model, "stream": True, "ignore_eos": True}
        body = json.dumps({**request, "max_tokens": sentences * _WORDS})
        connection = http.client.HTTPConnection(address, port, timeout=400)
        try:
            connection.request("POST", "/v1/chat/completions", body, {"Authorization": f"Bearer {key}"} if key else {})
            response = connection.getresponse()
            return _judge(response, sentences) if response.status == 200 else f"failed with {response.status}"
        except (OSError, http.client.HTTPException) as error:
            return f"failed with {type(error).__name__}"
        finally:
            connection.close()

    return ask


def _judge(response, sentences):
    try:
        *events, end = [line[len(b"data: ") :] for line in response.read().split(b"\n") if line]
    except (OSError, http.client.HTTPException, ValueError):
        return "cut"
    if end != b"[DONE]":
        return "cut"
    text = "".join(choice["delta"].get("content", "") for event in events for choice in json.loads(event)["choices"])
    return "whole" if text == _SENTENCE * sentences else "wrong"


def openai_client(url, key):
    """It repeats no request, so every failure shows."""
    import openai  # Slow, and every worker collects the tests.

    direct = openai.DefaultHttpxClient(trust_env=False)  # A proxy cannot reach the lab.
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=900, http_client=direct)


def from_real_engine(url, key, model, tokens=96):
    """An `ask` with the `openai` client. The answer goes on past its end, so that it takes a while."""
    import openai

    client = openai_client(url, key)

    def ask(number):
        messages = [{"role": "system", "content": f"You help user {number}."}, *QUESTION["messages"]]
        request = {"messages": messages, "max_tokens": tokens, "temperature": 0, "extra_body": {"ignore_eos": True}}
        try:
            stream = client.chat.completions.create(model=model, stream=True, **request)
        except openai.OpenAIError as error:
            return f"failed with {error}"
        try:
            choices = [choice for chunk in stream for choice in chunk.choices]
        except Exception:
            return "cut"
        if not choices or choices[-1].finish_reason != "length":
            return "cut"
        return "whole" if "Paris" in "".join(each.delta.content or "" for each in choices) else "wrong"

    return ask
