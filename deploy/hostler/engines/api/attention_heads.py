"""Into how many tensor-parallel ranks a model's attention can be split."""

from ...shared.types.models import ModelShape


def uneven(shape: ModelShape, ranks: int) -> str | None:
    """The heads that cannot be shared out. Ranks that outnumber the KV heads share them instead."""
    heads, kv_heads = shape.get("heads", 0), shape.get("kv_heads", 0)
    if heads % ranks:
        return f"{heads} attention heads"
    return f"{kv_heads} KV heads" if kv_heads % ranks and ranks % kv_heads else None


def remedy(shape: ModelShape, ranks: int) -> str:
    most = max(count for count in range(1, min(ranks, 1024)) if not uneven(shape, count))
    stages = f" and `pipeline-parallel-size: {ranks // most}`" if ranks // most > 1 else ""
    return f"Set `tensor-parallel-size: {most}`{stages}."
