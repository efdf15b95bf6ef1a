"""WALK_SEED is the first seed, WALK_SEEDS the number of long walks, and WALK_FAULTS the faults in each walk."""

import os

import pytest

from walk.walker import Walker

FIRST_SEED = int(os.environ.get("WALK_SEED", "1"))
LONG_WALKS = int(os.environ.get("WALK_SEEDS", "8"))


@pytest.fixture
def walk(lab, project, new_host, record_property):
    def take(seed, faults):
        host = new_host(user="op" if seed % 2 else "root", lossy_disk=True)
        walker = Walker(lab, project, host, seed)
        try:
            walker.walk(int(os.environ.get("WALK_FAULTS", faults)))
        finally:
            by_kind = {f"faults: {kind}": count for kind, count in walker.faults.items()}
            record_property("walk", {**walker.tally, "faults": walker.faults.total(), **by_kind})
        assert 3 * walker.faults["cut_power"] >= walker.faults.total()

    return take


def test_a_short_walk(walk):
    walk(FIRST_SEED, faults=2)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + LONG_WALKS))
def test_a_long_walk(walk, seed):
    walk(seed, faults=25)
