"""Finds the files that a message names, and makes them parts of it: `@file`, and an image by its path."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from respool.errors import InvalidRequest
from respool.text import readable_size, to_base64

# In base64, this much still fits the server's default limit on a request.
MAX_BYTES = 40_000_000

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_IMAGE_MARKS = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"RIFF....WEBP"}
# A word as a shell reads it, which is how terminals paste a dragged file. Only ASCII spaces end one:
# macOS puts a narrow space into the name of a screenshot, and does not escape it.
_WORD = re.compile(
    r"""(?<![^\s(])(?P<at>@?)
    (?: "(?P<double>(?:\\.|[^"\\\n]){1,4096})"
      | '(?P<single>(?:'\\''|[^'\n]){1,4096})'
      | (?P<bare>(?:\\.|[^\s\\(])(?:\\.|[^\s\\])*) )""",
    re.VERBOSE | re.ASCII,
)
_FILE_URL = re.compile(r"file://[^/]*")
_PUNCTUATION = ".,;:!?)"


def with_attachments(text: str, folder: Path) -> str | list[dict[str, str]]:
    """A run's input: the text as it was typed, and then each file that it names."""
    parts = []
    room = MAX_BYTES
    for path, name in dict(_named_files(text, folder)).items():
        data = _read(path, name, room)
        room -= len(data)
        parts.append(_part(name, data))
    return [{"type": "input_text", "text": text}, *parts] if parts else text


def mention(path: str) -> str:
    """How to name a file in a message."""
    if not re.search(r"""[\s"'\\]|^\(""", path):
        return f"@{path}"
    escaped = re.sub(r'(["\\])', r"\\\1", path)
    return f'@"{escaped}"'


def _named_files(text: str, folder: Path) -> Iterator[tuple[Path, str]]:
    """A word that names no file is only a word, such as a decorator or a handle."""
    for word in _WORD.finditer(text):
        spelled = _unquoted(word)
        for name in dict.fromkeys((spelled, spelled.rstrip(_PUNCTUATION))):
            if not (word["at"] or name.lower().endswith(_IMAGE_SUFFIXES)):
                continue
            # Unlike those of `Path`, these two take any string: an unknown user's `~`, or a name that is too long.
            path = folder / os.path.expanduser(name)  # noqa: PTH111
            if os.path.isfile(path):  # noqa: PTH113
                yield path, name
                break


def _unquoted(word: re.Match[str]) -> str:
    if word["single"]:
        name = word["single"].replace("'\\''", "'")
    else:
        name = re.sub(r"\\(.)", r"\1", word["double"] or word["bare"])
    url = _FILE_URL.match(name)
    return unquote(name[url.end() :]) if url else name


def _read(path: Path, name: str, room: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(room + 1)
    except OSError as error:
        raise InvalidRequest(f"Cannot read {name}: {error.strerror}.") from None
    if len(data) > room:
        limit = readable_size(MAX_BYTES)
        raise InvalidRequest(f"With {name}, the files are over {limit}. In `backticks`, a name stays text.")
    return data


def _part(name: str, data: bytes) -> dict[str, str]:
    for kind, mark in _IMAGE_MARKS.items():
        if re.match(mark, data, re.DOTALL):
            return {"type": "input_image", "image_url": to_base64(data, f"data:image/{kind};base64,")}
    # The server takes no file without bytes.
    return {"type": "input_file", "filename": name, "file_data": to_base64(data or b"\n")}
