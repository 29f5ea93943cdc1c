"""Reads a file of Claude Code, Codex or Pi ahead of its turn, and of one that has grown only what it gained.

Each of these holds one session, so its batches can wait in a spool until they are sent.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple

from respool.transcripts import bookmarks, discovery
from respool.transcripts.batches import Batch, EncodedSession, batches_of
from respool.transcripts.bookmarks import Bookmark, Place
from respool.transcripts.formats import claude, codex, pi
from respool.transcripts.records import Header
from respool.transcripts.source import READ_ERRORS, NeedsWholeFile, Problem, Source
from respool.transcripts.turns import EARLIER_HEAD

# A smaller file is read whole as quickly.
MIN_BYTES_TO_READ_ON = 2**18


@dataclass(frozen=True, slots=True)
class Job:
    """A file to read. It has a `bookmark` if it may be read on from the place in that."""

    path: Path
    root: Path
    bookmark: Bookmark | None = None


class Spooled(NamedTuple):
    """A batch whose JSON is in the spool."""

    offset: int
    size: int
    rows: int
    named: frozenset[int]


@dataclass(frozen=True, slots=True)
class ReadFile:
    """A file's session, or what it gained if it `is_partial`. The next import gets `bookmark`, which is at `entry`."""

    header: Header
    calls: list[Spooled]
    turns: list[Spooled]
    problems: list[Problem]
    is_partial: bool
    bookmark: Bookmark | None
    entry: int | None

    def session(self, spool: IO[bytes], advance: Callable[[int], None]) -> EncodedSession:
        def loaded(batches: list[Spooled]) -> Iterator[Batch]:
            for each in batches:
                spool.seek(each.offset)
                advance(each.size)
                yield Batch(spool.read(each.size), each.rows, each.named)

        return EncodedSession(self.header, loaded(self.turns), loaded(self.calls))


def read_file(job: Job, write: Callable[[bytes], object]) -> ReadFile | None:
    """None if it is of another format or cannot be read. The importer then opens it itself, and tells why."""
    with suppress(*READ_ERRORS):
        reader = _FileReader(job, write, bookmarks.stamp_of(job.path))
        earlier = job.bookmark
        if earlier and earlier.place and bookmarks.still_leads_to(job.path, earlier.place):
            with suppress(NeedsWholeFile):
                return reader.read(earlier)
        return reader.read(None)
    return None


@dataclass(slots=True)
class _FileReader:
    """Reads one file into its spool. The `stamp` is from before that, so what is written meanwhile is a change."""

    job: Job
    write: Callable[[bytes], object]
    stamp: tuple[int, ...]
    _offset: int = field(default=0, init=False)

    def read(self, earlier: Bookmark | None) -> ReadFile | None:
        path = self.job.path
        problems = [Problem(path, *each) for each in earlier.problems] if earlier else []
        begin = earlier.place if earlier else None
        source = Source(path, self.job.root, _give_up if earlier else problems.append, begin=begin)
        reader = discovery.format_of(source)
        if reader is None or reader not in (claude, codex, pi):
            return None
        for session in reader.read(source):
            calls, turns = self._spooled(batches_of(session.calls)), self._spooled(batches_of(session.turns))
        header = session.header
        end = self._end_of(source)
        told = tuple((each.line, each.cause) for each in problems)
        bookmark = Bookmark(self.stamp, header.source, told, end or begin)
        entry = header.head if end else EARLIER_HEAD if begin else None
        return ReadFile(
            header, calls, turns, problems, bool(begin), None if source.lacks_a_file else bookmark, entry
        )

    def _spooled(self, batches: Iterable[Batch]) -> list[Spooled]:
        spooled = []
        for batch in batches:
            self.write(batch.json)
            spooled.append(Spooled(self._offset, len(batch.json), batch.rows, batch.named))
            self._offset += len(batch.json)
        return spooled

    def _end_of(self, source: Source) -> Place | None:
        """None if it cannot be read on from there, as in the middle of a turn."""
        size = self.stamp[0]
        if source.state_at_end is None or size < MIN_BYTES_TO_READ_ON or source.is_compressed:
            return None
        end = bookmarks.place_at(source.path, size, source.begin)
        is_as_read = bookmarks.stamp_of(source.path) == self.stamp
        return replace(end, state=source.state_at_end) if end and is_as_read else None


def _give_up(problem: Problem) -> None:
    """What looks like damage in a part of a file, such as a missing parent, may be none in the whole."""
    raise NeedsWholeFile
