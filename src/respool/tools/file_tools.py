"""The `read`, `write` and `edit` tools."""

import io
import itertools
import os
import re
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from respool.history.images import image_of
from respool.history.parts import Image
from respool.safe_json import JsonObject
from respool.safe_paths import real_folder
from respool.tasks import uninterrupted
from respool.text import abridge, with_lf
from respool.tools.base import Effect, Output, ToolError, object_schema
from respool.tools.documents import Document
from respool.tools.files import PATH, FileRefused, load, locate, on_disk, save, writable
from respool.tools.scope import ToolContext

DEFAULT_LINES = 2000
MAX_CHARACTERS = 256 * 1024

_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)

# Two changes to one file, from any runs, would otherwise both start from its old content.
_LOCKS = [threading.Lock() for _ in range(64)]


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

    def __init__(self, scope: ToolContext) -> None:
        self._scope = scope

    async def run(self, arguments: JsonObject, output: Output) -> None:
        name = arguments["path"]
        first = max(int(arguments.get("offset", 1)), 1)
        count = int(arguments.get("limit", DEFAULT_LINES))
        found = await on_disk(name, lambda: read_path(locate(self._scope, name), first, count))
        if isinstance(found, Image):
            output.attach(found)
        else:
            output.write(found)


class Write:
    name = "write"
    description = "Create a file, or replace all of its content. Missing folders are made."
    parameters = object_schema({"path": PATH, "content": {"type": "string"}})
    effect: Effect = "write"

    def __init__(self, scope: ToolContext) -> None:
        self._scope = scope

    async def run(self, arguments: JsonObject, output: Output) -> None:
        name, data = arguments["path"], arguments["content"].encode()
        await _change(self._scope, name, lambda _: (data, f"Wrote {len(data)} bytes to {name}."), output)


class Edit:
    name = "edit"
    description = (
        "Replace `old` with `new` in a file. `old` must match exactly, and once unless `all` is true."
    )
    parameters = object_schema(
        {"path": PATH, "old": {"type": "string", "minLength": 1}, "new": {"type": "string"}},
        {"all": {"type": "boolean"}},
    )
    effect: Effect = "write"

    def __init__(self, scope: ToolContext) -> None:
        self._scope = scope

    async def run(self, arguments: JsonObject, output: Output) -> None:
        if arguments["old"] == arguments["new"]:
            raise ToolError("`old` and `new` are the same, so nothing was changed.")
        await _change(self._scope, arguments["path"], lambda path: _edited(path, arguments), output)


def _edited(path: Path, arguments: JsonObject) -> tuple[bytes, str]:
    document = Document.decode(load(path))
    places = document.find(arguments["old"])
    if not places:
        raise FileRefused("does not hold `old`. Read the file, and copy the text with its white space")
    if not (arguments.get("all") or document.holds_once(arguments["old"])):
        where = f"{len(places)} times" if len(places) > 1 else "in places that overlap"
        raise FileRefused(f"holds `old` {where}. Give more of the text around it, or set `all`")
    report = f"Replaced {len(places)} {'place' if len(places) == 1 else 'places'} in {arguments['path']}."
    return document.replaced(places, arguments["new"]).encode(), report


async def _change(
    scope: ToolContext, name: str, compose: Callable[[Path], tuple[bytes, str]], output: Output
) -> None:
    """Check a change, announce it, then write it. `compose` gives the new content, and what to tell the model."""

    def rehearse() -> Path:
        path = locate(scope, name, to_write=True)
        if name.endswith("/"):
            raise FileRefused("names a folder")
        writable(path)
        compose(path)
        return path

    def commit() -> str:
        with _LOCKS[hash(path) % len(_LOCKS)]:
            if locate(scope, name, to_write=True) != path:
                raise FileRefused("was moved meanwhile. Try again")
            data, report = compose(path)
            scope.require_approved()
            save(path, data)
        return report

    async def commit_and_report() -> None:
        output.write(await on_disk(name, commit))

    path = await on_disk(name, rehearse)
    await scope.wrote(path)
    await uninterrupted(commit_and_report())


def read_path(path: Path, first: int, count: int) -> str | Image:
    if path.is_dir():
        names = folder_listing(path)
        return _page(names, len(names), first, count) if names else "(empty folder)"
    data = load(path)
    if _IMAGE.match(data) and (image := image_of(data, "")).pixels:
        return image
    text = with_lf(Document.decode(data).text)
    total = text.count("\n") + (not text.endswith("\n"))
    return _page(io.StringIO(text), total, first, count) if text else "(empty file)"


def folder_listing(folder: Path) -> list[str]:
    with real_folder(folder) as descriptor, os.scandir(descriptor) as entries:
        return sorted(f"{each.name}{'/' * each.is_dir(follow_symlinks=False)}\n" for each in entries)


def _page(lines: Iterable[str], total: int, first: int, count: int) -> str:
    if first > total:
        raise FileRefused(f"ends at line {total}, before `offset`")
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
