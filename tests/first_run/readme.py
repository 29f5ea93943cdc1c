"""The commands and the code in README.md. The test runs these, so the README cannot drift from the product."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXT, re.DOTALL | re.MULTILINE)


def command(start):
    """The first command that begins so, without its comment: a line of a shell block, or else code in a sentence."""
    lines = "".join(blocks("sh")).replace("\\\n", "").splitlines()
    commands = [re.sub(r" {2,}# .*", "", line) for line in lines] + re.findall(r"`([^`\n]+)`", TEXT)
    found = [each for each in commands if each.startswith(start)]
    assert found, f"README.md has no command that starts with {start!r}"
    return found[0]


def swap(text, old, new):
    """Puts something of the test's own in the place of the README's example."""
    assert text.count(old) == 1, f"expected {old!r} once in {text!r}"
    return text.replace(old, new)
