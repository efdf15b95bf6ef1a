"""How the walk-through's test holds a page's output against a real run."""

import pytest

from driving.pages import not_printed

PRINTED = "Wave 1 of 2: gpu1\ngpu1  chat  a79ae42e454d  installed  0.5 s  47.5\nURL:   http://10.0.0.5:4000/v1\n"


def test_hashes_figures_addresses_and_spacing_may_differ():
    shown = ["Wave 1 ...", "...", "gpu1 chat 4391fe435e0a installed 12 s 8.6", "URL: http://10.1.1.9:4000/v1"]
    assert not_printed(shown, PRINTED) == []


@pytest.mark.parametrize(
    "line", ["Wave 1 of 3: gpu1", "Wave 1 of 2: gpu2", "Wave 1", "... restarted ...", "URL: http://10.0.0.5:8000/v1"]
)
def test_words_counts_hosts_and_ports_may_not(line):
    assert not_printed([line], PRINTED) == [line]


def test_nor_may_the_order():
    assert not_printed(["URL: ...", "Wave ..."], PRINTED) == ["Wave ..."]
