"""Stores an export's contents and snapshots, once they are checked. They are held until the import ends."""

import asyncio
import base64
import hashlib
from collections.abc import Iterable
from functools import partial

from respool.config.limits import SnapshotSettings
from respool.errors import Conflict, InvalidRequest
from respool.store.db.database import Database
from respool.store.db.packing import pack
from respool.store.db.transaction import Transaction
from respool.store.tables import snapshots
from respool.store.tables.snapshots import PackedBlob
from respool.transcripts.snapshot_records import (
    ContentRecord,
    File,
    Folder,
    GitRecord,
    Link,
    PathRecord,
    SnapshotBatch,
    SnapshotRecord,
    StoredSnapshot,
    Uncovered,
    decoded,
)
from respool.workspace import tree_edits
from respool.workspace.blocking_store import BATCH_BLOBS, BlockingStore, SnapshotWriter
from respool.workspace.changes import FileNode, GitState, Kind, MissingPath, shown, unknown
from respool.workspace.walk import MAX_DEPTH

# The identity of what was on another machine's disk. Nothing here has it, so nothing is renamed in its place.
_ELSEWHERE = b"\xff" * 16
_MAX_LINK_BYTES = 4096


async def import_snapshots(
    db: Database, caps: SnapshotSettings, batch: SnapshotBatch
) -> dict[int, StoredSnapshot]:
    """Returns the batch's snapshots by their numbers."""
    if batch.is_last:
        await db.write(partial(snapshots.release, holder=batch.holder), is_vital=True)
        return {}
    receiver = _Receiver(BlockingStore(db, batch.holder), caps, batch)
    try:
        return await asyncio.to_thread(receiver.run)
    except snapshots.Gone:
        raise cleaned_up() from None


def cleaned_up() -> Conflict:
    message = "Clean-up removed some of the files before the import was done. Import it again."
    return Conflict(message, code="snapshot_gone")


class _Receiver:
    """Stores one batch, in a thread."""

    def __init__(self, store: BlockingStore, caps: SnapshotSettings, batch: SnapshotBatch) -> None:
        self._store, self._caps, self._batch = store, caps, batch
        self._waiting: list[PackedBlob] = []
        self._stored: dict[int, StoredSnapshot] = {}

    def run(self) -> dict[int, StoredSnapshot]:
        for record in self._batch.records:
            if isinstance(record, ContentRecord):
                self._add_content(record)
            else:
                self._flush()
                self._stored[record.id] = self._add_snapshot(record)
        self._flush()
        return self._stored

    def _add_content(self, record: ContentRecord) -> None:
        try:
            data = self._joined(record) if record.parts else base64.b64decode(record.data, validate=True)
        except ValueError:
            raise _invalid(f"the content {record.hash[:12]} is damaged") from None
        digest = hashlib.sha256(data).digest()
        if digest.hex() != record.hash:
            raise _invalid(f"the content {record.hash[:12]} is damaged: it does not have that hash")
        self._waiting.append(PackedBlob(digest, len(data), pack(data), frozenset()))
        if record.parts or len(self._waiting) == BATCH_BLOBS:
            self._flush()

    def _joined(self, record: ContentRecord) -> bytes:
        self._flush()
        sizes = self._store.read(lambda tx: self._sizes(tx, record.parts))
        if not all(sizes.get(part) for part in record.parts):
            raise _invalid(f"a part of the content {record.hash[:12]} is missing")
        size = sum(sizes[part] for part in record.parts)
        self._require_within("max_file_bytes", size, f"the content {record.hash[:12]}", "bytes")
        parts = {part: self._store.blob(bytes.fromhex(part)) for part in sizes}
        return b"".join(parts[part] for part in record.parts)

    def _flush(self) -> None:
        def write(tx: Transaction) -> None:
            snapshots.repair_blobs(tx, blobs)
            snapshots.put_blobs(tx, blobs, self._batch.holder)

        blobs, self._waiting = self._waiting, []
        if blobs:
            self._store.write(write)

    def _sizes(self, tx: Transaction, hashes: Iterable[str]) -> dict[str, int]:
        """Only of what this import has brought: an export cannot name other sessions' files."""
        found = {
            each: snapshots.held_size(tx, bytes.fromhex(each), self._batch.holder) for each in set(hashes)
        }
        return {each: size for each, size in found.items() if size is not None}

    def _add_snapshot(self, record: SnapshotRecord) -> StoredSnapshot:
        if record.error is not None:
            return StoredSnapshot(SnapshotWriter(self._store).fail(record.error).id)
        base = self._base(record)
        tree = self._store.read(lambda tx: self._edited(tx, base, record))
        paths, size = base.paths + tree.paths, base.size + tree.size
        self._require_within("max_files", paths, "a snapshot", "paths")
        self._require_within("max_total_bytes", size, "a snapshot", "bytes")
        lacks = [MissingPath(decoded(path), reason) for path, reason in record.lacks]
        repositories = {decoded(path): _git(state) for path, state in record.git.items()}
        with self._store.writer() as writer:
            snapshot = writer.finish(tree.write(writer), lacks, base.id or None, repositories)
        return StoredSnapshot(snapshot.id, paths, size)

    def _base(self, record: SnapshotRecord) -> StoredSnapshot:
        if record.base is None:
            return StoredSnapshot(0)
        if base := self._stored.get(record.base) or self._batch.known.get(record.base):
            return base
        raise _invalid(f"the snapshot {record.base}, which the snapshot {record.id} builds on, is missing")

    def _edited(self, tx: Transaction, base: StoredSnapshot, record: SnapshotRecord) -> tree_edits.EditedTree:
        row = snapshots.get(tx, base.id)
        sizes = self._sizes(tx, (each.hash for each in record.changes if isinstance(each, File | Link)))
        edits = {decoded(each.path): self._node(tx, each, sizes) for each in record.changes}
        try:
            return tree_edits.edited(tx, row.root if row else None, edits)
        except tree_edits.NoFolder as error:
            raise _invalid(f"there are paths below {_named(error.args[0])}, which is no folder") from None

    def _node(self, tx: Transaction, change: PathRecord, sizes: dict[str, int]) -> FileNode | None:
        path = decoded(change.path)
        if path.count("/") > MAX_DEPTH:
            raise _invalid(f"{_named(path)} is more than {MAX_DEPTH} folders deep")
        match change:
            case Folder():
                return FileNode(Kind.FOLDER, change.mode)
            case Uncovered(version=0):
                return unknown(change.reason)
            case Uncovered():
                return unknown(change.reason)._replace(
                    identity=_ELSEWHERE, version=change.version.to_bytes(16)
                )
            case File() | Link():
                return self._held_node(tx, change, sizes.get(change.hash))
        return None

    def _held_node(self, tx: Transaction, change: File | Link, size: int | None) -> FileNode:
        name, digest = _named(decoded(change.path)), bytes.fromhex(change.hash)
        if size is None:
            raise _invalid(f"the content of {name} is missing")
        self._require_within("max_file_bytes", size, name, "bytes")
        if isinstance(change, File):
            return FileNode(Kind.FILE, change.mode, size, digest)
        if not 0 < size <= _MAX_LINK_BYTES or b"\0" in snapshots.read_blob(tx, digest):
            raise _invalid(f"the link {name} does not hold a path")
        return FileNode(Kind.LINK, 0, size, digest)

    def _require_within(self, setting: str, count: int, subject: str, unit: str) -> None:
        limit = getattr(self._caps, setting)
        if count > limit:
            raise _invalid(f"{subject} has {count:,} {unit}, and `snapshots.{setting}` allows {limit:,}")


def _git(record: GitRecord) -> GitState:
    tips = {decoded(name): commit for name, commit in record.tips.items()}
    return GitState(
        record.branch and decoded(record.branch), record.commit, tips, record.stashes, record.staged
    )


def _named(path: str) -> str:
    """For a message, in which a name from elsewhere must not steer the terminal."""
    return repr(shown(path)[:200])


def _invalid(cause: str) -> InvalidRequest:
    return InvalidRequest(
        f"Its snapshots cannot be imported: {cause}.", param="records", code="invalid_import"
    )
