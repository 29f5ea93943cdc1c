"""The `read` tool."""

import io
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

from respool.history.imaging import image_of
from respool.history.parts import Image
from respool.safe_json import JsonObject
from respool.text import abridge, with_lf
from respool.tools.base import Effect, Output, object_schema
from respool.tools.documents import Document
from respool.tools.files import PATH, Refused, load, locate, on_disk
from respool.tools.scope import Scope

DEFAULT_LINES = 2000
MAX_CHARACTERS = 256 * 1024

_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


class Read:
    name = "read"
    description = "Read a text file, look at an image, or list a folder."
    parameters = object_schema(
        {"path": PATH},
        {
            "offset": {"type": "integer", "minimum": 0, "description": "The first line, counted from 1."},
            "limit": {"type": "integer", "minimum": 1, "description": f"Lines; {DEFAULT_LINES} by default."},
        },
    )
    effect: Effect = "read"

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    async def run(self, arguments: JsonObject, output: Output) -> None:
        name = arguments["path"]
        first = max(int(arguments.get("offset", 1)), 1)
        count = int(arguments.get("limit", DEFAULT_LINES))
        found = await on_disk(name, lambda: _read(locate(self._scope, name), first, count))
        if isinstance(found, Image):
            output.attach(found)
        else:
            output.write(found)


def _read(path: Path, first: int, count: int) -> str | Image:
    if path.is_dir():
        names = _listing(path)
        return _page(names, len(names), first, count) if names else "(empty folder)"
    data = load(path)
    if _IMAGE.match(data) and (image := image_of(data, "")).pixels:
        return image
    text = with_lf(Document.decode(data).text)
    total = text.count("\n") + (not text.endswith("\n"))
    return _page(io.StringIO(text), total, first, count) if text else "(empty file)"


def _listing(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(f"{each.name}{'/' * each.is_dir(follow_symlinks=False)}\n" for each in entries)


def _page(lines: Iterable[str], total: int, first: int, count: int) -> str:
    if first > total:
        raise Refused(f"ends at line {total}, before `offset`")
    shown: list[str] = []
    room = MAX_CHARACTERS
    for line in itertools.islice(lines, first - 1, min(first - 1 + count, total)):
        room -= len(line)
        if room < 0 and shown:
            break
        shown.append(abridge(line, MAX_CHARACTERS))
    last = first + len(shown) - 1
    more = (
        f"\n[Lines {first} to {last} of {total}. Use `offset` {last + 1} for more.]" if last < total else ""
    )
    return "".join(shown) + more
