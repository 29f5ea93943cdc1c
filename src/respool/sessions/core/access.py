"""Access: who a caller is, and what its key may use. Every check of a key's grants is here.

Which rows a key can find is the store's part: each lookup filters by `Transaction.owns`.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from respool.config.modes import SandboxMode
from respool.errors import Forbidden, Overloaded
from respool.history.chats import bridge_of_key
from respool.history.keys import KEY_PREFIX, OPERATOR, ApiKey, Caller
from respool.history.sessions import BUILTIN, Session
from respool.safe_json import JsonObject, as_objects
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import keys

if TYPE_CHECKING:
    from respool.models.router import Router
    from respool.tools.base import Tool


T = TypeVar("T", bound="Tool")


async def authenticate(db: Database, secret: str) -> Caller | None:
    """The caller whose API key this is. Nothing is cached, so a revocation holds at once on every node."""
    if not secret.startswith(KEY_PREFIX):
        return None
    key = await db.acting_for(OPERATOR).read(lambda tx: keys.with_secret(tx, secret))
    return Caller(key) if key and key.is_valid else None


def owner_of(tx: Transaction, session: Session) -> Caller:
    """The caller that a session's runs act for, whoever started them."""
    return owner_with_id(tx, session.owner_id)


def owner_with_id(tx: Transaction, owner_id: int) -> Caller:
    return Caller(keys.get(tx, owner_id)) if owner_id else OPERATOR


def require_operator(caller: Caller) -> None:
    if caller.key:
        raise Forbidden("This needs the server's own token.", code="operator_only")


def is_bridge(caller: Caller, bridge: str) -> bool:
    return caller.key is None or bridge_of_key(caller.key.name) == bridge


def require_bridge(caller: Caller, bridge: str) -> None:
    if not is_bridge(caller, bridge):
        message = f"The chats of {bridge} need the server's own token, or the key bridge-{bridge}."
        raise Forbidden(message, param="bridge", code="bridge_not_allowed")


def require_agent(caller: Caller, agent: str) -> None:
    if caller.key and agent != BUILTIN and agent not in caller.key.grants.agents:
        message = f"This key was not granted the agent {agent}."
        raise Forbidden(message, param="agent", code="agent_not_allowed")


def require_tool(caller: Caller, name: str) -> None:
    if not allows_tool(caller, name):
        raise Forbidden(f"This key was not granted the tool {name}.", code="tool_not_allowed")


def sandbox_floor(caller: Caller) -> SandboxMode:
    return caller.key.grants.sandbox if caller.key else "off"


def may_see(caller: Caller, folder: Path) -> bool:
    return caller.key is None or any(map(folder.is_relative_to, caller.key.grants.workspaces))


def allows_tool(caller: Caller, name: str) -> bool:
    return caller.key is None or caller.key.grants.allows_tool(name)


def granted_tools(caller: Caller, tools: Iterable[T]) -> list[T]:
    return [tool for tool in tools if allows_tool(caller, tool.name)]


def granted_folder(caller: Caller, name: str) -> str:
    """The folder that a caller means, if it may work there. A key's names start at its first. This blocks."""
    if caller.key is None:
        return name
    folders = caller.key.grants.workspaces
    with suppress(OSError, RuntimeError):
        folder = Path(*folders[:1], name).resolve()
        if any(folder.is_relative_to(each) for each in folders):
            return str(folder)
    message = f"This key may work only under the folders that it was granted: {', '.join(folders) or 'none'}."
    raise Forbidden(message, param="workspace", code="workspace_not_allowed")


def allows_model(caller: Caller, router: Router, name: str, agent: str = BUILTIN) -> bool:
    """A key's list may name a model in any way that a request can. An external agent's go by its own names."""
    patterns = caller.key.grants.models if caller.key else None
    if patterns is None:
        return True
    if agent == BUILTIN:
        name = router.route(name).name
        patterns += tuple(router.route(each).name for each in patterns)
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def require_model(caller: Caller, router: Router, name: str | None, agent: str = BUILTIN) -> None:
    """`name` is as a request or a session gives it, and None for the default."""
    if caller.key is None or caller.key.grants.models is None:
        return
    if not allows_model(caller, router, router.resolve(name).name if agent == BUILTIN else name or "", agent):
        message = f"This key may use only these models: {', '.join(caller.key.grants.models) or 'none'}."
        raise Forbidden(message, param="model", code="model_not_allowed")


def require_no_other_models(caller: Caller, body: JsonObject) -> None:
    """A request that is passed on as it was written can name more models, in its provider's own terms."""
    if caller.key is None or caller.key.grants.models is None:
        return
    naming = [name for name in ("models", "fallbacks") if body.get(name)]
    if any(tool.get("model") for tool in as_objects(body.get("tools"))):
        naming.append("tools")
    if naming:
        message = f"This key has a list of models, so it may not name others in `{naming[0]}`."
        raise Forbidden(message, param=naming[0], code="model_not_allowed")


def require_valid_key(tx: Transaction) -> ApiKey | None:
    """The caller's key as it is now: it may have changed since its caller was identified."""
    key = keys.get(tx, tx.caller.key.id) if tx.caller.key else None
    if key and not key.is_valid:
        raise Forbidden("This key has been revoked, or has expired.", code="invalid_api_key")
    return key


def require_quota(tx: Transaction, session_id: int | None, unstored_runs: int) -> ApiKey | None:
    """Refuse one more run, in a session or in none, if the key has as many as it may. Returns the key."""
    key = require_valid_key(tx)
    if key and (limit := key.grants.max_runs):
        # Runs of one session take turns, so they count as one. One that is not stored has counted itself.
        sessions = keys.busy_sessions(tx, key.id) | ({session_id} - {None})
        if len(sessions) + unstored_runs > limit:
            message = f"This key may have {limit} runs at once. Wait for one to end."
            raise Overloaded(message, code="too_many_runs")
    return key
