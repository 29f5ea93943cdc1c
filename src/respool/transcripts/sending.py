"""Sends sessions to a server: a long one in batches, and short ones several to a request."""

import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, TypeVar

import orjson

from respool.transcripts.batches import Batch, EncodedSession, batches_of
from respool.transcripts.records import CHUNK_BYTES, NATIVE, RECORD, STEP_ROWS, ParsedFiles
from respool.transcripts.report import ImportReport
from respool.transcripts.snapshot_records import FilesRecord
from respool.transcripts.source import Unreadable

V = TypeVar("V")

HISTORY = "/api/imports"
SESSIONS = "/api/imports/sessions"
SNAPSHOTS = "/api/imports/snapshots"
BOOKMARKS = "/api/imports/bookmarks"

_NO_CALLS = Batch(b"[]", 0, frozenset())

# Takes a route and a body, and returns the answer. It raises `Refused` for what concerns only that session.
Send = Callable[[str, dict[str, Any]], dict[str, Any]]


class Refused(Exception):
    """The server does not take a session. The message says why."""


class NoSuchRoute(Exception):
    """The server is of an older release."""


class _WasDeleted(Exception):
    """The session was imported before, and then deleted."""


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """What the user chose. Sessions work in `workspace`, if one was named."""

    workspace: str | None = None
    with_snapshots: bool = True
    restores_deleted: bool = False


@dataclass(frozen=True, slots=True)
class _ShortSession:
    """A session that is all in one batch of `turns`, and one of `calls`."""

    session: EncodedSession
    turns: Batch
    calls: Batch
    on_refusal: Callable[[str], None]


@dataclass(slots=True)
class Sender:
    """Sends sessions in order, and adds what they did to the `report`. Short ones wait for others, or for `flush`.

    Unless the options name a workspace, sessions with snapshots get `default_workspace`.
    """

    send: Send
    default_workspace: Callable[[], str]
    options: ImportOptions
    report: ImportReport
    is_server_older: bool = False
    _waiting: list[_ShortSession] = field(default_factory=list)

    def add(self, session: EncodedSession, on_refusal: Callable[[str], None]) -> None:
        """If the server does not take it, `on_refusal` is told why."""
        if self._may_share_a_request(session):
            calls = list(islice(session.calls, 2))
            turns = list(islice(session.turns, 2)) if len(calls) < 2 else []
            session = replace(session, calls=chain(calls, session.calls), turns=chain(turns, session.turns))
            if len(turns) == 1:
                short = _ShortSession(session, turns[0], calls[0] if calls else _NO_CALLS, on_refusal)
                if _fit_together([short]):
                    if not _fit_together([*self._waiting, short]):
                        self.flush()
                    self._waiting.append(short)
                    return
        self.flush()
        self._send_alone(session, on_refusal)

    def flush(self) -> None:
        """The server takes all that wait, or none. Then each goes alone, to find the one that it refuses."""
        waiting, self._waiting = self._waiting, []
        try:
            answers = self._send_together(waiting) if waiting else []
        except Refused:
            for each in waiting:
                self._send_alone(each.session, each.on_refusal)
            return
        for each, answer in zip(waiting, answers, strict=True):
            if answer["was_deleted"]:
                self._note_deleted(each.session)
            else:
                self._note(each.session, answer)
                self.report.driven += 0 < each.calls.rows == answer["driven"]

    def _may_share_a_request(self, session: EncodedSession) -> bool:
        is_whole_transcript = session.header.source != NATIVE and not session.known
        return is_whole_transcript and not (self.options.workspace or self.is_server_older)

    def _send_together(self, sessions: list[_ShortSession]) -> list[dict[str, Any]]:
        batches = [
            self._body(each.session)
            | {"turns": orjson.Fragment(each.turns.json), "calls": orjson.Fragment(each.calls.json)}
            | {"is_last": True, "bookmark": each.session.bookmark}
            for each in sessions
        ]
        answers: list[dict[str, Any]] = self.send(SESSIONS, {"sessions": batches})["sessions"]
        return answers

    def _send_alone(self, session: EncodedSession, on_refusal: Callable[[str], None]) -> None:
        try:
            self._send(session)
        except _WasDeleted:
            self._note_deleted(session)
        except Refused as error:
            on_refusal(str(error))

    def _send(self, session: EncodedSession) -> None:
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
        for batch in batches_of(files.records):
            body = about | {"records": orjson.Fragment(batch.json), "known": _among(stored, batch.named)}
            stored |= dict(self.send(SNAPSHOTS, body)["snapshots"])
        needed = files.positions.snapshots()
        if missing := needed - stored.keys():
            cause = f"the snapshot {min(missing)} is missing, as in a file that was cut off"
            raise Unreadable(f"its snapshots cannot be imported: {cause}")
        return {str(number): stored[number]["id"] for number in needed}

    def _send_history(
        self,
        session: EncodedSession,
        files: FilesRecord | None = None,
        snapshot_ids: dict[str, int] | None = None,
    ) -> None:
        """Another agent's calls go first: if Respool billed them all, it has the session too."""
        ids = dict(session.known)
        is_native = session.header.source == NATIVE
        if not is_native and self._send_calls(session) and not session.known:
            self.report.driven += 1
            return
        for batch in session.turns:
            answer = self._post(session, turns=orjson.Fragment(batch.json), known=_among(ids, batch.named))
            ids |= dict(answer["ids"])
        if is_native:
            self._send_calls(session)
        header = session.header
        if header.head not in ids:  # its end was torn off
            header.head = max(ids, default=None) if header.head else None
        header.pins = tuple(each for each in header.pins if each in ids)
        mark = session.bookmark if ids else None
        named = {header.head or 0, *header.pins, *session.known}
        last: dict[str, object] = {}
        if files:
            named |= files.entries()
            last = {
                "files": orjson.Fragment(RECORD.dump_json(_within(files, ids))),
                "snapshots": snapshot_ids,
            }
        self._post(session, is_last=True, known=_among(ids, named), bookmark=mark, **last)

    def _send_calls(self, session: EncodedSession) -> bool:
        """Send its model calls. Returns whether there were some, and Respool had made them all."""
        answers = [
            (batch.rows, self._post(session, calls=orjson.Fragment(batch.json))) for batch in session.calls
        ]
        return bool(answers) and all(answer["driven"] == count for count, answer in answers)

    def _workspace(self) -> str:
        return self.options.workspace or self.default_workspace()

    def _body(self, session: EncodedSession) -> dict[str, Any]:
        """What each of its batches says."""
        named = self.options.workspace
        body = {
            "session": orjson.Fragment(RECORD.dump_json(session.header)),
            "workspace": named,
            "moves": named is not None,
            "skips_deleted": not self.options.restores_deleted,
        }
        return body | {"workspace": self._workspace(), "has_files": True} if session.files else body

    def _ask(self, session: EncodedSession, **batch: object) -> dict[str, Any]:
        answer = self.send(HISTORY, self._body(session) | batch)
        if answer.get("was_deleted"):  # an older server does not say
            raise _WasDeleted
        return answer

    def _post(self, session: EncodedSession, **batch: object) -> dict[str, Any]:
        answer = self._ask(session, **batch)
        self._note(session, answer)
        return answer

    def _note(self, session: EncodedSession, answer: dict[str, Any]) -> None:
        """Add what a batch did to the report."""
        if session_id := answer["session_id"]:
            about = {"id": session_id, "source": session.header.source, "title": session.header.title}
            known = self.report.sessions.setdefault(session_id, about | {"is_new": answer["is_new"]})
            known |= {name: known.get(name, 0) + answer[name] for name in ("entries", "calls")}
            if session.files:
                known |= {"snapshots": answer["snapshots"], "workspace": answer["workspace"]}

    def _note_deleted(self, session: EncodedSession) -> None:
        header = session.header
        self.report.deleted[header.source, header.id] = {"source": header.source, "title": header.title}


def _fit_together(sessions: list[_ShortSession]) -> bool:
    batches = [batch for each in sessions for batch in (each.turns, each.calls)]
    rows, size = sum(each.rows for each in batches), sum(len(each.json) for each in batches)
    return rows <= STEP_ROWS and size <= CHUNK_BYTES


def _within(files: FilesRecord, ids: dict[int, int]) -> FilesRecord:
    """Without what names the entries of a turn that was lost."""
    spans = tuple(each if each.entry in ids else replace(each, entry=None) for each in files.spans)
    checkpoints = tuple(each for each in files.checkpoints if each.entry is None or each.entry in ids)
    return replace(files, spans=spans, checkpoints=checkpoints)


def _among(ids: dict[int, V], named: Collection[int]) -> dict[str, V]:
    return {str(each): ids[each] for each in named if each in ids}
