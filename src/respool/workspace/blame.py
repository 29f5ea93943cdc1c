"""Follows each line through the versions of a text, so that it keeps its author. There is no I/O here."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from respool.text import slices_of_lines
from respool.workspace.patches import MAX_FILE_STEPS, MAX_TOTAL_STEPS, Matcher

Author = TypeVar("Author")

# A text that came from nowhere is compared with this many of the latest versions, and of those that were restored.
NEAREST_VERSIONS = 8


def lines_of(data: bytes) -> list[str]:
    """A text's lines, apart from line ends, byte order mark and final newline. Changing those writes no line."""
    pieces = slices_of_lines(data.decode("utf-8-sig", "surrogateescape"))
    return [line for piece in pieces for line in piece.replace("\r\n", "\n").removesuffix("\n").split("\n")]


@dataclass(frozen=True, slots=True)
class Version(Generic[Author]):
    """A text, with the author of each line."""

    lines: Sequence[str]
    authors: Sequence[Author]


class Blame(Generic[Author]):
    """Is given a file's versions in order, each under its hash. Rewinds have put back those in `restored`."""

    def __init__(self, restored: Collection[bytes] = ()) -> None:
        self.current: Version[Author] = Version([], [])
        self._restored = restored
        self._known: dict[bytes, Version[Author]] = {}
        self._steps_left = MAX_TOTAL_STEPS

    def write(self, digest: bytes, lines: Sequence[str], authors: Sequence[Author]) -> None:
        """The current version was edited. Each line that is new gets its author from `authors`."""
        self._keep(digest, Version(lines, self.carry(self.current, lines, authors)))

    def find(self, digest: bytes, lines: Sequence[str], author: Author) -> None:
        """The file was found changed, and may have been taken back to an earlier version first."""
        known = self._known.get(digest)
        if known is None:
            known = Version(lines, self.carry(self._nearest(lines), lines, [author] * len(lines)))
        self._keep(digest, known)

    def carry(self, old: Version[Author], lines: Sequence[str], authors: Sequence[Author]) -> list[Author]:
        """`authors`, but for the lines that `old` has too, which keep theirs."""
        sources = dict(self._in_place(old.lines, lines))
        _add_moved(sources, old.lines, lines)
        return [old.authors[sources[at]] if at in sources else each for at, each in enumerate(authors)]

    def _keep(self, digest: bytes, version: Version[Author]) -> None:
        self._known.pop(digest, None)
        self._known[digest] = self.current = version

    def _nearest(self, lines: Sequence[str]) -> Version[Author]:
        """The version that differs in the fewest lines. Of equals, the newest."""
        newest_first = list(reversed(self._known))
        restored = [digest for digest in newest_first if digest in self._restored]
        digests = dict.fromkeys(newest_first[:NEAREST_VERSIONS] + restored[:NEAREST_VERSIONS])
        wanted = set(lines)
        versions = (self._known[digest] for digest in digests)
        return min(versions, key=lambda each: len(wanted ^ set(each.lines)), default=self.current)

    def _in_place(self, old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
        """For each line that a diff leaves alone, its new and its old index."""
        head = _shared(old, new)
        tail = _shared(old[head:][::-1], new[head:][::-1])
        # Most edits are small, and the matcher would index all of the file.
        middles = ("".join(f"{line}\n" for line in side[head : len(side) - tail]) for side in (old, new))
        matcher = Matcher(next(middles), next(middles), min(MAX_FILE_STEPS, self._steps_left))
        blocks = [(head + was, head + at, size) for was, at, size in matcher.get_matching_blocks()]
        self._steps_left -= matcher.spent
        for was, at, size in [(0, 0, head), *blocks, (len(old) - tail, len(new) - tail, tail)]:
            yield from zip(range(at, at + size), range(was, was + size), strict=True)


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(old), len(new)))


def _add_moved(sources: dict[int, int], old: Sequence[str], new: Sequence[str]) -> None:
    """Pair the lines that went in one place and came in another.

    A blank line or a lone bracket is like any other, so it moves only beside a line that has words.
    """
    gone = set(range(len(old))).difference(sources.values())
    places: dict[str, deque[int]] = defaultdict(deque)
    for was in sorted(gone):
        if any(map(str.isalnum, old[was])):
            places[old[was]].append(was)

    def pair_while_equal(at: int, was: int, step: int) -> None:
        while was in gone and 0 <= at < len(new) and at not in sources and old[was] == new[at]:
            sources[at] = was
            gone.remove(was)
            at, was = at + step, was + step

    for at, line in enumerate(new if places else ()):
        while at not in sources and places.get(line):
            was = places[line].popleft()
            if was in gone:
                pair_while_equal(at, was, 1)
                pair_while_equal(at - 1, was - 1, -1)
