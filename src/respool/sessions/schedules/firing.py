"""Firing a schedule. The firing, its session, its queued run and the schedule's next time are one commit.

That commit checks that the time is still due. So of any number of nodes and restarts, one fires it.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakValueDictionary

from respool import tracing
from respool.errors import Conflict, Overloaded, RespoolError
from respool.history.entries import UserMessage
from respool.history.parts import Text
from respool.history.runs import Run, new_queued_run
from respool.history.schedules import Firing, FiringOutcome, Schedule
from respool.sessions.core import schedule_outcomes
from respool.sessions.runs import stop
from respool.sessions.runs.resets import Resetter
from respool.sessions.runs.submit import Submitter
from respool.sessions.schedules import times
from respool.sessions.schedules.check import Checker, Verdict
from respool.sessions.schedules.targets import Target, Targets
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.tables import deliveries, firings, idempotency, runs, schedules, sessions
from respool.tasks import uninterrupted

log = logging.getLogger(__name__)

# How long a time waits for room among the runs of its key and its server, before it fails.
PATIENCE_SECONDS = 600.0
RETRY_SECONDS = 5.0
CHECKS_AT_ONCE = 8
# One key's slow checks must leave room for everybody else's.
CHECKS_OF_A_KEY = 4
_SNAPSHOTS_AT_ONCE = 8

_LATE = "It fired late, once for all the times that had passed."
_OVERLAP = "The run of an earlier time had not ended."


@dataclass(frozen=True, slots=True)
class _Fired:
    """What a commit has stored. `paused` is the schedule, if that is what came of it."""

    firing: Firing
    run: Run | None = None
    paused: Schedule | None = None


@dataclass(slots=True)
class _Attempt:
    """One time of a schedule, as that was seen. A check runs once, however often the rest is tried."""

    schedule: Schedule
    is_manual: bool = False
    key: idempotency.Key | None = None
    verdict: Verdict | None = None


# Stores a firing, for the schedule as it is in that transaction.
_Record = Callable[[Transaction, Schedule, Firing], _Fired]


class Firer:
    """Fires schedules. `outcomes` counts how this node's firings began."""

    def __init__(self, targets: Targets, checker: Checker, submitter: Submitter, resetter: Resetter) -> None:
        self.outcomes = Counter(dict.fromkeys(("started", "skipped", "declined", "failed"), 0))
        self._targets = targets
        self._checker = checker
        self._submitter = submitter
        self._resetter = resetter
        # Only one node has a schedule's workspace, so these keep its checks from overlapping.
        self._locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._checks = asyncio.Semaphore(CHECKS_AT_ONCE)
        self._checks_of_owners: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()
        self._snapshots = asyncio.Semaphore(_SNAPSHOTS_AT_ONCE)

    async def fire_due(self, db: Database, schedule_id: int) -> None:
        """Fire the time that is due, unless another node does or the schedule changes meanwhile."""
        async with self._locks.setdefault(schedule_id, asyncio.Lock()):
            schedule, now = await db.read(
                lambda tx: (schedules.with_id(tx, schedule_id), schedules.clock(tx))
            )
            if schedule is None or schedule.next_at is None or schedule.next_at > now:
                return
            attempt = _Attempt(schedule)
            try:
                await _patiently(partial(self._fire, db, attempt))
            except RespoolError as error:
                await self._fail(db, attempt, error)

    async def fire_now(self, db: Database, schedule: Schedule, key: idempotency.Key | None) -> Firing:
        """An extra firing, which leaves the next time as it is. What keeps it from starting is raised."""
        async with self._locks.setdefault(schedule.id, asyncio.Lock()):
            firing = await db.read(lambda tx: _made_before(tx, key))
            firing = firing or await self._fire(db, _Attempt(schedule, is_manual=True, key=key))
        if firing is None:
            raise Conflict("The schedule was changed meanwhile, so it did not fire.", code="schedule_changed")
        return firing

    async def _fire(self, db: Database, attempt: _Attempt) -> Firing | None:
        schedule = attempt.schedule
        if await db.read(lambda tx: _is_overlapping(tx, schedule)):
            return await self._commit(db, attempt, _ending_as("skipped", "overlap", _OVERLAP))
        attempt.schedule = schedule = await self._after_timed_reset(db, schedule)
        if schedule.check_command and attempt.verdict is None:
            attempt.verdict = await self._check(db, schedule, schedule.check_command)
            if attempt.verdict is None:
                return None
        if attempt.verdict and attempt.verdict.exit_status:
            detail = f"The check exited with {attempt.verdict.exit_status}."
            return await self._commit(db, attempt, _ending_as("declined", None, detail))
        async with self._snapshots:
            target = await self._targets.with_snapshot(await self._targets.of(db, schedule))
        await self._submitter.scheduler.prepare(target.session)
        return await self._commit(target.db, attempt, partial(self._start, target, _message_of(attempt)))

    async def _after_timed_reset(self, db: Database, schedule: Schedule) -> Schedule:
        """A firing is new input, so a reset that is due comes first. That moves the schedule on."""
        if schedule.session_id is None or schedule.pause_reason == "session_deleted":
            return schedule
        await self._resetter.current(db, schedule.session_id)
        stored = await db.read(lambda tx: schedules.with_id(tx, schedule.id))
        return replace(schedule, session_id=stored.session_id) if stored and stored.session_id else schedule

    async def _check(self, db: Database, schedule: Schedule, command: str) -> Verdict | None:
        """It may wait long for its turn, so what counts is how things stand then. None if the schedule has changed."""
        share = asyncio.Semaphore(CHECKS_OF_A_KEY if schedule.owner_id else CHECKS_AT_ONCE)
        async with self._checks_of_owners.setdefault(schedule.owner_id, share), self._checks:
            if await db.read(lambda tx: schedules.with_id(tx, schedule.id)) != schedule:
                return None
            target = await self._targets.of(db, schedule)
            try:
                return await self._checker.run(target.db, target.session, command)
            finally:
                if target.settings is not None:
                    await self._checker.sandboxes.remove_temp(target.session.id)

    async def _fail(self, db: Database, attempt: _Attempt, error: RespoolError) -> None:
        record = _ending_as("failed", error.code or error.type, error.message)
        if await _patiently(partial(self._commit, db, attempt, record)):
            log.warning("Schedule %s did not run. %s", attempt.schedule.ref, error.message)

    def _start(
        self, target: Target, message: UserMessage, tx: Transaction, schedule: Schedule, firing: Firing
    ) -> _Fired:
        if _is_overlapping(tx, schedule):
            return _ending_as("skipped", "overlap", _OVERLAP)(tx, schedule, firing)
        if held := firings.open_of(tx, schedule.id):
            assert held.run_id
            stop.withdraw_if_queued(tx, runs.get(tx, held.run_id))
        if target.settings is None:
            session = sessions.get(tx, target.session.id)
        else:
            session = sessions.create(tx, "native", **sessions.columns(tx, target.settings))
        run = replace(new_queued_run(session.id, schedule.limits), end_user=schedule.end_user)
        run = self._submitter.enqueue(tx, session, run, message)
        if schedule.chat:
            deliveries.add(tx, schedule.chat, run=run)
        return _Fired(firings.add(tx, replace(firing, session_id=session.id, run_id=run.id)), run)

    async def _commit(self, db: Database, attempt: _Attempt, record: _Record) -> Firing | None:
        def write(tx: Transaction) -> _Fired | None:
            if firing := _made_before(tx, attempt.key):
                return _Fired(firing)
            claimed = _claim(tx, attempt)
            fired = claimed and record(tx, *claimed)
            if fired:
                idempotency.claim(tx, attempt.key, str(fired.firing.id))
            return fired

        async def commit() -> Firing | None:
            fired = await db.write(write)
            if fired is None:
                return None
            self.outcomes[fired.firing.outcome or "started"] += 1
            schedule_outcomes.log_pause(fired.paused)
            if fired.run:
                tracing.current().queued(fired.run.uid)
                self._submitter.scheduler.wake(fired.run.session_id)
            return fired.firing

        return await uninterrupted(commit())


async def _patiently(step: Callable[[], Awaitable[Firing | None]]) -> Firing | None:
    """Try again while there is no room for a run, and for as long as nothing at all can be stored."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with suppress(StorageUnavailable):
                return await step()
        except Overloaded:
            if time.monotonic() >= deadline:
                raise
        await asyncio.sleep(RETRY_SECONDS)


def _claim(tx: Transaction, attempt: _Attempt) -> tuple[Schedule, Firing] | None:
    """Move the schedule past the attempt's time. None if that is no longer this attempt's to fire."""
    seen, now = attempt.schedule, schedules.clock(tx)
    schedule = schedules.with_id(tx, seen.id)
    if schedule is None or schedule != seen:
        return None
    if attempt.is_manual:
        return schedule, Firing(0, schedule.id, now, now, is_manual=True)
    due_at = schedule.next_at
    if due_at is None or due_at != seen.next_at:
        return None
    next_at, detail = times.time_after(schedule, due_at), None
    if next_at is not None and next_at <= now:
        next_at, detail = times.time_after(schedule, now), _LATE
    schedules.plan(tx, schedule.id, next_at, now)
    if firings.last_due_at(tx, schedule.id, due_at) == due_at:  # it fired while the clock was ahead
        return None
    return replace(schedule, next_at=next_at, planned_at=now), Firing(
        0, schedule.id, due_at, now, detail=detail
    )


def _ending_as(outcome: FiringOutcome, code: str | None, detail: str) -> _Record:
    """For a firing that makes no run."""

    def record(tx: Transaction, schedule: Schedule, firing: Firing) -> _Fired:
        firing = firings.add(tx, replace(firing, outcome=outcome, code=code, detail=detail))
        return _Fired(firing, paused=schedule_outcomes.settle(tx, schedule, firing))

    return record


def _is_overlapping(tx: Transaction, schedule: Schedule) -> bool:
    """A run that is held has not begun and may never be sent, so the next time takes its place."""
    earlier = firings.open_of(tx, schedule.id)
    return bool(earlier and earlier.run_id and runs.get(tx, earlier.run_id).visible_status != "held")


def _made_before(tx: Transaction, key: idempotency.Key | None) -> Firing | None:
    made = idempotency.lookup(tx, key)
    if made is None:
        return None
    if firing := firings.with_id(tx, int(made)):
        return firing
    raise Conflict(
        "This request has fired the schedule, and that firing is no longer kept.", code="firing_gone"
    )


def _message_of(attempt: _Attempt) -> UserMessage:
    parts = [Text(attempt.schedule.input)]
    if attempt.verdict:
        parts.append(Text(f"\nThe schedule's check printed:\n{attempt.verdict.output}"))
    return UserMessage(tuple(parts))
