"""Creating, changing and resetting sessions."""

from pathlib import Path
from typing import Any

from respool.agents.registry import driver_of, require_known
from respool.config import Settings
from respool.config.modes import SandboxMode
from respool.errors import Conflict, Forbidden, InvalidRequest
from respool.history.keys import Caller
from respool.history.sessions import BUILTIN, Session
from respool.models.router import Router
from respool.sessions.core import access, session_budgets
from respool.sessions.core.lookups import session_named
from respool.sessions.core.sandbox_modes import mode_of, strictest
from respool.sessions.core.workspaces import FIRST_ROOT, Workspaces
from respool.sessions.manage.finding import SessionView, view_of
from respool.sessions.runs.resets import Resetter
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import events, idempotency, runs, sessions

# Settings under the names that callers give them. One that is missing is left as it is.
Changes = dict[str, Any]


async def create_session(
    db: Database,
    router: Router,
    workspaces: Workspaces,
    resetter: Resetter,
    settings: Changes,
    key: idempotency.Key | None,
) -> SessionView:
    """A new session, or the one that has the given `key`, after a reset if one is due.

    That keeps its settings, but takes a `budget`.
    """
    budget = settings.get("budget")
    others = {name: value for name, value in settings.items() if name != "budget"}
    view = await _new_or_keyed(db, router, workspaces, resetter, others, key)

    def write(tx: Transaction) -> SessionView:
        if not is_settled(tx):
            session_budgets.assign(tx, session_named(tx, view.session.uid), budget)
        return view_of(tx, session_named(tx, view.session.uid))

    def is_settled(tx: Transaction) -> bool:
        return session_budgets.is_settled(tx, session_named(tx, view.session.uid), budget)

    return view if not budget or await db.read(is_settled) else await db.write(write)


async def _new_or_keyed(
    db: Database,
    router: Router,
    workspaces: Workspaces,
    resetter: Resetter,
    settings: Changes,
    key: idempotency.Key | None,
) -> SessionView:
    config, asked = workspaces.settings, settings.get("sandbox")
    require_floor(db.caller, asked)
    _require_key(settings.get("key"), settings)

    def existing(tx: Transaction) -> SessionView | None:
        return already_made(tx, key) or _with_key(tx, config, settings.get("key"), asked)

    if found := await db.read(existing):
        return await _current(db, resetter, found.session, key) if found.session.reset else found
    if "key" in settings:
        settings = {"reset": config.reset} | settings
    settings = await checked(db.caller, router, workspaces, {"agent": BUILTIN, "model": None} | settings)
    settings["sandbox"] = strictest(asked or config.sandbox, access.sandbox_floor(db.caller))
    if settings["agent"] != BUILTIN and "workspace" not in settings:
        settings["workspace"] = await workspaces.allowed(db.caller, FIRST_ROOT)
    if "workspace" in settings:
        folder = Path(settings["workspace"])
        async with workspaces.sandboxes.confining_git_to(db, folder, asked):
            snapshot = await workspaces.snapshots.take(folder)
        settings |= {"snapshot_id": snapshot.id, "folder_id": snapshot.folder_id}

    def write(tx: Transaction) -> SessionView:
        if found := existing(tx):
            return found
        session = sessions.create(tx, "native", **sessions.columns(tx, settings))
        idempotency.claim(tx, key, session.uid)
        return view_of(tx, session)

    return await db.write(write)


async def change_session(
    db: Database, config: Settings, router: Router, uid: str, changes: Changes
) -> SessionView:
    """A run in progress keeps its model, instructions and sandbox. A change of approval counts from its next call."""
    if "model" in changes:
        session = await db.read(lambda tx: session_named(tx, uid))
        changes = changes | {"model": _model_name(router, session.agent, changes["model"])}

    def write(tx: Transaction) -> SessionView:
        session = session_named(tx, uid)
        _require_modes(config, session.agent, changes)
        require_floor(access.owner_of(tx, session), changes.get("sandbox"))
        holder = sessions.with_key(tx, changes.get("key"), session.owner_id)
        if holder and holder.id != session.id:
            raise Conflict("Another session has this key.", param="key", code="key_in_use")
        if changes.get("archived") and (session.active_run_id or runs.queued(tx, session.id)):
            raise Conflict(
                "The session has runs that have not finished. Stop them first.", code="session_busy"
            )
        _require_key(changes.get("key", session.key), changes)
        if others := {name: value for name, value in changes.items() if name != "budget"}:
            sessions.amend(tx, session.id, **_changed_columns(tx, session, others))
        if "budget" in changes:
            session_budgets.assign(tx, sessions.get(tx, session.id), changes["budget"])
        if changes:
            events.add(tx, session.id, "session.updated")
        return view_of(tx, sessions.get(tx, session.id))

    return await db.write(write)


async def reset_session(
    db: Database, resetter: Resetter, uid: str, key: idempotency.Key | None, *, if_due: bool
) -> SessionView:
    """Stop and archive a session, and give its key and its settings to a fresh one."""
    if repeat := await db.read(lambda tx: already_made(tx, key)):
        return repeat
    if if_due:
        return await _current(db, resetter, await db.read(lambda tx: session_named(tx, uid)), key)
    fresh = await resetter.reset(db, uid, key)
    return await db.read(lambda tx: view_of(tx, fresh))


async def checked(caller: Caller, router: Router, workspaces: Workspaces, settings: Changes) -> Changes:
    """`settings`, with the model's full name and the workspace's real path."""
    access.require_agent(caller, settings["agent"])
    if settings["agent"] != BUILTIN:
        require_known(workspaces.settings, settings["agent"])
    _require_modes(workspaces.settings, settings["agent"], settings)
    result = settings | {"model": _model_name(router, settings["agent"], settings["model"])}
    if settings.get("workspace") is not None:
        result["workspace"] = await workspaces.allowed(caller, settings["workspace"])
    return result


def require_floor(owner: Caller, asked: SandboxMode | None) -> None:
    """Refuse a sandbox that is looser than a session of this owner may have."""
    floor = access.sandbox_floor(owner)
    if asked and strictest(asked, floor) != asked:
        message = f"This key's sessions must have at least the sandbox {floor}, so {asked} is not allowed."
        raise Forbidden(message, param="sandbox", code="sandbox_required")


def already_made(tx: Transaction, key: idempotency.Key | None) -> SessionView | None:
    made = idempotency.lookup(tx, key)
    return view_of(tx, session_named(tx, made)) if made else None


async def _current(
    db: Database, resetter: Resetter, session: Session, key: idempotency.Key | None
) -> SessionView:
    """The answer changes with time, so it is kept for a repeat of the request, which resets nothing."""

    def claim(tx: Transaction) -> SessionView:
        if repeat := already_made(tx, key):
            return repeat
        idempotency.claim(tx, key, current.uid)
        return view_of(tx, current)

    if repeat := await db.read(lambda tx: already_made(tx, key)):
        return repeat
    current = await resetter.current(db, session.id)
    return await (db.write(claim) if key else db.read(claim))


def _changed_columns(tx: Transaction, session: Session, changes: Changes) -> dict[str, Any]:
    """A timed reset ends with the key. Sending the same one again does not put it off."""
    columns = sessions.columns(tx, changes)
    if "key" in changes and changes["key"] is None:
        columns["reset"] = None
    if columns.get("reset") == session.reset:
        columns["reset_set_at"] = session.reset_set_at
    return columns


def _require_key(key: str | None, settings: Changes) -> None:
    if key is None and settings.get("reset") and settings["reset"].stored():
        message = "A timed reset moves a session's key to a fresh one, so the session needs a `key`."
        raise InvalidRequest(message, param="reset", code="key_required")


def _with_key(
    tx: Transaction, config: Settings, key: str | None, asked: SandboxMode | None
) -> SessionView | None:
    """It keeps its settings, but a caller who asks for a sandbox must not get a session with less."""
    session = sessions.with_key(tx, key)
    if session is None:
        return None
    view = view_of(tx, session)
    mode = mode_of(config, session, view.owner)
    if asked and strictest(asked, mode) != mode:
        message = f"The session with this key has the sandbox {mode}. Change that to {asked}, or leave `sandbox` out."
        raise Conflict(message, param="sandbox", code="sandbox_differs")
    return view


def _require_modes(config: Settings, agent: str, settings: Changes) -> None:
    """Which modes an agent has is known only once it runs."""
    if settings.get("agent_mode") and (
        agent == BUILTIN or not driver_of(config, agent).product.abilities.modes
    ):
        raise InvalidRequest(
            f"The agent {agent} has no modes.", param="agent_mode", code="modes_not_supported"
        )


def _model_name(router: Router, agent: str, name: str | None) -> str | None:
    if agent != BUILTIN:
        return name  # the names of its models are its own affair
    return router.resolve(name).name if name or router.default_model else None
