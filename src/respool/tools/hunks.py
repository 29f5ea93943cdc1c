"""Reads the hunks of an agent's patch, and applies them to a text. No I/O."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from itertools import accumulate

from respool.tools.documents import Document
from respool.tools.files import FileRefused

_HEADER = re.compile(r"@@ -(\d{1,9})(,0 )?")
_MISFIT = "does not hold exactly the lines that the agent's patch changes"


@dataclass(slots=True)
class Hunk:
    """Lines in the place of others. `start` is the index where they were, and `heading` a line before them."""

    start: int | None = None
    heading: str = ""
    is_at_end: bool = False
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)

    def add(self, line: str) -> None:
        if line.startswith((" ", "-")):
            self.old.append(line[1:])
        if line.startswith((" ", "+")):
            self.new.append(line[1:])


def hunks_of_unified(diff: str) -> list[Hunk]:
    hunks: list[Hunk] = []
    for line in diff.split("\n"):
        if header := _HEADER.match(line):
            # A range without lines is numbered by the line before it.
            hunks.append(Hunk(start=max(int(header[1]) - (0 if header[2] else 1), 0)))
        elif hunks:
            hunks[-1].add(line)
    return hunks


def hunks_of_envelope(body: str) -> list[Hunk]:
    """The hunks under `*** Update File`, which have no line numbers."""
    hunks: list[Hunk] = []
    for line in body.split("\n"):
        if line.startswith("@@"):
            hunks.append(Hunk(heading=line[2:].strip()))
        elif hunks and line == "*** End of File":
            hunks[-1].is_at_end = True
        elif hunks:
            hunks[-1].add(line)
    return hunks


def apply_hunks(document: Document, hunks: list[Hunk]) -> bytes:
    """The patched file. As the agents leave it, its last line has a line end."""
    lines = document.text.removesuffix("\n").split("\n") if document.text else []
    result: list[str] = []
    done = 0
    exact, stripped = _Lines(lines), _Lines([line.strip() for line in lines])
    for hunk in hunks:
        first = stripped.find([hunk.heading], done) + 1 if hunk.heading else done
        start = _expected_place(lines, hunk, first)
        if start is None:
            start = exact.find(hunk.old, first)
        result += lines[done:start] + hunk.new
        done = start + len(hunk.old)
    return replace(document, text="".join(f"{line}\n" for line in result + lines[done:])).encode()


def _expected_place(lines: list[str], hunk: Hunk, first: int) -> int | None:
    """The place that a hunk names, if it applies there and that is not before the index `first`."""
    expected = hunk.start
    if expected is None and (hunk.is_at_end or not hunk.old):
        expected = len(lines) - len(hunk.old)
    if expected is not None and expected >= first and lines[expected : expected + len(hunk.old)] == hunk.old:
        return expected
    return None


class _Lines:
    """Lines as one text to search, since comparing lists at each line can take quadratic time."""

    def __init__(self, lines: list[str]) -> None:
        self._text = "\n".join(["", *lines, ""])
        self._offsets = [0, *accumulate(len(line) + 1 for line in lines)]

    def find(self, wanted: list[str], first: int) -> int:
        found = self._text.find(
            "\n".join(["", *wanted, ""]), self._offsets[min(first, len(self._offsets) - 1)]
        )
        if found < 0:
            raise FileRefused(_MISFIT)
        return max(bisect_left(self._offsets, found), first)
