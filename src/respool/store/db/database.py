"""The database as the rest of Respool sees it: transactions that run off the event loop."""

import asyncio
import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from respool.history.keys import Caller
from respool.safe_json import JsonObject
from respool.store.db.errors import NoCaller
from respool.store.db.transaction import Subscriptions, Transaction
from respool.store.db.writer import WriteConnection, Writer
from respool.threads import Workers

T = TypeVar("T")

READERS = 4
SLOW_READS_AT_ONCE = 2
_INDEX_PAUSE_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Footprint:
    """The size of a database: `stored` bytes on disk, of which all but the `used` are free pages or log."""

    stored: int
    used: int


class IndexPause:
    """Keeps indexing in the background from competing with an import. A search still indexes what it needs."""

    def __init__(self) -> None:
        self._until = 0.0

    def extend(self) -> None:
        self._until = time.monotonic() + _INDEX_PAUSE_SECONDS

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._until


class Database(ABC):
    """A handle on the database. It runs no transaction until `acting_for` has named a caller.

    `node` is this server's name where several share the database. `files` are its files in the data folder.
    """

    node: str | None = None
    files: Sequence[Path] = ()

    def __init__(self, connection: WriteConnection) -> None:
        self._writer = Writer(connection)
        self._pool = Workers(READERS, thread_name_prefix="store-reader")
        self._slow_reads = asyncio.Semaphore(SLOW_READS_AT_ONCE)
        self._caller: Caller | None = None
        # Without this, every waiting search would index the same batch.
        self.indexing = asyncio.Lock()
        self.index_pause = IndexPause()

    def acting_for(self, caller: Caller) -> Self:
        """Another handle on the same connections, whose transactions are `caller`'s."""
        handle = copy.copy(self)
        handle._caller = caller
        return handle

    @property
    def caller(self) -> Caller:
        if self._caller is None:
            raise NoCaller
        return self._caller

    def write(self, work: Callable[[Transaction], T], *, is_vital: bool = False) -> asyncio.Future[T]:
        """Run `work` atomically and durably. It may run twice, so it must change nothing but the database.

        Vital work ends or removes something. On a full disk, it may use the space that is kept in reserve.
        """
        return self._writer.submit(work, self.caller, is_vital)

    def read(self, work: Callable[[Transaction], T]) -> asyncio.Future[T]:
        """Run `work` on one consistent view of what has been committed."""
        return asyncio.get_running_loop().run_in_executor(self._pool, self._read, work, self.caller)

    async def read_slowly(self, work: Callable[[Transaction], T]) -> T:
        """Run a read that may take long. These queue, and so leave a reader free for turns."""
        async with self._slow_reads:
            return await self.read(work)

    async def finish_writing(self) -> None:
        """Wait for every write so far. One whose task was cancelled still needs the loop to report to."""
        await self._writer.alone(lambda: None)

    def listen(self, on_notice: Callable[[int], None]) -> None:
        """Hear of each session that a commit of this server's notified."""
        self._writer.on_notice = on_notice

    def subscribe(self, subscriptions: Subscriptions, on_event: Callable[[str], None]) -> None:
        """Have writes put these events in the outbox, and hear of each webhook that a commit gave one."""
        self._writer.subscriptions = subscriptions
        self._writer.on_webhook_event = on_event

    @property
    def waiting_writes(self) -> int:
        return self._writer.waiting

    async def erase(self, work: Callable[[Transaction], T]) -> T:
        """Write work that deletes, even on a full disk."""
        return await self.write(work, is_vital=True)

    async def shrink(self) -> bool:
        """Give free space back to the file system. False if a long read stands in the way."""
        return True

    async def rebuild(self) -> bool:
        """Write the database's files anew, with only what is live. False if it is too large, or the disk too full."""
        return True

    async def faults(self) -> list[str]:
        """What is wrong with the database's own structure."""
        return []

    @abstractmethod
    async def footprint(self) -> Footprint: ...

    @abstractmethod
    async def copy_to(self, target: Path) -> None: ...

    def close(self) -> None:
        self._pool.shutdown()
        self._writer.close()

    @abstractmethod
    def _read(self, work: Callable[[Transaction], T], caller: Caller) -> T: ...


class SharedDatabase(Database):
    """A database that several nodes serve. A node may write only while it holds a lease."""

    @property
    @abstractmethod
    def has_lease(self) -> bool: ...

    @abstractmethod
    async def rejoin(self) -> None:
        """Take a new lease. No work that began under the old one may be left."""

    @property
    @abstractmethod
    def may_expire_leases(self) -> bool:
        """Whether this node has been in touch for so long that another's silence is not the database's fault."""

    @abstractmethod
    def listen_to_others(self, on_message: Callable[[JsonObject], None]) -> None:
        """Hear what other nodes' transactions broadcast. `{"missed": true}` means that some may have been lost."""
