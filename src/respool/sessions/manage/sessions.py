"""Creating, finding, changing and resetting sessions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from respool.agents.registry import driver_of
from respool.config.limits import Limits
from respool.errors import Conflict
from respool.history.ids import now
from respool.history.parts import Blob
from respool.history.runs import Run
from respool.history.sessions import BUILTIN, Session
from respool.sessions.core import access
from respool.sessions.core.lookups import session_named
from respool.sessions.core.workspaces import FIRST_ROOT, allowed_workspace
from respool.sessions.node.node import Runtime
from respool.sessions.runs.file_changes import current_snapshot_id
from respool.sessions.runs.stop import stop_session, withdraw_queue
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, events, idempotency, runs, sessions
from respool.tasks import uninterrupted

# Settings under the names that callers give them. One that is missing is left as it is.
Changes = dict[str, Any]


@dataclass(frozen=True, slots=True)
class SessionView:
    session: Session
    instructions: str | None
    active: Run | None
    queued: list[Run]
    relatives: dict[int, str]


async def create_session(runtime: Runtime, settings: Changes, key: idempotency.Key | None) -> SessionView:
    """A new session, or the one that has the given `key`."""
    if found := await runtime.db.read(lambda tx: _existing(tx, settings, key)):
        return found
    settings = await checked(runtime, {"agent": BUILTIN, "model": None} | settings)
    if settings["agent"] != BUILTIN and "workspace" not in settings:
        settings["workspace"] = await allowed_workspace(runtime, FIRST_ROOT)
    if "workspace" in settings:
        settings["snapshot_id"] = (await runtime.snapshots.take(Path(settings["workspace"]))).id

    def write(tx: Transaction) -> SessionView:
        if found := _existing(tx, settings, key):
            return found
        session = sessions.create(tx, "native", **columns(tx, settings))
        idempotency.claim(tx, key, session.uid)
        return view_of(tx, session)

    return await runtime.db.write(write)


async def get_session(runtime: Runtime, uid: str) -> SessionView:
    return await runtime.db.read(lambda tx: view_of(tx, session_named(tx, uid)))


async def list_sessions(
    runtime: Runtime, wanted: sessions.Filter, after_uid: str | None, limit: int
) -> list[SessionView]:
    def read(tx: Transaction) -> list[SessionView]:
        after = session_named(tx, after_uid, "after") if after_uid else None
        return [
            view_of(tx, each, with_instructions=False) for each in sessions.newest(tx, wanted, after, limit)
        ]

    return await runtime.db.read(read)


async def change_session(runtime: Runtime, uid: str, changes: Changes) -> SessionView:
    """A run in progress keeps its model and instructions. A change of approval counts from its next call."""
    if "model" in changes:
        session = await runtime.db.read(lambda tx: session_named(tx, uid))
        changes = changes | {"model": _model_name(runtime, session.agent, changes["model"])}

    def write(tx: Transaction) -> SessionView:
        session = session_named(tx, uid)
        if (
            holder := sessions.with_key(tx, changes.get("key"), session.owner_id)
        ) and holder.id != session.id:
            raise Conflict("Another session has this key.", param="key", code="key_in_use")
        if changes.get("archived") and (session.active_run_id or runs.queued(tx, session.id)):
            raise Conflict(
                "The session has runs that have not finished. Stop them first.", code="session_busy"
            )
        if changes:
            tx.update("sessions", session.id, **columns(tx, changes))
            events.add(tx, session.id, "session.updated")
        return view_of(tx, sessions.get(tx, session.id))

    return await runtime.db.write(write)


async def reset_session(runtime: Runtime, uid: str, key: idempotency.Key | None) -> SessionView:
    """Stop and archive a session, and give its key and its settings to a fresh one."""

    def write(tx: Transaction, snapshot_id: int | None) -> SessionView:
        if repeat := already_made(tx, key):
            return repeat
        old = session_named(tx, uid)
        withdraw_queue(tx, old.id)
        tx.update("sessions", old.id, key=None, archived_at=old.archived_at or now())
        events.add(tx, old.id, "session.updated")
        kept = {name: getattr(old, name) for name in ("key", *sessions.SETTINGS)}
        fresh = sessions.create(tx, "native", snapshot_id=snapshot_id, **kept)
        idempotency.claim(tx, key, fresh.uid)
        return view_of(tx, fresh)

    async def reset(session: Session) -> SessionView:
        access.require_here(session, runtime.db.node)
        async with runtime.holds.on(session.id):
            await stop_session(runtime, session.id)
            await runtime.processes.end_session(session.id)
            await runtime.drivers.end(session.id)
            snapshot_id = await current_snapshot_id(runtime, session)
            return await runtime.db.write(lambda tx: write(tx, snapshot_id))

    if repeat := await runtime.db.read(lambda tx: already_made(tx, key)):
        return repeat
    return await uninterrupted(reset(await runtime.db.read(lambda tx: session_named(tx, uid))))


async def checked(runtime: Runtime, settings: Changes) -> Changes:
    """`settings`, with the model's full name and the workspace's real path."""
    access.require_agent(settings["agent"])
    result = settings | {"model": _model_name(runtime, settings["agent"], settings["model"])}
    if settings.get("workspace") is not None:
        result["workspace"] = await allowed_workspace(runtime, settings["workspace"])
    return result


def columns(tx: Transaction, settings: Changes) -> Changes:
    stored: Changes = {}
    for name, value in settings.items():
        match name:
            case "instructions":
                stored["instructions_blob_id"] = blobs.put(tx, Blob.of(value.encode())) if value else None
            case "limits":
                stored[name] = Limits.stored(value) if value else None
            case "pinned":
                stored["is_pinned"] = int(value)
            case "archived":
                stored["archived_at"] = now() if value else None
            case "granted":
                stored[name] = None
            case _:
                stored[name] = value
    return stored


def view_of(tx: Transaction, session: Session, *, with_instructions: bool = True) -> SessionView:
    blob_id = session.instructions_blob_id if with_instructions else None
    related = [sessions.get(tx, each) for each in (session.parent_id, session.successor_id) if each]
    return SessionView(
        session,
        instructions=blobs.get(tx, blob_id).decode() if blob_id else None,
        active=runs.get(tx, session.active_run_id) if session.active_run_id else None,
        queued=runs.queued(tx, session.id),
        relatives={each.id: each.uid for each in related if not each.deleted_at},
    )


def already_made(tx: Transaction, key: idempotency.Key | None) -> SessionView | None:
    made = idempotency.lookup(tx, key)
    return view_of(tx, session_named(tx, made)) if made else None


def _existing(tx: Transaction, settings: Changes, key: idempotency.Key | None) -> SessionView | None:
    session = sessions.with_key(tx, settings.get("key"))
    return already_made(tx, key) or (view_of(tx, session) if session else None)


def _model_name(runtime: Runtime, agent: str, name: str | None) -> str | None:
    if agent != BUILTIN:
        driver_of(agent)  # it must exist, but the names of its models are its own affair
        return name
    router = runtime.models.router
    return router.resolve(name).name if name or router.default_model else None
