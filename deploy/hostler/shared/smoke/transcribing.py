"""The smoke check of a model that transcribes: it takes a recording, and what it makes of it is text."""

from __future__ import annotations

import io
import json
import time
import wave
from typing import TYPE_CHECKING

from ..failure import Failure
from .exchanges import BOUNDARY, Transport, excerpt, fetch_json
from .figures import timed
from .generating import degeneracy

if TYPE_CHECKING:
    from ..types.releases import Checks, Figures

ROUTE = "/v1/audio/transcriptions"
_RATE = 16000
# Silence may give nothing, a full stop or a word. A broken kernel gives a long run of one token.
_FEW_CHARACTERS = 8


def transcription(transport: Transport, checks: Checks, model: str) -> Figures:
    sent = time.monotonic()
    reply = fetch_json(transport, ROUTE, checks["timeout"], form(model))
    text = reply.get("text") if isinstance(reply, dict) else None
    if not isinstance(text, str):
        raise Failure(f"{ROUTE} did not answer with a text: {excerpt(json.dumps(reply))}")
    if checks["expect"] != "" and len(text) > _FEW_CHARACTERS and (flaw := degeneracy(text, may_loop=True)):
        raise Failure(f"The transcription of a second of silence {flaw}: {excerpt(text)}")
    return timed(f"hears {excerpt(text.strip())} in a second of silence", sent)


def form(model: str) -> bytes:
    recording = io.BytesIO()
    with wave.open(recording, "wb") as file:
        file.setparams((1, 2, _RATE, _RATE, "NONE", ""))
        file.writeframes(bytes(2 * _RATE))
    head = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
    fields = f'{head}"model"\r\n\r\n{model}\r\n{head}"file"; filename="silence.wav"\r\nContent-Type: audio/wav\r\n\r\n'
    return fields.encode() + recording.getvalue() + f"\r\n--{BOUNDARY}--\r\n".encode()
