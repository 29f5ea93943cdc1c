"""Making, changing, rotating and revoking API keys."""

import secrets
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from respool.agents.registry import require_known
from respool.errors import Conflict, InvalidRequest, NotFound
from respool.history.ids import now
from respool.history.keys import GRANTS, KEY_PREFIX, ApiKey, Caller, Grants
from respool.models.router import Router
from respool.sessions.core import access
from respool.sessions.core.workspaces import Workspaces
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import idempotency, keys, sign_ins


@dataclass(frozen=True, slots=True)
class Choices:
    """What the holder of a key can start a session with. `model` is one to name if it may not use the default."""

    workspaces: tuple[str, ...]
    agents: tuple[str, ...]
    allows_default_model: bool
    model: str | None


async def create_key(
    db: Database, workspaces: Workspaces, name: str, granted: dict[str, Any], repeat: idempotency.Key | None
) -> tuple[ApiKey, str | None]:
    """Also returns its secret, this once: a repeated request gets none, since we do not have it."""
    grants = Grants(**await checked_grants(db, workspaces, granted))
    secret = new_secret()

    def write(tx: Transaction) -> tuple[ApiKey, str | None]:
        if made := idempotency.lookup(tx, repeat):
            return keys.get(tx, int(made)), None
        if keys.named(tx, name):
            raise Conflict("A key has this name, or had it.", param="name", code="name_in_use")
        if grants.expires_at is not None and grants.expires_at <= now():
            message = f"A new key cannot expire in the past, on {_moment(grants.expires_at)}."
            raise InvalidRequest(message, param="expires_at", code="invalid_value")
        key = keys.create(tx, name, secret, grants)
        idempotency.claim(tx, repeat, str(key.id))
        return key, secret

    return await db.write(write)


async def list_keys(db: Database) -> list[ApiKey]:
    return await db.read(keys.every)


async def change_key(db: Database, workspaces: Workspaces, name: str, granted: dict[str, Any]) -> ApiKey:
    changes = await checked_grants(db, workspaces, granted)

    def write(tx: Transaction) -> ApiKey:
        key = _named(tx, name)
        if not key.is_valid:  # or a later expiry would bring its cookies back
            sign_ins.remove_all_of(tx, key.id)
        keys.set_grants(tx, key.id, replace(key.grants, **changes))
        return keys.get(tx, key.id)

    return await db.write(write)


def grant_unless_changed(
    tx: Transaction, key: ApiKey, wanted: dict[str, Any], record: str | None
) -> tuple[str, list[str]]:
    """Give a key what a config asks for, but leave each grant that its operator has set.

    `record` is what this returned the last time. Returns the next, and the names of the grants that were left.
    """
    last = GRANTS.validate_json(record) if record else Grants()
    kept = [each for each in wanted if getattr(key.grants, each) not in (getattr(last, each), wanted[each])]
    granted = {each: value for each, value in wanted.items() if each not in kept}
    keys.set_grants(tx, key.id, replace(key.grants, **granted))
    return GRANTS.dump_json(replace(last, **granted)).decode(), kept


async def rotate_key(
    db: Database, name: str, grace_seconds: int, repeat: idempotency.Key | None
) -> tuple[ApiKey, str | None]:
    """Give a key a new secret, and sign its browsers out. As in `create_key`, a repeated request gets no secret."""
    secret = new_secret()

    def write(tx: Transaction) -> tuple[ApiKey, str | None]:
        key = _named(tx, name)
        if idempotency.lookup(tx, repeat):
            return key, None
        if key.revoked_at:
            raise Conflict("This key is revoked. Create another.", param="name", code="key_revoked")
        keys.rotate(tx, key.id, secret, grace_seconds * 1000)
        sign_ins.remove_all_of(tx, key.id)
        idempotency.claim(tx, repeat, str(key.id))
        return keys.get(tx, key.id), secret

    return await db.write(write, is_vital=True)


async def revoke_key(db: Database, name: str) -> ApiKey:
    def write(tx: Transaction) -> ApiKey:
        key = _named(tx, name)
        keys.revoke(tx, key.id)
        sign_ins.remove_all_of(tx, key.id)
        return keys.get(tx, key.id)

    return await db.write(write, is_vital=True)


async def why_refused(db: Database, secret: str) -> str | None:
    """What to tell the holder of a secret that has expired or was rotated. None for any other."""

    def read(tx: Transaction) -> str | None:
        key = keys.with_secret(tx, secret)
        if key and key.grants.expires_at is not None:
            return (
                f"This key expired on {_moment(key.grants.expires_at)}. The server's operator can extend it."
            )
        key = keys.with_old_secret(tx, secret)
        if key and key.rotated_at and not key.revoked_at:
            return f"This key was rotated on {_moment(key.rotated_at)}. Use its new secret."
        return None

    return await db.read(read) if secret.startswith(KEY_PREFIX) else None


def choices_of(key: ApiKey, router: Router) -> Choices:
    def is_allowed(name: str) -> bool:
        return access.allows_model(Caller(key), router, name)

    grants = key.grants
    if is_allowed(router.default_model or ""):
        return Choices(grants.workspaces, grants.agents, allows_default_model=True, model=None)
    names = (name for name in grants.models or () if not set(name) & set("*?["))
    model = next(filter(is_allowed, (*names, *router.named_models())), None)
    return Choices(grants.workspaces, grants.agents, allows_default_model=False, model=model)


def new_secret() -> str:
    return KEY_PREFIX + secrets.token_urlsafe(32)


def _moment(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds // 1000, UTC):%Y-%m-%d at %H:%M} UTC"


async def checked_grants(db: Database, workspaces: Workspaces, granted: dict[str, Any]) -> dict[str, Any]:
    checked = {name: tuple(value) if isinstance(value, list) else value for name, value in granted.items()}
    for agent in granted.get("agents", ()):
        require_known(workspaces.settings, agent, "agents")
    if folders := granted.get("workspaces"):
        checked["workspaces"] = tuple(
            [await workspaces.allowed(db.caller, each, must_exist=False) for each in folders]
        )
    return checked


def _named(tx: Transaction, name: str) -> ApiKey:
    if key := keys.named(tx, name):
        return key
    raise NotFound("There is no key with this name.", param="name", code="key_not_found")
