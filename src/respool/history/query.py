"""A search query. The index proposes entries that hold its words, and the query has the last word on each."""

import re
import unicodedata

from respool.errors import InvalidRequest
from respool.history import words
from respool.text import clean, is_blank

MAX_QUERY_CHARACTERS = 1000
SNIPPET_CHARACTERS = 200

_TERM = re.compile(r'["“”][^"“”]*["“”]|[^\s"“”]+')
_LEAD = SNIPPET_CHARACTERS // 3


class Query:
    """A parsed query, whose terms must all occur. A term stands between spaces or in quotes: words in a row."""

    def __init__(self, text: str) -> None:
        if is_blank(text) or len(text) > MAX_QUERY_CHARACTERS:
            message = f"A search needs some text, of at most {MAX_QUERY_CHARACTERS} characters."
            raise InvalidRequest(message, param="q", code="invalid_value")
        terms = [words.fold(term) for term in _TERM.findall(unicodedata.normalize("NFC", clean(text)))]
        self.words: set[str] = set(words.WORD.findall(" ".join(terms)))
        self._patterns = [_pattern(term) for term in dict.fromkeys(terms) if term.strip()]

    def locate(self, text: str) -> int | None:
        """Where the longest term first occurs in `text`, if all of them occur."""
        folded = words.fold(text)
        lowered, found = folded.lower(), []
        for pattern in self._patterns:
            if not (match := _between_edges(pattern, folded, lowered)):
                return None
            found.append(match)
        return max(found, key=lambda match: len(match[0])).start() if found else None

    def snippet(self, text: str) -> str | None:
        """One line of `text` around the match, if there is one."""
        if (at := self.locate(text)) is None:
            return None
        start = max(at - _LEAD, 0)
        end = start + SNIPPET_CHARACTERS
        line = " ".join(text[start:end].split())
        return f"{'…' if start else ''}{line}{'…' if end < len(text) else ''}"


def _pattern(term: str) -> re.Pattern[str]:
    return re.compile(" *+".join(map(re.escape, words.RUN.findall(term.lower()))))


def _between_edges(pattern: re.Pattern[str], folded: str, lowered: str) -> re.Match[str] | None:
    match = pattern.search(lowered)
    while match and not all(words.EDGE.match(folded, at) for at in match.span()):
        match = pattern.search(lowered, match.start() + 1)
    return match
