"""The right to run a bridge, and its key. Two bridges of one platform would both post every answer."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from respool.errors import Conflict, Forbidden
from respool.history.chats import bridge_of_key
from respool.history.ids import now
from respool.history.keys import ApiKey, Grants
from respool.models.router import Router
from respool.sessions.core import access
from respool.sessions.core.feeds import Feeds
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.manage.keys import checked_grants, grant_unless_changed, new_secret
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import bridges, chats, deliveries, keys, pairings, sign_ins

# A bridge renews its lease by a request that is held open, so that the server notices at once when it dies.
RENEWAL_SECONDS = 20.0
LEASE_MS = 40_000
# Nothing tells of the death of a caller who holds no request open, so its lease is brief.
BRIEF_LEASE_MS = 5000


@dataclass(frozen=True, slots=True)
class BridgeKey:
    """A bridge's key with its new secret. `kept` are the grants in which the operator's choice beat the config."""

    name: str
    secret: str
    kept: list[str]


@dataclass(frozen=True, slots=True)
class BridgeState:
    """`problem` is why the server's own bridge last stopped. `waiting` counts deliveries, and `pending` senders."""

    name: str
    configured: bool
    running: bool
    problem: str | None
    waiting: int
    pending: int


async def issue_key(
    db: Database,
    workspaces: Workspaces,
    router: Router,
    name: str,
    holder: str,
    lease_ms: int,
    asked: dict[str, Any],
) -> BridgeKey:
    """Take the lease, and give the bridge's key a new secret, which shuts out whoever ran it before."""
    if (
        asked.get("models") is not None
    ):  # a chat that names no model must still work; an agent's default is ""
        asked = asked | {"models": [*asked["models"], router.default_model or "", ""]}
    wanted = await checked_grants(db, workspaces, asked)
    secret = new_secret()

    def write(tx: Transaction) -> BridgeKey:
        bridge = _take(tx, name, holder, now() + lease_ms)
        key = _usable_key(tx, name)
        if key:
            keys.rotate(tx, key.id, secret, 0)
            sign_ins.remove_all_of(tx, key.id)
        else:
            key = keys.create(tx, f"bridge-{name}", secret, Grants())
        record, kept = grant_unless_changed(
            tx, key, wanted, bridge.granted if bridge.key_id == key.id else None
        )
        bridges.update(tx, name, key_id=key.id, granted=record, problem=None)
        return BridgeKey(key.name, secret, kept)

    await db.read(lambda tx: _require_free(tx, name, holder))  # one that waits its turn writes nothing
    return await db.write(write, is_vital=True)


async def renew_lease(db: Database, name: str, holder: str, lease_ms: int, bot: str | None) -> int:
    """Take or keep the lease. Returns when it ends. Another `bot` numbers its messages anew, so ours are forgotten."""
    access.require_bridge(db.caller, name)
    until = now() + lease_ms

    def write(tx: Transaction) -> None:
        bridge = _take(tx, name, holder, until)
        if bot and bot != bridge.bot:
            if bridge.bot:
                chats.forget_messages(tx, name)
            bridges.update(tx, name, bot=bot)

    await db.write(write, is_vital=True)
    return until


async def until_renewal(feeds: Feeds) -> bool:
    """Raises if the server stops first."""

    async def never() -> None:
        return None

    with suppress(TimeoutError):
        async with asyncio.timeout(RENEWAL_SECONDS):
            await feeds.until(deliveries.FEED, never)
    return True


async def release_lease(db: Database, name: str, holder: str, until: int | None = None) -> None:
    await db.write(lambda tx: bridges.release(tx, name, holder, until), is_vital=True)


async def holder_of(db: Database, name: str) -> str | None:
    return await db.read(lambda tx: bridges.get(tx, name).holder)


async def note_problem(db: Database, name: str, problem: str) -> None:
    await db.write(lambda tx: bridges.update(tx, name, problem=problem), is_vital=True)


async def bridge_states(db: Database, configured: list[str]) -> list[BridgeState]:
    def state(tx: Transaction, name: str) -> BridgeState:
        bridge = bridges.get(tx, name)
        counts = deliveries.count(tx, name), pairings.count_pending(tx, name)
        is_running = bridge.holder is not None
        return BridgeState(
            name, name in configured, is_running, None if is_running else bridge.problem, *counts
        )

    found = await db.read(lambda tx: [state(tx, name) for name in sorted({*configured, *bridges.names(tx)})])
    return [each for each in found if each.configured or each.running or each.waiting]


def _take(tx: Transaction, name: str, holder: str, until: int) -> bridges.Bridge:
    bridge = _require_free(tx, name, holder)
    bridges.hold(tx, name, holder, until)
    return bridge


def _require_free(tx: Transaction, name: str, holder: str) -> bridges.Bridge:
    bridge = bridges.get(tx, name)
    if bridge.holder not in (None, holder):
        message = (
            f"A {name} bridge is already running for this server's data, in `respool serve` or by itself."
        )
        raise Conflict(message, code="bridge_running")
    return bridge


def _usable_key(tx: Transaction, name: str) -> ApiKey | None:
    """The bridge's newest key, if it has had one. What the operator has ended is never brought back."""
    found = [key for key in keys.every(tx) if bridge_of_key(key.name) == name]
    key = found[-1] if found else None
    if key and key.revoked_at:
        advice = f"To run the bridge again, with new sessions: respool keys create bridge-{name}-{key.id + 1}"
        raise Forbidden(f"The key {key.name} is revoked. {advice}", code="key_revoked")
    if key and not key.is_valid:
        raise Forbidden(f"The key {key.name} has expired. `respool keys` can extend it.", code="key_expired")
    return key
