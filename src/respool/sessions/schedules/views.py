"""Schedules and firings as their callers see them."""

from dataclasses import dataclass

from respool.errors import NotFound
from respool.history.runs import Run
from respool.history.schedules import PAUSE_MESSAGES, Firing, Schedule
from respool.sessions.core import access
from respool.sessions.core.lookups import session_named
from respool.sessions.core.schedule_outcomes import why_blocked
from respool.sessions.schedules import times
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import firings, runs, schedules, sessions
from respool.text import counted


@dataclass(frozen=True, slots=True)
class FiringView:
    """A firing with its run and its session's uid, unless that session was deleted."""

    firing: Firing
    run: Run | None
    session_uid: str | None

    @property
    def outcome(self) -> str:
        """While it is open, how its run stands."""
        return self.firing.outcome or (self.run.visible_status if self.run else "running")

    @property
    def detail(self) -> str | None:
        if self.run and self.outcome in ("waiting", "held"):
            return why_blocked(self.run)
        return (self.run and self.run.message) or self.firing.detail


@dataclass(frozen=True, slots=True)
class ScheduleView:
    """A schedule with what is derived of it. `trouble` says what keeps it from doing its work."""

    schedule: Schedule
    key_name: str | None
    session_uid: str | None
    workspace: str | None
    times_in_words: str
    once_at: str | None
    last: FiringView | None
    trouble: str | None


@dataclass(frozen=True, slots=True)
class ScheduleStates:
    """How many schedules have times to come, whether this server `fires` them, and the trouble of each by its id."""

    active: int
    fires: bool
    troubles: dict[str, str]


def schedule_named(tx: Transaction, uid: str, param: str = "schedule_id") -> Schedule:
    if schedule := schedules.find(tx, uid):
        return schedule
    raise NotFound("There is no schedule with this id.", param=param, code="schedule_not_found")


async def get_schedule(db: Database, uid: str) -> ScheduleView:
    return await db.read(lambda tx: view_of(tx, schedule_named(tx, uid)))


async def list_schedules(
    db: Database, session_uid: str | None, after_uid: str | None, limit: int
) -> list[ScheduleView]:
    """Newest first."""

    def read(tx: Transaction) -> list[ScheduleView]:
        session_id = session_named(tx, session_uid, "session").id if session_uid else None
        after_id = schedule_named(tx, after_uid, "after").id if after_uid else None
        return [view_of(tx, each) for each in schedules.newest(tx, session_id, after_id, limit)]

    return await db.read_slowly(read)


async def list_firings(db: Database, uid: str, after_id: int | None, limit: int) -> list[FiringView]:
    """Newest first."""

    def read(tx: Transaction) -> list[FiringView]:
        found = firings.newest(tx, schedule_named(tx, uid).id, after_id, limit)
        return [firing_view(tx, each) for each in found]

    return await db.read(read)


async def schedule_states(db: Database, *, fires: bool) -> ScheduleStates:
    def read(tx: Transaction) -> ScheduleStates:
        found = {each.ref: view_of(tx, each).trouble for each in schedules.maybe_in_trouble(tx)}
        troubles = {ref: trouble for ref, trouble in found.items() if trouble}
        return ScheduleStates(schedules.count_by_state(tx)["active"], fires, troubles)

    return await db.read_slowly(read)


def view_of(tx: Transaction, schedule: Schedule) -> ScheduleView:
    key = access.owner_with_id(tx, schedule.owner_id).key
    last = [firing_view(tx, each) for each in firings.newest(tx, schedule.id, None, 1)]
    session = sessions.get(tx, schedule.session_id) if schedule.session_id else None
    return ScheduleView(
        schedule,
        key_name=key.name if key else None,
        session_uid=session.uid if session else None,
        workspace=session.workspace if session else schedule.workspace,
        times_in_words=times.in_words(schedule),
        once_at=None if schedule.once_at is None else times.iso_time(schedule.once_at, schedule.tz),
        last=last[0] if last else None,
        trouble=_trouble(tx, schedule, last[0] if last else None),
    )


def firing_view(tx: Transaction, firing: Firing) -> FiringView:
    session = sessions.get(tx, firing.session_id) if firing.session_id else None
    if session is None or session.deleted_at:
        return FiringView(firing, None, None)
    return FiringView(firing, runs.by_id(tx, [firing.run_id]).get(firing.run_id or 0), session.uid)


def _trouble(tx: Transaction, schedule: Schedule, last: FiringView | None) -> str | None:
    cause = f" {last.detail}" if last and last.outcome == "failed" and last.detail else ""
    if schedule.pause_reason not in (None, "requested"):
        return PAUSE_MESSAGES[schedule.pause_reason] + (cause if schedule.pause_reason == "failures" else "")
    if unfinished := firings.open_of(tx, schedule.id):
        view = firing_view(tx, unfinished)
        if view.run and (
            view.outcome in ("waiting", "held") or (unfinished.is_reported and view.outcome == "queued")
        ):
            return why_blocked(view.run)
    return (
        f"It has had {counted(schedule.failures, 'failure')} in a row.{cause}" if schedule.failures else None
    )
