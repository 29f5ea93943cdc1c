"""Our own export: a header, the turns and the calls, and perhaps the session's files."""

from collections.abc import Iterator
from functools import partial
from typing import TypeVar

from pydantic import ValidationError

from respool.safe_json import JsonObject, as_count
from respool.transcripts.records import (
    FORMAT,
    RECORD,
    CallRecord,
    Header,
    ParsedFiles,
    ParsedSession,
    Record,
    TurnRecord,
)
from respool.transcripts.snapshot_records import ContentRecord, FilesRecord, SnapshotRecord
from respool.transcripts.source import Source, Unreadable

T = TypeVar("T")
_TYPES: dict[type, str] = {Header: "respool.session", TurnRecord: "turn", CallRecord: "call"}
_FILE_TYPES = ("files", "content", "snapshot")


def recognises(source: Source) -> bool:
    return any(row.get("type") == _TYPES[Header] for row in source.first_rows[:1])


def read(source: Source) -> Iterator[ParsedSession]:
    if (version := as_count(source.first_rows[0].get("format"))) > FORMAT:
        raise Unreadable(f"it is in format {version}, and this Respool reads up to {FORMAT}. Upgrade Respool")
    headers, has_files = _survey(source)
    if len(headers) != 1:
        raise Unreadable("an export has one valid header, and holds one session")
    again = Source(source.path, source.root, source.report)
    files = partial(_files, Source(source.path, source.root)) if has_files else None
    yield ParsedSession(headers[0], _whole_turns(again), _records(again, CallRecord), files)


def _survey(source: Source) -> tuple[list[Header], bool]:
    """The headers, and whether there are snapshots. Only this pass reports the broken lines."""
    headers, has_files = [], False
    for line, row in source.rows():
        if row.get("type") in _FILE_TYPES:
            has_files = True
        elif row.get("type") not in _TYPES.values():
            source.unknown(line, row.get("type"))
        headers += _valid(source, line, row, Header)
    return headers, has_files


def _files(source: Source) -> ParsedFiles:
    """Files are read whole or not at all: a rewind with some of them missing would do harm."""
    records = _file_records(source)
    positions = next(records, None)
    if not isinstance(positions, FilesRecord):
        raise Unreadable("its snapshots cannot be imported: the line of the type 'files' is missing")
    return ParsedFiles(
        positions, (each for each in records if isinstance(each, ContentRecord | SnapshotRecord))
    )


def _file_records(source: Source) -> Iterator[Record]:
    for line, row in source.rows():
        if row.get("type") in _FILE_TYPES:
            try:
                yield RECORD.validate_python(row)
            except ValidationError as error:
                raise Unreadable(f"its snapshots cannot be imported: line {line}, {_fault(error)}") from None


def _whole_turns(source: Source) -> Iterator[TurnRecord]:
    """The turns that can stand. Entries refer to earlier ones by number, so what follows a lost turn cannot."""
    seen: set[int] = set()
    for turn in _records(source, TurnRecord):
        own = {entry.id for entry in turn.entries}
        if missing := [each for each in turn.references() if each not in seen and each not in own]:
            source.problem(None, f"a turn is left out, since the entry {min(missing)} before it is missing")
        else:
            seen |= own
            yield turn


def _records(source: Source, kind: type[T]) -> Iterator[T]:
    """The records of one kind, in a pass over the file."""
    for line, row in Source(source.path, source.root).rows():
        yield from _valid(source, line, row, kind)


def _valid(source: Source, line: int, row: JsonObject, kind: type[T]) -> list[T]:
    """The row as a record, if it is a valid one of this kind."""
    if row.get("type") != _TYPES[kind]:
        return []
    try:
        record = RECORD.validate_python(row)
    except ValidationError as error:
        source.problem(line, _fault(error))
        return []
    assert isinstance(record, kind)
    return [record]


def _fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(str(step)[:80] for step in fault["loc"] if str(step).isprintable())
    return f"{place}: {fault['msg'].removeprefix('Value error, ')}"
