"""What an import remembers of a file: whether it has changed since, and from where it can be read on."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from respool import __version__
from respool.safe_json import JsonObject

_BLOCK_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Place:
    """The end of a whole line, with a checksum of all before it, and the `state` that its reader needs to go on."""

    offset: int = 0
    lines: int = 0
    checksum: int = 0
    state: JsonObject | None = None


@dataclass(frozen=True, slots=True)
class Bookmark:
    """A file as it was imported. `problems` are its lines and causes, which each later import tells again."""

    stamp: tuple[int, ...]
    source: str
    problems: tuple[tuple[int | None, str], ...] = ()
    place: Place | None = None
    version: str = __version__

    def dumps(self) -> str:
        return _BOOKMARK.dump_json(self).decode()


_BOOKMARK = TypeAdapter(Bookmark)


def bookmark_in(text: str) -> Bookmark | None:
    """None for another release's, which may have read less of the file."""
    try:
        bookmark = _BOOKMARK.validate_json(text)
    except ValidationError:
        return None
    return bookmark if bookmark.version == __version__ else None


def stamp_of(path: Path) -> tuple[int, ...]:
    """Its size first. No program can set the time of the last change of an inode."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def place_at(path: Path, offset: int, after: Place | None = None) -> Place | None:
    """None unless a row of UTF-8 ends there. It reads the bytes from `after` on, and parses none."""
    after = after or Place()
    lines, checksum, end = after.lines, after.checksum, b"}\n"
    size = after.offset
    for block in _blocks(path, after.offset, offset):
        size += len(block)
        lines += block.count(b"\n")
        checksum = zlib.crc32(block, checksum)
        end = end[-3:] + block[-3:]
    is_whole = size == offset and end.endswith((b"}\n", b"}\r\n"))
    return Place(offset, lines, checksum) if is_whole else None


def still_leads_to(path: Path, place: Place) -> bool:
    """Whether the file has only grown."""
    size = checksum = 0
    for block in _blocks(path, 0, place.offset):
        size += len(block)
        checksum = zlib.crc32(block, checksum)
    return (size, checksum) == (place.offset, place.checksum)


def _blocks(path: Path, start: int, end: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        while block := file.read(min(_BLOCK_BYTES, end - file.tell())):
            yield block
