"""The connection that writes, and the lease under which it does."""

import hashlib
from contextlib import suppress

import psycopg

from respool.errors import SetupError
from respool.history.keys import OPERATOR, Caller
from respool.store.db.errors import DatabaseUnavailable
from respool.store.db.transaction import Transaction
from respool.store.migrations.migrate import bundled_scripts, migrate
from respool.store.postgres.dialect import TAKE_LOCK, TYPES, PostgresConnection, PostgresTransaction
from respool.store.tables import leases

# A node that is paused in a transaction holds the lock, until the database ends its connection.
SETTINGS = (
    "idle_in_transaction_session_timeout = '5s'",
    "lock_timeout = '30s'",
    "default_transaction_isolation = 'read committed'",
)
_NOTICES_A_MESSAGE = 300


class LeasedConnection:
    """`lease_id` is None once the lease is lost. Without a `token` the node takes no requests from outside."""

    def __init__(self, url: str, node: str, token: str | None) -> None:
        self.connection = PostgresConnection(url, *SETTINGS)
        self.node = node
        self.lease_id: int | None = None
        self._token_hash = (
            hashlib.scrypt(token.encode(), salt=b"respool", n=2**12, r=8, p=1) if token else None
        )

    def join(self) -> None:
        """The data folder has the node's name and admits one server, so an earlier lease in that name is dead."""
        tx = self._locked(OPERATOR, None)
        migrate(tx, bundled_scripts(), TYPES)
        tx.run("DELETE FROM leases WHERE node = ?", self.node)
        is_living = f"renewed_at > {leases.DATABASE_NOW} - {round(leases.LEASE_SECONDS * 1000)}"
        if other := tx.value(
            f"SELECT node FROM leases WHERE token_hash != ? AND {is_living}", self._token_hash
        ):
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
        for start in range(0, len(notices), _NOTICES_A_MESSAGE):
            tx.broadcast(changed=notices[start : start + _NOTICES_A_MESSAGE])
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
