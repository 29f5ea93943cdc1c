"""A session's records as the JSON that is sent, cut to the size of a request."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from respool.transcripts.records import (
    CHUNK_BYTES,
    RECORD,
    BookmarkRecord,
    Header,
    ParsedFiles,
    ParsedSession,
    Record,
    TurnRecord,
)
from respool.transcripts.snapshot_records import SnapshotRecord


@dataclass(frozen=True, slots=True)
class Batch:
    """A JSON array of `count` records, and the entries or snapshots that they name."""

    json: bytes
    count: int
    named: frozenset[int]


@dataclass(frozen=True, slots=True)
class EncodedSession:
    """A `ParsedSession` in batches, which can be read once too.

    If it is only what a file gained, `known` has the stored id of the entry that it goes on from.
    """

    header: Header
    turns: Iterator[Batch]
    calls: Iterator[Batch]
    files: Callable[[], ParsedFiles] | None = None
    known: Mapping[int, int] = field(default_factory=dict)
    bookmark: BookmarkRecord | None = None


def encoded(session: ParsedSession) -> EncodedSession:
    return EncodedSession(session.header, batches_of(session.turns), batches_of(session.calls), session.files)


def batches_of(records: Iterable[Record]) -> Iterator[Batch]:
    lines: list[bytes] = []
    named: set[int] = set()
    size = 0
    for record in records:
        lines.append(RECORD.dump_json(record))
        size += len(lines[-1])
        if isinstance(record, TurnRecord):
            named |= record.references()
        elif isinstance(record, SnapshotRecord) and record.base is not None:
            named.add(record.base)
        if size > CHUNK_BYTES:
            yield _batch(lines, named)
            lines, named, size = [], set(), 0
    if lines:
        yield _batch(lines, named)


def _batch(lines: list[bytes], named: set[int]) -> Batch:
    return Batch(b"[%b]" % b",".join(lines), len(lines), frozenset(named))
