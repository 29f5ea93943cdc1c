"""Starts each session's queued runs, one at a time and in order."""

import asyncio
from functools import partial

from respool.history import pairing
from respool.history.entries import UserMessage
from respool.history.runs import Run
from respool.history.sessions import Session
from respool.sessions.node.node import Runtime
from respool.sessions.runs.execute import carry_out
from respool.sessions.runs.external_turn import turn_for
from respool.sessions.runs.live import STORAGE_RETRY_SECONDS, LiveRun
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.tables import inbox, keys, runs, sessions

Claim = tuple[Session, Run, dict[int, UserMessage]]


class Scheduler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.is_closed = False
        # The sessions that may have a run to start once they are free. The others cost nothing when a run ends.
        self._due: set[int] = set()

    def wake(self, session_id: int) -> asyncio.Task[None]:
        """Start the session's next run as soon as it can start. The task ends once that was tried."""
        self._due.add(session_id)
        return self._runtime.chores.start(self._advance(session_id))

    def freed(self, session_id: int) -> None:
        if session_id in self._due:
            self.wake(session_id)

    def forget(self, session_id: int) -> None:
        """Start nothing in the session until it is woken again. Unlike holding its queue, this needs no disk."""
        self._due.discard(session_id)

    def close(self) -> None:
        self.is_closed = True

    async def _advance(self, session_id: int) -> None:
        keys.caller.set(None)  # a run is its session's, whoever woke the queue
        while True:
            try:
                session = await self._runtime.db.read(lambda tx: sessions.get(tx, session_id))
                async with self._runtime.holds.on(session_id, session.workspace):
                    return await self._start_next(session_id)
            except StorageUnavailable:
                await asyncio.sleep(STORAGE_RETRY_SECONDS)

    async def _start_next(self, session_id: int) -> None:
        runtime = self._runtime
        while session_id in self._due and not self.is_closed:
            session = await runtime.db.read(lambda tx: sessions.get(tx, session_id))
            if session.active_run_id:
                return
            context, prefix = await runtime.contexts.at(session.head_id)
            try:
                claim = await runtime.db.write(partial(_claim, seen=session))
            except _MovedOn:
                continue
            if claim:
                turn = turn_for(runtime, claim[0], claim[1], context, prefix)
                # A chain of Responses may have left calls for its client to answer.
                turn.add(*pairing.pair(turn.open_calls(), turn.hand_out(claim[2])))
                LiveRun(runtime, turn, partial(carry_out, runtime, turn))
            return


class _MovedOn(Exception):
    """A Response got to the session between our reading it and our claiming it."""


def _claim(tx: Transaction, seen: Session) -> Claim | None:
    session = sessions.get(tx, seen.id)
    if session.active_run_id or session.head_id != seen.head_id:
        raise _MovedOn
    queued = runs.queued(tx, session.id)
    if session.is_held or not queued or (session.workspace and session.node != tx.node):
        return None
    run = runs.start(tx, queued[0], session.head_id, session.model or "")
    sessions.update(tx, session.id, active_run_id=run.id)
    return session, run, inbox.of(tx, run.id)
