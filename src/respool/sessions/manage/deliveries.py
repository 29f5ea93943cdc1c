"""What a bridge keeps on the server: the deliveries that it owes, and how far it has read each chat."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from respool.errors import NotFound
from respool.history.chats import Address, Delivery
from respool.sessions.core import access
from respool.sessions.core.feeds import Feeds
from respool.sessions.runs import views
from respool.sessions.runs.live import LiveRuns
from respool.sessions.runs.views import RunView
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import chats, deliveries, runs, sessions
from respool.store.tables.chats import Taken

# A wait ends before a proxy gives up on it.
WAIT_SECONDS = 25.0


@dataclass(frozen=True, slots=True)
class DeliveryView:
    """A delivery with the uids of its run and session, and with that run if it was asked for."""

    delivery: Delivery
    run_uid: str | None = None
    session_uid: str | None = None
    run: RunView | None = None


async def list_deliveries(db: Database, bridge: str, after_id: int, limit: int) -> list[DeliveryView]:
    def read(tx: Transaction) -> list[DeliveryView]:
        return [_view(tx, each) for each in deliveries.waiting(tx, bridge, after_id, limit)]

    access.require_bridge(db.caller, bridge)
    return await db.read(read)


async def wait_for_deliveries(db: Database, feeds: Feeds, bridge: str, after_id: int) -> None:
    """Until there is one, for a while. It ends at once when the key has been revoked."""

    def read(tx: Transaction) -> list[Delivery] | None:
        access.require_valid_key(tx)
        return deliveries.waiting(tx, bridge, after_id, 1) or None

    access.require_bridge(db.caller, bridge)
    with suppress(TimeoutError):
        async with asyncio.timeout(WAIT_SECONDS):
            await feeds.until(deliveries.FEED, lambda: db.read(read))


async def get_delivery(db: Database, live: LiveRuns, delivery_id: int) -> DeliveryView:
    """The run may be in a session that the bridge's key cannot see: whoever addressed it has chosen to show it."""
    view = await db.read(lambda tx: _view(tx, _named(tx, delivery_id)))
    if not view.run_uid:
        return view
    run = await views.get_found_run(db, live, lambda tx: runs.get(tx, _named(tx, delivery_id).run_id or 0))
    return DeliveryView(view.delivery, run.run.uid, run.session.uid, run)


async def wait_for_answer(db: Database, live: LiveRuns, feeds: Feeds, delivery_id: int) -> None:
    """Until its run has ended, for a while."""

    async def probe() -> RunView | None:
        run = (await get_delivery(db, live, delivery_id)).run
        return run if run and run.run.status.is_final else None

    if first := (await get_delivery(db, live, delivery_id)).run:
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                await feeds.until(first.session.id, probe)


async def save_state(db: Database, delivery_id: int, state: str | None) -> None:
    await db.write(lambda tx: deliveries.set_state(tx, _named(tx, delivery_id).id, state), is_vital=True)


async def end_delivery(db: Database, delivery_id: int) -> None:
    """It is no error if it has ended already, so that a bridge can repeat this."""

    def write(tx: Transaction) -> None:
        with suppress(NotFound):
            deliveries.remove(tx, _named(tx, delivery_id).id)

    await db.write(write, is_vital=True)


async def list_chats(db: Database, bridge: str, limit: int) -> list[tuple[Address, int]]:
    access.require_bridge(db.caller, bridge)
    return await db.read(lambda tx: chats.newest(tx, bridge, limit))


async def find_message(db: Database, bridge: str, chat: str, message: str) -> Taken | None:
    access.require_bridge(db.caller, bridge)
    return await db.read(lambda tx: chats.taken(tx, bridge, chat, message))


async def take_message(db: Database, at: Address, message: str) -> Taken | None:
    """Note a message that makes no run. Returns what was known of it before."""

    def write(tx: Transaction) -> Taken | None:
        earlier = chats.taken(tx, at.bridge, at.chat, message)
        if not earlier:
            chats.take(tx, at, message)
        return earlier

    access.require_bridge(db.caller, at.bridge)
    return await db.write(write)


def _view(tx: Transaction, delivery: Delivery) -> DeliveryView:
    if not delivery.run_id:
        return DeliveryView(delivery)
    run = runs.get(tx, delivery.run_id)
    return DeliveryView(delivery, run.uid, sessions.get(tx, run.session_id).uid)


def _named(tx: Transaction, delivery_id: int) -> Delivery:
    delivery = deliveries.find(tx, delivery_id)
    if delivery and access.is_bridge(tx.caller, delivery.to.bridge):
        return delivery
    raise NotFound("There is no delivery with this id.", param="delivery_id", code="delivery_not_found")
