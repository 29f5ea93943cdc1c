"""Finds the files that a message names, and makes them parts of it: `@file`, and an image by its path."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from respool.cli.sanitize import visible
from respool.client import Client
from respool.client.results import AttachedFile, Image
from respool.client.wording import typed_text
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
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
_PUNCTUATION = ".,;:!?)\"'"
# What may follow a name: a line, a range of lines or a possessive.
_SUFFIX = re.compile(r"(:\d{1,9}([:-]\d{1,9})?|'s)$")

Part = dict[str, str]


class Attachments:
    """Turns a message's text into a run's input, and back.

    A message from elsewhere has attachments that are no files here. When it is taken back, they are kept in memory,
    and its text gains a name for each.
    """

    def __init__(self) -> None:
        self._kept: dict[str, Part] = {}

    def input_for(self, text: str, folder: Path) -> str | list[Part]:
        """The text as it was typed, and then each file that it names."""
        parts = self._named_in(text, folder)
        return [{"type": "input_text", "text": text}, *parts] if parts else text

    def text_for(self, parts: list[Part], folder: Path) -> str:
        """A text that sends these parts again."""
        text = "\n".join(part["text"] for part in parts if part["type"] == "input_text")
        named = []
        with suppress(InvalidRequest):  # sending it will say so
            named = [*map(_identity, self._named_in(text, folder))]
        others = [part for part in parts if part["type"] != "input_text" and _identity(part) not in named]
        names = [name for name in map(self._keep, others) if name not in text]
        return " ".join(filter(None, (text, *names)))

    def _keep(self, part: Part) -> str:
        """The name comes from the content, so one that an earlier chat gave never means something else."""
        source = part.get("image_url") or part.get("file_data") or part["file_url"]
        checksum = zlib.crc32(source.rpartition(",")[2].encode())
        name = mention(visible(f"attached-{checksum:08x}/{part.get('filename', 'image')}"))
        self._kept[name] = part
        return name

    def _named_in(self, text: str, folder: Path) -> list[Part]:
        prose = _CODE.sub(" ", text)
        parts = [part for name, part in self._kept.items() if name in prose]
        room = MAX_BYTES
        for path, name in dict(_named_files(prose, folder)).items():
            data = _read(path, name, room)
            room -= len(data)
            parts.append(_part(name, data))
        return parts


def stored_input(client: Client, entry_id: str) -> list[Part]:
    """A user's message in the history, as the parts that would send it again."""
    entry = client.get_entry(entry_id)

    def stored(name: str, each: Image | AttachedFile) -> Part:
        if each.handle:
            return _part(name, client.get_blob(entry.id, each.handle))
        if isinstance(each, Image):
            return {"type": "input_image", "image_url": each.url or ""}
        return {"type": "input_file", "filename": name, "file_url": each.url or ""}

    return [
        {"type": "input_text", "text": typed_text(entry)},
        *(stored("image", each) for each in entry.images if isinstance(each, Image)),
        # The byte order mark leaves the server no doubt about the encoding.
        *(_part(each.name, (each.text or "").encode("utf-8-sig")) for each in entry.text_files),
        *(stored(each.name, each) for each in entry.files),
    ]


def mention(path: str) -> str:
    """How to name a file in a message."""
    if not re.search(r"""[\s"'\\]|^\(""", path):
        return f"@{path}"
    escaped = re.sub(r'(["\\])', r"\\\1", path)
    return f'@"{escaped}"'


def _identity(part: Part) -> str:
    return part.get("filename") or part["image_url"]


def _named_files(text: str, folder: Path) -> Iterator[tuple[Path, str]]:
    """A word that names no file is only a word, such as a decorator or a handle."""
    for word in _WORD.finditer(text):
        spelled = _unquoted(word)
        bare = spelled.rstrip(_PUNCTUATION)
        for name in dict.fromkeys((spelled, bare, _SUFFIX.sub("", bare))):
            if not (word["at"] or name.lower().endswith(_IMAGE_SUFFIXES)):
                continue
            # Unlike those of `Path`, these two take any string: an unknown user's `~`, or a name that is too long.
            path = folder / os.path.expanduser(name)  # noqa: PTH111
            if os.path.isfile(path):  # noqa: PTH113
                yield path, name
                break
        else:
            if not (word["at"] or word["bare"]):  # the quotes are around a sentence
                yield from _named_files(word["single"] or word["double"], folder)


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


def _part(name: str, data: bytes) -> Part:
    for kind, mark in _IMAGE_MARKS.items():
        if re.match(mark, data, re.DOTALL):
            return {"type": "input_image", "image_url": to_base64(data, f"data:image/{kind};base64,")}
    # The server takes no file without bytes.
    return {"type": "input_file", "filename": name, "file_data": to_base64(data or b"\n")}
