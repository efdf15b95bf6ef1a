"""What a host measures for `status`: its GPUs and its servers' memory, and what happens when a source hangs."""

import threading
import time

import pytest

from hostler.agent.observe import memory_use
from hostler.agent.system import gpu_load, gpus
from hostler.agent.system.errands import Errand
from hostler.shared.commands import Overdue
from lab import gpus as lab_gpus

MIB = 1 << 20


def figures(cards):
    return [(card["memory_used_bytes"], card["memory_total_bytes"], card["busy_share"]) for card in cards]


@pytest.mark.parametrize(
    ("said", "expected", "is_integrated"),
    [
        ("20480, 24564, 87", (20480 * MIB, 24564 * MIB, 0.87), False),
        ("0, 24564, 0", (0, 24564 * MIB, 0), False),
        ("[Insufficient Permissions], [Insufficient Permissions], [N/A]", (None, None, None), False),
        ("[N/A], [N/A], 96", (None, None, 0.96), True),
    ],
    ids=["busy", "idle", "mig", "unified"],
)
def test_nvidia(monkeypatch, said, expected, is_integrated):
    monkeypatch.setattr(gpus.commands, "which", lambda name: name)
    monkeypatch.setattr(gpus.commands, "run", lambda *_, **__: f"0, NVIDIA L4, 00000000:0A:00.0, {said}\n")
    [card] = gpu_load.of_nvidia()
    assert figures([card]) == [expected]
    assert (card["name"], card["pci"], card["integrated"]) == ("L4", "0000:0a:00.0", is_integrated)


def test_amd_and_intel(tmp_path):
    lab_gpus.add_amd(tmp_path, [lab_gpus.INTEGRATED, *lab_gpus.R9700S])
    lab_gpus.add_drm(tmp_path, lab_gpus.ARC_A770S[:1], first=3)
    (tmp_path / "class").symlink_to(tmp_path / lab_gpus.SYS_CLASS)
    (tmp_path / "class/drm/renderD129/device/gpu_busy_percent").write_text("42\n")
    (power := tmp_path / "class/drm/renderD130/device/power").mkdir()
    (power / "runtime_status").write_text("suspended\n")
    assert figures(gpu_load.of_others(str(tmp_path))) == [
        ((57 + 15) * MIB, 512 * MIB + (123 << 30), 0),
        (57 * MIB, 32624 * MIB, 0.42),
        (57 * MIB, 32624 * MIB, None),
        (None, 16384 * MIB, None),
    ]


def test_a_cgroups_memory_leaves_out_what_is_only_cached(tmp_path):
    assert memory_use.charged(str(tmp_path)) is None
    (tmp_path / "memory.current").write_text("1000\n")
    (tmp_path / "memory.stat").write_text("anon 500\nactive_file 200\ninactive_file 300\n")
    assert memory_use.charged(str(tmp_path)) == 700


def test_a_question_that_hangs_is_neither_waited_for_nor_asked_twice():
    asked, release = [], threading.Event()
    errand = Errand(lambda: asked.append(1) or release.wait())
    for _ in range(2):
        errand.start()
        errand.wait(time.monotonic() + 0.05)
    assert errand.is_late(0.05) and errand.answer is None
    release.set()
    errand.wait()
    assert (errand.answer, errand.is_late(0), asked) == (True, False, [1])


def test_a_program_that_had_to_be_given_up_is_not_started_again_at_once():
    asked = []

    def hang():
        asked.append(time.sleep(1))
        raise Overdue("It hangs.")

    errand = Errand(hang)
    for _ in range(2):
        errand.start()
        errand.wait()
    assert (errand.failure.message, len(asked)) == ("It hangs.", 1)
