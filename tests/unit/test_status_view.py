"""The tables of `status`, and the screens of `--watch`."""

import os
import re

import pytest
from rich.cells import cell_len

from hostler.console import graphs
from hostler.errors import Unreachable
from hostler.views import status, status_frames, status_table
from hostler.views.status import HostStatus, Row
from hostler.views.status_history import History

LONG_HOST = "gpu-node-017.rack-b.frankfurt.internal.example.org"
LONG_URL = "https://[2001:db8:85a3:1234:5678:8a2e:370:7334]:18000/v1"
LONG_MODEL = "DeepSeek-V4.1-Flash-Instruct-2611-UD-Q4_K_XL-imatrix-00001-of-00009.gguf"


def row(state="running", **keys):
    usual = {"release": "63336b0ad3e9", "uptime_seconds": 9000, "restarts": 0, "memory_bytes": 5 << 30}
    return Row(state, **{**usual, "url": "http://10.0.0.5:8000/v1", "model": "Qwen/Qwen3-8B at 0123", **keys})


def busy(speed=41.52, **keys):
    return row(requests_running=2, requests_waiting=3, tokens_per_second=speed, kv_cache_share=0.12, **keys)


def gpu(**keys):
    memory = {"memory_used_bytes": 20 << 30, "memory_total_bytes": 24 << 30}
    return {"index": 0, "name": "L4", "pci": "1", **memory, "busy_share": 0.87, "services": ["chat"], **keys}


def texts(lines):
    return [line.text for line in lines]


def history_of(*moments):
    history = History(graphs.BLOCKS)
    for found in moments:
        for host, each in found.items():
            history.add(host, each)
    return history


def test_the_tables():
    idle = row(requests_running=0, requests_waiting=0, tokens_per_second=0.0, kv_cache_share=0.0, local_only=True)
    cards = [gpu(), gpu(index=1, memory_used_bytes=None, busy_share=None, services=[])]
    found = {"gpu1": HostStatus({"chat": busy(), "idle": idle, "mute": row(notes=["A note."])}, cards)}
    assert texts(status_table.lines(found, 100)) == [
        "HOST  SERVICE  STATE    UPTIME  RESTARTS   MEMORY  RUNNING  WAITING  TOKENS/S   KV",
        "gpu1  chat     running     2 h         0  5.0 GiB        2        3      41.5  12%",
        "  http://10.0.0.5:8000/v1  model Qwen3-8B  release 63336b0ad3e9",
        "gpu1  idle     running     2 h         0  5.0 GiB        0        0         0   0%",
        "  http://10.0.0.5:8000/v1 (its host only)  model Qwen3-8B  release 63336b0ad3e9",
        "gpu1  mute     running     2 h         0  5.0 GiB        -        -         -    -",
        "  http://10.0.0.5:8000/v1  model Qwen3-8B  release 63336b0ad3e9",
        "  A note.",
        "",
        "HOST  GPU  NAME            MEMORY  LOAD  SERVICES",
        "gpu1    0  L4    20.0 of 24.0 GiB   87%  chat",
        "gpu1    1  L4       - of 24.0 GiB     -  -",
    ]


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("width", [100, 80])
def test_long_names_keep_to_the_width_and_nothing_is_lost(width, is_live):
    others = [f"{number}.{LONG_HOST}" for number in range(3)]
    service, node = "deepseek-v4-flash-long-context-canary", {"hosts": [LONG_HOST, *others], "rank": 0}
    head = busy(12345.6, url=LONG_URL, model=LONG_MODEL, node=node, commit="3f2a91c00000", changes="working tree")
    head.state, head.health, head.restarts, head.notes = "not answering", "unhealthy", 314, ["word " * 50]
    cards = [gpu(name="RTX PRO 6000 Blackwell Max-Q Workstation Edition", services=[service, "embedder", "reranker"])]
    found = {LONG_HOST: HostStatus({service: head}, cards), "b": HostStatus({"模型": row(model="模" * 70)})}
    found[others[0]] = status.failed(Unreachable("It is off."))
    status.judge_groups(found)
    lines = texts(status_table.lines(found, width, history_of(found) if is_live else None))
    assert max(map(cell_len, lines)) <= width
    whole = " ".join(" ".join(lines).split())
    kept = [LONG_HOST, service, LONG_URL, LONG_MODEL, "not answering, unhealthy", "restarts 314", "5.0 GiB", "12346"]
    kept += ["3f2a91c00000 + working tree", f"{others[0]} unreachable", f"{others[2]} not selected", "87%"]
    kept += [f"{service}, embedder, reranker"]
    assert [each for each in kept if each not in whole] == []
    assert whole.count("word") == 50 and whole.count("模") == 71


def test_a_little_is_not_shown_as_nothing():
    found = {"a": HostStatus({"chat": row(tokens_per_second=0.3, kv_cache_share=0.0004)})}
    assert texts(status_table.lines(found, 100))[1].split()[-2:] == ["0.3", "<1%"]


@pytest.mark.parametrize(
    ("values", "top", "marks"),
    [
        ([0, 1, 50, 100], None, " ▁▂▅█"),
        ([0, 0], None, "   ▁▁"),
        ([4, None, 4], None, "  █ █"),
        ([1000, 1, 1, 1, 1, 2], None, "▅▅▅▅█"),
        ([0.1, 1.5], 1, "   ▂█"),
    ],
)
def test_graphs(values, top, marks):
    assert graphs.sparkline(values, 5, graphs.BLOCKS, top) == marks


def test_graphs_fall_back_to_ascii():
    assert [graphs.levels_for(each).isascii() for each in ("utf-8", "latin-1", "ascii", None)] == [False, *[True] * 3]


def test_a_graph_has_a_gap_where_its_host_was_away():
    moments = [{"a": HostStatus({"chat": busy(speed)}, [gpu(busy_share=speed / 200)])} for speed in (0, 100)]
    history = history_of(moments[0], {"a": status.failed(Unreachable("It is off."))}, moments[1])
    screen = "\n".join(texts(status_frames.frame(moments[1], history, os.terminal_size((100, 30)), 0, 2)))
    assert re.search(r" 2 +3 +█ █ +100 +▁ █ +12%\n", screen) and re.search(r"50% +▁ ▅", screen)


@pytest.mark.parametrize("size", [(100, 24), (80, 12), (200, 40), (40, 10), (5, 3)])
def test_more_rows_than_the_screen_has_take_turns(size):
    found = {f"gpu{number:02}": HostStatus({"chat": busy(notes=[f"note{number:02}"])}, [gpu()]) for number in range(12)}
    frames = [status_frames.frame(found, history_of(found), os.terminal_size(size), turn, 2) for turn in range(24)]
    for frame in frames:
        assert len(frame) <= size[1] and max(map(cell_len, texts(frame))) <= min(size[0], 100)
    seen = "\n".join(line.text for frame in frames for line in frame)
    if size[0] >= 40:
        assert all(re.search(rf"{host}\s+chat", seen) and re.search(rf"{host}\s+0 ", seen) for host in found)
        assert len(set(re.findall(r"note\d+", seen))) == 12
        assert all(frame[2].text.startswith("HOST") for frame in frames)
