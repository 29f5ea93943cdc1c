"""Where a schedule's input goes, and whether it may: asked when a schedule is made, and again at each firing."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson

from respool.config.limits import Limits
from respool.errors import Conflict, InvalidRequest
from respool.history.budgets import Payer
from respool.history.entries import UserMessage
from respool.history.keys import Caller
from respool.history.parts import Text
from respool.history.schedules import Schedule
from respool.history.sessions import BUILTIN, Session
from respool.models.router import Router
from respool.sessions.core import access
from respool.sessions.core.sandbox_modes import strictest
from respool.sessions.core.spending import Allowance
from respool.sessions.core.workspaces import FIRST_ROOT, Workspaces
from respool.sessions.manage.sessions import Changes, checked, require_floor
from respool.sessions.runs import own_commands
from respool.sessions.runs.submit import Submitter
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import budgets, sessions


@dataclass(frozen=True, slots=True)
class Target:
    """The session of a schedule's next run, with a handle that acts for its owner.

    A fresh one is not stored yet. It has `settings`, and `session` only stands in for it.
    """

    db: Database
    session: Session
    settings: Changes | None = None


@dataclass(frozen=True, slots=True)
class Targets:
    """Finds a schedule's target, and makes the session of a fresh one."""

    router: Router
    workspaces: Workspaces
    submitter: Submitter

    async def of(self, db: Database, schedule: Schedule) -> Target:
        """Raises unless the schedule could fire now, under its owner's grants and budgets as they are now."""

        def read(tx: Transaction) -> tuple[Session | None, Caller]:
            session = sessions.get(tx, schedule.session_id) if schedule.session_id else None
            return session, access.owner_with_id(tx, (session or schedule).owner_id)

        session, owner = await db.read(read)
        db = db.acting_for(owner)
        await db.read(access.require_valid_key)
        target = Target(db, _usable(session)) if session else await self._fresh(db, schedule)
        await self.submitter.require_runnable(db, target.session, UserMessage((Text(schedule.input),)))
        if target.session.workspace:
            await self.workspaces.require_allowed(owner, target.session)
        if schedule.check_command is not None:
            self._require_check(owner, target.session, schedule.check_command)
        await db.read(lambda tx: Allowance(tx, _payer(tx, schedule, target)).require_unspent())
        return target

    async def with_snapshot(self, target: Target) -> Target:
        """Call it just before a fresh session is made."""
        if target.settings is None or target.session.workspace is None:
            return target
        folder = Path(target.session.workspace)
        async with self.workspaces.sandboxes.confining_git_to(target.db, folder, target.session.sandbox):
            snapshot = await self.workspaces.snapshots.take(folder)
        files = {"snapshot_id": snapshot.id, "folder_id": snapshot.folder_id}
        return replace(target, settings=target.settings | files)

    async def located(self, owner: Caller, given: Changes) -> Changes:
        """The settings of a fresh session, with the real path of its workspace."""
        is_external = given.get("agent", BUILTIN) != BUILTIN
        name = given.get("workspace") or (FIRST_ROOT if is_external else None)
        return given | {"workspace": await self.workspaces.allowed(owner, name)} if name else given

    async def _fresh(self, db: Database, schedule: Schedule) -> Target:
        given = settings_of(schedule)
        if "limits" in given:
            given["limits"] = Limits.model_validate(given["limits"])
        asked = given.get("sandbox")
        require_floor(db.caller, asked)
        defaults = {"agent": BUILTIN, "model": None, "title": schedule.name}
        settings = await checked(db.caller, self.router, self.workspaces, defaults | given)
        floor = access.sandbox_floor(db.caller)
        settings["sandbox"] = strictest(asked or self.workspaces.settings.sandbox, floor)
        shown: Changes = {name: settings.get(name) for name in ("agent", "model", "workspace", "sandbox")}
        # No stored session has a negative id, so its check gets a temporary folder of its own.
        stand_in = Session(
            -schedule.id, "", "native", 0, 0, owner_id=schedule.owner_id, node=schedule.node, **shown
        )
        return Target(db, stand_in, settings)

    def _require_check(self, owner: Caller, session: Session, command: str) -> None:
        try:
            own_commands.require_allowed(self.workspaces.settings, owner, session, command)
        except InvalidRequest as error:
            raise type(error)(
                f"The check cannot run. {error.message}", param="check", code=error.code
            ) from None


def settings_of(schedule: Schedule) -> dict[str, Any]:
    """Those of a schedule's fresh sessions, as they were given."""
    settings: dict[str, Any] = orjson.loads(schedule.settings or "{}")
    return settings | ({"user": schedule.end_user} if schedule.end_user else {})


def _usable(session: Session) -> Session:
    if session.deleted_at:
        message = (
            "Its session was deleted. Give it an input, and another session or settings for a fresh one."
        )
        raise Conflict(message, param="session_id", code="session_deleted")
    if session.archived_at:
        message = "The session is archived. Set `archived` to false to go on in it."
        raise Conflict(message, param="session_id", code="session_archived")
    if session.child_of_id:
        raise Conflict("A child session takes no input.", param="session_id", code="child_session")
    return session


def _payer(tx: Transaction, schedule: Schedule, target: Target) -> Payer:
    if target.settings is None:
        return budgets.payer_of(tx, target.session.id, schedule.end_user)
    return Payer(schedule.owner_id, schedule.end_user, target.session.workspace)
