"""The manual's pages, and what the tests read from them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]

_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def opening_example(page):
    """The language and the text of the first code block, which must come before any table."""
    text = page.read_text()
    block = _BLOCK.search(text)
    assert block, f"{page.name} has no example"
    assert "\n|" not in text[: block.start()], f"{page.name} does not start with its example"
    return block.groups()


def links(page):
    """The targets inside the repository."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", _prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    """Those of the headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", _prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def _prose(page):
    return _BLOCK.sub("", page.read_text())
