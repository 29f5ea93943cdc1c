"""The thread that renews a node's lease and hears the other nodes. Its connection never waits for the writer's."""

import threading
import time
from collections.abc import Callable

import orjson
import psycopg

from respool.safe_json import JsonObject
from respool.store.postgres.dialect import CHANNEL, PostgresConnection
from respool.store.postgres.writer import LeasedConnection
from respool.store.tables import leases

RENEW_SECONDS = 1.0
_LISTEN_SECONDS = 0.05


class Heartbeat:
    def __init__(self, url: str, link: LeasedConnection) -> None:
        self.on_message: Callable[[JsonObject], None] = lambda message: None
        self._link = link
        self._connection = PostgresConnection(url, "synchronous_commit = off")
        self._present_since = self._renewed_at = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="store-presence", daemon=True)
        self._thread.start()

    @property
    def is_steady(self) -> bool:
        """Whether it has renewed without a gap for as long as a lease lasts."""
        now = time.monotonic()
        return now - self._present_since > leases.LEASE_SECONDS and not self._has_gap(now)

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
                if (message := orjson.loads(notice.payload))["from"] != self._link.lease_id:
                    self.on_message(message)

    def _renew(self) -> None:
        lease_id, sql = (
            self._link.lease_id,
            f"UPDATE leases SET renewed_at = {leases.DATABASE_NOW} WHERE id = ?",
        )
        if not self._connection.execute(sql, [lease_id]).rowcount and self._link.lease_id == lease_id:
            self._link.lease_id = None
        now = time.monotonic()
        if self._has_gap(now):
            self._present_since = now
        self._renewed_at = now

    def _has_gap(self, now: float) -> bool:
        return now - self._renewed_at > leases.LEASE_SECONDS / 2
