"""Creating, changing, firing and deleting schedules."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

import orjson

from respool.errors import Conflict, InvalidRequest, OverLimit
from respool.history.ids import new_uid, now
from respool.history.keys import Caller
from respool.history.runs import Notice
from respool.history.schedules import Schedule
from respool.history.users import stored_name
from respool.sessions.core import access
from respool.sessions.core.lookups import session_named
from respool.sessions.core.zones import zone_named
from respool.sessions.schedules import times
from respool.sessions.schedules.firing import Firer
from respool.sessions.schedules.targets import Targets
from respool.sessions.schedules.timer import NO_TIMER, Timer, fired_until
from respool.sessions.schedules.views import FiringView, ScheduleView, firing_view, schedule_named, view_of
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import idempotency, schedules, sessions

# For each key, and for the operator.
MAX_SCHEDULES = 1000
FINISHED_KEPT = 1000
MAX_INPUT_LENGTH = 100_000

# Fields under the names that callers give them. One that is missing is left as it is.
Fields = dict[str, Any]

_OF_THE_WORK = {"input", "session_id", "session", "check"}

_NEEDS_ROOT = Notice(
    "needs_root", "Start that server in a schedule's workspace or above it, or give it --workspace-root."
)
_TEMPORARY_ROOT = Notice(
    "temporary_root",
    "A schedule's workspace is allowed only until this server stops. Give the next one --workspace-root.",
)


@dataclass(frozen=True, slots=True)
class Schedules:
    """The use cases of schedules. Whoever changes one, it is held to the grants of its owner."""

    targets: Targets
    firer: Firer
    timer: Timer

    async def create(self, db: Database, given: Fields, key: idempotency.Key | None = None) -> ScheduleView:
        def made_before(tx: Transaction) -> ScheduleView | None:
            made = idempotency.lookup(tx, key)
            return view_of(tx, schedule_named(tx, made)) if made else None

        def write(tx: Transaction) -> ScheduleView:
            if made := made_before(tx):
                return made
            _make_room(tx, draft.owner_id)
            _require_references(tx, draft, given)
            schedule = schedules.create(tx, _planned(tx, draft))
            idempotency.claim(tx, key, schedule.uid)
            return view_of(tx, schedule)

        if made := await db.read(made_before):
            return made
        draft = await self.draft(db, given)
        view = await db.write(write)
        self.timer.bell.ring()
        return view

    async def draft(self, db: Database, given: Fields) -> Schedule:
        """The schedule that `create` would store now. Raises if it could not fire."""
        draft = await self._with(db, Schedule(0, new_uid(), db.caller.owner_id or 0, now()), given)
        draft = await db.read(lambda tx: _planned(tx, draft))
        await self.targets.of(db, draft)
        return draft

    async def change(self, db: Database, uid: str, given: Fields) -> ScheduleView:
        """Resuming one, or giving it other times, has it go on from now. What it missed meanwhile does not fire."""

        def read(tx: Transaction) -> tuple[Schedule, Caller]:
            schedule = schedule_named(tx, uid)
            return schedule, access.owner_with_id(tx, schedule.owner_id)

        def write(tx: Transaction) -> ScheduleView:
            current = schedule_named(tx, uid)
            if current != seen:
                raise Conflict("The schedule was changed meanwhile. Try again.", code="schedule_changed")
            _require_references(tx, changed, given)
            kept = replace(changed, next_at=current.next_at, planned_at=current.planned_at)
            kept = replace(kept, failures=0 if is_resumed else current.failures)
            if is_resumed or _times_of(kept) != _times_of(seen):
                kept = _planned(tx, kept)
            elif kept.pause_reason:
                kept = replace(kept, next_at=None)
            if current.is_finished and not kept.is_finished:
                if kept.next_at is None and _times_of(kept) == _times_of(seen):
                    raise Conflict(
                        "It has no time left, so there is nothing to pause.", code="schedule_finished"
                    )
                _make_room(tx, kept.owner_id)
            schedules.save(tx, kept)
            return view_of(tx, kept)

        seen, owner = await db.read(read)
        db = db.acting_for(owner)
        changed = await self._with(db, seen, given)
        is_resumed = bool(seen.pause_reason) and not changed.pause_reason
        if is_resumed or given.keys() & _OF_THE_WORK:
            await self.targets.of(db, changed)
        view = await db.write(write)
        self.timer.bell.ring()
        return view

    async def fire(self, db: Database, uid: str, key: idempotency.Key | None) -> FiringView:
        firing = await self.firer.fire_now(db, await db.read(lambda tx: schedule_named(tx, uid)), key)
        self.timer.bell.ring()
        return await db.read(lambda tx: firing_view(tx, firing))

    async def delete(self, db: Database, uid: str) -> None:
        """Its sessions stay, and a run of it goes on."""
        await db.erase(lambda tx: schedules.remove(tx, schedule_named(tx, uid).id))
        self.timer.bell.ring()

    def warnings(self, view: ScheduleView) -> list[Notice]:
        """What will keep its next time from firing, although nothing has failed yet."""
        if view.schedule.next_at is None:
            return []
        if not self.timer.is_running:
            return [NO_TIMER, _NEEDS_ROOT] if view.workspace else [NO_TIMER]
        is_only_granted = view.workspace and self.targets.workspaces.is_only_granted(view.workspace)
        return [_TEMPORARY_ROOT] if is_only_granted else []

    async def _with(self, db: Database, schedule: Schedule, given: Fields) -> Schedule:
        schedule = await asyncio.to_thread(_with_times, schedule, given)
        schedule = await self._with_target(db, schedule, given)
        columns: dict[str, Any] = {
            name: given[name] for name in ("name", "input", "webhook") if name in given
        }
        if "check" in given:
            columns["check_command"] = given["check"]
        if "limits" in given:
            columns["limits"] = given["limits"] and given["limits"].stored()
        if given.get("deliver"):
            access.require_bridge(db.caller, given["deliver"]["bridge"])
        if "deliver" in given:
            columns["deliver"] = given["deliver"] and orjson.dumps(given["deliver"]).decode()
        if "paused" in given:
            columns["pause_reason"] = (schedule.pause_reason or "requested") if given["paused"] else None
        return replace(schedule, **columns)

    async def _with_target(self, db: Database, schedule: Schedule, given: Fields) -> Schedule:
        session_uid, fresh = given.get("session_id"), given.get("session")
        if session_uid and fresh is not None:
            message = "Give `session_id`, or `session` with the settings for a fresh one, and not both."
            raise InvalidRequest(message, param="session", code="invalid_value")
        if session_uid:
            session = await db.read(lambda tx: sessions.latest(tx, session_named(tx, session_uid).id))
            return replace(
                schedule, session_id=session.id, settings=None, node=None, end_user=given.get("user")
            )
        if fresh is None and not (schedule.session_id and "session_id" in given):
            return schedule
        settings = await self.targets.located(db.caller, dict(fresh or {}))
        end_user = stored_name(settings.pop("user", None))
        node = db.node if "workspace" in settings else None
        stored = orjson.dumps(settings).decode()
        return replace(schedule, session_id=None, settings=stored, node=node, end_user=end_user)


def _with_times(schedule: Schedule, given: Fields) -> Schedule:
    """This blocks."""
    cron, at = given.get("cron"), given.get("at")
    if cron is not None and at is not None:
        raise InvalidRequest("Give `cron` or `at`, and not both.", param="at", code="invalid_value")
    if given.get("tz") is not None:
        schedule = replace(schedule, tz=str(zone_named(given["tz"].strip())))
    if cron is not None:
        return replace(schedule, cron=times.read_cron(cron), once_at=None)
    if at is not None:
        return replace(schedule, cron=None, once_at=times.read_time(at, schedule.tz))
    if schedule.cron is None and schedule.once_at is None:
        message = "Give `cron` for a schedule that repeats, or `at` for one time."
        raise InvalidRequest(message, param="cron", code="invalid_value")
    return schedule


def _times_of(schedule: Schedule) -> object:
    return (schedule.cron, schedule.tz) if schedule.cron else schedule.once_at


def _planned(tx: Transaction, schedule: Schedule) -> Schedule:
    """The schedule as it goes on from now."""
    at = schedules.clock(tx)
    first = times.first_time(schedule, fired_until(tx, schedule, at) if schedule.cron else at)
    return replace(schedule, next_at=None if schedule.pause_reason else first, planned_at=at)


def _make_room(tx: Transaction, owner_id: int) -> None:
    if schedules.count_unfinished(tx, owner_id) >= MAX_SCHEDULES:
        message = f"There are {MAX_SCHEDULES} schedules already, paused ones included. Delete some."
        raise OverLimit(message, code="too_many_schedules")
    for schedule_id in schedules.finished(tx, owner_id)[FINISHED_KEPT:]:
        schedules.remove(tx, schedule_id)


def _require_references(tx: Transaction, schedule: Schedule, given: Fields) -> None:
    """Refuse a session or a webhook that was given and is not to be had."""
    if given.get("session_id"):
        assert schedule.session_id
        current = session_named(tx, sessions.get(tx, schedule.session_id).uid)
        if current.archived_at or sessions.latest(tx, current.id).id != current.id:
            raise Conflict("The session has just been reset, rotated or archived.", code="session_archived")
    if given.get("webhook") and schedule.webhook not in tx.subscriptions:
        message = "The server's config has no webhook of this name. Add `[webhooks.NAME]` to it."
        raise InvalidRequest(message, param="webhook", code="webhook_not_found")
