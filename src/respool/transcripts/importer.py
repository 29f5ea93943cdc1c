"""Reads files and sends what they hold to a server, in batches."""

import hashlib
import os
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeVar

import orjson

from respool.text import clean
from respool.transcripts import discovery
from respool.transcripts.batches import EncodedSession, batches_of, encoded
from respool.transcripts.bookmarks import Bookmark, bookmark_in, stamp_of
from respool.transcripts.reading import Job, ReadFile
from respool.transcripts.records import (
    MAX_BOOKMARK_LENGTH,
    MAX_FILES_ASKED,
    NATIVE,
    RECORD,
    BookmarkRecord,
    ParsedFiles,
)
from respool.transcripts.snapshot_records import FilesRecord
from respool.transcripts.source import READ_ERRORS, Problem, Source, Unreadable, is_file_in
from respool.transcripts.turns import EARLIER_HEAD
from respool.transcripts.workers import read_all

V = TypeVar("V")

HISTORY = "/api/imports"
SNAPSHOTS = "/api/imports/snapshots"
BOOKMARKS = "/api/imports/bookmarks"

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
class _Known:
    """What the server has of a file. It has no `entry_id` if the file cannot be read on from its bookmark."""

    bookmark: Bookmark
    entry_id: int | None
    session_id: str
    title: str | None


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
    """Imports files, in order. `data` is the data folder, whose files only SQLite may open.

    Unless the options name a workspace, sessions with snapshots get `default_workspace`.
    """

    send: Send
    advance: Callable[[int], None]
    default_workspace: Callable[[], str]
    options: ImportOptions
    data: Path | None = None
    report: ImportReport = field(default_factory=ImportReport)
    _is_server_older: bool = False

    def import_files(self, roots: Mapping[Path, Path], finished: Callable[[Path], None]) -> None:
        """Import each file, which may not lead out of its root. Those that are as they were are not opened."""
        known = self._known_among(list(roots))
        unchanged = {path for path, each in known.items() if each.bookmark.stamp == _stamp(path)}
        jobs = [
            Job(path, root, known[path].bookmark if path in known and known[path].entry_id else None)
            for path, root in roots.items()
            if path not in unchanged and self._may_read_ahead(Source(path, root))
        ]
        read_ahead = {job.path for job in jobs}
        with closing(read_all(jobs, [_bytes_to_read(job) for job in jobs])) as results:
            for path, root in roots.items():
                read, spool = next(results) if path in read_ahead else (None, None)
                if path in unchanged:
                    self._count_unchanged(path, known[path])
                elif read and spool:
                    self._import_read(
                        Source(path, root, self.report.problems.append), read, spool, known.get(path)
                    )
                else:
                    self.import_file(path, root)
                finished(path)

    def import_file(self, path: Path, root: Path) -> None:
        """Import a file of any format, while reading it."""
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

    def _may_read_ahead(self, source: Source) -> bool:
        try:
            return self._reason_to_skip(source) is None
        except OSError:
            return False

    def _known_among(self, paths: list[Path]) -> dict[Path, _Known]:
        """With a workspace, each session has to be sent, to be moved there."""
        known = {}
        for start in range(0, len(paths), MAX_FILES_ASKED):
            names = {_name_of(path): path for path in paths[start : start + MAX_FILES_ASKED]}
            try:
                answer = self.send(BOOKMARKS, {"files": list(names)})
            except NoSuchRoute:
                self._is_server_older = True
                break
            for name, each in answer.items():
                if bookmark := bookmark_in(each["bookmark"]):
                    known[names[name]] = _Known(bookmark, each["entry_id"], each["session_id"], each["title"])
        return {} if self.options.workspace else known

    def _count_unchanged(self, path: Path, known: _Known) -> None:
        about = {"id": known.session_id, "source": known.bookmark.source, "title": known.title}
        self.report.sessions.setdefault(known.session_id, about | {"is_new": False, "entries": 0, "calls": 0})
        self.report.problems += [Problem(path, *each) for each in known.bookmark.problems]
        self.report.files += 1

    def _import_read(self, source: Source, read: ReadFile, spool: IO[bytes], known: _Known | None) -> None:
        session = read.session(spool, self.advance)
        self.report.problems += read.problems
        text = read.bookmark.dumps() if read.bookmark else ""
        if 0 < len(text) <= MAX_BOOKMARK_LENGTH:
            session = replace(session, bookmark=BookmarkRecord(_name_of(source.path), text, read.entry))
        if known and known.entry_id and read.is_partial:
            session = replace(session, known={EARLIER_HEAD: known.entry_id})
            session.header.title = known.title
        self.report.files += self._import(source, session)

    def _read(self, source: Source) -> str | None:
        if not (reader := discovery.format_of(source)):
            return "it is of no known format"
        outcomes = [self._import(source, encoded(session)) for session in reader.read(source)]
        self.report.files += any(outcomes) or not outcomes
        return None

    def _import(self, source: Source, session: EncodedSession) -> bool:
        """False if the server refused it."""
        try:
            self._send(session)
        except _WasDeleted:
            header = session.header
            self.report.deleted[header.source, header.id] = {"source": header.source, "title": header.title}
        except Refused as error:
            source.problem(None, str(error))
            return False
        return True

    def _send(self, session: EncodedSession) -> None:
        """Send one session. Its snapshots go first, so that nothing arrives if they are refused."""
        if session.files is None or not self.options.with_snapshots:
            session = replace(session, files=None)
            if session.header.source == NATIVE or session.known or self._is_server_older:
                self._send_history(session)
            else:
                self._send_at_once_if_short(session)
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

    def _send_at_once_if_short(self, session: EncodedSession) -> None:
        """Most sessions take one request, and so one commit. If that is refused, their calls are still billed."""
        calls = list(islice(session.calls, 2))
        turns = list(islice(session.turns, 2)) if len(calls) == 1 else []
        if len(turns) == 1:
            whole = {"calls": orjson.Fragment(calls[0].json), "turns": orjson.Fragment(turns[0].json)}
            with suppress(Refused):
                answer = self._post(
                    session, **whole, has_all_calls=True, is_last=True, bookmark=session.bookmark
                )
                self.report.driven += answer["driven"] == calls[0].count
                return
        self._send_history(
            replace(session, calls=chain(calls, session.calls), turns=chain(turns, session.turns))
        )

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
            (batch.count, self._post(session, calls=orjson.Fragment(batch.json))) for batch in session.calls
        ]
        return bool(answers) and all(answer["driven"] == count for count, answer in answers)

    def _workspace(self) -> str:
        return self.options.workspace or self.default_workspace()

    def _ask(self, session: EncodedSession, **batch: object) -> dict[str, Any]:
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

    def _post(self, session: EncodedSession, **batch: object) -> dict[str, Any]:
        """Send a batch, and add what it did to the report."""
        answer = self._ask(session, **batch)
        if session_id := answer["session_id"]:
            about = {"id": session_id, "source": session.header.source, "title": session.header.title}
            known = self.report.sessions.setdefault(session_id, about | {"is_new": answer["is_new"]})
            known |= {name: known.get(name, 0) + answer[name] for name in ("entries", "calls")}
            if session.files:
                known |= {"snapshots": answer["snapshots"], "workspace": answer["workspace"]}
        return answer


def _name_of(path: Path) -> str:
    """What the server knows a file as. It is not told the path."""
    return hashlib.blake2b(os.fsencode(path.absolute()), digest_size=16).hexdigest()


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        return stamp_of(path)
    except OSError:  # reading it says why
        return None


def _bytes_to_read(job: Job) -> int:
    stamp, place = _stamp(job.path), job.bookmark.place if job.bookmark else None
    return max((stamp[0] if stamp else 0) - (place.offset if place else 0), 0)


def _within(files: FilesRecord, ids: dict[int, int]) -> FilesRecord:
    """Without what names the entries of a turn that was lost."""
    spans = tuple(each if each.entry in ids else replace(each, entry=None) for each in files.spans)
    checkpoints = tuple(each for each in files.checkpoints if each.entry is None or each.entry in ids)
    return replace(files, spans=spans, checkpoints=checkpoints)


def _among(ids: dict[int, V], named: Collection[int]) -> dict[str, V]:
    return {str(each): ids[each] for each in named if each in ids}
