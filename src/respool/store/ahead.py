"""Stores the bulk of a large write ahead of it, in short commits, so that no other write has to wait for long.

The bytes go into blobs of bounded size, which nothing but a hold refers to. The write itself is still one
transaction, and only points at them. What it does not take is removed at once or, after a crash, by a sweep.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial

from respool.history.entries import Message, ToolResult, all_blobs, are_large, encode
from respool.history.parts import Blob
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.packing import LARGE_BYTES, list_of_pieces, pack, pieces_in
from respool.store.gc import files
from respool.store.tables import blobs, entries, snapshots
from respool.store.tables.blobs import BlobRow
from respool.tasks import uninterrupted

PIECE_BYTES = 2**20
# A commit ends with the row that passes one of these.
_STEP_BYTES, _STEP_ROWS = 2**20, 500
# What the write itself may have of messages' text, before compression. A tiny one is not worth a blob.
_INLINE_BYTES, _TINY_BYTES = 2 * 2**20, 256


def written_ahead(
    db: Database, messages: Sequence[Message] = (), others: Sequence[Blob] = (), *, is_vital: bool = False
) -> AbstractAsyncContextManager[None]:
    """Inside the block, a write can store these messages and blobs cheaply. Small ones are left to that write."""
    wholes = [each.whole for each in messages if isinstance(each, ToolResult) and each.whole]
    if are_large(messages) or sum(blob.size for blob in (*wholes, *others)) > LARGE_BYTES:
        return _Bulk(db, messages, others, is_vital).held()
    return nullcontext()


class _Bulk:
    """The blobs of one large write. `_ids` has those that are stored and held, by hash."""

    def __init__(
        self, db: Database, messages: Sequence[Message], others: Sequence[Blob], is_vital: bool
    ) -> None:
        self._db = db
        self._write = partial(db.write, is_vital=is_vital)
        self._messages = messages
        self._others = others
        self._holder = snapshots.new_holder()
        self._ids: dict[bytes, int] = {}
        self._payloads: list[bytes] = []

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        try:
            await uninterrupted(self._store())
            yield
        finally:
            for message in self._messages:
                entries.set_packed(message, None)
            if self._ids:
                await uninterrupted(self._let_go())

    async def _store(self) -> None:
        named = await asyncio.to_thread(self._named_blobs)
        hashes = list(named)
        for start in range(0, len(hashes), _STEP_ROWS):
            some = hashes[start : start + _STEP_ROWS]
            self._ids |= await self._write(partial(blobs.hold_stored, hashes=some, holder=self._holder))
        rows = self._rows({digest: blob for digest, blob in named.items() if digest not in self._ids})
        while step := await asyncio.to_thread(_next_step, rows):
            self._ids |= await self._write(partial(blobs.put_held, rows=step, holder=self._holder))
        await asyncio.to_thread(self._tell_messages)

    def _named_blobs(self) -> dict[bytes, Blob]:
        in_messages = (blob for message in self._messages for blob in all_blobs(message))
        return {bytes.fromhex(blob.hash): blob for blob in (*in_messages, *self._others)}

    def _rows(self, missing: dict[bytes, Blob]) -> Iterator[BlobRow]:
        """Packs as it goes, so that memory holds no second copy of the whole."""
        for digest, blob in missing.items():
            if blob.size <= PIECE_BYTES:
                yield BlobRow(digest, blob.size, pack(blob.read()))
                continue
            pieces: list[bytes] = []
            yield from _pieces_of(blob.read(), pieces)
            yield BlobRow(digest, blob.size, list_of_pieces(pieces))
        room = _INLINE_BYTES
        for message in self._messages:
            encoded, pieces = encode(message), []
            if len(encoded) > max(room, _TINY_BYTES):
                yield from _pieces_of(encoded, pieces)
                self._payloads.append(list_of_pieces(pieces))
            else:
                room -= len(encoded)
                self._payloads.append(pack(encoded))

    def _tell_messages(self) -> None:
        for message, payload in zip(self._messages, self._payloads, strict=True):
            hashes = [*pieces_in(payload), *(bytes.fromhex(blob.hash) for blob in all_blobs(message))]
            entries.set_packed(message, entries.Packed(payload, {self._ids[each] for each in hashes}))

    async def _let_go(self) -> None:
        # The write's own outcome stands. A hold that is left ends with its grace period, or at the next start.
        with suppress(StorageUnavailable):
            await self._db.write(partial(snapshots.release, holder=self._holder), is_vital=True)
            unused = await self._db.read(partial(files.unheld_among, ids=sorted(self._ids.values())))
            if unused:
                await files.remove_all_blobs(self._db, unused)
                # An import may have brought what was erased, and the log has that now.
                await self._db.shrink()


def _pieces_of(data: bytes, hashes: list[bytes]) -> Iterator[BlobRow]:
    """Adds the hash of each to `hashes`."""
    for start in range(0, len(data), PIECE_BYTES):
        piece = data[start : start + PIECE_BYTES]
        hashes.append(hashlib.sha256(piece).digest())
        yield BlobRow(hashes[-1], len(piece), pack(piece))


def _next_step(rows: Iterator[BlobRow]) -> list[BlobRow]:
    step, size = [], 0
    for row in rows:
        step.append(row)
        size += len(row.data)
        if size >= _STEP_BYTES or len(step) == _STEP_ROWS:
            break
    return step
