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
    """A JSON array of records, the `rows` that they take, and the entries or snapshots that they name."""

    json: bytes
    rows: int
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
    size = rows = 0
    for record in records:
        lines.append(_json_of(record))
        size += len(lines[-1])
        rows += record.rows if isinstance(record, TurnRecord) else 1
        if isinstance(record, TurnRecord):
            named |= record.references()
        elif isinstance(record, SnapshotRecord) and record.base is not None:
            named.add(record.base)
        if size > CHUNK_BYTES:
            yield _batch(lines, rows, named)
            lines, named, size, rows = [], set(), 0, 0
    if lines:
        yield _batch(lines, rows, named)


def _json_of(record: Record) -> bytes:
    """Half of a turn's values are null, which is their default. Only a checkpoint's `entry` has none."""
    may_omit_nulls = isinstance(record, TurnRecord) and all(each.entry for each in record.checkpoints)
    return RECORD.dump_json(record, exclude_none=may_omit_nulls)


def _batch(lines: list[bytes], rows: int, named: set[int]) -> Batch:
    return Batch(b"[%b]" % b",".join(lines), rows, frozenset(named))
