"""A database that several nodes serve."""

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

_LARGE_TABLES = (
    "blobs",
    "entries",
    "runs",
    "sessions",
    "checkpoints",
    "events",
    "ledger",
    "search",
    "blob_refs",
)


class PostgresDatabase(SharedDatabase):
    def __init__(self, url: str, node: str, token: str | None) -> None:
        self.node = node
        self._link = link = LeasedConnection(url, node, token)
        try:
            link.join()
        except psycopg.Error as error:
            link.connection.close()
            reason = link.connection.reason_of(error)
            raise SetupError(f"Cannot use the database: {reason}. Check --database.") from None
        except SetupError:
            link.connection.close()
            raise
        super().__init__(link)
        self._presence = Heartbeat(url, link)
        self._readers: queue.LifoQueue[PostgresConnection] = queue.LifoQueue()
        for _ in range(READERS):
            self._readers.put(PostgresConnection(url))

    @property
    def has_lease(self) -> bool:
        return self._link.lease_id is not None

    @property
    def may_judge(self) -> bool:
        return self._presence.is_steady

    async def rejoin(self) -> None:
        await self._writer.alone(self._link.join)

    def listen_to_others(self, on_message: Callable[[JsonObject], None]) -> None:
        loop = asyncio.get_running_loop()

        def pass_on(message: JsonObject) -> None:
            with suppress(RuntimeError):  # the loop has closed, and the database is about to
                loop.call_soon_threadsafe(on_message, message)

        self._presence.on_message = pass_on

    async def footprint(self) -> Footprint:
        """The bytes of the rows that are live. When the files shrink is PostgreSQL's affair."""
        sums = " + ".join(
            f"(SELECT COALESCE(SUM({_size_of(name)}), 0) FROM {name} t)" for name in _LARGE_TABLES
        )
        used: int = await self.read(lambda tx: tx.value(f"SELECT {sums}"))
        return Footprint(used, used)

    async def copy_to(self, target: Path) -> None:
        raise InvalidRequest(
            "The data is in PostgreSQL. Back it up with pg_dump.", code="backup_not_supported"
        )

    def close(self) -> None:
        self._presence.close()
        super().close()
        while not self._readers.empty():
            self._readers.get().close()

    def _read(self, work: Callable[[Transaction], T], caller: Caller) -> T:
        connection = self._readers.get()
        try:
            connection.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            tx = PostgresTransaction(connection, caller, self._link.node, self._link.lease_id)
            result = work(tx)
            tx.run("COMMIT")  # a rollback would make psycopg forget its prepared statements
            return result
        except psycopg.Error as error:
            raise connection.translate(error) from None
        finally:
            connection.end()
            self._readers.put(connection)


def _size_of(table: str) -> str:
    """The size of a whole row would have its large values read."""
    return {"blobs": "LENGTH(data) + 100", "entries": "LENGTH(payload) + 100"}.get(
        table, "pg_column_size(t.*)"
    )
