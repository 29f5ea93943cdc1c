"""Making, changing and revoking API keys."""

import secrets
from dataclasses import replace
from typing import Any

from respool.errors import Conflict, NotFound
from respool.history.keys import ApiKey, Grants
from respool.sessions.core import access
from respool.sessions.core.workspaces import Workspaces
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import idempotency, keys


async def create_key(
    db: Database, workspaces: Workspaces, name: str, granted: dict[str, Any], repeat: idempotency.Key | None
) -> tuple[ApiKey, str | None]:
    """Also returns its secret, this once: a repeated request gets none, since we do not have it."""
    grants = Grants(**await _checked(db, workspaces, granted))
    secret = access.KEY_PREFIX + secrets.token_urlsafe(32)

    def write(tx: Transaction) -> tuple[ApiKey, str | None]:
        if made := idempotency.lookup(tx, repeat):
            return keys.get(tx, int(made)), None
        if keys.named(tx, name):
            raise Conflict("A key has this name, or had it.", param="name", code="name_in_use")
        key = keys.create(tx, name, secret, grants)
        idempotency.claim(tx, repeat, str(key.id))
        return key, secret

    return await db.write(write)


async def list_keys(db: Database) -> list[ApiKey]:
    return await db.read(keys.every)


async def change_key(db: Database, workspaces: Workspaces, name: str, granted: dict[str, Any]) -> ApiKey:
    changes = await _checked(db, workspaces, granted)

    def write(tx: Transaction) -> ApiKey:
        key = _named(tx, name)
        keys.set_grants(tx, key.id, replace(key.grants, **changes))
        return keys.get(tx, key.id)

    return await db.write(write)


async def revoke_key(db: Database, name: str) -> ApiKey:
    def write(tx: Transaction) -> ApiKey:
        keys.revoke(tx, _named(tx, name).id)
        return _named(tx, name)

    return await db.write(write, is_vital=True)


async def _checked(db: Database, workspaces: Workspaces, granted: dict[str, Any]) -> dict[str, Any]:
    checked = {name: tuple(value) if isinstance(value, list) else value for name, value in granted.items()}
    if folders := granted.get("workspaces"):
        checked["workspaces"] = tuple(
            [await workspaces.allowed(db.caller, each, must_exist=False) for each in folders]
        )
    return checked


def _named(tx: Transaction, name: str) -> ApiKey:
    if key := keys.named(tx, name):
        return key
    raise NotFound("There is no key with this name.", param="name", code="key_not_found")
