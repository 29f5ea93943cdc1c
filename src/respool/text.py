"""Decodes, cleans and shortens text. It is cleaned once, on entry, so nothing further in has to be careful."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from typing import AnyStr

import webencodings

REPLACEMENT = "\ufffd"

# `str.strip` keeps the zero-width characters, and providers count them as blank.
_VISIBLE = re.compile(r"[^\s\u200b-\u200d\u2060\ufeff]")

# One call on this much ends within a millisecond. Base64 needs a multiple of 3 and of 4.
SLICE = 3 * 2**16


def slices(whole: AnyStr, first: int = 0) -> Iterator[AnyStr]:
    """`whole` in pieces. No other thread runs during a call on a string, so a long one is worked on bit by bit."""
    return (whole[start : start + SLICE] for start in range(first, len(whole), SLICE))


def slices_of_lines(text: str) -> Iterator[str]:
    """`text` in pieces that end where a line does."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + SLICE) + 1 or len(text)
        yield text[start:end]
        start = end


def to_base64(data: bytes, prefix: str = "", altchars: bytes | None = None) -> str:
    return "".join([prefix, *(base64.b64encode(piece, altchars).decode() for piece in slices(data))])


def clean(text: str) -> str:
    """Join surrogate pairs, and replace what cannot be stored or sent: lone halves and NUL."""
    if not text.isascii():
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.replace("\0", REPLACEMENT)


def decode(data: bytes, errors: str = "strict") -> str:
    """The text of a file: UTF-8, or UTF-16 if its byte order mark says so. The mark is dropped."""
    text: str = webencodings.decode(data, webencodings.UTF8, errors)[0]
    return text


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def is_blank(text: str) -> bool:
    return _VISIBLE.search(text) is None


def one_line(text: str, limit: int) -> str:
    """The start of `text` on a single line of at most `limit` characters."""
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def listed(
    names: Sequence[str], most: int, show: Callable[[str], str] = lambda name: one_line(name, 80)
) -> str:
    """The first `most` names with commas between them, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(show, names[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def abridge(text: str, limit: int) -> str:
    """`text` in about `limit` characters: its head and its tail, and a note of what is missing."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit * 2 // 3], text[len(text) - limit // 3 :]
    return f"{head} [… {len(text) - len(head) - len(tail)} characters left out …] {tail}"


def readable_size(size: int) -> str:
    for unit, name in ((10**12, "TB"), (10**9, "GB"), (10**6, "MB"), (10**3, "kB")):
        if size >= unit:
            return f"{size / unit:,.1f} {name}"
    return f"{size} B"


class StreamCleaner:
    """Cleans text that arrives in pieces, where a character may be split between two of them."""

    __slots__ = ("_held",)

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        piece = self._held + piece
        self._held = ""
        if piece and "\ud800" <= piece[-1] <= "\udbff":
            piece, self._held = piece[:-1], piece[-1]
        return clean(piece)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return clean(held)
