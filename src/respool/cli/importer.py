"""Reads files and sends what they hold to a server, in batches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import orjson

from respool.client import ApiError, Client
from respool.transcripts import discovery
from respool.transcripts.records import CHUNK_BYTES, NATIVE, RECORD, CallRecord, ParsedSession, TurnRecord
from respool.transcripts.source import READ_ERRORS, Problem, Source, is_file_in

T = TypeVar("T", TurnRecord, CallRecord)


@dataclass(slots=True)
class ImportReport:
    """What an import did. `driven` counts the sessions left out because Respool ran them, and has them already."""

    files: int = 0
    sessions: dict[str, dict[str, Any]] = field(default_factory=dict)
    driven: int = 0
    problems: list[Problem] = field(default_factory=list)
    skipped: list[Problem] = field(default_factory=list)

    def total(self, name: str) -> int:
        return sum(each[name] for each in self.sessions.values())


@dataclass(slots=True)
class Importer:
    """Imports files, one at a time. `data` is the data folder, whose files only SQLite may open."""

    client: Client
    data: Path
    advance: Callable[[int], None]
    report: ImportReport = field(default_factory=ImportReport)

    def import_file(self, path: Path, root: Path) -> None:
        source = Source(path, root, self.report.problems.append, self.advance)
        try:
            cause = self._reason_to_skip(source) or self._read(source)
        except READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or str(error)
        if cause:
            self.report.skipped.append(Problem(path, None, cause))

    def _reason_to_skip(self, source: Source) -> str | None:
        if source.path.stat() and not is_file_in(source.path, source.root):
            return "it is no plain file in the folder that was given"
        if source.path.resolve() == self.data.resolve() / "respool.db":
            return "it is this data folder's own database"
        return None

    def _read(self, source: Source) -> str | None:
        if not (reader := discovery.format_of(source)):
            return "it is of no known format"
        outcomes = []
        for session in reader.read(source):
            try:
                self._send(session)
                outcomes.append(True)
            except ApiError as error:
                if error.status not in (400, 413):
                    raise
                source.problem(None, error.message)
                outcomes.append(False)
        self.report.files += any(outcomes) or not outcomes
        return None

    def _send(self, session: ParsedSession) -> None:
        """Send one session. Another agent's calls go first: if Respool billed them all, it has the session too."""
        ids: dict[int, int] = {}
        is_native = session.header.source == NATIVE
        if not is_native and self._send_calls(session):
            self.report.driven += 1
            return
        for turns, encoded in _batches(session.turns):
            named = {each for turn in turns for each in turn.references()}
            ids |= dict(self._post(session, turns=encoded, known=_among(ids, named))["ids"])
        if is_native:
            self._send_calls(session)
        header = session.header
        if header.head not in ids:  # its end was torn off
            header.head = max(ids, default=None) if header.head else None
        header.pins = tuple(each for each in header.pins if each in ids)
        self._post(session, is_last=True, known=_among(ids, {header.head or 0, *header.pins}))

    def _send_calls(self, session: ParsedSession) -> bool:
        """Send its model calls. Returns whether there were some, and Respool had made them all."""
        answers = [
            (len(calls), self._post(session, calls=encoded)) for calls, encoded in _batches(session.calls)
        ]
        return bool(answers) and all(answer["driven"] == count for count, answer in answers)

    def _post(self, session: ParsedSession, **batch: object) -> dict[str, Any]:
        body = {"session": orjson.Fragment(RECORD.dump_json(session.header)), **batch}
        answer = self.client.request("POST", "/api/imports", json=body)
        if session_id := answer["session_id"]:
            about = {"id": session_id, "source": session.header.source, "title": session.header.title}
            known = self.report.sessions.setdefault(session_id, about | {"is_new": answer["is_new"]})
            known |= {name: known.get(name, 0) + answer[name] for name in ("entries", "calls")}
        return answer


def _batches(records: Iterable[T]) -> Iterator[tuple[list[T], list[orjson.Fragment]]]:
    batch, encoded, size = [], [], 0
    for record in records:
        batch.append(record)
        line = RECORD.dump_json(record)
        encoded.append(orjson.Fragment(line))
        size += len(line)
        if size > CHUNK_BYTES:
            yield batch, encoded
            batch, encoded, size = [], [], 0
    if batch:
        yield batch, encoded


def _among(ids: dict[int, int], named: set[int]) -> dict[str, int]:
    return {str(each): ids[each] for each in named if each in ids}
