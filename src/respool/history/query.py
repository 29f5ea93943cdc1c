"""A search query. The index proposes entries that hold its words, and the query has the last word on each."""

import re
import time
import unicodedata
from collections.abc import Iterator

from respool.errors import InvalidRequest
from respool.history import words
from respool.text import clean, is_blank

MAX_QUERY_CHARACTERS = 1000
SNIPPET_CHARACTERS = 200
SNIPPET_PIECES = 3
# The processor time for matching one text.
MAX_MATCH_SECONDS = 3

_TERM = re.compile(r'["“”][^"“”]*["“”]|[^\s"“”]+')
_SPACES = re.compile(" *")
_STEPS_AT_ONCE = 64

Span = tuple[int, int]


class Query:
    """A parsed query, whose terms must all occur. A term stands between spaces or in quotes: words in a row."""

    def __init__(self, text: str) -> None:
        if is_blank(text) or len(text) > MAX_QUERY_CHARACTERS:
            message = f"A search needs some text, of at most {MAX_QUERY_CHARACTERS} characters."
            raise InvalidRequest(message, param="q", code="invalid_value")
        terms = [words.fold(term) for term in _TERM.findall(_composed(clean(text)))]
        self.words: set[str] = set(re.findall(words.WORD, " ".join(terms)))
        self._terms = [_Term(term) for term in dict.fromkeys(terms) if term.strip()]

    def locate(self, text: str) -> int | None:
        """Where the longest term first occurs in `text`, if all of them occur."""
        found = self.first_matches(words.fold(text))
        return found[0][0] if found else None

    def first_matches(self, folded: str) -> list[Span]:
        """Where each term first occurs in folded text, the longest first. Empty unless all of them occur."""
        text, found = _Searched(folded), []
        for term in self._terms:
            span = next(text.matches(term), None)
            if span is None:
                return []
            found.append(span)
        return sorted(found, key=lambda span: span[0] - span[1])

    def snippet(self, text: str) -> str | None:
        """One line of `text` around the match, if there is one. Terms that lie far apart each get a piece."""
        found = self.first_matches(words.fold(text))
        if not found:
            return None
        for count in range(1, SNIPPET_PIECES + 1):
            pieces = _pieces(found, SNIPPET_CHARACTERS // count)
            if len(pieces) <= count:
                break
        pieces = _joined(pieces[:count])
        line = " … ".join(" ".join(text[start:end].split()) for start, end in pieces)
        return f"{'…' if pieces[0][0] else ''}{line}{'…' if pieces[-1][1] < len(text) else ''}"

    def marks(self, text: str) -> list[Span]:
        """Every stretch of a short text that a term matches, in order."""
        searched = _Searched(words.fold(text))
        return _joined([span for term in self._terms for span in searched.matches(term)])


class TitleQuery:
    """A query on titles. One matches as a message would, or if it holds the query as it stands, even mid-word.

    `part` is the query as `folded_title` would have it.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.part = words.fold(_composed(text)).lower()
        self._query = None if is_blank(text) else Query(text)
        self.words = self._query.words if self._query else set()

    def matches(self, title: str) -> bool:
        if not (self._query and self.words):
            return self.text.lower() in title.lower()
        folded = words.fold(_composed(title))
        return self.part in folded.lower() or bool(self._query.first_matches(folded))

    def marks(self, title: str) -> list[Span]:
        """The words of a matching title that the query names, or else the part that holds it."""
        if self._query and self.words and self._query.locate(title) is not None:
            return self._query.marks(title)
        start = words.fold(title).lower().find(self.part) if self.words else -1
        return [] if start < 0 else [(start, start + len(self.part))]


def folded_title(title: str) -> str:
    """A title without case, accents and punctuation, then its other keys. Each key stands between spaces."""
    composed = _composed(title)
    folded = words.fold(composed).lower()
    others = words.keys_in(composed) - set(folded.split())
    return " ".join(["", folded, *sorted(others), ""])


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


class _Term:
    """Words in a row. A text may have any number of spaces between them."""

    def __init__(self, folded: str) -> None:
        runs = re.findall(words.RUN, folded.lower())
        self.letters = "".join(runs)
        self.pattern = re.compile(" *+".join(map(re.escape, runs)))


class _Searched:
    """A folded text in which terms are looked for.

    A pattern's own search takes the text's length times the term's, in one call that stops all other threads.
    So `str.find` proposes places in the text without its spaces, and the pattern is tried only there.
    """

    def __init__(self, folded: str) -> None:
        self._deadline = time.thread_time() + MAX_MATCH_SECONDS
        self._steps = 0
        self._edge = re.compile(words.EDGE)
        self._folded = folded
        self._lowered = folded.lower()
        self._letters = self._lowered.replace(" ", "")

    def matches(self, term: _Term) -> Iterator[Span]:
        at = passed = 0  # a place in the text, and the number of letters before it
        self._check_time()
        while (found := self._letters.find(term.letters, passed)) >= 0:
            at = self._behind(at, found + 1 - passed)
            passed = found + 1
            if not self._edge.match(self._folded, at - 1):
                continue
            match = term.pattern.match(self._lowered, at - 1)
            if match and self._edge.match(self._folded, match.end()):
                yield match.span()

    def _behind(self, at: int, letters: int) -> int:
        """The place behind so many more letters."""
        while letters:
            self._steps += 1
            if self._steps % _STEPS_AT_ONCE == 0:
                self._check_time()
            spaces = _SPACES.match(self._lowered, at)
            start = spaces.end() if spaces else at
            at = start + letters
            letters = self._lowered.count(" ", start, at)
        return at

    def _check_time(self) -> None:
        if time.thread_time() > self._deadline:
            message = (
                "This search takes too long: a long text almost matches it in many places. Try other words."
            )
            raise InvalidRequest(message, param="q", code="search_too_costly")


def _pieces(matches: list[Span], size: int) -> list[Span]:
    """Stretches of `size` characters that show the matches, each with a little of what comes before it."""
    pieces: list[Span] = []
    for start, end in matches:
        if not any(first <= start and end <= last for first, last in pieces):
            first = max(start - size // 3, 0)
            pieces.append((first, first + size))
    return pieces


def _joined(spans: list[Span]) -> list[Span]:
    """The spans in order, with those that touch made one."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined
