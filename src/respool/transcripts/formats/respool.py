"""Our own export: a header, the turns, and then the calls."""

from collections.abc import Iterator
from typing import TypeVar

from pydantic import ValidationError

from respool.safe_json import as_count
from respool.transcripts.records import FORMAT, RECORD, CallRecord, Header, ParsedSession, TurnRecord
from respool.transcripts.source import Source, Unreadable

T = TypeVar("T")
_TYPES: dict[type, str] = {Header: "respool.session", TurnRecord: "turn", CallRecord: "call"}


def recognises(source: Source) -> bool:
    return any(row.get("type") == _TYPES[Header] for row in source.first_rows[:1])


def read(source: Source) -> Iterator[ParsedSession]:
    if (version := as_count(source.first_rows[0].get("format"))) > FORMAT:
        raise Unreadable(f"it is in format {version}, and this Respool reads up to {FORMAT}. Upgrade Respool")
    headers = list(_records(source, Header))
    if len(headers) != 1:
        raise Unreadable("an export has one valid header, and holds one session")
    again = Source(source.path, source.root, source.report)
    yield ParsedSession(headers[0], _whole_turns(again), _records(again, CallRecord))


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
    """The records of one kind, in a pass over the file. Only the header's pass reports the broken lines."""
    reader = source if kind is Header else Source(source.path, source.root)
    for line, row in reader.rows():
        if kind is Header and row.get("type") not in _TYPES.values():
            source.unknown(line, row.get("type"))
        if row.get("type") == _TYPES[kind]:
            try:
                record = RECORD.validate_python(row)
            except ValidationError as error:
                fault = error.errors()[0]
                source.problem(line, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")
            else:
                assert isinstance(record, kind)
                yield record
