import re

import pytest

from generated_docs import DOCS, PAGES
from hostler.preflight import examiner
from unit_support import REPOSITORY


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    assert (DOCS / name).read_text() == PAGES[name](), f"docs/{name} is stale. Run `make docs`."


def test_every_check_is_named_in_a_test():
    texts = (path.read_text() for path in (REPOSITORY / "tests").rglob("test_*.py"))
    named = {name for text in texts for name in re.findall(r"""(?<=["'\[])[a-z0-9-]+(?=["'\]])""", text)}
    assert sorted(examiner.all_rules().keys() - named) == []
