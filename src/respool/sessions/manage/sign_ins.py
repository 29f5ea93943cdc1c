"""Signing browsers in to the page and out of it. A browser is known only by a hash of its cookie."""

from respool.history.ids import now
from respool.history.keys import Caller
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import keys, sign_ins

LIFETIME_SECONDS = 30 * 86_400


async def sign_in(db: Database, cookie_hash: bytes, key_secret: str | None) -> bool:
    """With a key's secret or, without one, as the operator. False if that secret has just stopped working."""

    def write(tx: Transaction) -> bool:
        expires_at = now() + LIFETIME_SECONDS * 1000
        if key_secret is None:
            sign_ins.add(tx, cookie_hash, 0, expires_at)
            return True
        key = keys.with_secret(tx, key_secret)
        if key is None:
            return False
        if key.grace_until and keys.with_old_secret(tx, key_secret):
            expires_at = min(expires_at, key.grace_until)
        sign_ins.add(tx, cookie_hash, key.id, expires_at)
        return True

    return await db.write(write, is_vital=True)  # a full disk is cleaned up from the page


async def signed_in(db: Database, cookie_hash: bytes) -> Caller | None:
    """Whom a cookie stands for. Nothing is cached, so its end holds at once on every node."""

    def read(tx: Transaction) -> Caller | None:
        owner_id = sign_ins.owner_of(tx, cookie_hash)
        if owner_id is None:
            return None
        key = keys.get(tx, owner_id) if owner_id else None
        return Caller(key) if key is None or key.is_valid else None

    return await db.read(read)


async def sign_out(db: Database, cookie_hash: bytes) -> None:
    # Anybody may ask for this, so a cookie that we do not know causes no write.
    if await db.read(lambda tx: sign_ins.owner_of(tx, cookie_hash)) is not None:
        await db.write(lambda tx: sign_ins.remove(tx, cookie_hash), is_vital=True)
