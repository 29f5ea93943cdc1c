"""The timer, which sleeps until a schedule is due. Every node has one."""

import logging
from dataclasses import dataclass

from respool.errors import RespoolError
from respool.history.runs import Notice
from respool.history.schedules import Schedule
from respool.sessions.core import schedule_outcomes
from respool.sessions.schedules import times
from respool.sessions.schedules.firing import Firer
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import firings, runs, schedules
from respool.tasks import BackgroundTasks, Bell

log = logging.getLogger(__name__)

NO_TIMER = Notice("no_timer", "Nothing fires schedules until `respool serve` runs on this data.")

# The longest sleep while there are schedules. A sleep does not notice that the clock is set, or the machine suspended.
LOOK_SECONDS = 15.0
BLOCKED_AFTER_MS = 10 * 60_000
# A clock that goes back by less than this has only been tuned.
_TUNING_MS = 60_000
# One that goes back by more than this was wrong, and no schedule waits for it to catch up.
_CORRECTION_MS = 24 * 3_600_000


@dataclass(frozen=True, slots=True)
class _Look:
    """What there is to do, and for how many seconds nothing more will be."""

    due: list[int]
    needs_tending: bool
    counts: dict[str, int]
    seconds: float | None


class Timer:
    """Fires the schedules that are due. Ring its `bell` after a change to one.

    `counts` are the active and the paused schedules of all nodes, as it last saw them.
    """

    def __init__(self, db: Database, firer: Firer) -> None:
        self.bell = Bell()
        self.is_running = False
        self.counts = {"active": 0, "paused": 0}
        self._db = db
        self._firer = firer
        self._under_way: set[int] = set()
        self._tasks = BackgroundTasks()

    def start(self) -> None:
        self.is_running = True
        self._tasks.start(self._keep_looking())

    async def close(self) -> None:
        """A time whose firing is cut off stays due."""
        self.is_running = False
        await self._tasks.close()

    async def _keep_looking(self) -> None:
        while True:
            try:
                seconds = await self._step()
            except RespoolError as error:
                log.warning("Schedules have to wait. %s", error.message)
                seconds = LOOK_SECONDS
            await self.bell.wait(seconds)

    async def _step(self) -> float | None:
        look = await self._db.read(_look)
        self.counts = look.counts
        for schedule_id in look.due:
            if schedule_id not in self._under_way:
                self._under_way.add(schedule_id)
                self._tasks.start(self._fire(schedule_id))
        if look.needs_tending:
            for line in await self._db.write(_tend):
                log.warning("%s", line)
            self.bell.ring()
        return look.seconds

    async def _fire(self, schedule_id: int) -> None:
        try:
            await self._firer.fire_due(self._db, schedule_id)
        finally:
            self._under_way.remove(schedule_id)
        self.bell.ring()


def fired_until(tx: Transaction, schedule: Schedule, now: int) -> int:
    """The moment that a repeating schedule goes on from. That is later than `now` if the clock was set back."""
    return max(now, firings.last_due_at(tx, schedule.id, now + _CORRECTION_MS) or now)


def _look(tx: Transaction) -> _Look:
    now, counts = schedules.clock(tx), schedules.count_by_state(tx)
    if not (counts["active"] or firings.any_open(tx)):
        return _Look([], False, counts, None)
    needs_tending = schedules.planned_after(tx, now + _TUNING_MS) or firings.blocked(
        tx, now - BLOCKED_AFTER_MS
    )
    next_at = schedules.next_after(tx, now)
    seconds = LOOK_SECONDS if next_at is None else min((next_at - now) / 1000, LOOK_SECONDS)
    return _Look(schedules.due_here(tx, now), bool(needs_tending), counts, seconds)


def _tend(tx: Transaction) -> list[str]:
    """Plan anew after the clock was set back, and report the runs that are blocked. Returns lines for the log."""
    now, lines = schedules.clock(tx), []
    for schedule in schedules.planned_after(tx, now + _TUNING_MS):
        schedules.plan(tx, schedule.id, times.time_after(schedule, fired_until(tx, schedule, now)), now)
    for firing in firings.blocked(tx, now - BLOCKED_AFTER_MS):
        blocked = schedules.with_id(tx, firing.schedule_id)
        assert blocked
        assert firing.run_id
        run = runs.get(tx, firing.run_id)
        schedule_outcomes.report_blocked(tx, blocked, firing, run)
        lines.append(f"Schedule {blocked.ref} is blocked. {schedule_outcomes.why_blocked(run)}")
    return lines
