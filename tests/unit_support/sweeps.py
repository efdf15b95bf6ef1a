"""Measurements, for tests of what a sweep does with them."""

LOAD = {
    "seconds": 30.0,
    "prompt_tokens": [256],
    "concurrency": [1],
    "output_tokens": 64,
    "uses_prefix_cache": False,
    "prompts_digest": None,
}


def point(decode, noise=0.01, first_token=0.1, errors=0, concurrency=1):
    figures = {
        "decode_tokens_per_second": decode,
        "total_tokens_per_second": decode * concurrency,
        "first_token_p95_seconds": first_token,
    }
    spread = {name: [value * (1 - noise), value * (1 + noise)] for name, value in figures.items()} if noise else {}
    return {
        "prompt_tokens": 256,
        "concurrency": concurrency,
        "requests": 9,
        "errors": errors,
        "first_error": "It answered 500." if errors else None,
        "figures": figures,
        "spread": spread,
    }


def measurement(decode, answers=("Paris.", "Blue."), points=(), **keys):
    """`points` come before the one that the other arguments make."""
    return {
        "time": 1.0,
        "load": LOAD,
        "points": [*points, point(decode, **keys)],
        "peak_vram": {},
        "answers": list(answers),
        "notes": [],
    }
