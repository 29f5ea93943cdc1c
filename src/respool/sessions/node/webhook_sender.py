"""Sends one webhook's events from the outbox, signed as Standard Webhooks, until each is taken or given up."""

import asyncio
import logging
import math
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import aiohttp
from standardwebhooks.webhooks import Webhook

from respool.errors import RespoolError
from respool.models.errors import ModelError, retry_after_in
from respool.models.transport import Transport, reason_of
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import outbox
from respool.store.tables.outbox import Delivery
from respool.tasks import BackgroundTasks, Bell

log = logging.getLogger(__name__)

AT_ONCE = 16
TIMEOUT_SECONDS = 15.0
CLAIM_SECONDS = 30.0
# The last one repeats.
BACKOFF_SECONDS: Sequence[float] = (5, 30, 120, 600, 1800, 3600)
GIVE_UP_SECONDS = 3 * 86_400.0
MAX_BACKLOG = 100_000
# How often it counts the backlog, and looks for what another node has left.
LOOK_SECONDS = 2.0
# After a failure. However long its backlog, a dead receiver then costs one write in this time.
PAUSE_SECONDS = 1.0
# Events that come within this time share one write.
_GATHER_SECONDS = 0.05
_LOG_EVERY_SECONDS = 60


@dataclass(frozen=True, slots=True)
class _Attempt:
    """How one attempt ended. Without an `error`, the receiver has the event."""

    delivery: Delivery
    error: str | None = None
    retry_after: float | None = None

    @property
    def is_last(self) -> bool:
        return self.error is None or self.delivery.age >= GIVE_UP_SECONDS * 1000

    def pause(self) -> float:
        backoff = BACKOFF_SECONDS[min(self.delivery.failures, len(BACKOFF_SECONDS) - 1)]
        asked_for = min(self.retry_after or 0, BACKOFF_SECONDS[-1])
        return max(backoff, asked_for) * random.uniform(1, 1.1)


class WebhookSender:
    """The sender of one webhook. `waiting` is its backlog on all nodes, and `outcomes` count what this one did.

    No message names the URL, whose path or query may be a secret.
    """

    def __init__(self, db: Database, name: str, url: str, signers: Sequence[Webhook]) -> None:
        self.bell = Bell()
        self.waiting = 0
        self.outcomes = Counter(dict.fromkeys(("delivered", "failed", "expired", "overflowed"), 0))
        self._db = db
        self._name = name
        self._url = url
        self._signers = signers
        self._under_way = 0
        self._ended: list[_Attempt] = []
        self._counted_at = -math.inf
        self._logged_at: dict[str, float] = {}

    async def run(self) -> None:
        transport, attempts = Transport(TIMEOUT_SECONDS), BackgroundTasks()
        try:
            while True:
                try:
                    await self._step(transport, attempts)
                except RespoolError as error:
                    self._warn("storage", f"its events have to wait. {error.message}")
                    await asyncio.sleep(LOOK_SECONDS)
        finally:
            await attempts.close()
            await transport.close()

    async def _step(self, transport: Transport, attempts: BackgroundTasks) -> None:
        """Write how attempts have ended and start new ones, or wait until there is something to do."""
        await self._watch_backlog()
        ended, room = self._ended[:], AT_ONCE - self._under_way
        if not ended:
            due_in = await self._db.read(partial(outbox.seconds_until_due, name=self._name)) if room else None
            if due_in is None or due_in > 0:
                await self.bell.wait(min(due_in or LOOK_SECONDS, LOOK_SECONDS))
                return
        claimed = await self._db.write(partial(self._settle_and_claim, ended=ended, room=room))
        del self._ended[: len(ended)]
        for attempt in ended:
            self._report(attempt)
        self._under_way += len(claimed)
        for delivery in claimed:
            attempts.start(self._deliver(transport, delivery))
        if ended and all(attempt.error for attempt in ended):
            await asyncio.sleep(PAUSE_SECONDS)
        elif len(claimed) < room:
            await asyncio.sleep(_GATHER_SECONDS)

    def _settle_and_claim(self, tx: Transaction, ended: list[_Attempt], room: int) -> list[Delivery]:
        for attempt in ended:
            if attempt.error and not attempt.is_last:
                outbox.postpone(tx, attempt.delivery, attempt.pause(), attempt.error)
            else:
                outbox.remove(tx, attempt.delivery)
        return outbox.claim(tx, self._name, room, CLAIM_SECONDS)

    async def _watch_backlog(self) -> None:
        if time.monotonic() - self._counted_at < LOOK_SECONDS:
            return
        self.waiting = await self._db.read_slowly(partial(outbox.count, name=self._name))
        if self.waiting > MAX_BACKLOG:
            trim = partial(outbox.trim, name=self._name, keep=MAX_BACKLOG)
            self.outcomes["overflowed"] += await self._db.write(trim, is_vital=True)
            self.waiting = MAX_BACKLOG
            self._warn("overflowed", f"over {MAX_BACKLOG:,} events wait, so the oldest are being dropped.")
        self._counted_at = time.monotonic()

    async def _deliver(self, transport: Transport, delivery: Delivery) -> None:
        try:
            attempt = await self._post(transport, delivery)
            self._ended.append(attempt)
        finally:
            self._under_way -= 1
            self.bell.ring()

    async def _post(self, transport: Transport, delivery: Delivery) -> _Attempt:
        at = datetime.now(UTC)
        signatures = (signer.sign(delivery.event_id, at, delivery.body) for signer in self._signers)
        headers = {
            "webhook-id": delivery.event_id,
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": " ".join(signatures),
        }
        timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
        try:
            async with await transport.send(self._url, headers, delivery.body.encode(), timeout) as reply:
                if 200 <= reply.status < 300:
                    return _Attempt(delivery)
                note = ", and no redirect is followed" if 300 <= reply.status < 400 else ""
                return _Attempt(
                    delivery, f"it answered HTTP {reply.status}{note}", retry_after_in(reply.headers)
                )
        except TimeoutError:
            return _Attempt(delivery, f"it did not answer within {TIMEOUT_SECONDS:g} seconds")
        except ModelError as error:  # the proxy's or the certificates' settings are at fault
            return _Attempt(delivery, error.message)
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError) as error:
            return _Attempt(delivery, f"it cannot be reached ({reason_of(error)})")
        except aiohttp.ClientError as error:  # these may quote the URL or the reply
            return _Attempt(delivery, f"it gave no HTTP reply ({type(error).__name__})")

    def _report(self, attempt: _Attempt) -> None:
        self.outcomes["failed" if attempt.error else "delivered"] += 1
        if attempt.error and attempt.is_last:
            self.outcomes["expired"] += 1
            log.warning(
                "Webhook %s: %s is given up: %s.", self._name, attempt.delivery.event_id, attempt.error
            )
        elif attempt.error:
            self._warn("failed", f"{attempt.error}. Its events are kept, and will be sent again.")

    def _warn(self, kind: str, message: str) -> None:
        """Log a trouble that lasts, once a minute for each kind."""
        if time.monotonic() - self._logged_at.get(kind, -math.inf) >= _LOG_EVERY_SECONDS:
            self._logged_at[kind] = time.monotonic()
            log.warning("Webhook %s: %s", self._name, message)
