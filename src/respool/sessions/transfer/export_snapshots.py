"""Snapshots and their contents as lines of an export, without secrets and without marks of this machine's disk."""

import base64
import hashlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from respool.errors import Conflict
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import snapshots
from respool.transcripts.records import CHUNK_BYTES, line_of
from respool.transcripts.snapshot_records import (
    FILE_MODES,
    FOLDER_MODES,
    ContentRecord,
    File,
    FilesRecord,
    Folder,
    GitRecord,
    Link,
    PathRecord,
    Removed,
    SnapshotRecord,
    Uncovered,
    encoded,
)
from respool.workspace.blocking_store import damaged, describe
from respool.workspace.changes import FileNode, GitState, Kind, SkipReason, Snapshot, is_folder
from respool.workspace.tree_edits import edits_between

T = TypeVar("T")

_PART_BYTES = CHUNK_BYTES * 3 // 4  # as base64, that is a chunk
_CHANGES_PER_LINE = 5000
_CONTENTS_PER_READ = 200


class _Content(NamedTuple):
    """Stored bytes, with a path at which they are."""

    hash: bytes
    size: int
    path: str


class SnapshotExport:
    """Writes the snapshots that a record names, each as its changes from an earlier one. `prepare` comes first."""

    def __init__(self, db: Database, files: FilesRecord) -> None:
        self._db = db
        self._bases = _bases(files)
        self._last_number = max(self._bases, default=0)
        self._secrets: set[bytes] = set()
        self._unwritten: dict[bytes, _Content] = {}
        self._written: set[bytes] = set()
        self._versions: dict[object, int] = {}

    async def prepare(self) -> None:
        """Find the secrets, which a later snapshot may be the first to mark, and refuse what is damaged."""
        for snapshot_id in self._bases:
            await self._read(partial(self._survey, snapshot_id=snapshot_id))
        for digest in self._secrets:
            self._unwritten.pop(digest, None)
        for group in _groups(self._unwritten.values()):
            await self._read(partial(_check, group=group))

    async def lines(self) -> AsyncIterator[bytes]:
        for snapshot_id in self._bases:
            contents, records = await self._read(partial(self._records, snapshot_id=snapshot_id))
            for group in _groups(contents):
                for line in await self._read(partial(self._content_lines, group=group)):
                    yield line
            for line in records:
                yield line

    async def _read(self, work: Callable[[Transaction], T]) -> T:
        try:
            return await self._db.read(work)
        except snapshots.Gone:
            message = "Clean-up removed some of the session's files while it was being exported. Try again."
            raise Conflict(message, code="snapshot_gone") from None

    def _edits(
        self, tx: Transaction, snapshot_id: int
    ) -> tuple[Snapshot, int | None, dict[str, FileNode | None]]:
        """A snapshot, the one that it is told from, and what differs."""
        row, base_id = _row(tx, snapshot_id), self._bases[snapshot_id]
        old = _row(tx, base_id).root if base_id and row.root else None
        edits = dict(edits_between(tx, old, row.root)) if row.root else {}
        return describe(snapshot_id, row), base_id if old else None, edits

    def _survey(self, tx: Transaction, snapshot_id: int) -> None:
        for path, node in self._edits(tx, snapshot_id)[2].items():
            if node is None or is_folder(node) or not node.hash:
                continue
            if not node.is_secret:
                self._unwritten.setdefault(node.hash, _Content(node.hash, node.size, path))
            elif node.size:  # an empty secret does not make one of every empty file
                self._secrets.add(node.hash)

    def _records(self, tx: Transaction, snapshot_id: int) -> tuple[list[_Content], list[bytes]]:
        """The contents that a snapshot is the first to need, and its own lines."""
        snapshot, base, edits = self._edits(tx, snapshot_id)
        # Removals come first, so that no line's snapshot is larger than the limits allow.
        paths = sorted(edits, key=lambda path: (edits[path] is not None, path))
        changes = [self._change(path, edits[path]) for path in paths]
        named = (bytes.fromhex(each.hash) for each in changes if isinstance(each, File | Link))
        contents = [self._unwritten.pop(digest) for digest in named if digest in self._unwritten]
        lines = []
        while len(changes) > _CHANGES_PER_LINE:
            self._last_number += 1
            lines.append(line_of(SnapshotRecord(self._last_number, base, tuple(changes[:_CHANGES_PER_LINE]))))
            base, changes = self._last_number, changes[_CHANGES_PER_LINE:]
        return contents, [*lines, line_of(replace(_record(snapshot), base=base, changes=tuple(changes)))]

    def _change(self, path: str, node: FileNode | None) -> PathRecord:
        name = encoded(path)
        if node is None:
            return Removed(name)
        if node.kind is Kind.FOLDER:
            return Folder(name, node.mode & FOLDER_MODES)
        if node.reason:
            # Every clone has a `.git` of its own, which is no change.
            has_version = node.identity and node.reason is not SkipReason.GIT
            return Uncovered(
                name, node.reason, self._version(node.identity + node.version) if has_version else 0
            )
        if node.is_secret or node.hash in self._secrets:
            return Uncovered(name, SkipReason.IGNORED, self._version((node.hash, node.mode)))
        if node.kind is Kind.LINK:
            return Link(name, node.hash.hex())
        return File(name, node.mode & FILE_MODES, node.hash.hex())

    def _version(self, state: object) -> int:
        """A count, which shows that something changed and nothing of what it holds."""
        return self._versions.setdefault(state, len(self._versions) + 1)

    def _content_lines(self, tx: Transaction, group: list[_Content]) -> list[bytes]:
        lines = []
        for content in group:
            for record in _content_records(_load(tx, content)):
                digest = bytes.fromhex(record.hash)
                if digest not in self._written:
                    self._written.add(digest)
                    lines.append(line_of(record))
        return lines if group[0].size > _PART_BYTES else [b"".join(lines)]


def _bases(files: FilesRecord) -> dict[int, int | None]:
    """Each snapshot, oldest first, with the last checkpoint's before it. A rewind's holds too little to build on."""
    of_checkpoints = {each.snapshot for each in files.checkpoints}
    bases: dict[int, int | None] = {}
    base = None
    for snapshot_id in sorted(files.snapshots()):
        bases[snapshot_id] = base
        if base is None or snapshot_id in of_checkpoints:
            base = snapshot_id
    return bases


def _row(tx: Transaction, snapshot_id: int) -> snapshots.SnapshotRow:
    if row := snapshots.get(tx, snapshot_id):
        return row
    raise snapshots.Gone


def _record(snapshot: Snapshot) -> SnapshotRecord:
    return SnapshotRecord(
        snapshot.id,
        lacks=tuple((encoded(path), reason) for path, reason in snapshot.lacks),
        git={encoded(path): _git(state) for path, state in snapshot.repositories.items()},
        error=snapshot.error,
    )


def _git(state: GitState) -> GitRecord:
    tips = {encoded(name): commit for name, commit in state.tips.items()}
    return GitRecord(
        state.branch and encoded(state.branch), state.commit, tips, tuple(state.stashes), state.staged
    )


def _groups(contents: Iterable[_Content]) -> Iterator[list[_Content]]:
    """As many as one read should take. A large content is alone."""
    group: list[_Content] = []
    size = 0
    for content in contents:
        if group and (size + content.size > _PART_BYTES or len(group) == _CONTENTS_PER_READ):
            yield group
            group, size = [], 0
        group.append(content)
        size += content.size
    if group:
        yield group


def _check(tx: Transaction, group: list[_Content]) -> None:
    for content in group:
        _load(tx, content)


def _load(tx: Transaction, content: _Content) -> bytes:
    try:
        return snapshots.read_blob(tx, content.hash)
    except snapshots.DamagedBlob:
        raise damaged(content.path) from None


def _content_records(data: bytes) -> Iterator[ContentRecord]:
    view, hashes = memoryview(data), []
    for start in range(0, len(data) or 1, _PART_BYTES):
        part = view[start : start + _PART_BYTES]
        hashes.append(hashlib.sha256(part).hexdigest())
        yield ContentRecord(hashes[-1], base64.b64encode(part).decode())
    if len(hashes) > 1:
        yield ContentRecord(hashlib.sha256(data).hexdigest(), parts=tuple(hashes))
