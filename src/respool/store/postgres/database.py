"""The PostgreSQL backend."""

import asyncio
import queue
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psycopg

from respool.errors import InvalidRequest, SetupError
from respool.history.keys import Caller
from respool.safe_json import JsonObject
from respool.store.db.database import READERS, Footprint, SharedDatabase
from respool.store.db.transaction import Transaction
from respool.store.postgres.dialect import PostgresConnection, PostgresTransaction
from respool.store.postgres.lease import Heartbeat, LeasedConnection

T = TypeVar("T")

# The size of a row in each large table. Asking for a whole row's would have its large values read.
_ROW_BYTES = {"blobs": "LENGTH(data) + 100", "entries": "LENGTH(payload) + 100"} | dict.fromkeys(
    ("runs", "sessions", "checkpoints", "events", "ledger", "search", "blob_refs"), "pg_column_size(t.*)"
)


class PostgresDatabase(SharedDatabase):
    """A database that several nodes serve: a leased writer, its heartbeat and a pool of readers."""

    def __init__(self, url: str, node: str, token: str | None) -> None:
        self.node = node
        self._leased = leased = LeasedConnection(url, node, token)
        try:
            leased.join()
        except psycopg.Error as error:
            leased.connection.close()
            reason = leased.connection.reason_of(error)
            raise SetupError(f"Cannot use the database: {reason}. Check --database.") from None
        except SetupError:
            leased.connection.close()
            raise
        super().__init__(leased)
        self._heartbeat = Heartbeat(url, leased)
        self._readers: queue.LifoQueue[PostgresConnection] = queue.LifoQueue()
        for _ in range(READERS):
            self._readers.put(PostgresConnection(url))

    @property
    def has_lease(self) -> bool:
        return self._leased.lease_id is not None

    @property
    def may_expire_leases(self) -> bool:
        return self._heartbeat.is_steady

    async def rejoin(self) -> None:
        await self._writer.alone(self._leased.join)

    def listen_to_others(self, on_message: Callable[[JsonObject], None]) -> None:
        loop = asyncio.get_running_loop()

        def pass_on(message: JsonObject) -> None:
            with suppress(RuntimeError):  # the loop has closed, and the database is about to
                loop.call_soon_threadsafe(on_message, message)

        self._heartbeat.on_message = pass_on

    async def footprint(self) -> Footprint:
        """The bytes of the rows that are live. When the files shrink is PostgreSQL's affair."""
        sums = [f"(SELECT COALESCE(SUM({size}), 0) FROM {table} t)" for table, size in _ROW_BYTES.items()]
        used: int = await self.read(lambda tx: tx.value(f"SELECT {' + '.join(sums)}"))
        return Footprint(used, used)

    async def copy_to(self, target: Path) -> None:
        message = "The data is in PostgreSQL. Back it up with pg_dump."
        raise InvalidRequest(message, code="backup_not_supported")

    def close(self) -> None:
        self._heartbeat.close()
        super().close()
        while not self._readers.empty():
            self._readers.get().close()

    def _read(self, work: Callable[[Transaction], T], caller: Caller) -> T:
        connection = self._readers.get()
        try:
            connection.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            tx = PostgresTransaction(connection, caller, self._leased.node, self._leased.lease_id)
            result = work(tx)
            tx.run("COMMIT")  # a rollback would make psycopg forget its prepared statements
            return result
        except psycopg.Error as error:
            raise connection.translate(error) from None
        finally:
            connection.end()
            self._readers.put(connection)
