"""Stop is a barrier: once it has returned, nothing new starts and no process of the run lives."""

import asyncio
from contextlib import suppress

from respool.history.runs import STOPPED, WITHDRAWN, Run, Status
from respool.sessions.core.lookups import require_unfinished, run_named
from respool.sessions.node.node import Runtime
from respool.sessions.runs.live import LiveRun
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.tables import idempotency, inbox, runs, sessions
from respool.tasks import uninterrupted

_REGISTERING_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.1


async def stop(runtime: Runtime, run_uid: str, key: idempotency.Key | None = None) -> None:
    """End a run in progress and hold its session's queue, or withdraw a run that has not started."""
    run, is_repeat = await runtime.db.read(lambda tx: (run_named(tx, run_uid), idempotency.lookup(tx, key)))
    if not is_repeat:
        require_unfinished(run)
        if run.status is Status.QUEUED and await runtime.db.write(
            lambda tx: _withdraw(tx, run, key), is_vital=True
        ):
            return
    elif run.status.is_final:
        return
    await uninterrupted(_stop_active(runtime, run, key))


async def stop_session(runtime: Runtime, session_id: int) -> None:
    """Stop whatever runs in a session. Call it with a hold on the session, so that nothing starts meanwhile."""

    def read(tx: Transaction) -> Run | None:
        run_id = sessions.get(tx, session_id).active_run_id
        return runs.get(tx, run_id) if run_id else None

    if run := await runtime.db.read(read):
        await uninterrupted(_end(runtime, run, None))


async def live_run(runtime: Runtime, run: Run) -> LiveRun | None:
    """None once it is over. A run is stored a moment before it is registered here, and may be another node's."""
    pause = _REGISTERING_SECONDS
    while not (live := runtime.live.get(run.uid)):
        if await runtime.db.read(lambda tx: _is_over(tx, run)):
            break
        await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
    return live


def withdraw_queue(tx: Transaction, session_id: int) -> None:
    for run in runs.queued(tx, session_id):
        _withdraw(tx, run, None)


async def _stop_active(runtime: Runtime, run: Run, key: idempotency.Key | None) -> None:
    async with runtime.holds.on(run.session_id):
        await _end(runtime, run, key)


async def _end(runtime: Runtime, run: Run, key: idempotency.Key | None) -> None:
    runtime.scheduler.forget(run.session_id)
    held = runtime.db.write(lambda tx: _hold(tx, run, key), is_vital=True)
    if run.uid not in runtime.live and runtime.db.node:
        await held  # it is how another node hears of this
    if live := await live_run(runtime, run):
        live.stop(STOPPED)
        await live.settled()
    await runtime.processes.end_runs([run.id])  # it may have completed just now, and left some running
    await runtime.drivers.end(run.session_id)
    with suppress(StorageUnavailable):
        await held


def _is_over(tx: Transaction, run: Run) -> bool:
    stored = runs.find(tx, run.uid)
    return stored is None or stored.status.is_final


def _hold(tx: Transaction, run: Run, key: idempotency.Key | None) -> None:
    sessions.set_held(tx, run.session_id, True)
    runs.ask_to_stop(tx, run.id, STOPPED)
    _claim_once(tx, run, key)


def _withdraw(tx: Transaction, run: Run, key: idempotency.Key | None) -> bool:
    """False if the run has started meanwhile."""
    run = runs.get(tx, run.id)
    if run.status is Status.QUEUED:
        inbox.clear(tx, run.id)
        runs.finish(tx, run, None, WITHDRAWN)
        _claim_once(tx, run, key)
    return run.status is Status.QUEUED or run.code == WITHDRAWN.code


def _claim_once(tx: Transaction, run: Run, key: idempotency.Key | None) -> None:
    if not idempotency.lookup(tx, key):
        idempotency.claim(tx, key, run.uid)
