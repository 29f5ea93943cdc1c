"""Pairing: a stranger gets a code from the bot, and is let in once the operator confirms it."""

import secrets
from dataclasses import replace

from respool.errors import NotFound, OverLimit
from respool.history.chats import Pairing
from respool.history.ids import now
from respool.sessions.core import access
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import idempotency, pairings
from respool.text import one_line

MAX_PENDING = 50
_NAME_LENGTH = 100
_CODE_LENGTH = 8
# People read a code out, so it has none of the characters that look like another.
_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"


async def request_pairing(db: Database, bridge: str, sender: str, name: str) -> tuple[Pairing, bool]:
    """A sender's standing, and whether its code is new. A known sender costs no write."""
    access.require_bridge(db.caller, bridge)
    code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(_CODE_LENGTH))

    def known(tx: Transaction) -> Pairing | None:
        found = pairings.find(tx, bridge, sender)
        if not found and pairings.count_pending(tx, bridge) >= MAX_PENDING:
            message = f"{MAX_PENDING} senders are already waiting to be paired. Try again in an hour."
            raise OverLimit(message, code="too_many_pairings")
        return found

    def write(tx: Transaction) -> Pairing:
        if found := known(tx):
            return found
        pairings.expire(tx)
        pairing = Pairing(bridge, sender, one_line(name, _NAME_LENGTH), code, now())
        pairings.add(tx, pairing)
        return pairing

    pairing = await db.read(known) or await db.write(write)
    return pairing, pairing.code == code


async def list_pairings(db: Database, bridge: str | None) -> list[Pairing]:
    if bridge:
        access.require_bridge(db.caller, bridge)
    else:
        access.require_operator(db.caller)
    return [each for each in await db.read(pairings.every) if bridge in (None, each.bridge)]


async def confirm_pairing(db: Database, typed: str, repeat: idempotency.Key | None) -> Pairing:
    """The code may be typed in any letter case, and with spaces or dashes."""
    code = "".join(filter(str.isalnum, typed)).upper()

    def write(tx: Transaction) -> Pairing:
        if paired_at := idempotency.lookup(tx, repeat):
            return _paired_at(tx, int(paired_at))
        pairing = pairings.with_code(tx, code)
        if not pairing:
            raise _no_code()
        # Its time tells a pairing from the others, without the sender's id in one more table.
        latest = max(each.paired_at or 0 for each in pairings.every(tx))
        at = max(now(), latest + 1)
        pairings.confirm(tx, code, at)
        idempotency.claim(tx, repeat, str(at))
        return replace(pairing, code=None, paired_at=at)

    return await db.write(write)


async def unpair(db: Database, bridge: str, sender: str) -> Pairing:
    """Remove a paired sender, or refuse one who waits."""

    def write(tx: Transaction) -> Pairing:
        pairing = pairings.find(tx, bridge, sender)
        if not pairing:
            message = "This sender is neither paired nor waiting. One in `allow` is removed in the config."
            raise NotFound(message, param="sender", code="pairing_not_found")
        pairings.remove(tx, bridge, sender)
        return pairing

    return await db.write(write, is_vital=True)


def _paired_at(tx: Transaction, at: int) -> Pairing:
    for pairing in pairings.every(tx):
        if pairing.paired_at == at:
            return pairing
    raise _no_code()


def _no_code() -> NotFound:
    message = "No sender is waiting with this code. A code lasts an hour, and the bot then gives a new one."
    return NotFound(message, param="code", code="pairing_not_found")
