import pytest

from hostler.config.schema import Rollout
from hostler.run.rollout.waves import waves


@pytest.mark.parametrize(
    ("hosts", "settings", "expected"),
    [
        ("abcdefghi", [{}], "a bc de fg hi"),
        ("abc", [{}], "a b c"),
        ("abcde", [{"canary": 2, "batch": 2}], "ab cd e"),
        ("abcd", [{"canary": 0, "batch": "100%"}], "abcd"),
        ("ab", [{"canary": 5}], "ab"),
        ("abcdef", [{"canary": 0, "batch": 4}, {"canary": 1, "batch": "50%"}], "a bcd ef"),
        ("", [], ""),
    ],
)
def test_waves_keep_the_order_and_the_most_cautious_setting(hosts, settings, expected):
    assert ["".join(wave) for wave in waves(hosts, [Rollout(**each) for each in settings])] == expected.split()


def test_a_place_that_proves_nothing_waits_for_all_that_do():
    assert waves("abcd", [Rollout(batch="100%")], lambda place: place != "a") == [["b"], ["c", "d"], ["a"]]
    assert waves("ab", [Rollout(canary=0, batch="100%")], lambda place: place != "a") == [["b"], ["a"]]
