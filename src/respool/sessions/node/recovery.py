"""Picks up what the last server left unfinished, before any new work begins."""

import logging
from functools import partial

from respool.context.view import Context
from respool.errors import RespoolError
from respool.history.entries import Outcome
from respool.history.runs import INTERRUPTED, Ending, Run, Status
from respool.history.sessions import Session
from respool.history.usage import Charge
from respool.models.request import Prefix
from respool.sessions.core.workspaces import undo_unfinished
from respool.sessions.node.node import Runtime
from respool.sessions.responses.turn import ResponseJournal
from respool.sessions.runs.execute import carry_out
from respool.sessions.runs.external_turn import ExternalTurn, recover_position, turn_for
from respool.sessions.runs.file_changes import Tracker
from respool.sessions.runs.live import LiveRun
from respool.sessions.runs.native_turn import NativeTurn
from respool.store.db.transaction import Transaction
from respool.store.tables import ledger, rewinds, runs, sessions, snapshots, spans

log = logging.getLogger(__name__)


async def recover(runtime: Runtime) -> None:
    """For the only server of a database. Where there are several, `cluster` finds what is whose."""
    if await runtime.db.read(snapshots.has_holds):
        await runtime.db.write(snapshots.release_all, is_vital=True)
    await _undo_rewinds(runtime)
    unfinished = await runtime.db.read(runs.unfinished)
    for run in unfinished:
        if run.status is not Status.QUEUED:
            await pick_up(runtime, run.id)
    for session_id in {run.session_id for run in unfinished}:
        runtime.scheduler.wake(session_id)


async def pick_up(runtime: Runtime, run_id: int) -> None:
    """Settle a run whose server has gone or, if it only waits for a person, go on with it."""

    def read(tx: Transaction) -> tuple[Run, Session]:
        run = runs.get(tx, run_id)
        return run, sessions.get(tx, run.session_id)

    run, session = await runtime.db.read(read)
    await (_interrupt_response if run.is_response else _pick_up)(runtime, run, session)


async def tidy_workspaces(runtime: Runtime) -> None:
    """Do what only this node can for the runs that others have ended in its absence."""
    await _undo_rewinds(runtime)
    for span in await runtime.db.read(spans.abandoned):
        session = await runtime.db.read(partial(sessions.get, session_id=span.session_id))
        files = Tracker(runtime, session, span.run_id, lambda code, message: None)
        await files.sweep()
        await files.close()


async def _undo_rewinds(runtime: Runtime) -> None:
    for rewind in await runtime.db.read(rewinds.unfinished):
        try:
            await undo_unfinished(runtime, rewind.workspace)
        except RespoolError as error:
            log.error(
                "A rewind in %s was cut short, and cannot be undone yet. %s", rewind.workspace, error.message
            )


async def _interrupt_response(runtime: Runtime, run: Run, session: Session) -> None:
    journal = ResponseJournal(runtime, run, Context(run.end_id), Prefix())
    journal.base_id = session.head_id

    async def interrupt() -> Ending:
        journal.bill(Charge(run.model))  # its model call was under way, and what that used was never reported
        return INTERRUPTED

    await LiveRun(runtime, journal, interrupt).settled()


async def _pick_up(runtime: Runtime, run: Run, session: Session) -> None:
    turn = turn_for(runtime, session, run, *await runtime.contexts.at(run.end_id))
    if turn.is_parked and turn.files.are_here:
        used = await runtime.db.read(lambda tx: ledger.total(tx, ledger.Selection(session.id, run.id)))
        turn.allowance.steps = used.calls
        turn.allowance.spend(used.usage, used.cost_usd)
        LiveRun(
            runtime, turn, turn.park if runtime.scheduler.is_closed else partial(carry_out, runtime, turn)
        )
    else:
        await LiveRun(runtime, turn, partial(_interrupt_turn, runtime, turn)).settled()


async def _interrupt_turn(runtime: Runtime, turn: NativeTurn) -> Ending:
    if isinstance(turn, ExternalTurn) and turn.files.are_here:
        await recover_position(runtime, turn)
    if turn.run.end_id != turn.run.start_id and not turn.open_calls():
        turn.bill(Charge(turn.run.model or turn.session.agent))  # as for a Response
    await turn.files.sweep()
    await turn.close_calls(Outcome.UNKNOWN)
    turn.add(*await turn.steering())
    return INTERRUPTED
