"""Reads files and sends what they hold to a server, in batches."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import orjson

from respool.text import clean
from respool.transcripts import discovery
from respool.transcripts.records import CHUNK_BYTES, NATIVE, RECORD, ParsedFiles, ParsedSession, Record
from respool.transcripts.snapshot_records import FilesRecord, SnapshotRecord
from respool.transcripts.source import READ_ERRORS, Problem, Source, Unreadable, is_file_in

T = TypeVar("T", bound=Record)
V = TypeVar("V")

HISTORY = "/api/imports"
SNAPSHOTS = "/api/imports/snapshots"

# Takes a route and a body, and returns the answer. It raises `Refused` for what concerns only that session.
Send = Callable[[str, dict[str, Any]], dict[str, Any]]


class Refused(Exception):
    """The server does not take a session. The message says why."""


class _WasDeleted(Exception):
    """The session was imported before, and then deleted."""


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """What the user chose. Sessions work in `workspace`, if one was named."""

    workspace: str | None = None
    with_snapshots: bool = True
    restores_deleted: bool = False


@dataclass(slots=True)
class ImportReport:
    """What an import did. `driven` counts the sessions left out because Respool ran them, and has them already.

    `deleted` lists those left out because they were deleted after an earlier import.
    """

    files: int = 0
    sessions: dict[str, dict[str, Any]] = field(default_factory=dict)
    driven: int = 0
    deleted: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    has_refused_snapshots: bool = False
    problems: list[Problem] = field(default_factory=list)
    skipped: list[Problem] = field(default_factory=list)

    def total(self, name: str) -> int:
        return sum(each[name] for each in self.sessions.values())

    def to_json(self, name_of: Callable[[Path], object] = str) -> dict[str, Any]:
        def listed(found: list[Problem]) -> list[dict[str, object]]:
            return [
                {"file": clean(str(name_of(each.file))), "line": each.line, "cause": each.cause}
                for each in found
            ]

        return {
            "files": self.files,
            "entries": self.total("entries"),
            "calls": self.total("calls"),
            "driven": self.driven,
            "sessions": [*self.sessions.values()],
            "deleted": [*self.deleted.values()],
            "problems": listed(self.problems),
            "skipped": listed(self.skipped),
        }


@dataclass(slots=True)
class Importer:
    """Imports files, one at a time. `data` is the data folder, whose files only SQLite may open.

    Unless the options name a workspace, sessions with snapshots get `default_workspace`.
    """

    send: Send
    advance: Callable[[int], None]
    default_workspace: Callable[[], str]
    options: ImportOptions
    data: Path | None = None
    report: ImportReport = field(default_factory=ImportReport)

    def import_file(self, path: Path, root: Path) -> None:
        source = Source(path, root, self.report.problems.append, self.advance)
        try:
            cause = self._reason_to_skip(source) or self._read(source)
        except READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or str(error)
        if cause:
            self.report.skipped.append(Problem(path, None, cause))

    def skip_side_file(self, path: Path) -> None:
        """For one that the user named. Those in a folder are not worth a word."""
        self.report.skipped.append(Problem(path, None, "it is a copy or a side file"))

    def _reason_to_skip(self, source: Source) -> str | None:
        if source.path.stat() and not is_file_in(source.path, source.root):
            return "it is no plain file in the folder that was given"
        if self.data and source.path.resolve() == self.data.resolve() / "respool.db":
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
            except _WasDeleted:
                header = session.header
                self.report.deleted[header.source, header.id] = {
                    "source": header.source,
                    "title": header.title,
                }
                outcomes.append(True)
            except Refused as error:
                source.problem(None, str(error))
                outcomes.append(False)
        self.report.files += any(outcomes) or not outcomes
        return None

    def _send(self, session: ParsedSession) -> None:
        """Send one session. Its snapshots go first, so that nothing arrives if they are refused."""
        if session.files is None or not self.options.with_snapshots:
            self._send_history(replace(session, files=None))
            return
        with self._holder() as holder:
            try:
                self._ask(session)  # so that the files of a deleted session are not sent in vain
                files = session.files()
                snapshot_ids = self._send_snapshots(files, holder)
            except (Unreadable, Refused):
                self.report.has_refused_snapshots = True
                raise
            self._send_history(session, files.positions, snapshot_ids)

    @contextmanager
    def _holder(self) -> Iterator[int]:
        """A number under which the server keeps snapshots from clean-up, until the block ends."""
        holder = 1 + secrets.randbits(52)
        try:
            yield holder
        finally:
            with suppress(Refused):  # a hold runs out by itself
                self.send(SNAPSHOTS, {"holder": holder, "is_last": True})

    def _send_snapshots(self, files: ParsedFiles, holder: int) -> dict[str, int]:
        """Returns the stored ids of the snapshots that the session needs."""
        stored: dict[int, dict[str, int]] = {}
        about = {"holder": holder, "workspace": self._workspace()}
        for records, encoded in _batches(files.records):
            bases = {
                each.base for each in records if isinstance(each, SnapshotRecord) and each.base is not None
            }
            body = about | {"records": encoded, "known": _among(stored, bases)}
            stored |= dict(self.send(SNAPSHOTS, body)["snapshots"])
        needed = files.positions.snapshots()
        if missing := needed - stored.keys():
            cause = f"the snapshot {min(missing)} is missing, as in a file that was cut off"
            raise Unreadable(f"its snapshots cannot be imported: {cause}")
        return {str(number): stored[number]["id"] for number in needed}

    def _send_history(
        self,
        session: ParsedSession,
        files: FilesRecord | None = None,
        snapshot_ids: dict[str, int] | None = None,
    ) -> None:
        """Another agent's calls go first: if Respool billed them all, it has the session too."""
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
        named = {header.head or 0, *header.pins}
        last: dict[str, object] = {}
        if files:
            named |= files.entries()
            last = {
                "files": orjson.Fragment(RECORD.dump_json(_within(files, ids))),
                "snapshots": snapshot_ids,
            }
        self._post(session, is_last=True, known=_among(ids, named), **last)

    def _send_calls(self, session: ParsedSession) -> bool:
        """Send its model calls. Returns whether there were some, and Respool had made them all."""
        answers = [
            (len(calls), self._post(session, calls=encoded)) for calls, encoded in _batches(session.calls)
        ]
        return bool(answers) and all(answer["driven"] == count for count, answer in answers)

    def _workspace(self) -> str:
        return self.options.workspace or self.default_workspace()

    def _ask(self, session: ParsedSession, **batch: object) -> dict[str, Any]:
        named = self.options.workspace
        body = {"session": orjson.Fragment(RECORD.dump_json(session.header)), **batch}
        body |= {
            "workspace": named,
            "moves": named is not None,
            "skips_deleted": not self.options.restores_deleted,
        }
        if session.files:
            body |= {"workspace": self._workspace(), "has_files": True}
        answer = self.send(HISTORY, body)
        if answer.get("was_deleted"):  # an older server does not say
            raise _WasDeleted
        return answer

    def _post(self, session: ParsedSession, **batch: object) -> dict[str, Any]:
        """Send a batch, and add what it did to the report."""
        answer = self._ask(session, **batch)
        if session_id := answer["session_id"]:
            about = {"id": session_id, "source": session.header.source, "title": session.header.title}
            known = self.report.sessions.setdefault(session_id, about | {"is_new": answer["is_new"]})
            known |= {name: known.get(name, 0) + answer[name] for name in ("entries", "calls")}
            if session.files:
                known |= {"snapshots": answer["snapshots"], "workspace": answer["workspace"]}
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


def _within(files: FilesRecord, ids: dict[int, int]) -> FilesRecord:
    """Without what names the entries of a turn that was lost."""
    spans = tuple(each if each.entry in ids else replace(each, entry=None) for each in files.spans)
    checkpoints = tuple(each for each in files.checkpoints if each.entry is None or each.entry in ids)
    return replace(files, spans=spans, checkpoints=checkpoints)


def _among(ids: dict[int, V], named: set[int]) -> dict[str, V]:
    return {str(each): ids[each] for each in named if each in ids}
