"""The manual's links lead somewhere, and its generated pages are current."""

import pytest

from tests.manual import reference
from tests.manual.pages import DOCS, PAGES, ROOT, anchors, links


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_resolves():
    assert [(page.name, link) for page in PAGES for link in links(page) if not resolves(page, link)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(DOCS.glob("*.md")) - linked == set()


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_current(name):
    assert (DOCS / name).read_text() == reference.PAGES[name](), "run `python -m tests.manual.reference`"
