"""What the bridges' tables hold of an end user or of a string. A sender's end user is `PLATFORM:ID`."""

from respool.history.chats import Delivery
from respool.history.erasure import Secret
from respool.history.runs import Run
from respool.history.sessions import Session
from respool.sessions.core import access
from respool.sessions.runs.stop import withdraw_if_queued
from respool.store.db.transaction import Transaction
from respool.store.tables import chats, deliveries, pairings


def has_pairing(tx: Transaction, user: str | None) -> bool:
    bridge, _, sender = (user or "").partition(":")
    return access.is_bridge(tx.caller, bridge) and pairings.find(tx, bridge, sender) is not None


def forget_sender(tx: Transaction, user: str, turns: list[Run], own: list[Session]) -> None:
    """`turns` are theirs in sessions that are not their `own`, as in a group. One that has not begun never will."""
    for run in turns:
        withdraw_if_queued(tx, run)
        deliveries.remove_of_run(tx, run.id)
    bridge, _, sender = user.partition(":")
    if access.is_bridge(tx.caller, bridge):
        pairings.remove(tx, bridge, sender)
        # Only on Telegram does a direct chat have its sender's id.
        found = {chat for session in own for chat in chats.direct_of_session(tx, bridge, session.id)}
        for chat in {sender, *found}:
            deliveries.remove_direct(tx, bridge, chat)
            chats.remove_direct(tx, bridge, chat)


def notices_holding(tx: Transaction, secret: Secret | None) -> list[Delivery]:
    found = (each for each in deliveries.notices(tx) if access.is_bridge(tx.caller, each.to.bridge))
    return [each for each in found if secret and secret.is_in(each.notice or "")]


def erase_from_notices(tx: Transaction, secret: Secret) -> None:
    for each in notices_holding(tx, secret):
        deliveries.set_notice(tx, each.id, secret.out_of(each.notice or ""))
