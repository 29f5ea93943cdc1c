"""Workspace snapshots, and the references that keep their blobs.

Clean-up (`gc/files.py`) runs beside writers. It deletes a snapshot or a blob only if nothing holds it, and
tests that in the same transaction. A listing's references go with it, which frees its children.

Writers do their part. A listing is stored with its references, so one that exists has all its descendants.
Whoever is given a snapshot's id may not store it at once, and holds the top listing meanwhile.
A snapshot that takes several transactions holds its blobs until the last. One that builds on an earlier
snapshot, as the stat cache does, checks in its last transaction that the earlier one is still there.
Foreign keys refuse a deletion that would break any of this.
"""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Any, NamedTuple

from respool.history.ids import now
from respool.store.db.packing import DAMAGE, pack, unpack
from respool.store.db.transaction import Transaction, marks
from respool.store.tables.blobs import content

GRACE_MS = 2 * 3600 * 1000


class Gone(LookupError):
    """Clean-up has removed a blob or a snapshot that was needed."""


class DamagedBlob(ValueError):
    """A blob does not hold the bytes that it is named for."""


class PackedBlob(NamedTuple):
    """A blob that is ready to be written, so that the writer has nothing to hash or compress."""

    hash: bytes
    size: int
    packed: bytes
    children: frozenset[bytes]


class SnapshotRow(NamedTuple):
    """A snapshot as it is stored. `root` is the hash of its top listing."""

    status: str
    root: bytes | None
    lacks: bytes
    error: str | None
    git: str | None = None


def get(tx: Transaction, snapshot_id: int) -> SnapshotRow | None:
    tables = "snapshots LEFT JOIN blobs ON blobs.id = root_blob_id"
    row = tx.row(f"SELECT status, hash, lacks, error, git FROM {tables} WHERE snapshots.id = ?", snapshot_id)
    return SnapshotRow(row[0], row[1], unpack(row[2]), *row[3:]) if row else None


def put(tx: Transaction, row: SnapshotRow, builds_on: int | None = None) -> int:
    """The id of the snapshot of this state, which is added if it is new."""
    if builds_on is not None and not tx.row("SELECT 1 FROM snapshots WHERE id = ?", builds_on):
        raise Gone
    fingerprint = hashlib.sha256(repr(tuple(row) if row.git else row[:4]).encode()).digest()
    if existing := tx.value("SELECT id FROM snapshots WHERE fingerprint = ?", fingerprint):
        tx.update("snapshots", existing, taken_at=now())
        return int(existing)
    return tx.insert(
        "snapshots",
        fingerprint=fingerprint,
        status=row.status,
        root_blob_id=_blob_column(tx, "id", row.root) if row.root else None,
        lacks=pack(row.lacks),
        error=row.error,
        git=row.git,
        taken_at=now(),
    )


def read_blob(tx: Transaction, digest: bytes) -> bytes:
    """A blob's bytes, checked against its hash."""
    packed = _blob_column(tx, "data", digest)
    try:
        data = content(tx, packed)
    except DAMAGE:
        raise DamagedBlob from None
    if hashlib.sha256(data).digest() != digest:
        raise DamagedBlob
    return data


def parent_of(tx: Transaction, digest: bytes) -> bytes | None:
    """The hash of the newest listing that names a blob."""
    newest = "SELECT MAX(parent_id) FROM blob_refs WHERE child_id = (SELECT id FROM blobs WHERE hash = ?)"
    parent: bytes | None = tx.value(f"SELECT hash FROM blobs WHERE id = ({newest})", digest)
    return parent


def repair_blobs(tx: Transaction, blobs: Iterable[PackedBlob]) -> None:
    """Make sure that those which are stored already hold these very bytes."""
    for blob in blobs:
        tx.run("UPDATE blobs SET data = ? WHERE hash = ? AND data != ?", blob.packed, blob.hash, blob.packed)


def put_blobs(tx: Transaction, blobs: Iterable[PackedBlob], holder: int | None = None) -> None:
    """Store blobs, children before their parents. With a `holder`, they are kept until `release`."""
    for blob in blobs:
        existing = tx.value("SELECT id FROM blobs WHERE hash = ?", blob.hash)
        blob_id = existing or tx.insert("blobs", hash=blob.hash, size=blob.size, data=blob.packed)
        if blob.children:
            _refer(tx, blob_id, blob.children)
        if holder is not None:
            hold(tx, blob.hash, holder)


def new_holder() -> int:
    return 1 + secrets.randbits(62)


def hold(tx: Transaction, digest: bytes, holder: int) -> None:
    renew = "ON CONFLICT (blob_id, holder) DO UPDATE SET created_at = excluded.created_at"
    tx.run(f"INSERT INTO blob_holds VALUES (?, ?, ?) {renew}", _blob_column(tx, "id", digest), holder, now())


def held_size(tx: Transaction, digest: bytes, holder: int) -> int | None:
    """The size of a blob, if `holder` holds it."""
    sql = "SELECT size FROM blobs JOIN blob_holds ON blob_id = blobs.id WHERE hash = ? AND holder = ?"
    size: int | None = tx.value(sql, digest, holder)
    return size


def has_holds(tx: Transaction) -> bool:
    return tx.row("SELECT 1 FROM blob_holds LIMIT 1") is not None


def release_all(tx: Transaction) -> None:
    """Only while no server is at work on the database."""
    tx.run("DELETE FROM blob_holds")


def release(tx: Transaction, holder: int) -> None:
    tx.run("DELETE FROM blob_holds WHERE holder = ?", holder)


def release_abandoned_holds(tx: Transaction) -> None:
    """Let go of what a crash left half written. No snapshot may take as long as the grace period."""
    tx.run("DELETE FROM blob_holds WHERE created_at < ?", now() - GRACE_MS)


def _refer(tx: Transaction, parent_id: int, children: frozenset[bytes]) -> None:
    # That the blob was there already is not enough: a file may have the same bytes as a listing.
    if tx.row("SELECT 1 FROM blob_refs WHERE parent_id = ? LIMIT 1", parent_id):
        return
    sql = f"INSERT INTO blob_refs SELECT ?, id FROM blobs WHERE hash IN ({marks(len(children))})"
    if tx.run(sql, parent_id, *children) < len(children):
        raise Gone


def _blob_column(tx: Transaction, column: str, digest: bytes) -> Any:
    value = tx.value(f"SELECT {column} FROM blobs WHERE hash = ?", digest)
    if value is None:
        raise Gone
    return value
