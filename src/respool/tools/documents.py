"""A text file as people save it, and changes that leave the rest of its bytes alone."""

import codecs
import re
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Self

from respool.text import with_lf
from respool.tools.files import MAX_FILE_BYTES, FileRefused

# `text.decode` knows no UTF-32. Its little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}
_LINE_END = re.compile(r"\r\n?|\n")

MAX_PLACES = 100_000


@dataclass(frozen=True, slots=True)
class Document:
    """A file's text and byte order mark. Bytes that are not UTF-8 are kept as lone surrogates, to be written back."""

    text: str
    mark: bytes

    @classmethod
    def decode(cls, data: bytes) -> Self:
        mark = next(mark for mark in _MARKS if data.startswith(mark))
        try:
            text = data[len(mark) :].decode(*_codec(mark))
        except UnicodeDecodeError:
            raise FileRefused(f"is a binary file of {len(data)} bytes") from None
        if "\0" in text[:8192]:
            raise FileRefused(f"is a binary file of {len(data)} bytes")
        return cls(text, mark)

    def encode(self) -> bytes:
        return self.mark + self.text.encode(*_codec(self.mark))

    def find(self, wanted: str) -> list[tuple[int, int]]:
        """The start and end of each place that holds `wanted`. Any line end matches any other."""
        wanted, plain = with_lf(wanted), with_lf(self.text)
        # Where in `plain` a line end is one character shorter than in the text.
        shortened = [match.start() - index for index, match in enumerate(re.finditer("\r\n", self.text))]
        places, start = [], plain.find(wanted)
        while start >= 0:
            end = start + len(wanted)
            places.append((start + bisect_left(shortened, start), end + bisect_left(shortened, end)))
            if len(places) > MAX_PLACES:
                raise FileRefused(f"holds `old` more than {MAX_PLACES} times. Use the shell for that")
            start = plain.find(wanted, end)
        return places

    def holds_once(self, wanted: str) -> bool:
        """Whether `wanted` is there just once. Unlike `find`, this also counts places that overlap."""
        wanted, plain = with_lf(wanted), with_lf(self.text)
        return plain.find(wanted, plain.find(wanted) + 1) < 0 and wanted in plain

    def replaced(self, places: list[tuple[int, int]], new: str) -> Self:
        """A copy with `new` in each place. `new` gets the line end of the line that it starts in."""
        if len(places) * len(new) > MAX_FILE_BYTES:
            raise FileRefused(f"would grow past {MAX_FILE_BYTES // 2**20} MiB")
        new = with_lf(new)
        pieces, done = [], 0
        nearest = _LINE_END.search(self.text)
        line_end = nearest[0] if nearest else "\n"
        for start, end in places:
            if nearest and nearest.start() < start:
                nearest = _LINE_END.search(self.text, start)
                line_end = nearest[0] if nearest else line_end
            pieces += [self.text[done:start], new.replace("\n", line_end)]
            done = end
        return replace(self, text="".join([*pieces, self.text[done:]]))


def _codec(mark: bytes) -> tuple[str, str]:
    return _MARKS[mark], "surrogateescape" if _MARKS[mark] == "utf-8" else "surrogatepass"
