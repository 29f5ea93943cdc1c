"""The spans that changed one file, in any session. Each snapshot is asked for that path alone."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from operator import attrgetter
from pathlib import PurePath
from typing import NamedTuple

from respool.errors import Conflict
from respool.history.checkpoints import Span
from respool.history.sessions import Session
from respool.store.db.transaction import Transaction
from respool.store.tables import folder_history, sessions, snapshots
from respool.store.tables.folder_history import NEVER
from respool.workspace import arrivals, trees
from respool.workspace.arrivals import Arrival
from respool.workspace.blocking_store import repositories_in
from respool.workspace.changes import (
    FileNode,
    GitState,
    Kind,
    is_file,
    is_folder,
    is_unknown,
    is_within,
    unknown,
)
from respool.workspace.patches import MAX_FILE_BYTES

MAX_SPANS = 10_000
MAX_EDITS = 1000
MAX_REWINDS = 200
MAX_ARRIVALS = 20
MAX_LINES = 100_000
# Of all the versions that one question reads.
MAX_TOTAL_BYTES = 32 * 2**20
MAX_TOTAL_LINES = 1_000_000

_content = attrgetter("kind", "hash", "identity", "version")

Position = tuple[int, int]  # when a span closed, and its id


@dataclass(eq=False, slots=True)
class Edit:
    """A span in which the file changed. For a merge, `fork` is what the file went through there, if that is known."""

    span: Span
    before: FileNode | None
    after: FileNode | None
    renamed_from: str | None
    is_doubtful: bool
    git_before: GitState | None
    git_after: GitState | None
    is_merge: bool = False
    fork: "FileHistory | None" = None

    @property
    def closed_at(self) -> int:
        return self.span.closed_at or NEVER


@dataclass(slots=True)
class FileHistory:
    """A file's edits, newest first, which lead to `last`. What the `unreadable` spans did to it is unknown."""

    last: FileNode | None
    edits: list[Edit] = field(default_factory=list)
    unreadable: list[Span] = field(default_factory=list)
    # The file at the start of the spans beside those, which narrows down what is unknown.
    sightings: dict[Span, FileNode | None] = field(default_factory=dict)
    restored: set[bytes] = field(default_factory=set)  # the versions that rewinds put back
    is_cut_short: bool = False
    was_ignored: bool = False
    copies_a_secret: bool = False


class _Sight(NamedTuple):
    """What a snapshot of `folder` has at the path. Without a `snapshot_id`, it is the disk."""

    folder: str
    snapshot_id: int | None
    node: FileNode | None
    git: str | None = None


class _Unreadable(Exception):
    """A snapshot failed, was dropped or is damaged."""


def is_text(data: bytes) -> bool:
    return b"\0" not in data


def is_too_large(data: bytes) -> bool:
    return len(data) > MAX_FILE_BYTES or data.count(b"\n") > MAX_LINES


def folders_around(path: PurePath) -> list[str]:
    return [str(folder) for folder in path.parents]


class HistoryReader:
    """Reads histories within one budget. `texts` gathers their versions by hash, with None for what is no text."""

    def __init__(self, tx: Transaction, texts: dict[bytes, bytes | None], *, wants_lines: bool) -> None:
        self._tx, self.texts, self._wants_lines = tx, texts, wants_lines
        self._rows: dict[int, snapshots.SnapshotRow | None] = {}
        self._nodes: dict[tuple[bytes, str], FileNode | None] = {}
        self._spans_left, self._edits_left, self._arrivals_left = MAX_SPANS, MAX_EDITS, MAX_ARRIVALS
        self._bytes_left, self._lines_left = MAX_TOTAL_BYTES, MAX_TOTAL_LINES

    def of_disk(self, path: PurePath, node: FileNode | None, founders: list[Session]) -> FileHistory:
        """`founders` has the first session of each workspace around the path."""
        history = self._history(path, _Sight("", None, node), (NEVER, NEVER), founders)
        for folder, snapshot_id in folder_history.rewound_to(self._tx, folders_around(path), MAX_REWINDS):
            with suppress(_Unreadable):
                if restored := self._look(folder, snapshot_id, path).node:
                    history.restored.add(restored.hash)
        return history

    def _history(self, path: PurePath, end: _Sight, before: Position, founders: list[Session]) -> FileHistory:
        """Goes back in time from `end`, and on under its old name wherever the file was renamed."""
        history, later = FileHistory(end.node), end
        waiting = self._spans(path, before, founders)
        starts: list[tuple[Span, FileNode | None] | None] = []  # with None for what cannot be read
        while waiting:
            if min(self._spans_left, self._edits_left, self._bytes_left, self._lines_left) <= 0:
                history.is_cut_short = True
                starts.append(None)
                break
            span = waiting.pop()
            self._spans_left -= 1
            try:
                older_path, later = self._read_span(history, span, path, later, end)
            except _Unreadable:
                history.unreadable.append(span)
                starts.append(None)
                continue
            starts.append((span, later.node))
            if older_path != path:
                path, waiting = older_path, self._spans(older_path, _position(span), founders)
        for pair in pairwise(starts):
            if None in pair:
                history.sightings.update(filter(None, pair))
        for node in history.sightings.values():
            self._load(node)
        return history

    def _read_span(
        self, history: FileHistory, span: Span, path: PurePath, later: _Sight, end: _Sight
    ) -> tuple[PurePath, _Sight]:
        """Add the span to the history if it changed the file. Returns the file's path and state at its start."""
        folder = span.workspace
        after = self._look(folder, span.after_id, path) if span.after_id else end._replace(folder=folder)
        by_hand = self._arrival(history, after, later, path)
        if by_hand.old_path:
            path = PurePath(folder, by_hand.old_path)
            after = self._look(folder, span.after_id or 0, path)
        before = self._look(folder, span.before_id, path)
        relative, older_path = path.relative_to(folder).as_posix(), path
        renamed = self._arrival(history, before, after, path)
        if renamed.old_path:
            older_path = PurePath(folder, renamed.old_path)
            before = before._replace(node=renamed.old_node)
        history.was_ignored |= any(map(_is_ignored, (before.node, after.node)))
        if older_path != path or _differ(before.node, after.node):
            edit = Edit(
                span,
                before.node,
                after.node,
                renamed_from=str(older_path) if older_path != path else None,
                is_doubtful=relative in json.loads(span.doubtful or "[]"),
                git_before=_repository_of(before.git, relative),
                git_after=_repository_of(after.git if span.closed_at else before.git, relative),
            )
            self._add(history, edit, relative)
        return older_path, before

    def _add(self, history: FileHistory, edit: Edit, relative: str) -> None:
        self._edits_left -= 1
        history.edits.append(edit)
        self._load(edit.before)
        self._load(edit.after)
        merged = folder_history.merged_by(self._tx, edit.span.id)
        if merged is None:
            return
        edit.is_merge = True
        fork, snapshot_id = merged
        if fork.workspace and snapshot_id and not fork.deleted_at:
            with suppress(_Unreadable):
                path = PurePath(fork.workspace, relative)
                end = self._look(fork.workspace, snapshot_id, path)
                self._load(end.node)
                edit.fork = self._history(path, end, (edit.span.opened_at, NEVER), [])
                history.copies_a_secret |= edit.fork.copies_a_secret

    def _spans(self, path: PurePath, before: Position, founders: list[Session]) -> list[Span]:
        """Those that may have changed a path, oldest first, with one more than the budget allows."""
        limit = max(self._spans_left, 0) + 1
        found = folder_history.spans_in(self._tx, folders_around(path), before, limit)
        for founder in founders:
            if founder.workspace and path.is_relative_to(founder.workspace):
                for folder, forked_at in self._earlier_folders(founder):
                    older = folder_history.spans_in(
                        self._tx, [folder], min(before, (forked_at, NEVER)), limit
                    )
                    found += [replace(span, workspace=founder.workspace) for span in older]
        return sorted(found, key=_position)

    def _earlier_folders(self, session: Session) -> Iterator[tuple[str, int]]:
        """The folders that a fork's files were copied from, and when."""
        for parent in sessions.ancestors(self._tx, session):
            if parent.workspace and parent.workspace != session.workspace:
                yield parent.workspace, session.created_at
            session = parent

    def _arrival(self, history: FileHistory, without: _Sight, later: _Sight, path: PurePath) -> Arrival:
        """Where the file came from, if it is in the later state and not in the earlier one."""
        if without.node or not (without.snapshot_id and later.node and is_file(later.node)):
            return Arrival()
        if self._arrivals_left <= 0:
            history.is_cut_short = True
            return Arrival()
        self._arrivals_left -= 1
        tx, start_id, relative = self._tx, without.snapshot_id, path.relative_to(without.folder).as_posix()
        try:
            if later.snapshot_id and later.folder == without.folder:
                found = arrivals.between(tx, start_id, later.snapshot_id, relative, later.node, self._text)
            else:
                found = arrivals.on_disk(tx, start_id, without.folder, relative, later.node, self._text)
        except (Conflict, snapshots.Gone):
            raise _Unreadable from None
        history.copies_a_secret |= found.is_secret
        return found

    def _look(self, folder: str, snapshot_id: int, path: PurePath) -> _Sight:
        if snapshot_id not in self._rows:
            self._rows[snapshot_id] = snapshots.get(self._tx, snapshot_id)
        row = self._rows[snapshot_id]
        if row is None or row.root is None:
            raise _Unreadable
        try:
            node = self._node(row.root, str(path)[len(folder) :].lstrip("/"))
        except (snapshots.DamagedBlob, snapshots.Gone):
            raise _Unreadable from None
        return _Sight(folder, snapshot_id, node, row.git)

    def _node(self, listing: bytes, path: str) -> FileNode | None:
        """Snapshots share most of their folders, so each is looked into once."""
        if (listing, path) not in self._nodes:
            name, _, rest = path.partition("/")
            node = trees.find(self._tx, listing, name)
            if node and rest and node.reason:
                node = unknown(node.reason)
            elif node and rest:
                node = self._node(node.hash, rest) if is_folder(node) else None
            self._nodes[listing, path] = None if is_folder(node) else node
        return self._nodes[listing, path]

    def _load(self, node: FileNode | None) -> None:
        if node and self._wants_lines:
            self._text(node)

    def _text(self, node: FileNode) -> bytes | None:
        is_wanted = (
            node.kind is Kind.FILE and node.size <= MAX_FILE_BYTES and self._bytes_left > -MAX_TOTAL_BYTES
        )
        if is_wanted and node.hash not in self.texts:
            self.texts[node.hash] = None
            with suppress(snapshots.DamagedBlob, snapshots.Gone):  # its lines then have an unknown author
                data = snapshots.read_blob(self._tx, node.hash)
                self._bytes_left -= len(data)
                if is_text(data) and not is_too_large(data):
                    self.texts[node.hash] = data
                    self._lines_left -= data.count(b"\n")
        return self.texts.get(node.hash)


def _position(span: Span) -> Position:
    return span.closed_at or NEVER, span.id


def _is_ignored(node: FileNode | None) -> bool:
    return node is not None and (node.is_secret or bool(node.reason and node.reason.is_ignored))


def _differ(before: FileNode | None, after: FileNode | None) -> bool:
    """In content. A file that is not held is known by its identity, unless its whole folder was left out."""
    if any(node and is_unknown(node) and not node.identity for node in (before, after)):
        return False
    if before and after:
        return _content(before) != _content(after)
    return before != after


def _repository_of(stored: str | None, path: str) -> GitState | None:
    """The state of the innermost repository that a path is in."""
    repositories = repositories_in(stored)
    inside = [top for top in repositories if is_within(path, top)]
    around = [top for top in repositories if top.partition("/")[0] == ".."]
    tops = sorted(inside, key=len, reverse=True) + around
    return repositories[tops[0]] if tops else None
