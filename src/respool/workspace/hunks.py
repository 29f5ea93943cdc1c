"""The hunks of a unified diff, in bounded time. When the budget is spent they get longer, and stay right."""

from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from io import StringIO
from itertools import accumulate


class Matcher(SequenceMatcher[str]):
    """A line matcher that counts its steps and stops at a limit, since difflib's takes cubic time on some inputs."""

    def __init__(self, old: str, new: str, budget: int) -> None:
        self._old, self._new = (StringIO(text, newline="\n").readlines() for text in (old, new))
        super().__init__(None, self._old, self._new)
        places = self.b2j  # type: ignore[attr-defined]  # documented, but missing from the stubs
        self._cost_before = [0, *accumulate(1 + len(places.get(line, ())) for line in self._old)]
        self._budget = budget
        self.spent = 0

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        ahi = len(self._old) if ahi is None else ahi
        bhi = len(self._new) if bhi is None else bhi
        if size := self._shared(range(alo, ahi), range(blo, bhi)):
            return Match(alo, blo, size)
        if size := self._shared(range(alo, ahi)[::-1], range(blo, bhi)[::-1]):
            return Match(ahi - size, bhi - size, size)
        cost = self._cost_before[ahi] - self._cost_before[alo]
        if self.spent + cost > self._budget:
            return Match(alo, blo, 0)
        self.spent += cost
        return super().find_longest_match(alo, ahi, blo, bhi)

    def hunks(self) -> Iterator[str]:
        for group in self.get_grouped_opcodes():
            yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n"
            for tag, old_start, old_end, new_start, new_end in group:
                yield from _marked(" " if tag == "equal" else "-", self._old[old_start:old_end])
                if tag != "equal":
                    yield from _marked("+", self._new[new_start:new_end])

    def _shared(self, old: range, new: range) -> int:
        """How many lines are equal, from the first of each range on."""
        pairs = enumerate(zip(old, new, strict=False))
        mismatches = (count for count, (i, j) in pairs if self._old[i] != self._new[j])
        return next(mismatches, min(len(old), len(new)))


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line if line.endswith("\n") else f"{mark}{line}\n\\ No newline at end of file\n"
