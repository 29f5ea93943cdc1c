"""What counts as a word in a search: identifiers have parts, and some scripts have no spaces."""

import re
import unicodedata
from itertools import pairwise

# A word can be taken out of the index only as it was put in, so an index made by other rules is rebuilt.
# Raise the number with any change to what this file or `searchable_text` gives, or to what `index` leaves out.
# A change here also needs a migration that clears `sessions.folded_title`.
RULES = f"4, Unicode {unicodedata.unidata_version}"

# The index keeps only the start of a word. That may give a false candidate, and never loses a match.
_KEY_LENGTH = 16

# Each of these characters is a word of its own.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar, Khmer
    "\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han, kana
    "\uac00-\ud7af"  # Hangul, whose particles are joined to their words
    "\u2600-\u27bf\U0001f000-\U0001faff"  # emoji
)
_HUMP = "(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"

# These three apply to folded text. An edge is where a word, or a part of an identifier, starts or ends.
# Patterns with those ranges are slow to compile, and most commands use none.
EDGE = f"(?<![^ {_UNSPACED}])|(?![^ {_UNSPACED}])|{_HUMP}"
RUN = f"[{_UNSPACED}]+|[^ {_UNSPACED}]+"
WORD = f"[{_UNSPACED}]|[^ {_UNSPACED}]+"

_HUMPS = re.compile(_HUMP)
_ACCENTS = re.compile("[\u0300-\u036f]")
_VARIATION_SELECTORS = range(0xFE00, 0xFE10)
# Long text is taken in stretches, because one long call would keep every other thread waiting.
_STRETCH_LENGTH = 8192
_WHOLE_WORDS = f".{{1,{_STRETCH_LENGTH}}}[^ {_UNSPACED}]*"


class _Folding(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        self[code] = folded = _fold_character(chr(code))
        return folded


_FOLDING = _Folding()


def fold(text: str) -> str:
    """`text` without accents, and with a space for all that is no part of a word. Every offset stays.

    Only A to Z keep their case, which shows the parts of an identifier.
    """
    starts = range(0, len(text), _STRETCH_LENGTH)
    return "".join(text[start : start + _STRETCH_LENGTH].translate(_FOLDING) for start in starts)


def keys_in(text: str) -> set[str]:
    """All that the index files `text` under."""
    words: set[str] = set()
    for stretch in re.finditer(_WHOLE_WORDS, fold(text)):
        folded = stretch[0]
        words.update(folded.split() if folded.isascii() else re.findall(WORD, folded))
    words.update([part for word in words if not word.islower() for part in parts(word)])
    return {key(word) for word in words}


def key(word: str) -> str:
    return word[:_KEY_LENGTH].lower()


def parts(word: str) -> list[str]:
    """The parts of an identifier: `getHTTPServer` has three."""
    if word[1:].islower() or word.isdigit():
        return [word]
    humps = (hump.start() for hump in _HUMPS.finditer(word))
    return [word[start:end] for start, end in pairwise([0, *humps, len(word)])]


def alternatives(word: str) -> list[list[str]]:
    """The keys by which a query's word may be found: an identifier may be there whole, or in its parts."""
    keys = [key(each) for each in parts(word)]
    return [[key(word)], keys] if len(keys) > 1 else [[key(word)]]


def _fold_character(character: str) -> str:
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", character))
    category = unicodedata.category(character)
    if category[0] not in "LMN" or ord(character) in _VARIATION_SELECTORS:
        return character if category == "So" and re.match(f"[{_UNSPACED}]", character) else " "
    character = plain if len(plain) == 1 else character
    if character.isascii():
        return character
    return next(form for form in (character.casefold(), character.lower(), character) if len(form) == 1)
