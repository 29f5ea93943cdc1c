"""A node's lease: the connection that writes under it, and the thread that renews it."""

import hashlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import orjson
import psycopg

from respool.errors import SetupError
from respool.history.keys import OPERATOR, Caller
from respool.safe_json import JsonObject
from respool.store.db.errors import DatabaseUnavailable
from respool.store.db.transaction import Transaction
from respool.store.migrations.migrate import bundled_scripts, format_of, migrate
from respool.store.postgres.dialect import CHANNEL, TAKE_LOCK, TYPES, PostgresConnection, PostgresTransaction
from respool.store.tables import leases

# A node that is paused in a transaction holds the lock, until the database ends its connection.
_SETTINGS = (
    "idle_in_transaction_session_timeout = '5s'",
    "lock_timeout = '30s'",
    "default_transaction_isolation = 'read committed'",
)
_NOTICES_PER_MESSAGE = 300
RENEW_SECONDS = 1.0
_LISTEN_SECONDS = 0.05
_IS_LIVING = f"renewed_at > {leases.DATABASE_NOW} - {round(leases.LEASE_SECONDS * 1000)}"


class LeasedConnection:
    """The writer's connection, which writes only while the node holds its lease.

    `lease_id` is None once the lease is lost. Without a `token` the node takes no requests from outside.
    """

    def __init__(self, url: str, node: str, token: str | None) -> None:
        self.connection = PostgresConnection(url, *_SETTINGS)
        self.node = node
        self.lease_id: int | None = None
        self._token_hash = None
        if token:
            self._token_hash = hashlib.scrypt(token.encode(), salt=b"respool", n=2**12, r=8, p=1)

    def join(self) -> None:
        """The data folder has the node's name and admits one server, so an earlier lease in that name is dead."""
        tx = self._locked(OPERATOR, None)
        upgrade(tx)
        tx.run("DELETE FROM leases WHERE node = ?", self.node)
        other = tx.value(f"SELECT node FROM leases WHERE token_hash != ? AND {_IS_LIVING}", self._token_hash)
        if other:
            raise SetupError(f"The node {other} has another token. Give every node the same RESPOOL_TOKEN.")
        sql = f"INSERT INTO leases (node, token_hash, renewed_at) VALUES (?, ?, {leases.DATABASE_NOW}) RETURNING id"
        lease_id = tx.value(sql, self.node, self._token_hash)
        tx.run("COMMIT")
        self.lease_id = lease_id

    def begin(self, caller: Caller, *, is_vital: bool) -> Transaction:
        if (lease_id := self.lease_id) is not None:
            tx = self._locked(caller, lease_id)
            if tx.row("SELECT 1 FROM leases WHERE id = ?", lease_id):
                return tx
        self.lease_id = None
        raise DatabaseUnavailable("this node has lost its lease")

    def commit(self, tx: Transaction) -> None:
        notices = list(tx.notices)
        for start in range(0, len(notices), _NOTICES_PER_MESSAGE):
            tx.broadcast(changed=notices[start : start + _NOTICES_PER_MESSAGE])
        try:
            tx.run("COMMIT")
        except psycopg.Error:
            # It may have been committed. Trying again could do it twice, so the tables must be read afresh.
            self.lease_id = None
            raise

    def abort(self, error: Exception) -> Exception:
        self.connection.end()
        return self.connection.translate(error)

    def may_retry(self, error: Exception, *, is_vital: bool) -> bool:
        return False

    def close(self) -> None:
        with suppress(psycopg.Error):  # it runs out by itself
            tx = self._locked(OPERATOR, None)
            tx.run("DELETE FROM leases WHERE id = ?", self.lease_id)
            tx.run("COMMIT")
        self.connection.close()

    def _locked(self, caller: Caller, lease_id: int | None) -> Transaction:
        self.connection.begin(f"BEGIN; {TAKE_LOCK}")
        return PostgresTransaction(self.connection, caller, self.node, lease_id)


def upgrade(tx: Transaction) -> None:
    """Bring the database to this version's format. No node of an earlier one may write to it afterwards."""
    scripts = bundled_scripts()
    current, _ = format_of(tx)
    if 0 < current < len(scripts):
        if running := tx.column(f"SELECT node FROM leases WHERE node != ? AND {_IS_LIVING}", tx.node):
            raise SetupError(
                f"The database is in format {current}, and this Respool needs {len(scripts)}. It cannot be upgraded "
                f"while nodes run on it: {', '.join(sorted(running))}. Stop them all, and then start the new version."
            )
        tx.run("DELETE FROM leases")  # a node that is only paused then finds its lease gone
    migrate(tx, scripts, TYPES)


class Heartbeat:
    """The thread that renews the lease and hears the other nodes. Its connection never waits for the writer's."""

    def __init__(self, url: str, leased: LeasedConnection) -> None:
        self.on_message: Callable[[JsonObject], None] = lambda message: None
        self._leased = leased
        self._connection = PostgresConnection(url, "synchronous_commit = off")
        self._steady_since = self._renewed_at = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="store-heartbeat", daemon=True)
        self._thread.start()

    @property
    def is_steady(self) -> bool:
        """Whether it has renewed without a gap for as long as a lease lasts."""
        now = time.monotonic()
        return now - self._steady_since > leases.LEASE_SECONDS and not self._has_gap(now)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._connection.close()

    def _serve(self) -> None:
        while not self._closing.is_set():
            try:
                self._listen()
            except psycopg.Error:
                self._connection.close()
                self._renewed_at = 0
                self._closing.wait(RENEW_SECONDS / 4)

    def _listen(self) -> None:
        raw = self._connection.raw
        [(channel,)] = raw.execute(f"SELECT {CHANNEL}").fetchall()
        raw.execute(f"LISTEN {channel}")
        self.on_message({"missed": True})
        while not self._closing.is_set():
            if time.monotonic() - self._renewed_at >= RENEW_SECONDS:
                self._renew()
            for notice in raw.notifies(timeout=_LISTEN_SECONDS):
                message = orjson.loads(notice.payload)
                if message["from"] != self._leased.lease_id:
                    self.on_message(message)

    def _renew(self) -> None:
        lease_id = self._leased.lease_id
        sql = f"UPDATE leases SET renewed_at = {leases.DATABASE_NOW} WHERE id = ?"
        if not self._connection.execute(sql, [lease_id]).rowcount and self._leased.lease_id == lease_id:
            self._leased.lease_id = None
        now = time.monotonic()
        if self._has_gap(now):
            self._steady_since = now
        self._renewed_at = now

    def _has_gap(self, now: float) -> bool:
        return now - self._renewed_at > leases.LEASE_SECONDS / 2
