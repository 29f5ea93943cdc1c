"""The store as a worker thread sees it: calls that block, and writes in batches of bounded size."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from respool.errors import Conflict
from respool.store.db.database import Database
from respool.store.db.packing import pack
from respool.store.db.transaction import Transaction
from respool.store.tables import snapshots
from respool.store.tables.snapshots import PackedBlob, SnapshotRow
from respool.workspace.changes import GitState, MissingPath, Repositories, SkipReason, Snapshot, shown

T = TypeVar("T")
BATCH_BYTES = 4 * 2**20
BATCH_BLOBS = 500


class BlockingStore:
    """The database for one job: made on the event loop, used by its thread. `holder` holds what it makes."""

    def __init__(self, db: Database, holder: int | None = None, *, is_vital: bool = False) -> None:
        self.is_vital = is_vital
        self._db = db
        self.holder = holder
        self._loop = asyncio.get_running_loop()
        self.is_cancelled = False

    def read(self, work: Callable[[Transaction], T]) -> T:
        return self._wait(lambda: self._db.read(work))

    def write(self, work: Callable[[Transaction], T]) -> T:
        return self._wait(lambda: self._db.write(work, is_vital=self.is_vital))

    def blob(self, digest: bytes) -> bytes:
        return self.read(lambda tx: snapshots.read_blob(tx, digest))

    def content(self, path: str, digest: bytes) -> bytes:
        """The stored bytes of a path, which is named if they are damaged."""
        try:
            return self.blob(digest)
        except snapshots.DamagedBlob:
            raise damaged(path) from None

    @contextmanager
    def writer(self, *, repairs: bool = False) -> Iterator["SnapshotWriter"]:
        """One that `repairs` does not trust a blob that is there already: it may soon be the only copy."""
        writer = SnapshotWriter(self, repairs=repairs)
        try:
            yield writer
        finally:
            writer.release()

    def _wait(self, start: Callable[[], Awaitable[T]]) -> T:
        async def on_loop() -> T:
            return await start()

        return asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result()


class SnapshotWriter:
    """Stores a snapshot's blobs, then its row. Most fit one transaction; the others hold their blobs meanwhile."""

    def __init__(self, store: BlockingStore, *, repairs: bool = False) -> None:
        self._store = store
        self._repairs = repairs
        self._batch: list[PackedBlob] = []
        self._batch_bytes = 0
        self._holder: int | None = None

    def add(self, data: bytes, children: Iterable[bytes] = (), digest: bytes = b"") -> bytes:
        """Store `data`, after the blobs that it names. Returns its hash, which is `digest` if given."""
        digest = digest or hashlib.sha256(data).digest()
        blob = PackedBlob(digest, len(data), pack(data), frozenset(children))
        self._batch.append(blob)
        self._batch_bytes += len(blob.packed)
        if self._batch_bytes >= BATCH_BYTES or len(self._batch) >= BATCH_BLOBS:
            self._flush()
        return digest

    def finish(
        self,
        root: bytes,
        lacks: Iterable[MissingPath] = (),
        builds_on: int | None = None,
        repositories: Repositories | None = None,
    ) -> Snapshot:
        batch = self._take_batch()
        listed = sorted(lacks)
        git = json.dumps(repositories) if repositories else None
        row = SnapshotRow("partial" if listed else "whole", root, json.dumps(listed).encode(), None, git)

        def save(tx: Transaction) -> int:
            self._put(tx, batch)
            if self._store.holder:
                snapshots.hold(tx, root, self._store.holder)
            return snapshots.put(tx, row, builds_on)

        return describe(self._store.write(save), row)

    def fail(self, error: str) -> Snapshot:
        row = SnapshotRow("failed", None, b"[]", error)
        return describe(self._store.write(lambda tx: snapshots.put(tx, row)), row)

    def release(self) -> None:
        if holder := self._holder:
            self._store.write(lambda tx: snapshots.release(tx, holder))

    def _flush(self) -> None:
        batch = self._take_batch()
        holder = self._holder = self._holder or snapshots.new_holder()
        self._store.write(lambda tx: self._put(tx, batch, holder))

    def _put(self, tx: Transaction, batch: list[PackedBlob], holder: int | None = None) -> None:
        if self._repairs:
            snapshots.repair_blobs(tx, batch)
        snapshots.put_blobs(tx, batch, holder)

    def _take_batch(self) -> list[PackedBlob]:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        return batch


def describe(snapshot_id: int, row: SnapshotRow) -> Snapshot:
    status: Any = row.status
    lacks = tuple(MissingPath(path, SkipReason(reason)) for path, reason in json.loads(row.lacks))
    return Snapshot(snapshot_id, status, lacks, row.error, repositories_in(row.git))


def repositories_in(stored: str | None) -> Repositories:
    return {path: GitState(*state) for path, state in json.loads(stored or "{}").items()}


def damaged(path: str) -> Conflict:
    error = Conflict(
        f"The stored copy of {shown(path)} is damaged. `respool doctor` lists all that is.",
        code="snapshot_damaged",
    )
    error.details["path"] = shown(path)
    return error


def load(tx: Transaction, snapshot_id: int) -> tuple[Snapshot, bytes]:
    """A snapshot that has files, and the hash of its top folder."""
    row = snapshots.get(tx, snapshot_id)
    if row is None:
        raise snapshots.Gone
    if row.root is None:
        message = f"No snapshot of the files could be taken at that point. {row.error}"
        raise Conflict(message, code="snapshot_failed")
    return describe(snapshot_id, row), row.root


class BlobHolds:
    """Keeps clean-up from snapshots whose ids may not be stored yet, until the task that took them ends."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._holders: dict[asyncio.Task[object], int] = {}
        self._releases: set[asyncio.Future[None]] = set()

    def holder(self) -> int:
        """The current task's name in `blob_holds`."""
        task = asyncio.current_task()
        assert task
        if task not in self._holders:
            self._holders[task] = snapshots.new_holder()
            task.add_done_callback(self._release)
        return self._holders[task]

    async def close(self) -> None:
        for task in list(self._holders):
            self._release(task)
        await asyncio.gather(*self._releases, return_exceptions=True)

    def _release(self, task: asyncio.Task[object]) -> None:
        if holder := self._holders.pop(task, None):
            release = self._db.write(partial(snapshots.release, holder=holder), is_vital=True)
            self._releases.add(release)
            release.add_done_callback(self._forget)

    def _forget(self, release: asyncio.Future[None]) -> None:
        self._releases.discard(release)
        if not release.cancelled():
            release.exception()  # a hold that could not be released runs out by itself
