"""A file that is being imported: its lines, as far as they can be read, and what is wrong with the others."""

import codecs
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO

import webencodings

from respool import safe_json
from respool.safe_json import JsonObject
from respool.text import decode
from respool.transcripts.bookmarks import Place

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_LINE_BYTES = 128 * 2**20
_BUFFER_BYTES = 2**16
_BOM_BYTES = 4
_OPENING_ROWS = 20
_OPENING_BYTES = 64 * 1024
_GAP = re.compile(rb"[\0\r]+")

Rows = Iterable[tuple[int, JsonObject]]


@dataclass(frozen=True, slots=True)
class Problem:
    """Something wrong with an imported file. In a database, `line` is the number of a row."""

    file: Path
    line: int | None
    cause: str


class Unreadable(Exception):
    """Nothing more can be read from a file. The message says why."""


class NeedsWholeFile(Exception):
    """What a file has gained cannot be understood without what came before."""


@dataclass
class Source:
    """A file to import. `root` is the folder that the user named: no other file is opened unless it lies there.

    Its rows are those behind `begin`, if that is given. A reader that could go on from the file's end leaves what it
    needs for that in `state_at_end`. If it `lacks_a_file`, the same bytes may give more once that one is there.
    """

    path: Path
    root: Path
    report: Callable[[Problem], None] = lambda problem: None
    advance: Callable[[int], None] = lambda size: None
    begin: Place | None = None
    state_at_end: JsonObject | None = None
    lacks_a_file: bool = False
    unknown_types: set[str] = field(default_factory=set)

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix == ".zst"

    def problem(self, line: int | None, cause: str) -> None:
        self.report(Problem(self.path, line, cause))

    def unknown(self, line: int, kind: object) -> None:
        name = str(kind)[:80]
        if name not in self.unknown_types:
            self.unknown_types.add(name)
            self.problem(line, f"entries of the unknown type {name!r} are left out, from here on")

    def neighbour(self, path: Path) -> "Source | None":
        """Another file, to be read in silence: it is reported on when its own turn comes."""
        return Source(path, self.root) if is_file_in(path, self.root) else None

    @cached_property
    def start(self) -> bytes:
        """Its first bytes, as UTF-8."""
        with self.open() as file:
            return file.read(_OPENING_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()

    @cached_property
    def first_rows(self) -> list[JsonObject]:
        """Its first rows, by which its format is told."""
        if b'{"' not in self.start:
            return []
        with self.open() as file:
            lines = islice(iter(partial(file.readline, MAX_LINE_BYTES), b""), _OPENING_ROWS * 10)
            rows = Source(self.path, self.root).rows_in(enumerate(lines))
            return [row for _, row in islice(rows, _OPENING_ROWS)]

    def open(self) -> IO[bytes]:
        """The file's content as UTF-8. Only one that must be converted is read whole."""
        if self.is_compressed:
            return io.BufferedReader(zstd.ZstdFile(self.path))
        file = io.BufferedReader(io.FileIO(self.path), _BUFFER_BYTES)
        _, encoding = webencodings.decode(file.peek()[:_BOM_BYTES], webencodings.UTF8)
        if encoding is webencodings.UTF8:
            return file
        with file:
            return io.BytesIO(decode(_whole(file), "replace").encode())

    def document(self) -> JsonObject:
        """The file as one JSON object. A program may have printed a line before it."""
        with self.open() as file:
            text = _whole(file)
        try:
            return safe_json.as_object(safe_json.loads(text[max(text.find(b"{"), 0) :]))
        except safe_json.BadJson as error:
            raise Unreadable(f"it is not valid JSON: {error}") from None

    def rows(self) -> Rows:
        with self.open() as file:
            if self.begin:
                file.seek(self.begin.offset)
            yield from self.rows_in(self._lines(file, self.begin.lines if self.begin else 0))

    def rows_holding(self, word: bytes) -> Rows:
        """Only those whose line has `word` in it. The others are not parsed."""
        with self.open() as file:
            yield from self.rows_in(each for each in self._lines(file) if word in each[1])

    def rows_of(self, file: IO[bytes]) -> Rows:
        return self.rows_in(self._lines(file))

    def rows_in(self, lines: Iterable[tuple[int, bytes]]) -> Rows:
        for number, line in lines:
            try:
                row = safe_json.loads(line)
            except safe_json.BadJson:
                row = None
            if not isinstance(row, dict):
                yield from self._rows_in_damaged(number, line)
            elif row:
                yield number, row

    def _rows_in_damaged(self, number: int, line: bytes) -> Rows:
        if b"\0" in line:
            self.problem(number, "it holds NUL bytes, where a crash lost some text")
        is_broken = b"\0" in line or b"}\r{" in line
        for piece in _GAP.split(line) if is_broken else [line]:
            if row := self._row(number, piece):
                yield number, row

    def _row(self, number: int, line: bytes) -> JsonObject | None:
        if not line.removeprefix(codecs.BOM_UTF8).strip():
            return None
        try:
            row = safe_json.loads(line if line.isascii() else line.decode(errors="replace").encode())
        except safe_json.BadJson as error:
            self.problem(number, f"it is cut off, or not JSON: {error}")
            return None
        if not isinstance(row, dict):
            self.problem(number, "it is not a JSON object")
            return None
        return row

    def _lines(self, file: IO[bytes], before: int = 0) -> Iterator[tuple[int, bytes]]:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES), b""), start=before + 1):
            self.advance(len(line))
            if len(line) < MAX_LINE_BYTES:
                yield number, line
                continue
            self.problem(number, f"it is longer than {MAX_LINE_BYTES // 2**20} MiB")
            while line and not line.endswith(b"\n"):
                line = file.readline(MAX_LINE_BYTES)


def is_file_in(path: Path, root: Path) -> bool:
    return path.is_file() and path.resolve().is_relative_to(root.resolve())


def decompressing(data: bytes) -> IO[bytes]:
    return io.BufferedReader(zstd.ZstdFile(io.BytesIO(data)))


READ_ERRORS = (OSError, EOFError, zstd.ZstdError, Unreadable)


def _whole(file: IO[bytes]) -> bytes:
    data = file.read(MAX_LINE_BYTES)
    if len(data) == MAX_LINE_BYTES:
        raise Unreadable(f"a file of this kind is read whole, and may take {MAX_LINE_BYTES // 2**20} MiB")
    return data
