"""Uploaded files: storing, finding, reading and deleting them."""

import secrets
import time
from dataclasses import dataclass, field

from respool.errors import InvalidRequest, NotFound
from respool.history.ids import now
from respool.history.parts import Blob
from respool.store.ahead import written_ahead
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, files, idempotency
from respool.store.tables.files import Selection, StoredFile
from respool.text import one_line

ID_PREFIX = "file-"


@dataclass(frozen=True, slots=True)
class NewFile:
    """A file as it was uploaded. Without `lifetime_seconds` it stays until it is deleted."""

    blob: Blob
    name: str
    media_type: str
    purpose: str
    lifetime_seconds: int | None


@dataclass(frozen=True, slots=True)
class LoadedFile:
    """A stored file with its bytes."""

    name: str
    media_type: str
    data: bytes = field(repr=False)


async def create_file(db: Database, new: NewFile, key: idempotency.Key | None) -> StoredFile:
    # With the time in front, a list can go on after a file that has been deleted meanwhile.
    uid = f"{time.time_ns():016x}{secrets.token_hex(8)}"

    def write(tx: Transaction) -> StoredFile:
        if earlier := idempotency.lookup(tx, key):
            return _require(tx, earlier, "Idempotency-Key")
        idempotency.claim(tx, key, ID_PREFIX + uid)
        created_at = now()
        return files.create(
            tx,
            new.blob,
            uid=uid,
            name=new.name,
            media_type=new.media_type,
            purpose=new.purpose,
            created_at=created_at,
            expires_at=created_at + new.lifetime_seconds * 1000 if new.lifetime_seconds else None,
        )

    async with written_ahead(db, others=[new.blob]):
        return await db.write(write)


async def get_file(db: Database, file_id: str) -> StoredFile:
    return await db.read(lambda tx: _require(tx, file_id, "file_id"))


async def list_files(db: Database, selection: Selection) -> list[StoredFile]:
    return await db.read(lambda tx: files.select(tx, selection))


async def load_file(db: Database, file_id: str) -> LoadedFile:
    return await db.read_slowly(lambda tx: _load(tx, _require(tx, file_id, "file_id")))


async def load_files(db: Database, wanted: dict[str, str], max_bytes: int) -> dict[str, LoadedFile]:
    """By id, the files that `wanted` gives for each field of a request. A file counts each time that it is named."""

    def read(tx: Transaction) -> dict[str, LoadedFile]:
        found: dict[str, StoredFile] = {}
        size = 0
        for param, file_id in wanted.items():
            if file_id not in found:
                found[file_id] = _require(tx, file_id, param)
            size += found[file_id].size
            if size > max_bytes:
                raise _too_large(param, max_bytes)
        return {file_id: _load(tx, file) for file_id, file in found.items()}

    return await db.read_slowly(read)


async def delete_file(db: Database, file_id: str) -> None:
    await db.erase(lambda tx: files.delete(tx, _require(tx, file_id, "file_id")))


def _require(tx: Transaction, file_id: str, param: str) -> StoredFile:
    file = files.find(tx, file_id.removeprefix(ID_PREFIX))
    if file is None:
        message = (
            f"`{param}` names the file {one_line(file_id, 80)!r}, which was not uploaded to this server "
            "with this key, or has been deleted or has expired."
        )
        raise NotFound(message, param=param, code="file_not_found")
    return file


def _load(tx: Transaction, file: StoredFile) -> LoadedFile:
    return LoadedFile(file.name, file.media_type, blobs.get(tx, file.blob_id))


def _too_large(param: str, max_bytes: int) -> InvalidRequest:
    message = f"With `{param}`, the request's files pass the limit of {max_bytes} bytes (`max_body_bytes`)."
    return InvalidRequest(message, param=param, code="files_too_large")
