"""Decides which files an import has to read, and hands their sessions to a sender."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from respool.transcripts import discovery
from respool.transcripts.batches import encoded
from respool.transcripts.bookmarks import Bookmark, bookmark_in, stamp_of
from respool.transcripts.reading import Job, ReadFile
from respool.transcripts.records import MAX_BOOKMARK_LENGTH, MAX_FILES_ASKED, BookmarkRecord
from respool.transcripts.report import ImportReport
from respool.transcripts.sending import BOOKMARKS, NoSuchRoute, Sender
from respool.transcripts.source import READ_ERRORS, Problem, Source, is_file_in
from respool.transcripts.turns import EARLIER_HEAD
from respool.transcripts.workers import read_all


@dataclass(frozen=True, slots=True)
class _Known:
    """What the server has of a file. It has no `entry_id` if the file cannot be read on from its bookmark."""

    bookmark: Bookmark
    entry_id: int | None
    session_id: str
    title: str | None


@dataclass(slots=True)
class Importer:
    """Imports files, in order. `data` is the data folder, whose files only SQLite may open."""

    sender: Sender
    advance: Callable[[int], None]
    data: Path | None = None

    @property
    def report(self) -> ImportReport:
        return self.sender.report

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
                    self._import_read(path, read, spool, known.get(path))
                else:
                    self.import_file(path, root)
                finished(path)
        self.sender.flush()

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
                answer = self.sender.send(BOOKMARKS, {"files": list(names)})
            except NoSuchRoute:
                self.sender.is_server_older = True
                break
            for name, each in answer.items():
                if bookmark := bookmark_in(each["bookmark"]):
                    known[names[name]] = _Known(bookmark, each["entry_id"], each["session_id"], each["title"])
        return {} if self.sender.options.workspace else known

    def _count_unchanged(self, path: Path, known: _Known) -> None:
        about = {"id": known.session_id, "source": known.bookmark.source, "title": known.title}
        self.report.sessions.setdefault(known.session_id, about | {"is_new": False, "entries": 0, "calls": 0})
        self.report.problems += [Problem(path, *each) for each in known.bookmark.problems]
        self.report.files += 1

    def _import_read(self, path: Path, read: ReadFile, spool: IO[bytes], known: _Known | None) -> None:
        def on_refusal(cause: str) -> None:
            self.report.problems.append(Problem(path, None, cause))
            self.report.files -= 1

        session = read.session(spool, self.advance)
        self.report.problems += read.problems
        text = read.bookmark.dumps() if read.bookmark else ""
        if 0 < len(text) <= MAX_BOOKMARK_LENGTH:
            session = replace(session, bookmark=BookmarkRecord(_name_of(path), text, read.entry))
        if known and known.entry_id and read.is_partial:
            session = replace(session, known={EARLIER_HEAD: known.entry_id})
            session.header.title = known.title
        self.report.files += 1
        self.sender.add(session, on_refusal)

    def _read(self, source: Source) -> str | None:
        if not (reader := discovery.format_of(source)):
            return "it is of no known format"
        count = 0
        refusals: list[str] = []
        try:
            for session in reader.read(source):
                self.sender.add(encoded(session), refusals.append)
                count += 1
        finally:
            self.sender.flush()
            self.report.problems += [Problem(source.path, None, cause) for cause in refusals]
        self.report.files += len(refusals) < count or not count
        return None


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
