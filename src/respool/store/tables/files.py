"""Uploaded files: a name and an owner for a blob. No lookup finds one that has expired."""

from collections.abc import Collection
from dataclasses import dataclass

from respool.history.ids import now
from respool.history.parts import Blob
from respool.store.db.transaction import Transaction, marks
from respool.store.tables import blobs

_SELECT = """
SELECT uid, name, media_type, purpose, size, created_at, expires_at, blob_id
FROM files JOIN blobs ON blobs.id = blob_id"""
_UNEXPIRED = "(expires_at IS NULL OR expires_at > ?)"


@dataclass(frozen=True, slots=True)
class StoredFile:
    """An uploaded file, without its bytes."""

    uid: str
    name: str
    media_type: str
    purpose: str
    size: int
    created_at: int
    expires_at: int | None
    blob_id: int


@dataclass(frozen=True, slots=True)
class Selection:
    """Which files to list. `after` is a uid in the list's own order, and its file need not exist any more."""

    limit: int
    is_ascending: bool = False
    after: str | None = None
    purpose: str | None = None
    uids: Collection[str] = ()


def create(tx: Transaction, blob: Blob, **columns: object) -> StoredFile:
    blob_id = blobs.put(tx, blob)
    file_id = tx.insert("files", owner_id=tx.caller.owner_id or 0, blob_id=blob_id, **columns)
    return StoredFile(*tx.rows(f"{_SELECT} WHERE files.id = ?", file_id)[0])


def find(tx: Transaction, uid: str) -> StoredFile | None:
    return tx.find(StoredFile, f"{_SELECT} WHERE uid = ? AND {_visible(tx)}", uid, now())


def select(tx: Transaction, selection: Selection) -> list[StoredFile]:
    beyond, direction = (">", "ASC") if selection.is_ascending else ("<", "DESC")
    conditions = {_visible(tx): now(), f"uid {beyond} ?": selection.after, "purpose = ?": selection.purpose}
    given = {condition: value for condition, value in conditions.items() if value is not None}
    among = f"uid IN ({marks(len(selection.uids))})" if selection.uids else "TRUE"
    sql = f"{_SELECT} WHERE {' AND '.join(given)} AND {among} ORDER BY uid {direction} LIMIT ?"
    return [StoredFile(*row) for row in tx.rows(sql, *given.values(), *selection.uids, selection.limit)]


def delete(tx: Transaction, file: StoredFile) -> None:
    """Its blob is left to the sweep, since others may hold it."""
    tx.run("DELETE FROM files WHERE uid = ?", file.uid)


def remove_expired(tx: Transaction) -> None:
    tx.run("DELETE FROM files WHERE expires_at <= ?", now())


def held_blobs(tx: Transaction) -> list[int]:
    """The blobs that the next sweep will keep for the files' sake."""
    return tx.column(f"SELECT blob_id FROM files WHERE {_UNEXPIRED}", now())


def _visible(tx: Transaction) -> str:
    """A condition that takes the time."""
    return f"{tx.owns('files')} AND {_UNEXPIRED}"
