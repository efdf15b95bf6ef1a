"""SmolVLM, from a repo that holds its projector. On the newer llama.cpp, as the older build takes minutes an image."""

import base64
import struct

import pytest

from lab.models import PROJECTOR_FILE

pytestmark = pytest.mark.long

SIDE = 64


def ask_for_the_colour(workbench, red, green, blue):
    pixels = bytes([blue, green, red]) * SIDE * SIDE
    bitmap = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(pixels), 54, 40, SIDE, SIDE, 1, 24) + pixels
    image = {"url": f"data:image/bmp;base64,{base64.b64encode(bitmap).decode()}"}
    return workbench.chat([{"type": "image_url", "image_url": image}, {"type": "text", "text": "What color is this?"}])


@pytest.fixture
def service(lab, workbench):
    return workbench.llamacpp(lab.models.gguf("vision"), {"ctx-size": 1024}, "newer", smoke={"timeout": 600})


def test_the_repos_projector_is_used_and_the_model_sees(workbench, service):
    text = workbench.apply(service)
    assert PROJECTOR_FILE in text and "images: yes," in text
    for colour, values in {"red": (255, 0, 0), "blue": (0, 0, 255)}.items():
        assert colour in ask_for_the_colour(workbench, *values).json()["choices"][0]["message"]["content"].lower()


def test_with_the_projector_left_out_the_summary_says_so(workbench, service):
    blind = {**service, "args": {**service["args"], "no-mmproj": True}}
    assert "images: no" in workbench.apply(blind)
    assert not ask_for_the_colour(workbench, 255, 0, 0).ok
    assert "proof-vision" in workbench.refused({**blind, "smoke": {**blind["smoke"], "require": ["vision"]}})
