"""The tool and the image that a server is tried with."""

from __future__ import annotations

import base64
import struct
import zlib

TOOL_NAME = "get_weather"
TOOL_QUESTION = "What is the weather in Paris now? Use the tool."
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": TOOL_NAME,
            "description": "Gives the weather in a city.",
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
        },
    }
]
IMAGE_QUESTION = "What colour is this?"
# Some projectors refuse an image that is smaller than a few of their patches.
_PIXELS = 64


def question_with_image() -> list[object]:
    url = f"data:image/png;base64,{base64.b64encode(_red_square()).decode()}"
    return [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": IMAGE_QUESTION}]


def _red_square() -> bytes:
    rows = (b"\0" + b"\xff\0\0" * _PIXELS) * _PIXELS
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", _PIXELS, _PIXELS, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
